//! Hooks for the calls that open, make, move and remove files.
//!
//! `open` and `openat` are variadic. On these machines that passes the mode as any other argument.

use core::ffi::{c_char, c_int, c_uint, c_void};

use crate::bytes::of;
use crate::layout::kind::{READ, REMOVED, RESOLVED, RETOUCHED, UPDATED, WRITTEN};
use crate::next::{self, ENOENT, Outcome};
use crate::note::{self, flags_of_mode};
use crate::sys::{CURRENT_FOLDER as HERE, Status};

type Text = *const c_char;
type Opaque = *mut c_void;

/// Defines hooks for calls that open a file, given the folder, path and flags that each stands for.
macro_rules! open_hooks {
    ($([$($name:ident)+] $args:tt -> $result:ty => $what:expr;)*) => {
        $($(open_hooks!(@one $name $args -> $result => $what);)+)*
    };
    (@one $name:ident($($arg:ident: $type:ty),*) -> $result:ty => $what:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            // SAFETY: as in `hooks`. Not to be found, a path must have been read as a string too.
            unsafe {
                let result = next!($name($($arg => $type),*) -> $result);
                let is_open = result != Outcome::FAILURE;
                if is_open || next::errno() == ENOENT {
                    let (folder, path, flags) = $what;
                    let note = if is_open { note::opened } else { note::missed };
                    note(folder, of(path), flags);
                }
                result
            }
        }
    };
}

open_hooks! {
    [open open64] (path: Text, flags: c_int, mode: c_uint) -> c_int => (HERE, path, flags);
    [__open_2 __open64_2] (path: Text, flags: c_int) -> c_int => (HERE, path, flags);
    [openat openat64] (at: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int => (at, path, flags);
    [__openat_2 __openat64_2] (at: c_int, path: Text, flags: c_int) -> c_int => (at, path, flags);
    [fopen fopen64] (path: Text, mode: Text) -> Opaque => (HERE, path, flags_of_mode(of(mode)));
    [freopen freopen64] (path: Text, mode: Text, old: Opaque) -> Opaque => (HERE, path, flags_of_mode(of(mode)));
}

hooks! {
    [chmod] (path: Text, mode: c_uint) -> c_int => retouched(HERE, of(path));
    [fchmodat] (at: c_int, path: Text, mode: c_uint, flags: c_int) -> c_int => retouched(at, of(path));
    [chown lchown] (path: Text, user: c_uint, group: c_uint) -> c_int => retouched(HERE, of(path));
    [fchownat] (at: c_int, path: Text, user: c_uint, group: c_uint, flags: c_int) -> c_int => retouched(at, of(path));
    [utime utimes] (path: Text, times: Opaque) -> c_int => retouched(HERE, of(path));
    [utimensat] (at: c_int, path: Text, times: Opaque, flags: c_int) -> c_int => retouched(at, of(path));

    [truncate truncate64] (path: Text, len: i64) -> c_int => note::path(UPDATED, HERE, of(path));

    [creat creat64 mkdir] (path: Text, mode: c_uint) -> c_int => note::path(WRITTEN, HERE, of(path));
    [mkdirat] (at: c_int, path: Text, mode: c_uint) -> c_int => note::path(WRITTEN, at, of(path));
    [mkstemp mkstemp64] (path: Text) -> c_int => note::path(WRITTEN, HERE, of(path));
    [mkostemp mkostemp64 mkstemps mkstemps64] (path: Text, option: c_int) -> c_int
        => note::path(WRITTEN, HERE, of(path));
    [mkostemps mkostemps64] (path: Text, suffix: c_int, flags: c_int) -> c_int => note::path(WRITTEN, HERE, of(path));
    [mkdtemp] (path: Text) -> Opaque => note::path(WRITTEN, HERE, of(path));
    [symlink] (text: Text, path: Text) -> c_int => note::path(WRITTEN, HERE, of(path));
    [symlinkat] (text: Text, at: c_int, path: Text) -> c_int => note::path(WRITTEN, at, of(path));

    [link] (from: Text, to: Text) -> c_int => linked((HERE, of(from)), (HERE, of(to)));
    [linkat] (from_at: c_int, from: Text, to_at: c_int, to: Text, flags: c_int) -> c_int
        => linked((from_at, of(from)), (to_at, of(to)));
    [rename] (from: Text, to: Text) -> c_int => note::moved((HERE, of(from)), (HERE, of(to)));
    [renameat] (from_at: c_int, from: Text, to_at: c_int, to: Text) -> c_int
        => note::moved((from_at, of(from)), (to_at, of(to)));
    [renameat2] (from_at: c_int, from: Text, to_at: c_int, to: Text, flags: c_uint) -> c_int
        => note::moved((from_at, of(from)), (to_at, of(to)));
    [unlink rmdir remove] (path: Text) -> c_int => note::path(REMOVED, HERE, of(path));
    [unlinkat] (at: c_int, path: Text, flags: c_int) -> c_int => note::path(REMOVED, at, of(path));

    [readlink] (path: Text, text: Opaque, len: usize) -> isize => note::path(RESOLVED, HERE, of(path));
    [readlinkat] (at: c_int, path: Text, text: Opaque, len: usize) -> isize => note::path(RESOLVED, at, of(path));
    [realpath] (path: Text, real: Opaque) -> Opaque => note::path(RESOLVED, HERE, of(path));
    [__realpath_chk] (path: Text, real: Opaque, len: usize) -> Opaque => note::path(RESOLVED, HERE, of(path));
    [canonicalize_file_name] (path: Text) -> Opaque => note::path(RESOLVED, HERE, of(path));

    [fchdir] (folder: c_int) -> c_int => note::forget_current_folder();
    [daemon] (stays: c_int, keeps_streams: c_int) -> c_int => note::forget_current_folder();
}

/// The kernel names the new folder with its links resolved.
#[unsafe(no_mangle)]
unsafe extern "C" fn chdir(path: Text) -> c_int {
    // SAFETY: the caller has kept the contract, and the path is read only once the kernel has found it.
    unsafe {
        if !path.is_null() && Status::of(HERE, path).is_ok() {
            note::path(RESOLVED, HERE, of(path));
        }
        let result = next!(chdir(path => Text) -> c_int);
        note::forget_current_folder();
        result
    }
}

fn retouched(folder: c_int, path: &[u8]) {
    if !path.is_empty() {
        note::path(RETOUCHED, folder, path);
    }
}

fn linked(from: (c_int, &[u8]), to: (c_int, &[u8])) {
    note::path(READ, from.0, from.1);
    retouched(from.0, from.1);
    note::path(WRITTEN, to.0, to.1);
}
