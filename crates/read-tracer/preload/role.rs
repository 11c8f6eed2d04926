//! What kind of program this is, where that tells what its calls mean.

use core::ffi::c_char;

use crate::sys::{self, File};
use crate::{bytes, environment};

unsafe extern "C" {
    static mut program_invocation_short_name: *const c_char;
}

fn is_one_of(names: &[&[u8]]) -> bool {
    // SAFETY: the C library keeps a string there, or null.
    names.contains(&unsafe { bytes::of(program_invocation_short_name) })
}

/// Whether it decides what to do by files' times, and so depends on files that it never opens.
pub fn is_builder() -> bool {
    is_one_of(&[b"make", b"gmake", b"bmake", b"ninja", b"samu"])
}

/// Whether it is an `srun` whose steps will start on this node and in no container. They can reach the library.
pub fn starts_steps_here() -> bool {
    let variables = environment::current();
    let is_on_only_node = variables.get("SLURM_JOB_NUM_NODES") == Some(b"1")
        && variables.get("SLURMD_NODENAME").is_some()
        && variables.get("SLURM_CONTAINER").is_none();
    if !is_on_only_node {
        return false;
    }
    // This runs before the C library has been told the program's name.
    let Some(file) = File::open(sys::CURRENT_FOLDER, c"/proc/self/cmdline".as_ptr(), sys::O_RDONLY) else {
        return false;
    };
    let mut space = [0; sys::PATH_BYTES];
    let mut words = file.read_start(&mut space).split(|&byte| byte == 0);
    let is_srun = words.next().is_some_and(|program| program == b"srun" || program.ends_with(b"/srun"));
    is_srun && !words.any(|word| word.starts_with(b"--container") || word.starts_with(b"--jobid"))
}
