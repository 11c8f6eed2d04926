//! What the tracer and the preloaded library agree on. Both compile this file.
//!
//! A command's processes share one file in memory, the *log*. It begins with two words: the offset of its
//! end, and one that is set if a record was lost. Records follow, each a word and then its bytes, padded to a word.
//!
//! From [`FIRST_TIER`] on, the log is in tiers that each double its size. A tier begins with a hash table of
//! what is recorded in it, so a command that opens the same files for ever fills only a few.

/// Holds `LIBRARY,SKIPPED,DEVICE,INODE,LOG`: two paths, the bits of [`SYSTEM_FOLDERS`] that are left out,
/// and the numbers by which the log is told from a file that has since got its path.
pub const VARIABLE: &str = "READ_TRACER";

/// The list of preloaded libraries. Ours goes last, after a colon.
pub const PRELOAD: &str = "LD_PRELOAD";

/// AddressSanitizer refuses to start after a preloaded library, unless this variable has this option.
pub const SANITIZER: [&str; 2] = ["ASAN_OPTIONS", "verify_asan_link_order=0"];

/// What is opened here is not recorded, unless a root is in there. That is most of what a short command opens.
pub const SYSTEM_FOLDERS: [&str; 8] =
    ["/usr/", "/lib/", "/lib64/", "/etc/", "/proc/", "/sys/", "/dev/", "/bin/"];

pub const WORD: usize = 8;
pub const FIRST_RECORD: usize = 2 * WORD;
pub const FIRST_TIER: usize = if cfg!(loom) { 64 } else { 16 << 20 };

/// The bytes of the table with which a tier begins.
pub const fn table_bytes(tier: usize) -> usize {
    tier / 4
}

/// The kinds of record. Unless it says otherwise, a record's bytes are a path.
pub mod kind {
    /// Its process was killed while it wrote the record.
    pub const UNFINISHED: u8 = 0;
    /// A word that identifies a folder, and then its absolute path. Other records are relative to it.
    pub const FOLDER: u8 = 1;
    pub const READ: u8 = 2;
    pub const WRITTEN: u8 = 3;
    pub const UPDATED: u8 = 4;
    pub const LISTED: u8 = 5;
    pub const SEARCHED: u8 = 6;
    pub const UNSEEN: u8 = 7;
    /// One end of a [`MOVED`].
    pub const NAME: u8 = 8;
    /// The offsets of two [`NAME`] records, four bytes each: from and to.
    pub const MOVED: u8 = 9;
    pub const MISSED: u8 = 10;
    pub const RETOUCHED: u8 = 11;
    /// The process has learned where the path leads, and may go on to use that.
    pub const RESOLVED: u8 = 12;
    /// A build tool has taken the file's time.
    pub const DATED: u8 = 13;
    pub const REMOVED: u8 = 14;
    /// The process has asked whether there is such a file, and there is.
    pub const PRESENT: u8 = 15;
    /// It has asked, and there is none.
    pub const ABSENT: u8 = 16;
}

/// The word with which a record begins.
#[derive(Clone, Copy)]
pub struct Head {
    pub len: u16,
    pub kind: u8,
    /// The offset of the [`kind::FOLDER`] that its path is relative to, or 0.
    pub folder: u32,
}

impl Head {
    #[allow(dead_code, reason = "only the library writes")]
    pub const fn encode(self) -> u64 {
        self.len as u64 | (self.kind as u64) << 16 | (self.folder as u64) << 32
    }

    pub const fn decode(word: u64) -> Self {
        Self { len: word as u16, kind: (word >> 16) as u8, folder: (word >> 32) as u32 }
    }

    /// The size of its whole record.
    pub const fn record_bytes(self) -> usize {
        WORD + (self.len as usize).next_multiple_of(WORD)
    }
}
