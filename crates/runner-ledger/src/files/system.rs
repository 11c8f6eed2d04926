//! What differs between operating systems.

use std::fs::Metadata;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::Path;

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

/// Whether other hosts may write to the file system that a file lies on.
#[cfg(target_os = "linux")]
pub(super) fn is_on_network(path: &Path, metadata: &Metadata) -> bool {
    use std::cell::RefCell;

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
    thread_local!(static DEVICES: RefCell<Vec<(u64, bool)>> = const { RefCell::new(Vec::new()) });
    DEVICES.with_borrow_mut(|devices| {
        if let Some(&(_, is_network)) = devices.iter().find(|(device, _)| *device == metadata.dev()) {
            return is_network;
        }
        let Ok(found) = nix::sys::statfs::statfs(path) else { return false };
        let is_network = NETWORK_TYPES.contains(&(found.filesystem_type().0 as u32));
        devices.push((metadata.dev(), is_network));
        is_network
    })
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_on_network(_: &Path, _: &Metadata) -> bool {
    false
}

/// Changes each time that the machine starts.
pub(super) fn boot() -> u32 {
    let id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    xxhash_rust::xxh3::xxh3_64(&id) as u32
}
