//! Hooks for the calls that list folders. The C library's own walks open them past all other hooks.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::bytes::{self, of};
use crate::layout::kind::{LISTED, MISSED};
use crate::next::{self, ENOENT, Function, Outcome};
use crate::note;
use crate::sys::{CURRENT_FOLDER as HERE, Status};

type Text = *const c_char;
type Opaque = *mut c_void;

hooks! {
    [fdopendir] (folder: c_int) -> Opaque => note::path(LISTED, folder, b".");
    [getdents64] (folder: c_int, entries: Opaque, len: usize) -> isize => note::path(LISTED, folder, b".");
    [scandir scandir64] (path: Text, list: Opaque, filter: Opaque, order: Opaque) -> c_int
        => note::path(LISTED, HERE, of(path));
    [scandirat scandirat64] (at: c_int, path: Text, list: Opaque, filter: Opaque, order: Opaque) -> c_int
        => note::path(LISTED, at, of(path));
    [wordexp] (words: Text, result: Opaque, flags: c_int) -> c_int => expanded(of(words));
}

/// What its patterns and commands have read cannot be told.
fn expanded(words: &[u8]) {
    if words.iter().any(|byte| b"*?[`(".contains(byte)) {
        note::unseen(b"wordexp");
    }
}

/// Passes on the address that it was called from.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn opendir(path: Text) -> Opaque {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rsi, [rsp]", "jmp {}", sym opendir_from);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x1, x30", "b {}", sym opendir_from);
}

unsafe extern "C" fn opendir_from(path: Text, caller: usize) -> Opaque {
    // SAFETY: as in `open_hooks`.
    unsafe {
        let folder = next!(opendir(path => Text) -> Opaque);
        if !folder.is_null() {
            note::listed(of(path), caller);
        } else if next::errno() == ENOENT {
            note::missed(HERE, of(path), 0);
        }
        folder
    }
}

/// The start of a `glob_t`, and room for the rest.
#[repr(C)]
struct Matches {
    count: usize,
    paths: *const Text,
    rest: [usize; 14],
}

type Glob = unsafe extern "C" fn(Text, c_int, Opaque, *mut Matches) -> c_int;

const GLOB_NOMATCH: c_int = 3;
const GLOB_ALTDIRFUNC: c_int = 0x200;
const GLOB_BRACE: c_int = 0x400;
/// `GLOB_NOESCAPE`, `GLOB_PERIOD`, `GLOB_BRACE`, and the two for `~`.
const GLOB_SYNTAX: c_int = 0x40 | 0x80 | GLOB_BRACE | 0x1000 | 0x4000;

/// Defines a hook that passes on the address that it was called from.
macro_rules! glob_hook {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name(pattern: Text, flags: c_int, on_error: Opaque, matches: Opaque) -> c_int {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("mov r8, [rsp]", "jmp {}", sym glob_from);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("mov x4, x30", "b {}", sym glob_from);
        }
    };
}

// On these machines the two are one function.
glob_hook!(glob);
glob_hook!(glob64);

unsafe extern "C" fn glob_from(
    pattern: Text,
    flags: c_int,
    on_error: Opaque,
    matches: *mut Matches,
    caller: usize,
) -> c_int {
    // The newer `glob` calls a function of the caller's that older callers do not give.
    let address = next::address_for(caller, Function::glob, b"GLIBC_2.27");
    if address == 0 {
        return Outcome::fail(next::ENOSYS);
    }
    // SAFETY: that is the address of `glob`, whose contract the caller has kept.
    unsafe {
        let glob = core::mem::transmute::<usize, Glob>(address);
        // A caller that lists the folders itself does so through the hooks.
        if flags & GLOB_ALTDIRFUNC == 0 {
            let errno = next::errno();
            note_folders_of(of(pattern), flags & GLOB_SYNTAX, glob);
            next::set_errno(errno);
        }
        let result = glob(pattern, flags, on_error, matches);
        // This is how make's `wildcard` tests for one file.
        let is_one_path = !of(pattern).iter().any(|byte| b"*?[{~\\".contains(byte));
        if is_one_path && matches!(result, 0 | GLOB_NOMATCH) {
            let is_present = Status::of(HERE, pattern).is_ok();
            note::tested(HERE, of(pattern), is_present);
        }
        result
    }
}

/// Notes the folders in which a pattern's steps are looked for, from its first wildcard on.
fn note_folders_of(pattern: &[u8], flags: c_int, glob: Glob) {
    let has_braces = flags & GLOB_BRACE != 0;
    let is_wild = |byte: &u8| b"*?[".contains(byte) || (has_braces && *byte == b'{');
    let Some(first_wild) = pattern.iter().position(is_wild) else { return };
    let mut start = 0;
    for step in pattern.split(|&byte| byte == b'/') {
        let count = |brace: u8| step.iter().filter(|&&byte| byte == brace).count();
        if has_braces && count(b'{') != count(b'}') {
            return note::unseen(b"glob");
        }
        if start + step.len() > first_wild && !step.is_empty() {
            let above = if start == 0 { b"./" } else { &pattern[..start] };
            match note_matching_folders(above, flags, glob) {
                None => note::unseen(b"glob"),
                Some(0) if start <= first_wild => note::path(MISSED, HERE, above),
                Some(_) => {}
            }
        }
        start += step.len() + 1;
    }
}

/// Gives their number, or `None` if there is no memory for them.
fn note_matching_folders(pattern: &[u8], flags: c_int, glob: Glob) -> Option<usize> {
    let note_all = |mut space: &mut [u8]| {
        let pattern = bytes::join(&mut space, &[pattern])?.as_ptr().cast();
        let mut matches = Matches { count: 0, paths: core::ptr::null(), rest: [0; _] };
        // SAFETY: the pattern ends in NUL. A success gives `count` strings, which last until they are freed.
        unsafe {
            match glob(pattern, flags, core::ptr::null_mut(), &raw mut matches) {
                0 => {}
                GLOB_NOMATCH => return Some(0),
                _ => return None,
            }
            let count = matches.count;
            for index in 0..count {
                note::path(LISTED, HERE, of(matches.paths.add(index).read()));
            }
            next!(globfree(&raw mut matches => *mut Matches) -> c_int);
            Some(count)
        }
    };
    bytes::with_space(pattern.len() + 1, note_all)?
}

/// What `nftw` calls for each file. That of `ftw` lacks the last argument.
type Visit = unsafe extern "C" fn(Text, *const Status, c_int, Opaque) -> c_int;

/// A call of `ftw` or `nftw`. A visitor is given nothing of its caller's, so each walk has a visitor of its own.
/// Only the thread that has swapped its function in uses a walk, until it stores 0 again.
struct Walk {
    /// The caller's visitor.
    function: AtomicUsize,
    /// The record of the folder that it began in.
    folder: AtomicU32,
}

static WALKS: [Walk; VISITORS.len()] =
    [const { Walk { function: AtomicUsize::new(0), folder: AtomicU32::new(0) } }; _];
const VISITORS: [Visit; 8] =
    [visit::<0>, visit::<1>, visit::<2>, visit::<3>, visit::<4>, visit::<5>, visit::<6>, visit::<7>];

unsafe extern "C" fn visit<const N: usize>(
    path: Text,
    status: *const Status,
    kind: c_int,
    at: Opaque,
) -> c_int {
    // With `FTW_CHDIR`, the walk enters each folder.
    note::forget_current_folder();
    // SAFETY: the walk gives a string and a `struct stat`, and `walk` has stored the caller's visitor.
    unsafe {
        if (*status).is_folder() {
            note::path_in(LISTED, WALKS[N].folder.load(Relaxed), of(path));
        }
        core::mem::transmute::<usize, Visit>(WALKS[N].function.load(Relaxed))(path, status, kind, at)
    }
}

fn walk(function: Visit, run: impl Fn(Visit) -> c_int) -> c_int {
    let take = |walk: &Walk| walk.function.compare_exchange(0, function as usize, Acquire, Relaxed).is_ok();
    let Some(index) = WALKS.iter().position(take) else {
        note::unseen(b"nftw");
        return run(function);
    };
    WALKS[index].folder.store(note::current_folder().unwrap_or(0), Relaxed);
    let result = run(VISITORS[index]);
    WALKS[index].function.store(0, Release);
    note::forget_current_folder();
    result
}

macro_rules! walk_hook {
    ($name:ident $(, $flags:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(top: Text, function: Visit, most_open: c_int $(, $flags: c_int)?) -> c_int {
            // SAFETY: only the visitor differs from what the caller gave, and it calls the caller's.
            walk(function, |visit| unsafe {
                next!($name(top => Text, visit => Visit, most_open => c_int $(, $flags => c_int)?) -> c_int)
            })
        }
    };
}

walk_hook!(ftw);
walk_hook!(ftw64);
walk_hook!(nftw, flags);
walk_hook!(nftw64, flags);

/// The start of glibc's `FTSENT`.
#[repr(C)]
struct TreeEntry {
    links_and_data: [usize; 5],
    /// Its path from the current folder.
    path: Text,
    others: [usize; 5],
    #[cfg(target_arch = "x86_64")]
    link_count: u64,
    #[cfg(target_arch = "aarch64")]
    link_count: u32,
    level: i16,
    kind: u16,
}

macro_rules! tree_hook {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(tree: Opaque) -> *mut TreeEntry {
            const FTS_D: u16 = 1;
            // SAFETY: the caller has kept the contract, and an entry is read only if it is glibc's.
            unsafe {
                let entry = next!($name(tree => Opaque) -> *mut TreeEntry);
                // The walk may have entered another folder.
                note::forget_current_folder();
                // Any other library's walk lists folders through the hooks.
                if !entry.is_null() && next::is_glibc() && (*entry).kind == FTS_D {
                    note::path(LISTED, HERE, of((*entry).path));
                }
                entry
            }
        }
    };
}

tree_hook!(fts_read);
tree_hook!(fts64_read);

hooks! {
    [fts_close fts64_close] (tree: Opaque) -> c_int => note::forget_current_folder();
}
