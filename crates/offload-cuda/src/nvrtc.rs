//! Compiling CUDA C.

use std::ffi::CString;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::{Ptx, sys};
use pool::BoxError;

const MISSING: &str = "CUDA C needs NVRTC (libnvrtc), which is not installed; PTX and cubins do not";

/// Compiles source, which has no NUL, for a compute capability.
///
/// The result is machine code, since a driver refuses the PTX of an NVRTC that is newer than itself.
pub fn compile(source: &str, (major, minor): (i32, i32)) -> Result<Ptx, BoxError> {
    let is_found = device_select::cuda::find_library("nvrtc");
    // Otherwise the program may have linked it, or have a version that only its own cudarc knows.
    #[cfg(feature = "pinned")]
    // SAFETY: it loads NVIDIA's library, whose initialisers are sound.
    if !is_found && !unsafe { sys::is_culib_present() } {
        return Err(MISSING.into());
    }
    #[cfg(not(feature = "pinned"))]
    let _ = is_found;
    let source = CString::new(source)?;
    let attempt = || {
        let program = Program(result::create_program(&source, None)?);
        match program.compile(&[format!("--gpu-architecture=sm_{major}{minor}")]) {
            Ok(()) => Ok(program.cubin()?),
            // This NVRTC is older than the GPU, and so than the driver, which can compile its PTX.
            Err(NvrtcError(sys::nvrtcResult::NVRTC_ERROR_INVALID_OPTION)) => {
                let program = Program(result::create_program(&source, None)?);
                program.compile(&[]).map_err(|_| program.log())?;
                Ok(program.ptx()?)
            }
            Err(_) => Err(program.log()),
        }
    };
    // cudarc panics where it finds no library.
    std::panic::catch_unwind(attempt).map_err(|_| MISSING)?
}

struct Program(sys::nvrtcProgram);

impl Program {
    fn compile(&self, options: &[String]) -> Result<(), NvrtcError> {
        // SAFETY: the program is alive, and its source outlives it.
        unsafe { result::compile_program(self.0, options) }
    }

    fn cubin(&self) -> Result<Ptx, NvrtcError> {
        let mut size = 0;
        // SAFETY: the program is alive, and the call writes one integer.
        unsafe { sys::nvrtcGetCUBINSize(self.0, &mut size) }.result()?;
        let mut image = vec![0u8; size];
        // SAFETY: the buffer has the size that was asked for.
        unsafe { sys::nvrtcGetCUBIN(self.0, image.as_mut_ptr().cast()) }.result()?;
        Ok(Ptx::from_binary(image))
    }

    fn ptx(&self) -> Result<Ptx, NvrtcError> {
        // SAFETY: the program is alive.
        Ok(Ptx::from_src(text(&unsafe { result::get_ptx(self.0) }?)))
    }

    fn log(&self) -> BoxError {
        // SAFETY: the program is alive.
        let log = unsafe { result::get_program_log(self.0) }.unwrap_or_default();
        format!("it does not compile:\n{}", text(&log).trim_end()).into()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is destroyed once.
        _ = unsafe { result::destroy_program(self.0) };
    }
}

fn text(letters: &[std::ffi::c_char]) -> String {
    String::from_utf8_lossy(bytemuck::cast_slice(letters)).trim_end_matches('\0').to_owned()
}
