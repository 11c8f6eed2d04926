//! What the file system says of a path.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A larger file is judged by its size and time alone.
const LARGEST_HASHED: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A device, pipe or socket.
    Special,
}

/// A path's kind, size and modification time. A link is not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    /// Nanoseconds since 1970. A folder has neither size nor time: only its files count.
    pub time: u64,
}

impl Stat {
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().as_ref().map(Self::of)
    }

    pub fn of(metadata: &Metadata) -> Self {
        let timed = |kind| Self { kind, size: metadata.len(), time: nanoseconds(metadata.modified()) };
        match metadata.file_type() {
            found if found.is_file() => timed(Kind::File),
            found if found.is_symlink() => timed(Kind::Link),
            found if found.is_dir() => Self { kind: Kind::Folder, size: 0, time: 0 },
            _ => Self { kind: Kind::Special, size: 0, time: 0 },
        }
    }

    pub fn is_folder(self) -> bool {
        self.kind == Kind::Folder
    }

    pub fn can_be_hashed(self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link) && self.size <= LARGEST_HASHED
    }

    /// Changes with the size or the time.
    pub fn signature(self) -> u64 {
        xxh3_64_with_seed(&self.size.to_le_bytes(), self.time ^ self.kind as u64)
    }
}

/// A [`Stat`], and the hash of the bytes that the file held then, if they were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub stat: Stat,
    pub hash: Option<u64>,
}

/// A path as an attempt found or left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    pub stat: Stat,
    /// When anything about it last changed. Unlike the modification time, `cp -p` cannot set this.
    pub changed: u64,
    /// When it came to be, or 0 where the file system does not say.
    pub born: u64,
}

impl Observed {
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().as_ref().map(Self::of)
    }

    /// Opens a file first. NFS caches attributes, and asks its server again only then.
    pub fn opened(path: &Path) -> Option<Self> {
        let listed = Self::at(path)?;
        let opened = (listed.stat.kind == Kind::File).then(|| File::open(path)?.metadata());
        Some(opened.and_then(io::Result::ok).as_ref().map_or(listed, Self::of))
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self { stat: Stat::of(metadata), changed: changed(metadata), born: nanoseconds(metadata.created()) }
    }
}

pub fn nanoseconds(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_nanos() as u64)
}

#[cfg(unix)]
fn changed(metadata: &Metadata) -> u64 {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec() as u64)
}

#[cfg(not(unix))]
fn changed(metadata: &Metadata) -> u64 {
    nanoseconds(metadata.modified())
}
