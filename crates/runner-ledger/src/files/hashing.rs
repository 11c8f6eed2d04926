//! Hashes of files' contents. Large files are read on threads, beside the commands.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::{FileId, Files, Kind, Made, Stamp, Stat};

/// Reading less takes no longer than handing it to a thread, or than storing its hash.
const SMALL: u64 = 64 << 10;
const BUFFER: usize = 256 << 10;
const THREADS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Hashing {
    /// Started by the first large file.
    threads: Option<Threads>,
    pending: FxHashSet<FileId>,
}

#[derive(Debug)]
struct Threads {
    requests: Sender<(FileId, PathBuf, Stat)>,
    results: Receiver<(FileId, Stamp)>,
}

impl Threads {
    fn start() -> Self {
        let ((requests, queue), (done, results)) = (channel::<(FileId, PathBuf, Stat)>(), channel());
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..THREADS {
            let (queue, done) = (queue.clone(), done.clone());
            let next = move || queue.lock().ok()?.recv().ok();
            std::thread::spawn(move || {
                while next().is_some_and(|(file, path, stat)| done.send((file, stamp(&path, stat))).is_ok()) {
                }
            });
        }
        Self { requests, results }
    }
}

/// It has no hash if the file cannot be read, or is no longer as `stat` says.
fn stamp(path: &Path, stat: Stat) -> Stamp {
    let read = || -> io::Result<Option<u64>> {
        if stat.kind == Kind::Link {
            return Ok(Some(!xxh3_64(path.read_link()?.as_os_str().as_encoded_bytes())));
        }
        if stat.size == 0 {
            return Ok(Some(xxh3_64(&[])));
        }
        let (file, mut hasher) = (File::open(path)?, Xxh3Default::new());
        let buffer = BUFFER.min(stat.size as usize + 1);
        io::copy(&mut io::BufReader::with_capacity(buffer, &file), &mut hasher)?;
        Ok((Stat::of(&file.metadata()?) == stat).then(|| hasher.digest()))
    };
    Stamp { stat, hash: read().ok().flatten() }
}

impl Files {
    /// The stamp of a file that was read when it had this size and time.
    pub fn known_stamp(&self, file: FileId, stat: Stat) -> Option<Stamp> {
        let made = self.made(file).map(|made| made.stamp).filter(|stamp| stamp.hash.is_some());
        made.into_iter().chain(self.entry(file).hashed).find(|stamp| stamp.stat == stat)
    }

    /// The hash to store for a file whose record, if it has one, does not hold it.
    pub fn stored_stamp(&self, file: FileId) -> Option<Stamp> {
        let is_recorded = |stamp: &Stamp| self.made(file).is_some_and(|made| made.stamp == *stamp);
        self.entry(file).hashed.filter(|it| it.hash.is_some() && it.stat.size >= SMALL && !is_recorded(it))
    }

    pub fn set_stamp(&mut self, file: FileId, stamp: Option<Stamp>) {
        self.entry_mut(file).hashed = stamp;
    }

    /// Has a file hashed, unless it has been. A small one is hashed at once.
    pub fn request_hash(&mut self, file: FileId, stat: Stat) {
        if !stat.can_be_hashed() || self.known_stamp(file, stat).is_some() || self.is_being_hashed(file) {
            return;
        }
        let path = self.location(self.name(file));
        if stat.size < SMALL {
            return self.note_stamp(file, stamp(&path, stat));
        }
        let threads = self.hashing.threads.get_or_insert_with(Threads::start);
        if threads.requests.send((file, path, stat)).is_ok() {
            self.hashing.pending.insert(file);
        }
    }

    pub fn is_being_hashed(&self, file: FileId) -> bool {
        self.hashing.pending.contains(&file)
    }

    /// Takes in the hashes that the threads have finished.
    pub fn collect_hashes(&mut self) {
        while let Some((file, stamp)) = self.hashing.threads.as_ref().and_then(|t| t.results.try_recv().ok())
        {
            self.note_stamp(file, stamp);
        }
    }

    /// A file's hash. This waits for it.
    pub fn hash(&mut self, file: FileId, stat: Stat) -> Option<u64> {
        self.await_hash(file);
        self.request_hash(file, stat);
        self.await_hash(file);
        self.known_stamp(file, stat)?.hash
    }

    pub fn await_hash(&mut self, file: FileId) {
        while self.is_being_hashed(file) {
            match self.hashing.threads.as_ref().and_then(|threads| threads.results.recv().ok()) {
                Some((done, stamp)) => self.note_stamp(done, stamp),
                None => self.hashing.pending.clear(),
            }
        }
    }

    fn note_stamp(&mut self, file: FileId, stamp: Stamp) {
        self.hashing.pending.remove(&file);
        self.set_stamp(file, Some(stamp));
        match self.made(file).filter(|made| made.stamp.stat == stamp.stat && stamp.hash.is_some()) {
            Some(&made) => self.update_made(file, Some(Made { stamp, ..made })),
            None => self.unsaved.extend(self.stored_stamp(file).map(|_| file.shortest_path())),
        }
    }
}
