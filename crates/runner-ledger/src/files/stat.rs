//! What the file system says of a path.

use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::system;

/// What a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A device, pipe or socket.
    Special,
}

/// A path's attributes. A link is not followed. A folder has only its kind, since only its files count.
///
/// Receipts of Slurm jobs from before the manifest lack the last four.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    /// What it is.
    pub kind: Kind,
    /// In bytes.
    pub size: u64,
    /// When its content was modified, in nanoseconds since 1970.
    pub time: u64,
    /// When anything about it last changed. Unlike `time`, `cp -p` cannot set this.
    #[serde(default)]
    pub changed: u64,
    /// Its number in its file system.
    #[serde(default)]
    pub inode: u64,
    /// Its permission bits.
    #[serde(default)]
    pub mode: u16,
    /// How many names it has.
    #[serde(default)]
    pub links: u16,
}

impl Stat {
    /// Attributes of which only the kind is known.
    pub const fn bare(kind: Kind) -> Self {
        Self { kind, size: 0, time: 0, changed: 0, inode: 0, mode: 0, links: 0 }
    }

    /// What is at a path.
    pub fn at(path: &Path) -> Option<Self> {
        fresh::metadata(path).ok().as_ref().map(Self::of)
    }

    /// The attributes in `metadata`.
    pub fn of(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            found if found.is_file() => Kind::File,
            found if found.is_symlink() => Kind::Link,
            found if found.is_dir() => return Self::bare(Kind::Folder),
            _ => return Self::bare(Kind::Special),
        };
        let (inode, links) = system::inode_and_links(metadata);
        Self {
            kind,
            size: metadata.len(),
            time: nanoseconds(metadata.modified()),
            changed: system::changed(metadata),
            inode,
            mode: system::mode(metadata),
            links,
        }
    }

    /// Whether it is a folder.
    pub fn is_folder(self) -> bool {
        self.kind == Kind::Folder
    }

    /// Whether it is a file that its owner may run.
    pub fn is_executable(self) -> bool {
        self.kind == Kind::File && self.mode & 0o100 != 0
    }

    /// Whether it is a file or a link.
    pub fn can_be_hashed(self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link)
    }

    /// Whether kind, size and modification time agree. A rename, a hard link or `chmod` leaves them so.
    pub fn is_like(self, other: Self) -> bool {
        self.kind == other.kind && self.size == other.size && self.time == other.time
    }

    /// Changes with any attribute.
    pub fn signature(self) -> u128 {
        let words = [self.kind as u64, self.size, self.time, self.changed, self.inode, self.mode.into()];
        xxhash_rust::xxh3::xxh3_128(words.map(u64::to_le_bytes).as_flattened())
    }
}

/// A path as an attempt found or left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// Its attributes.
    pub stat: Stat,
    /// When anything about it last changed, even if it is a folder.
    pub changed: u64,
    /// When it came to be, or 0 where the file system does not say.
    pub born: u64,
}

impl Observed {
    /// What is at a path.
    pub fn at(path: &Path) -> Option<Self> {
        fresh::metadata(path).ok().as_ref().map(Self::of)
    }

    /// The attributes in `metadata`.
    pub fn of(metadata: &Metadata) -> Self {
        let born = nanoseconds(metadata.created());
        Self { stat: Stat::of(metadata), changed: system::changed(metadata), born }
    }
}

/// A time in nanoseconds since 1970, or 0.
pub fn nanoseconds(time: io::Result<SystemTime>) -> u64 {
    let since = time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since.map_or(0, |since| since.as_nanos() as u64)
}
