//! What kind of program this is, where that tells what its calls mean.

use core::ffi::c_char;

use crate::bytes;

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

/// Whether it lists a folder only for names and patterns that stand in its scripts.
pub fn lists_to_match() -> bool {
    is_one_of(&[b"sh", b"bash", b"dash", b"make", b"gmake"])
}
