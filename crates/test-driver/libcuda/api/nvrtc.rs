//! A stand-in for NVRTC. It compiles nothing: a program's PTX is the text after `/*PTX` in its source.
//!
//! It is newer than the driver, which therefore takes its cubins and refuses its PTX.

use std::ffi::{CStr, c_char};

use super::{Out, put};
use crate::state::{Handle, State};
use crate::status::{Result, Status, require};

const INVALID_PROGRAM: Status = 4;
const COMPILATION: Status = 6;
const LOG: &str = "default_program(1): error: no PTX comment";

impl State {
    fn code(&self, program: Handle) -> Result<&str> {
        let (source, _) = self.programs.get(&program).ok_or(INVALID_PROGRAM)?;
        source.split_once("/*PTX").and_then(|(_, rest)| Some(rest.split_once("*/")?.0)).ok_or(COMPILATION)
    }

    fn ptx(&self, program: Handle) -> Result<String> {
        Ok(self.code(program)?.replace(".version 7.0", ".version 8.8"))
    }

    /// There is none for a virtual architecture.
    fn cubin(&self, program: Handle) -> Result<String> {
        let code = self.code(program)?;
        Ok(if self.programs[&program].1 { format!("\x7fELF{code}") } else { String::new() })
    }
}

/// # Safety
/// The buffer has room for the text and a NUL.
unsafe fn put_text(buffer: *mut u8, text: &str) -> Result {
    require(!buffer.is_null(), INVALID_PROGRAM)?;
    // SAFETY: passed on to the caller.
    unsafe { buffer.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    Ok(())
}

export! {
    fn nvrtcCreateProgram(state, program: Out<Handle>, source: *const c_char, _name: usize, _count: i32, _headers: usize, _names: usize) {
        let handle = state.new_handle();
        // SAFETY: the source is a C string.
        state.programs.insert(handle, (unsafe { CStr::from_ptr(source) }.to_string_lossy().into_owned(), false));
        put(&mut program, handle)
    }

    fn nvrtcDestroyProgram(state, program: &Handle) {
        state.programs.remove(program).map(drop).ok_or(INVALID_PROGRAM)
    }

    fn nvrtcCompileProgram(state, program: Handle, count: i32, options: *const *const c_char) {
        // SAFETY: there are so many C strings.
        let option = |index| unsafe { CStr::from_ptr(*options.add(index)) }.to_string_lossy();
        let is_real = (0..count as usize).any(|index| option(index).contains("=sm_"));
        state.programs.get_mut(&program).ok_or(INVALID_PROGRAM)?.1 = is_real;
        state.code(program).map(drop)
    }

    fn nvrtcGetCUBINSize(state, program: Handle, size: Out<usize>) {
        put(&mut size, state.cubin(program)?.len() + 1)
    }

    fn nvrtcGetCUBIN(state, program: Handle, buffer: *mut u8) {
        // SAFETY: the caller has asked for the size.
        unsafe { put_text(buffer, &state.cubin(program)?) }
    }

    fn nvrtcGetPTXSize(state, program: Handle, size: Out<usize>) {
        put(&mut size, state.ptx(program)?.len() + 1)
    }

    fn nvrtcGetPTX(state, program: Handle, buffer: *mut u8) {
        // SAFETY: the caller has asked for the size.
        unsafe { put_text(buffer, &state.ptx(program)?) }
    }

    fn nvrtcGetProgramLogSize(_, _program: Handle, size: Out<usize>) {
        put(&mut size, LOG.len() + 1)
    }

    fn nvrtcGetProgramLog(_, _program: Handle, buffer: *mut u8) {
        // SAFETY: the caller has asked for the size.
        unsafe { put_text(buffer, LOG) }
    }
}
