//! From what a process has done to records. The usual case makes no system call.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::layout::{WORD, kind};
use crate::sys::{self, Status};
use crate::{bytes, log, next, role, settings};

/// How often the folder has changed in the high half, so that a thread cannot store what it learned before a
/// change; and in the low half the offset of its record, or 0.
static CURRENT_FOLDER: AtomicU64 = AtomicU64::new(0);
/// The record of the folder that was last given by its descriptor.
static LAST_FOLDER: AtomicU32 = AtomicU32::new(0);
/// The hash of the path that Python last asked the status of.
static LAST_STATUS: AtomicU64 = AtomicU64::new(0);
/// The address from which Python's `listdir` opens folders.
static LISTDIR: AtomicUsize = AtomicUsize::new(0);

/// Records a path, which is relative to the open `folder`.
pub fn path(kind: u8, folder: c_int, path: &[u8]) {
    let Some(settings) = settings::get() else { return };
    if settings.skips(path) {
        return;
    }
    if let Some(folder) = record_of(folder, path) {
        path_in(kind, folder, path);
    }
}

/// Records a path, which is absolute or relative to the folder with this record.
pub fn path_in(kind: u8, folder: u32, path: &[u8]) {
    let folder = if path.starts_with(b"/") { 0 } else { folder };
    log::add_once(kind, folder, path, || {
        let folder = if folder == 0 { None } else { log::bytes_of(folder) };
        bytes::hash(&[&[kind], folder.map_or(&[], |bytes| &bytes[WORD..]), path])
    });
}

/// Records a program, or a call, whose work cannot be seen.
pub fn unseen(name: &[u8]) {
    path_in(kind::UNSEEN, 0, name);
}

pub fn opened(folder: c_int, name: &[u8], flags: c_int) {
    if flags & (sys::O_DIRECTORY | sys::O_PATH) != 0 || name.is_empty() {
        return;
    }
    let exclusive = sys::O_CREAT | sys::O_EXCL;
    if flags & sys::O_TRUNC != 0 || flags & exclusive == exclusive {
        return path(kind::WRITTEN, folder, name);
    }
    if flags & sys::O_ACCESS != sys::O_WRONLY {
        path(kind::READ, folder, name);
    }
    if flags & sys::O_ACCESS != sys::O_RDONLY {
        path(kind::UPDATED, folder, name);
    }
}

/// The flags with which `fopen` opens a file in this mode.
pub fn flags_of_mode(mode: &[u8]) -> c_int {
    match mode.first() {
        Some(b'w') => sys::O_TRUNC,
        _ if mode.contains(&b'+') => sys::O_RDWR,
        Some(b'a') => sys::O_WRONLY,
        _ => sys::O_RDONLY,
    }
}

pub fn missed(folder: c_int, name: &[u8], flags: c_int) {
    let is_to_read = flags & sys::O_ACCESS != sys::O_WRONLY;
    let is_other_use = flags & (sys::O_CREAT | sys::O_TRUNC | sys::O_DIRECTORY | sys::O_PATH) != 0;
    if is_to_read && !is_other_use && !name.is_empty() {
        path(kind::MISSED, folder, name);
    }
}

pub fn tested(folder: c_int, name: &[u8], is_present: bool) {
    if !name.is_empty() {
        path(if is_present { kind::PRESENT } else { kind::ABSENT }, folder, name);
    }
}

pub fn moved(from: (c_int, &[u8]), to: (c_int, &[u8])) {
    let name = |(folder, path)| {
        settings::get()?;
        log::add(kind::NAME, record_of(folder, path)?, path)
    };
    if let Some(from) = name(from)
        && let Some(to) = name(to)
    {
        log::add(kind::MOVED, 0, &(u64::from(from) | u64::from(to) << 32).to_le_bytes());
    }
}

pub fn status_taken(name: &[u8], status: &Status) {
    if next::is_python() {
        LAST_STATUS.store(bytes::hash(&[name]), Relaxed);
    } else if status.is_file() && role::is_builder() {
        path(kind::DATED, sys::CURRENT_FOLDER, name);
    }
}

pub fn listed(name: &[u8], caller: usize) {
    let kind = if next::is_python() && is_import(name, caller) { kind::SEARCHED } else { kind::LISTED };
    path(kind, sys::CURRENT_FOLDER, name);
}

/// Python's import system takes the status of a folder and then calls `listdir`, which is the first thing that
/// any Python does. `glob` and `walk` call `scandir`, and so come from another address.
fn is_import(folder: &[u8], caller: usize) -> bool {
    if LAST_STATUS.swap(0, Relaxed) != bytes::hash(&[folder]) {
        return false;
    }
    match LISTDIR.compare_exchange(0, caller, Relaxed, Relaxed) {
        Ok(_) => true,
        Err(listdir) => caller == listdir,
    }
}

pub fn forget_current_folder() {
    let _ = CURRENT_FOLDER.fetch_update(Relaxed, Relaxed, |known| Some((known >> 32).wrapping_add(1) << 32));
}

/// The record of the folder that `path` is relative to, or 0 if it is absolute.
fn record_of(folder: c_int, path: &[u8]) -> Option<u32> {
    if path.starts_with(b"/") {
        Some(0)
    } else if folder == sys::CURRENT_FOLDER {
        current_folder()
    } else {
        open_folder(folder)
    }
}

pub fn current_folder() -> Option<u32> {
    let known = CURRENT_FOLDER.load(Acquire);
    if known as u32 != 0 {
        return Some(known as u32);
    }
    let record = add_folder(0, &sys::current_folder)?;
    let _ = CURRENT_FOLDER.compare_exchange(known, known | u64::from(record), Release, Relaxed);
    Some(record)
}

fn open_folder(folder: c_int) -> Option<u32> {
    let status = Status::of(folder, c"".as_ptr()).ok()?;
    // With the time of its last change, since a folder can be renamed and an inode used again.
    let numbers = [status.identity(), status.changed()];
    let identity = numbers
        .as_flattened()
        .iter()
        .fold(0_u64, |mixed, &number| (mixed.rotate_left(29) ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let last = LAST_FOLDER.load(Acquire);
    if last != 0 && log::bytes_of(last)?.starts_with(&identity.to_le_bytes()) {
        return Some(last);
    }
    let mut space = [0; _];
    let link = bytes::path_of_descriptor(folder, &mut space);
    let find = |path: &mut [u8]| sys::read_link(link, path);
    let record = add_folder(identity, &find)?;
    LAST_FOLDER.store(record, Release);
    Some(record)
}

type FindPath<'a> = &'a dyn Fn(&mut [u8]) -> Result<usize, c_int>;

fn add_folder(identity: u64, find: FindPath<'_>) -> Option<u32> {
    /// A signal handler's stack may have no room for the longest path.
    #[inline(never)]
    fn with_room<const N: usize>(identity: u64, find: FindPath<'_>) -> Option<u32> {
        let mut record = [0; N];
        record[..WORD].copy_from_slice(&identity.to_le_bytes());
        let len = WORD + find(&mut record[WORD..]).ok()?;
        if len == N { None } else { log::add(kind::FOLDER, 0, &record[..len]) }
    }
    let record =
        with_room::<256>(identity, find).or_else(|| with_room::<{ WORD + sys::PATH_BYTES }>(identity, find));
    if record.is_none() {
        log::note_loss();
    }
    record
}
