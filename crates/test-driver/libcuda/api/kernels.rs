//! Modules and launches.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::sync::Arc;

use super::{Out, put};
use crate::graphs::NodeKind;
use crate::ptx;
use crate::state::Handle;
use crate::status::*;

/// That of CUDA 12.0, which this driver claims to be.
const NEWEST_PTX: f64 = 8.0;

export! {
    fn cuModuleLoadData(state, module: Out<Handle>, image: *const c_char) {
        let device = state.device()?;
        // SAFETY: PTX is passed as a C string.
        let text = unsafe { CStr::from_ptr(image) }.to_string_lossy();
        // There is no machine code, so the magic number and then PTX stands for a cubin.
        let version = text.split_whitespace().skip_while(|&word| word != ".version").nth(1);
        let is_too_new = version.and_then(|version| version.parse::<f64>().ok()).is_some_and(|version| version > NEWEST_PTX);
        require(!is_too_new || text.starts_with("\x7fELF"), UNSUPPORTED_PTX_VERSION)?;
        let text = text.trim_start_matches("\x7fELF");
        let mut functions = HashMap::new();
        for (name, kernel) in ptx::parse(text).ok_or(INVALID_PTX)? {
            let handle = state.new_handle();
            state.functions.insert(handle, (device, Arc::new(kernel)));
            functions.insert(name, handle);
        }
        let handle = state.new_handle();
        state.modules.insert(handle, functions);
        put(&mut module, handle)
    }

    fn cuModuleUnload(state, module: Handle) {
        for function in state.modules.remove(&module).ok_or(INVALID_HANDLE)?.values() {
            state.functions.remove(function);
        }
        Ok(())
    }

    fn cuModuleGetFunction(state, function: Out<Handle>, module: Handle, name: *const c_char) {
        // SAFETY: the name is a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let functions = state.modules.get(&module).ok_or(INVALID_HANDLE)?;
        put(&mut function, *functions.get(&*name).ok_or(NOT_FOUND)?)
    }

    fn cuLaunchKernel(
        state, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        _shared_bytes: u32, stream: Handle, parameters: *const *const u8, extra: usize,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let threads: u128 = block.map(u128::from).iter().product();
        require(!grid.contains(&0) && (1..=1024).contains(&threads), INVALID_VALUE)?;
        require(extra == 0, NOT_SUPPORTED)?;
        let (device, kernel) = state.functions.get(&function).ok_or(INVALID_HANDLE)?.clone();
        let queue = state.stream(stream)?;
        require(device == state.device()? && device == state.queues.device_of(queue)?, INVALID_HANDLE)?;
        let arguments = kernel.parameter_sizes.iter().enumerate().map(|(index, &size)| {
            let mut value = [0; 8];
            // SAFETY: the caller passes a pointer to a value of the right size for each parameter.
            unsafe { value.as_mut_ptr().copy_from(*parameters.add(index), size) };
            u64::from_le_bytes(value)
        });
        let arguments: Vec<_> = arguments.collect();
        state.enqueue(stream, NodeKind::Kernel, move |memory, device| kernel.launch(grid, block, &arguments, memory, device))
    }
}
