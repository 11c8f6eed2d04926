//! Hooks for the calls with which programs ask whether a file is there, and what it is like.
//!
//! Those that do not follow links are left out. They serve to walk a tree, as `git status` does, and would make
//! every file of a project an input.

use core::ffi::{c_char, c_int, c_uint, c_void};

use crate::bytes::of;
use crate::next::{self, ENOENT, Function};
use crate::note;
use crate::sys::{CURRENT_FOLDER as HERE, Status};

type Text = *const c_char;

const AT_SYMLINK_NOFOLLOW: c_int = 0x100;

/// Defines hooks for calls that test for a file, given the folder, path and flags that each stands for.
macro_rules! test_hooks {
    ($([$($name:ident)+] $args:tt => $what:expr;)*) => {
        $($(test_hooks!(@one $name $args => $what);)+)*
    };
    (@one $name:ident($($arg:ident: $type:ty),*) => $what:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> c_int {
            // SAFETY: the caller has kept the real function's contract.
            unsafe {
                let result = next!($name($($arg => $type),*) -> c_int);
                let (folder, path, flags) = $what;
                if flags & AT_SYMLINK_NOFOLLOW == 0 {
                    tested(folder, path, result);
                }
                result
            }
        }
    };
}

test_hooks! {
    [access eaccess euidaccess] (path: Text, mode: c_int) => (HERE, path, 0);
    [faccessat] (at: c_int, path: Text, mode: c_int, flags: c_int) => (at, path, flags);
    [statx] (at: c_int, path: Text, flags: c_int, mask: c_uint, status: *mut c_void) => (at, path, flags);
}

/// # Safety
/// The kernel must just have given `result` for `path`. If that is success or "not found", the path is a string or null.
unsafe fn tested(folder: c_int, path: Text, result: c_int) {
    if result == 0 || next::errno() == ENOENT {
        // SAFETY: as the caller has promised.
        note::tested(folder, unsafe { of(path) }, result == 0);
    }
}

/// # Safety
/// `stat` must just have given `result` for these arguments.
unsafe fn status_taken(path: Text, status: *mut Status, result: c_int) -> c_int {
    // SAFETY: as the caller has promised. On success the kernel has filled in the status.
    unsafe {
        tested(HERE, path, result);
        if result == 0 {
            note::status_taken(of(path), &*status);
        }
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xstat(version: c_int, path: Text, status: *mut Status) -> c_int {
    // SAFETY: the caller has kept the real function's contract.
    unsafe {
        let result = next!(__xstat(version => c_int, path => Text, status => *mut Status) -> c_int);
        status_taken(path, status, result)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xstat64(version: c_int, path: Text, status: *mut Status) -> c_int {
    // SAFETY: the caller has kept the real function's contract.
    unsafe {
        let result = next!(__xstat64(version => c_int, path => Text, status => *mut Status) -> c_int);
        status_taken(path, status, result)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stat(path: Text, status: *mut Status) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { take_status(Function::stat, path, status) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stat64(path: Text, status: *mut Status) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { take_status(Function::stat64, path, status) }
}

/// glibc has these two only from 2.33 on. Runtimes that look for them by name find ours, so ours must work.
unsafe fn take_status(function: Function, path: Text, status: *mut Status) -> c_int {
    const VERSION: c_int = if cfg!(target_arch = "x86_64") { 1 } else { 0 };
    type Stat = unsafe extern "C" fn(Text, *mut Status) -> c_int;
    // SAFETY: the caller has kept the contract of `stat`, which `__xstat64` shares.
    unsafe {
        let result = match next::address(function) {
            0 => next!(__xstat64(VERSION => c_int, path => Text, status => *mut Status) -> c_int),
            address => core::mem::transmute::<usize, Stat>(address)(path, status),
        };
        status_taken(path, status, result)
    }
}
