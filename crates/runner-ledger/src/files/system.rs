//! What differs between operating systems.

use std::fs::Metadata;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;

#[cfg(unix)]
pub(super) fn changed(metadata: &Metadata) -> u64 {
    (metadata.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec() as u64)
}

#[cfg(not(unix))]
pub(super) fn changed(metadata: &Metadata) -> u64 {
    super::nanoseconds(metadata.modified())
}

#[cfg(unix)]
pub(super) fn inode_and_links(metadata: &Metadata) -> (u64, u16) {
    (metadata.ino(), metadata.nlink() as u16)
}

#[cfg(not(unix))]
pub(super) fn inode_and_links(_: &Metadata) -> (u64, u16) {
    (0, 1)
}

/// The permission bits of a file or folder.
#[cfg(unix)]
pub fn mode(metadata: &Metadata) -> u16 {
    (metadata.mode() & 0o7777) as u16
}

/// The permission bits of a file or folder.
#[cfg(not(unix))]
pub fn mode(_: &Metadata) -> u16 {
    0o644
}

/// Changes each time that the machine starts.
pub(super) fn boot() -> u32 {
    let id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    xxhash_rust::xxh3::xxh3_64(&id) as u32
}
