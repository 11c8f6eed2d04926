//! Knowing that the kernel killed the last map for lack of memory, together with its commands.
//!
//! A map keeps a line in this file while its commands run: the format's version, how many may run at a time, and the
//! machine's count of such kills. The file is locked, and dated 1970. If only the map is killed, its watchdog touches it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use runner::MemoryKills;

const VERSION: &str = "1";

/// It is emptied when it is dropped, so only a map that is killed leaves its line.
#[derive(Debug)]
pub(crate) struct Mark {
    /// For the watchdog.
    pub file: File,
    kills: MemoryKills,
}

impl Mark {
    /// There is none while another map of this command runs, or where it cannot be kept.
    pub fn take(home: &Path) -> Option<Self> {
        let mut options = File::options();
        let file =
            options.read(true).write(true).create(true).truncate(false).open(home.join("kills")).ok()?;
        file.try_lock().ok()?;
        Some(Self { file, kills: MemoryKills::so_far()? })
    }

    /// How many commands at a time were too many for the last map, if it died with them.
    pub fn too_many(&self) -> Option<usize> {
        let mut text = String::new();
        (&self.file).read_to_string(&mut text).ok()?;
        let (at_a_time, kills) = text.strip_prefix(VERSION)?.trim().split_once(' ')?;
        let has_died_whole = self.file.metadata().ok()?.modified().ok()? == UNIX_EPOCH;
        at_a_time.parse().ok().filter(|_| has_died_whole && self.kills.are_more_than(kills))
    }

    pub fn set(&self, at_a_time: usize) -> io::Result<()> {
        let line = format!("{VERSION} {at_a_time} {}\n", self.kills);
        self.file.write_all_at(line.as_bytes(), 0)?;
        self.file.set_len(line.len() as u64)?;
        self.file.set_modified(UNIX_EPOCH)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
    }
}
