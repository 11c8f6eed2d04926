//! The local cache's logs of entries. Each is read once in a run, and one write may add many entries.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::entry::{Digest, Entry};
use crate::frame::{encode, frames};
use crate::os;
use crate::store::{self, Store};

/// Those that have been read, by the first byte of their keys.
#[derive(Debug, Default)]
pub(crate) struct Logs {
    logs: FxHashMap<u8, Log>,
    /// When the oldest entry was added that has not been written.
    unwritten_since: Option<Instant>,
    /// The bytes of entries that are not in the tally yet.
    uncounted: usize,
}

#[derive(Debug)]
struct Log {
    bytes: Vec<u8>,
    /// How many of them the file has.
    written: usize,
    /// How each frame's key goes on, and where the frame is.
    index: BTreeSet<(u64, usize)>,
}

fn path(store: &Store, first_byte: u8) -> PathBuf {
    store.path(&format!("entries/{first_byte:02x}"))
}

fn start_of(key: &Digest) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| key[at + 1]))
}

impl Logs {
    fn of(&mut self, store: &Store, key: &Digest) -> &mut Log {
        self.logs.entry(key[0]).or_insert_with(|| {
            let bytes = store::read(&path(store, key[0])).unwrap_or_default();
            let first = bytes.as_ptr().addr();
            let index = frames(&bytes)
                .map(|frame| (start_of(frame.key), frame.bytes.as_ptr().addr() - first))
                .collect();
            Log { written: bytes.len(), bytes, index }
        })
    }

    /// Newest first.
    pub fn entries(&mut self, store: &Store, key: &Digest) -> Vec<Entry> {
        let log = self.of(store, key);
        let places = log.index.range((start_of(key), 0)..=(start_of(key), usize::MAX)).rev();
        let found = places.filter_map(|&(_, at)| frames(&log.bytes[at..]).next());
        found.filter(|frame| frame.key == key).filter_map(|frame| frame.entry()).collect()
    }

    pub fn add(&mut self, store: &Store, entry: &Entry) {
        let log = self.of(store, &entry.key);
        log.index.insert((start_of(&entry.key), log.bytes.len()));
        log.bytes.extend(encode(entry));
        self.unwritten_since.get_or_insert_with(Instant::now);
    }

    /// Writes the entries that have been added, if the first of them has waited so long.
    pub fn write(&mut self, store: &Store, after: Duration) -> io::Result<()> {
        if self.unwritten_since.take_if(|since| since.elapsed() >= after).is_none() {
            return Ok(());
        }
        for (&first_byte, log) in self.logs.iter_mut().filter(|(_, log)| log.written < log.bytes.len()) {
            let new = &log.bytes[std::mem::replace(&mut log.written, log.bytes.len())..];
            let path = path(store, first_byte);
            store
                .in_place(&path, || os::open(&path, File::options().append(true).create(true)))?
                .write_all(new)?;
            self.uncounted += new.len();
        }
        Ok(())
    }

    /// Adds what was written to the tally, and forgets all that was read, since an eviction may follow.
    pub fn close(&mut self, store: &Store) {
        if self.uncounted > 0 {
            store.count(self.uncounted as i128);
        }
        *self = Self::default();
    }
}
