//! Hashes of files' contents, and how long each may be trusted. Large files are read on threads.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, Sender, unbounded};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{FileId, Files, Kind, Made, Stat, nanoseconds, system};

/// A BLAKE3 hash.
pub type Digest = [u8; 32];

/// Reading fewer bytes takes no longer than handing them to a thread.
pub const SMALL: u64 = 64 << 10;
const THREADS: usize = 4;
const SECOND: u64 = 1_000_000_000;
/// Linux's clock for files moves in steps of at most 10 ms.
const FINE_STEP: u64 = SECOND / 80;
/// FAT counts in steps of two seconds.
const COARSE_STEP: u64 = 2 * SECOND + FINE_STEP;
/// Linux writes data back within a minute.
const WRITTEN_BACK: u64 = 600 * SECOND;

static EMPTY: LazyLock<Digest> = LazyLock::new(|| blake3::hash(&[]).into());

/// A file's attributes, and the hash of the bytes that it held then, if they were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The attributes.
    pub stat: Stat,
    /// The hash.
    pub hash: Option<Digest>,
    /// How long the same attributes show that the bytes are the same.
    pub trust: Trust,
}

/// How long unchanged attributes vouch for a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trust {
    /// Not at all: the clock had not moved on, so a later write could leave the same times.
    Never,
    /// The same, but the file is too large to be read for each of its readers.
    ThisRun,
    /// Until the machine stops, since the bytes may not have reached the disk.
    Boot(u32),
    /// For good.
    Always,
}

impl Stamp {
    /// A stamp with no hash.
    pub fn unread(stat: Stat) -> Self {
        Self { stat, hash: None, trust: Trust::Never }
    }
}

/// The file system's clock, and which boot this is.
#[derive(Clone, Copy, Debug)]
struct Clock {
    /// How far the file system is ahead of this machine, in nanoseconds.
    lead: i64,
    boot: u32,
}

impl Clock {
    fn now(self) -> u64 {
        nanoseconds(Ok(SystemTime::now())).saturating_add_signed(self.lead)
    }

    /// How many nanoseconds it is until a write would change a file's times.
    fn time_to_settle(self, stat: Stat) -> u64 {
        let step = if stat.time.is_multiple_of(SECOND) && stat.changed.is_multiple_of(SECOND / 100) {
            COARSE_STEP
        } else {
            FINE_STEP
        };
        let now = self.now();
        // A modification time in the future was set by hand, and any write changes it.
        let latest = if stat.time <= now { stat.changed.max(stat.time) } else { stat.changed };
        latest.saturating_add(step).saturating_sub(now)
    }

    /// It has no hash if the file cannot be read, or is no longer as `stat` says.
    fn stamp(self, path: &Path, stat: Stat) -> Stamp {
        if stat.size == 0 && stat.kind == Kind::File {
            return Stamp { stat, hash: Some(*EMPTY), trust: Trust::Always };
        }
        let is_settled = self.time_to_settle(stat) == 0;
        let Ok(Some((hash, is_on_network))) = read(path, stat) else { return Stamp::unread(stat) };
        let trust = if !is_settled && stat.size < SMALL {
            Trust::Never
        } else if !is_settled {
            Trust::ThisRun
        } else if is_on_network || stat.changed.saturating_add(WRITTEN_BACK) < self.now() {
            // A network file system writes a file back when it is closed.
            Trust::Always
        } else {
            Trust::Boot(self.boot)
        };
        Stamp { stat, hash: Some(hash), trust }
    }
}

/// The hash of a link that says `target`. No file is known to have it.
pub fn hash_of_link(target: &[u8]) -> Digest {
    blake3::derive_key("hetsched link", target)
}

/// A file's hash, and whether it lies on a network file system.
fn read(path: &Path, stat: Stat) -> io::Result<Option<(Digest, bool)>> {
    if stat.kind == Kind::Link {
        return Ok(Some((hash_of_link(path.read_link()?.as_os_str().as_encoded_bytes()), false)));
    }
    let file = File::open(path)?;
    let hash = if stat.size < SMALL {
        let mut bytes = Vec::with_capacity(stat.size as usize);
        (&file).take(stat.size).read_to_end(&mut bytes)?;
        blake3::hash(&bytes)
    } else {
        blake3::Hasher::new().update_reader((&file).take(stat.size))?.finalize()
    };
    let metadata = file.metadata()?;
    if Stat::of(&metadata) != stat {
        return Ok(None);
    }
    Ok(Some((hash.into(), fresh::is_on_network(path, &metadata))))
}

#[derive(Debug)]
pub(super) struct Hashing {
    clock: Clock,
    /// Started by the first large file.
    threads: Option<Threads>,
    pending: FxHashSet<FileId>,
}

impl Hashing {
    pub fn new() -> Self {
        Self { clock: Clock { lead: 0, boot: system::boot() }, threads: None, pending: FxHashSet::default() }
    }

    fn trusts(&self, stamp: &Stamp) -> bool {
        match stamp.trust {
            Trust::Never => false,
            Trust::Boot(boot) => boot == self.clock.boot,
            Trust::ThisRun | Trust::Always => true,
        }
    }
}

#[derive(Debug)]
struct Threads {
    requests: Sender<(FileId, PathBuf, Stat)>,
    results: Receiver<(FileId, Stamp)>,
}

impl Threads {
    fn start(clock: Clock) -> Self {
        let (requests, queue) = unbounded::<(FileId, PathBuf, Stat)>();
        let (done, results) = unbounded();
        for _ in 0..THREADS {
            let queue = queue.clone();
            let done = done.clone();
            std::thread::spawn(move || {
                for (file, path, stat) in queue {
                    // A short wait spares the next run reading the file again.
                    let wait = clock.time_to_settle(stat);
                    if wait <= 2 * FINE_STEP && stat.size >= 16 * SMALL {
                        std::thread::sleep(Duration::from_nanos(wait));
                    }
                    if done.send((file, clock.stamp(&path, stat))).is_err() {
                        break;
                    }
                }
            });
        }
        Self { requests, results }
    }
}

impl Files {
    /// Notes the time that the file system has just given to a write. Only a server's clock can be far from ours.
    pub(crate) fn set_clock(&mut self, now: u64) {
        let lead = now.wrapping_sub(nanoseconds(Ok(SystemTime::now()))) as i64;
        self.hashing.clock.lead = if lead.unsigned_abs() < 4 * FINE_STEP { 0 } else { lead };
    }

    /// The time by the file system's clock.
    pub fn clock(&self) -> u64 {
        self.hashing.clock.now()
    }

    /// A stamp with a hash that holds for these attributes, if there is one.
    pub fn known_stamp(&self, file: FileId, stat: Stat) -> Option<&Stamp> {
        let made = self.made(file).map(|made| &made.stamp);
        let mut stamps = made.into_iter().chain(self.entry(file).hashed.as_deref());
        stamps.find(|stamp| stamp.stat == stat && self.hashing.trusts(stamp))
    }

    /// A file's hash, if one is known that holds for these attributes.
    pub fn known_hash(&self, file: FileId, stat: Stat) -> Option<Digest> {
        self.known_stamp(file, stat)?.hash
    }

    /// Whether this run or an earlier one has read a file that no task made.
    pub fn was_ever_hashed(&self, file: FileId) -> bool {
        self.entry(file).hashed.is_some()
    }

    /// The stamp of a file whose hash was known until the caller renamed it.
    pub fn stamp_after_rename(&self, stat: Stat, hash: Digest) -> Stamp {
        let clock = self.hashing.clock;
        // Any write from now on would change its modification time.
        let is_settled = clock.time_to_settle(Stat { changed: stat.time, ..stat }) == 0;
        Stamp {
            stat,
            hash: Some(hash),
            trust: if is_settled { Trust::Boot(clock.boot) } else { Trust::ThisRun },
        }
    }

    /// The hash to store for a file besides the one in its record.
    pub(crate) fn stored_stamp(&self, file: FileId) -> Option<Stamp> {
        let stamp = *self.entry(file).hashed.as_deref()?;
        // An empty file need not be read.
        let is_useful = stamp.stat.size > 0 && matches!(stamp.trust, Trust::Boot(_) | Trust::Always);
        is_useful.then_some(stamp)
    }

    pub(crate) fn set_stamp(&mut self, file: FileId, stamp: Option<Stamp>) {
        self.entry_mut(file).hashed = stamp.map(Box::new);
    }

    /// Forgets a file's hash: a command has written it, perhaps within one step of the clock.
    pub fn forget_hash(&mut self, file: FileId) {
        self.await_hash(file);
        self.set_stamp(file, None);
    }

    /// Gives a file's hash if it is known or the file is small. Otherwise a thread begins to read it.
    pub fn request_hash(&mut self, file: FileId, stat: Stat) -> Option<Digest> {
        if let Some(hash) = self.known_hash(file, stat) {
            return Some(hash);
        }
        if !stat.can_be_hashed() || self.is_being_hashed(file) {
            return None;
        }
        let clock = self.hashing.clock;
        if stat.size == 0 && self.made(file).is_none() {
            return clock.stamp(Path::new(""), stat).hash;
        }
        let path = self.location(self.name(file));
        if stat.size < SMALL {
            let stamp = clock.stamp(&path, stat);
            self.note_stamp(file, stamp);
            return stamp.hash;
        }
        let threads = self.hashing.threads.get_or_insert_with(|| Threads::start(clock));
        if threads.requests.send((file, path, stat)).is_ok() {
            self.hashing.pending.insert(file);
        }
        None
    }

    /// Whether a thread is reading a file.
    pub fn is_being_hashed(&self, file: FileId) -> bool {
        self.hashing.pending.contains(&file)
    }

    /// Takes in the hashes that the threads have finished.
    pub fn collect_hashes(&mut self) {
        while let Some(threads) = &self.hashing.threads
            && let Ok((file, stamp)) = threads.results.try_recv()
        {
            self.note_stamp(file, stamp);
        }
    }

    /// A file's hash, unless it cannot be read or has other attributes by now. This waits for it.
    pub fn hash(&mut self, file: FileId, stat: Stat) -> Option<Digest> {
        self.await_hash(file);
        self.request_hash(file, stat).or_else(|| {
            self.await_hash(file);
            self.known_hash(file, stat)
        })
    }

    /// Waits until no thread is reading a file.
    pub fn await_hash(&mut self, file: FileId) {
        while self.is_being_hashed(file) {
            match self.hashing.threads.as_ref().and_then(|threads| threads.results.recv().ok()) {
                Some((done, stamp)) => self.note_stamp(done, stamp),
                None => self.hashing.pending.clear(),
            }
        }
    }

    fn note_stamp(&mut self, file: FileId, mut stamp: Stamp) {
        self.hashing.pending.remove(&file);
        let Some(hash) = stamp.hash else { return };
        if let Some(&made) = self.made(file) {
            let old = made.stamp;
            let is_first = old.hash.is_none() && old.stat == stamp.stat;
            let is_same = old.hash == Some(hash) && old.stat.is_executable() == stamp.stat.is_executable();
            if is_first || is_same {
                // What is read after a reboot comes from the disk.
                let is_from_disk = matches!(old.trust, Trust::Boot(_)) && !self.hashing.trusts(&old);
                if is_from_disk && old.stat == stamp.stat {
                    stamp.trust = Trust::Always;
                }
                if stamp != old {
                    self.update_made(file, Some(Made { stamp, ..made }));
                }
                return;
            }
        } else if matches!(stamp.trust, Trust::Boot(_)) {
            // Only a task's outputs are read again after a reboot.
            stamp.trust = Trust::Always;
        }
        self.set_stamp(file, Some(stamp));
        if self.stored_stamp(file).is_some() {
            self.unsaved.push(file.shortest_path());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::files::{Maker, Origin};

    fn file_with(bytes: &[u8]) -> (tempfile::TempDir, Files, FileId, Stat) {
        let top = tempfile::tempdir().unwrap();
        fs::write(top.path().join("f"), bytes).unwrap();
        let mut files = Files::new(top.path().canonicalize().unwrap());
        let file = files.find("f");
        let stat = files.stat(file).unwrap();
        (top, files, file, stat)
    }

    #[test]
    fn small_and_large_files_hash_as_their_bytes_do_unless_they_have_changed() {
        for size in [10, 2_000_000] {
            let bytes = vec![7; size];
            let (_top, mut files, file, stat) = file_with(&bytes);
            assert_eq!(files.hash(file, stat), Some(blake3::hash(&bytes).into()));
            assert_eq!(files.hash(file, Stat { size: stat.size + 1, ..stat }), None);
        }
    }

    #[test]
    fn a_hash_is_trusted_only_if_the_clock_had_moved_on() {
        let (_top, mut files, file, stat) = file_with(b"one");
        files.set_clock(stat.changed - 60 * SECOND);
        let hash = files.hash(file, stat);
        assert!(hash.is_some() && files.known_hash(file, stat).is_none());
        files.set_clock(stat.changed + 3 * SECOND);
        files.hash(file, stat);
        assert_eq!(files.known_hash(file, stat), hash);
    }

    #[test]
    fn whole_seconds_are_taken_for_a_coarse_clock() {
        let clock = Clock { lead: 0, boot: 0 };
        let at = |time| Stat { time, changed: time, ..Stat::bare(Kind::File) };
        let second = clock.now() / SECOND * SECOND;
        assert!(clock.time_to_settle(at(second)) > 0);
        assert_eq!(clock.time_to_settle(at(second - SECOND + 1)), 0);
    }

    #[test]
    fn after_a_reboot_an_output_is_read_once_more() {
        for (written, is_whole) in [(b"abc", true), (b"xyz", false)] {
            let (_top, mut files, file, stat) = file_with(b"abc");
            files.set_clock(stat.changed + 3 * SECOND);
            let trust = Trust::Boot(files.hashing.clock.boot.wrapping_add(1));
            let stamp = Stamp { stat, hash: Some(blake3::hash(written).into()), trust };
            let maker = Maker { pipeline: 1, task: 2, task_type: 3 };
            files.set_made(
                file.shortest_path(),
                Some(Made { stamp, ..Made::unfinished(maker, Origin::Created, stat) }),
            );
            assert_eq!(files.is_as_made(file, stat), is_whole);
            assert_eq!(files.made(file).unwrap().stamp.trust == Trust::Always, is_whole);
        }
    }
}
