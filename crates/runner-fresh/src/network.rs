//! Whether other hosts may write to the file system that a path lies on.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::parent_of;

/// A run with a folder for each task would otherwise remember them all.
const MOST_FOLDERS: usize = 4096;

thread_local! {
    static DEVICES: RefCell<FxHashMap<u64, bool>> = RefCell::default();
    static FOLDERS: RefCell<FxHashMap<OsString, bool>> = RefCell::default();
}

/// Whether other hosts may write to the file system of a path, which has these attributes.
pub fn is_on_network(path: &Path, metadata: &Metadata) -> bool {
    let device = device_of(metadata);
    if let Some(known) = DEVICES.with_borrow(|devices| devices.get(&device).copied()) {
        return known;
    }
    // Asked about a link, the kernel would answer for its target.
    let on_device = if metadata.is_symlink() { parent_of(path) } else { Some(path) };
    let Some(answer) = on_device.and_then(ask) else { return false };
    DEVICES.with_borrow_mut(|devices| devices.insert(device, answer));
    answer
}

/// The same for a folder, which need not exist.
pub(crate) fn has_folder(path: &Path) -> bool {
    if let Some(known) = FOLDERS.with_borrow(|folders| folders.get(path.as_os_str()).copied()) {
        return known;
    }
    let Some(answer) = ask(path) else { return parent_of(path).is_some_and(has_folder) };
    FOLDERS.with_borrow_mut(|folders| {
        if folders.len() == MOST_FOLDERS {
            folders.clear();
        }
        folders.insert(path.into(), answer);
    });
    answer
}

#[cfg(target_os = "linux")]
fn ask(path: &Path) -> Option<bool> {
    /// NFS, FUSE, CIFS, SMB2, Lustre, GPFS, Ceph, BeeGFS, AFS and 9P.
    const NETWORK_TYPES: [u32; 10] = [
        0x6969,
        0x6573_5546,
        0xFF53_4D42,
        0xFE53_4D42,
        0x0BD0_0BD0,
        0x4750_4653,
        0x00C3_6400,
        0x1983_0326,
        0x5346_414F,
        0x0102_1997,
    ];
    let found = nix::sys::statfs::statfs(path).ok()?;
    Some(NETWORK_TYPES.contains(&(found.filesystem_type().0 as u32)))
}

#[cfg(target_os = "linux")]
fn device_of(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::dev(metadata)
}

#[cfg(not(target_os = "linux"))]
fn ask(_: &Path) -> Option<bool> {
    Some(false)
}

#[cfg(not(target_os = "linux"))]
fn device_of(_: &Metadata) -> u64 {
    0
}
