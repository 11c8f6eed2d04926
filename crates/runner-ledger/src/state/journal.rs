//! One pipeline file's log of what has started and succeeded: a header, and then frames (see `frames.rs`).
//!
//! A task's start is written before its command starts, and its success after its outputs were seen. So wherever
//! the log is cut off, a task that counts as done is done. A damaged record with whole ones after it may have been
//! a start, so no success before it is believed.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::frames;
use super::log_file::{self, LogFile};
use super::manifest::{List, Manifest};
use super::old::{self, Header, OldSuccess};
use super::record::{Entry, Last, Measurement, Overrun, Record, Success};
use crate::error::{Error, Result};
use crate::files::{Digest, Stat};

const VERSION: u64 = 4;
/// The first version whose records are frames.
const FRAMED: u64 = 3;
/// How many measurements of one task on one kind of device count.
pub const REMEMBERED: usize = 5;
/// A shorter journal is not worth compacting.
const FEW_BYTES: usize = 1 << 16;
/// About what a measurement takes in the file.
const MEASUREMENT_BYTES: usize = 64;
/// About what a success takes, besides its inputs.
const TASK_BYTES: usize = 160;

/// The successes that stand only if some files have held still.
#[derive(Debug, Default)]
pub struct Unconfirmed {
    /// The keys of their tasks.
    pub tasks: FxHashSet<u64>,
    /// The files, with what they were taken to be.
    pub files: Vec<(Box<str>, Stat)>,
}

/// A journal, replayed.
#[derive(Debug, Default)]
pub struct History {
    tasks: FxHashMap<u64, (Entry, Option<Arc<Success>>)>,
    old_successes: FxHashMap<u64, OldSuccess>,
    kept_for: FxHashMap<u64, Arc<Manifest>>,
    lists: FxHashMap<Digest, List>,
    /// Oldest first.
    pub measurements: Vec<Measurement>,
    /// The bytes to book for tasks, and types of task, that have not succeeded since they ran out of memory.
    pub shortages: FxHashMap<u64, u64>,
    /// The last timeout of each task that has not succeeded since.
    pub overruns: FxHashMap<u64, Overrun>,
    /// The tasks that the latest run has started and not ended.
    pub underway: FxHashSet<u64>,
    /// What a run has yet to look at, or was killed before it could.
    pub unconfirmed: Unconfirmed,
    /// Whether more than the end was damaged.
    pub damaged: bool,
    pub(super) header: Header,
    /// The hash of the pipeline file at the latest run.
    pub(super) source: u64,
    pub(super) last_serial: u64,
    /// The position after the last whole record.
    length: usize,
}

impl History {
    /// Reads a journal. A missing one is empty.
    ///
    /// # Errors
    /// It cannot be read, or a later release wrote it.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = log_file::read(path)?;
        let mut history = Self::default();
        if let Some(header) = Header::decode(&bytes) {
            if header.version > VERSION {
                return Err(Error::newer(path, header.version, VERSION));
            }
            history.header = header;
            history.length = old::SIZE;
        }
        history.tasks.reserve(bytes.len() / TASK_BYTES / 2);
        // Without its header, it may be of any version.
        if history.header.version < FRAMED {
            for (position, chunk) in bytes.as_chunks().0.iter().enumerate() {
                if let Some(record) = old::decode(chunk, position) {
                    history.replay(record, position * old::SIZE, (position + 1) * old::SIZE);
                }
            }
        }
        if history.header.version == 0 || history.header.version >= FRAMED {
            for frame in frames::decode(&bytes) {
                history.replay(frame.record, frame.start, frame.end);
            }
        }
        Ok(history)
    }

    fn replay(&mut self, record: Record, start: usize, end: usize) {
        if start != self.length {
            self.damaged = true;
            self.old_successes.clear();
            for (entry, _) in self.tasks.values_mut() {
                if entry.last == Last::Succeeded {
                    entry.last = Last::Due;
                }
            }
        }
        self.length = end;
        self.apply(record);
    }

    pub(super) fn apply(&mut self, record: Record) {
        match record {
            Record::Began { source } => {
                self.source = source;
                self.underway.clear();
            }
            Record::Task(task, entry) => self.set(task, entry, None),
            Record::Success(task, entry, success) => {
                self.last_serial = self.last_serial.max(success.serial);
                self.set(task, entry, Some(success));
            }
            Record::OldSuccess(task, entry, success) => {
                if let OldSuccess::Second(success) = success {
                    self.last_serial = self.last_serial.max(success.serial);
                }
                self.set(task, entry, None);
                self.old_successes.insert(task, success);
            }
            Record::Unconfirmed { task, files } => {
                self.unconfirmed.tasks.insert(task);
                self.unconfirmed.files.extend(files);
            }
            Record::Confirmed => self.unconfirmed = Unconfirmed::default(),
            Record::KeptFor(task, manifest) => _ = self.kept_for.insert(task, manifest),
            Record::List(bytes) => {
                let list = List::from_bytes(bytes);
                self.lists.insert(list.digest(), list);
            }
            Record::OldMeasured(old) => self.apply(Record::Measured(old.into())),
            Record::Measured(measurement) => {
                self.shortages.remove(&measurement.task);
                self.shortages.remove(&measurement.task_type);
                self.overruns.remove(&measurement.task);
                self.measurements.push(measurement);
            }
            Record::OutOfMemory { task, bytes } => _ = self.shortages.insert(task, bytes),
            Record::TimedOut(task, overrun) => _ = self.overruns.insert(task, overrun),
        }
    }

    fn set(&mut self, task: u64, entry: Entry, success: Option<Arc<Success>>) {
        if entry.last == Last::Started {
            self.underway.insert(task);
        } else {
            self.underway.remove(&task);
        }
        self.old_successes.remove(&task);
        let known = self.tasks.entry(task).or_insert((entry, None));
        known.0 = entry;
        if success.is_some() {
            known.1 = success;
        }
    }

    /// Where a task stands, if it has ever started.
    pub fn entry(&self, task: u64) -> Option<Entry> {
        self.tasks.get(&task).map(|&(entry, _)| entry)
    }

    /// A task's last success, whatever has happened since.
    pub fn success(&self, task: u64) -> Option<&Arc<Success>> {
        self.tasks.get(&task)?.1.as_ref()
    }

    /// The last success of every task.
    pub fn successes(&self) -> impl Iterator<Item = &Arc<Success>> {
        self.tasks.values().filter_map(|(_, success)| success.as_ref())
    }

    /// A task's success that an earlier release recorded, if nothing has happened to it since.
    pub fn old_success(&self, task: u64) -> Option<OldSuccess> {
        self.old_successes.get(&task).copied()
    }

    /// Whether any success is yet to be migrated.
    pub fn has_old_successes(&self) -> bool {
        !self.old_successes.is_empty()
    }

    /// The manifest that a task's `keep` files belong to.
    pub fn kept_for(&self, task: u64) -> Option<&Arc<Manifest>> {
        self.kept_for.get(&task)
    }

    /// Those of all tasks, and those of their last successes, each with its task's key.
    pub fn manifests(&self) -> impl Iterator<Item = (u64, &Manifest)> {
        let successes = self.tasks.iter().filter_map(|(&task, (_, success))| Some((task, success.as_ref()?)));
        let kept = self.kept_for.iter().map(|(&task, manifest)| (task, &**manifest));
        successes.map(|(task, success)| (task, &success.manifest)).chain(kept)
    }

    /// A list that a manifest refers to.
    pub fn list(&self, digest: &Digest) -> Option<&List> {
        self.lists.get(digest)
    }

    /// Every list.
    pub fn lists(&self) -> impl Iterator<Item = &List> {
        self.lists.values()
    }

    /// Whether the file had no record.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    fn lists_in_use(&self) -> FxHashSet<Digest> {
        self.manifests().flat_map(|(_, manifest)| manifest.lists()).copied().collect()
    }

    /// The fewest records that say the same.
    fn essence(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut add = |record: Record| frames::encode(&record, &mut bytes);
        for list in self.lists_in_use().iter().filter_map(|digest| self.list(digest)) {
            add(Record::List(list.bytes().clone()));
        }
        for (&task, (entry, success)) in &self.tasks {
            add(match (self.old_success(task), success) {
                (Some(old), _) => Record::OldSuccess(task, *entry, old),
                (None, Some(success)) => Record::Success(task, *entry, success.clone()),
                (None, None) => Record::Task(task, *entry),
            });
        }
        let mut files = self.unconfirmed.files.clone();
        for &task in &self.unconfirmed.tasks {
            add(Record::Unconfirmed { task, files: std::mem::take(&mut files) });
        }
        for (&task, manifest) in &self.kept_for {
            add(Record::KeptFor(task, manifest.clone()));
        }
        let mut counts = FxHashMap::<_, usize>::default();
        let mut recent: Vec<_> = self.measurements.iter().rev().copied().collect();
        recent.retain(|measurement| {
            let count = counts.entry((measurement.task, measurement.kind)).or_default();
            *count += 1;
            *count <= REMEMBERED
        });
        for measurement in recent.into_iter().rev() {
            add(Record::Measured(measurement));
        }
        for (&task, &bytes) in &self.shortages {
            add(Record::OutOfMemory { task, bytes });
        }
        for (&task, &overrun) in &self.overruns {
            add(Record::TimedOut(task, overrun));
        }
        bytes
    }

    /// Whether most of the file is out of date, by an estimate that costs far less than writing it.
    pub(super) fn is_bloated(&self) -> bool {
        if self.length < FEW_BYTES {
            return false;
        }
        let used: FxHashSet<_> = self.successes().flat_map(|success| success.manifest.lists()).collect();
        let lists = used.into_iter().filter_map(|digest| self.list(digest)).map(|list| list.bytes().len());
        let inputs = self.successes().flat_map(|success| &success.manifest.inputs);
        let inputs = inputs.map(|fact| fact.name.len() + 40);
        let traced = self.successes().map(|success| 32 * success.manifest.reads.traced.len());
        let tasks = self.tasks.len() * (TASK_BYTES + REMEMBERED * MEASUREMENT_BYTES);
        self.length > 2 * (tasks + lists.chain(inputs).chain(traced).sum::<usize>())
    }

    /// Opens the file for appending. A torn end is cut off. A file that is damaged, bloated, of an earlier
    /// version or another pipeline's is written anew, with all that has been applied; this tells whether it was.
    pub(super) fn open(&mut self, path: &Path, pipeline: u64) -> Result<(LogFile, bool)> {
        let header = Header { version: VERSION, pipeline };
        if self.is_empty() {
            let mut journal = LogFile::open(path, Some(0))?;
            journal.append(&header.encode())?;
            return Ok((journal, false));
        }
        if !self.damaged && self.header == header && !self.is_bloated() {
            return Ok((LogFile::open(path, Some(self.length as u64))?, false));
        }
        let journal = LogFile::replace(path, &[header.encode(), self.essence()].concat())?;
        // Lists that were left out must be written again if they are used again.
        let used = self.lists_in_use();
        self.lists.retain(|digest, _| used.contains(digest));
        Ok((journal, true))
    }
}

#[cfg(test)]
mod tests;
