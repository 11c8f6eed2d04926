//! One pipeline file's log of what has started and succeeded.
//!
//! A task's `Started` record is written before its command starts, and `Succeeded` after its
//! outputs were seen. So wherever the log is cut off, a task that counts as done is done. A damaged
//! record with whole ones after it may have been a `Started`, so no success before it is believed.

use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::log_file::{LogFile, open_to_read};
use super::record::{Entry, Last, Measurement, Record, SIZE, VERSION};
use crate::error::{Error, Result};

/// How many measurements of one task on one kind of device count.
pub const REMEMBERED: usize = 5;
/// A shorter journal is not worth compacting.
const FEW_RECORDS: usize = 1024;

/// A journal, replayed.
#[derive(Debug, Default, PartialEq)]
pub struct History {
    tasks: FxHashMap<u64, Entry>,
    /// Oldest first.
    pub measurements: Vec<Measurement>,
    /// The bytes to book for tasks that have not succeeded since they ran out of memory.
    pub shortages: FxHashMap<u64, u64>,
    /// The tasks that the latest run has started and not ended.
    pub underway: FxHashSet<u64>,
    /// From the header.
    pub pipeline: u64,
    /// The hash of the pipeline file at the latest run.
    pub source: u64,
    pub last_serial: u64,
    /// Whether any success was recorded by version 1.
    pub has_old_successes: bool,
    version: u64,
    /// The position after the last whole record.
    records: usize,
    /// Whether more than the end was damaged.
    pub damaged: bool,
}

impl History {
    /// Reads a journal. A missing one is empty.
    pub fn read(path: &Path) -> Result<Self> {
        let mut history = Self::default();
        let Some(file) = open_to_read(path)? else { return Ok(history) };
        let (mut file, mut bytes) = (BufReader::with_capacity(1 << 16, file), [0; SIZE]);
        for position in 0.. {
            match file.read_exact(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                read => read.map_err(Error::file("read", path))?,
            }
            match Record::decode(&bytes) {
                Some(Record::Header { version, .. }) if version > VERSION => {
                    return Err(Error::newer(path, version, VERSION));
                }
                Some(record) => {
                    if position != history.records {
                        history.distrust();
                    }
                    history.records = position + 1;
                    history.apply(record);
                }
                None => {}
            }
        }
        Ok(history)
    }

    fn distrust(&mut self) {
        self.damaged = true;
        for entry in
            self.tasks.values_mut().filter(|entry| !matches!(entry.last, Last::Started | Last::Failed))
        {
            entry.last = Last::Due;
        }
    }

    pub(super) fn apply(&mut self, record: Record) {
        match record {
            Record::Header { version, pipeline } => (self.version, self.pipeline) = (version, pipeline),
            Record::Began { source } => {
                self.source = source;
                self.underway.clear();
            }
            Record::Task(task, mut entry) => {
                match &mut entry.last {
                    Last::OldSucceeded(old) => {
                        self.has_old_successes = true;
                        old.serial = if old.serial == 0 { self.records as u64 } else { old.serial };
                    }
                    Last::Succeeded(success) => self.last_serial = self.last_serial.max(success.serial),
                    _ => {}
                }
                match entry.last {
                    Last::Started => self.underway.insert(task),
                    _ => self.underway.remove(&task),
                };
                self.tasks.insert(task, entry);
            }
            Record::Measured(measurement) => {
                self.shortages.remove(&measurement.task);
                self.measurements.push(measurement);
            }
            Record::OutOfMemory { task, bytes } => _ = self.shortages.insert(task, bytes),
        }
    }

    pub fn entry(&self, task: u64) -> Option<Entry> {
        self.tasks.get(&task).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// The fewest records that say the same.
    fn essence(&self, header: Record) -> Vec<Record> {
        let mut counts = FxHashMap::<_, usize>::default();
        let mut recent: Vec<_> = self.measurements.iter().rev().copied().collect();
        recent.retain(|measurement| {
            let count = counts.entry((measurement.task, measurement.kind)).or_default();
            *count += 1;
            *count <= REMEMBERED
        });
        let tasks = self.tasks.iter().map(|(&task, &entry)| Record::Task(task, entry));
        let shortages = self.shortages.iter().map(|(&task, &bytes)| Record::OutOfMemory { task, bytes });
        let measurements = recent.into_iter().rev().map(Record::Measured);
        [header].into_iter().chain(tasks).chain(measurements).chain(shortages).collect()
    }

    /// Opens the file for appending. A torn end is cut off. A file that is damaged, mostly outdated,
    /// of version 1 or another pipeline's is written anew.
    pub(super) fn open(&self, path: &Path, pipeline: u64) -> Result<LogFile> {
        let header = Record::Header { version: VERSION, pipeline };
        if self.is_empty() {
            let mut journal = LogFile::open(path, Some(0))?;
            return journal.append(&header.encode()).map(|()| journal);
        }
        let outdated = self.records > FEW_RECORDS + 2 * (1 + REMEMBERED) * self.tasks.len();
        match self.damaged || outdated || (self.version, self.pipeline) != (VERSION, pipeline) {
            true => LogFile::replace(path, &encode(&self.essence(header))),
            false => LogFile::open(path, Some((self.records * SIZE) as u64)),
        }
    }
}

pub(super) fn encode(records: &[Record]) -> Vec<u8> {
    records.iter().map(Record::encode).collect::<Vec<_>>().into_flattened()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::PathBuf;

    use super::super::record::{OldSuccess, Success};
    use super::*;

    const MADE: Last =
        Last::Succeeded(Success { serial: 11, by_time: 12, by_content: 13, files: 14, followed: 15 });
    const MEASURED: Measurement = Measurement {
        task: 1,
        task_type: 21,
        kind: 22,
        command: 23,
        seconds: 1.5,
        peak_memory: 4096.0,
        input_bytes: 24,
        output_bytes: 25,
    };
    const STORY: [Record; 7] = [
        Record::Header { version: VERSION, pipeline: 7 },
        task(1, Last::Started),
        Record::Measured(MEASURED),
        task(1, MADE),
        task(2, Last::Started),
        task(3, Last::Due),
        task(4, MADE),
    ];

    const fn task(key: u64, last: Last) -> Record {
        Record::Task(key, Entry { last, command: 5, log_offset: 6 })
    }

    fn last(history: &History, task: u64) -> Option<Last> {
        history.entry(task).map(|entry| entry.last)
    }

    fn stored(bytes: &[u8]) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("p.journal");
        fs::write(&path, bytes).unwrap();
        (folder, path)
    }

    fn append(path: &Path, records: &[Record]) -> History {
        History::read(path).unwrap().open(path, 7).unwrap().append(&encode(records)).unwrap();
        History::read(path).unwrap()
    }

    #[test]
    fn a_version_1_journal_opens_and_is_whole_once_rewritten() {
        let (_folder, path) = stored(include_bytes!("../../tests/v1.journal"));
        let made =
            Last::OldSucceeded(OldSuccess { serial: 4, inputs: 12, output_bytes: 13, output_time: 14 });
        for (history, version) in [(History::read(&path).unwrap(), 1), (append(&path, &[]), VERSION)] {
            let lasts = [1, 2, 3, 5].map(|task| last(&history, task));
            assert_eq!(lasts, [Some(made), Some(Last::Started), Some(Last::Due), None]);
            assert_eq!((history.entry(1).unwrap().command, history.version), (11, version));
            assert_eq!(history.measurements, [MEASURED]);
        }
    }

    #[test]
    fn a_version_2_journal_opens() {
        let history = History::read(&stored(include_bytes!("../../tests/v2.journal")).1).unwrap();
        let lasts = [1, 2, 3].map(|task| last(&history, task));
        assert_eq!(lasts, [Some(MADE), Some(Last::Started), Some(Last::Due)]);
        assert_eq!((history.pipeline, history.measurements), (7, vec![MEASURED]));
    }

    #[test]
    fn a_journal_cut_at_any_byte_keeps_its_whole_records_and_takes_more() {
        let bytes = encode(&STORY);
        for length in 0..=bytes.len() {
            let (_folder, path) = stored(&bytes[..length]);
            let history = append(&path, &[task(9, Last::Started)]);
            assert_eq!(last(&history, 1) == Some(MADE), length >= 4 * SIZE);
            assert_eq!((last(&history, 9), history.damaged), (Some(Last::Started), false));
        }
    }

    #[test]
    fn no_success_is_believed_from_before_a_damaged_record() {
        let mut bytes = encode(&STORY);
        bytes[4 * SIZE + 9] ^= 1;
        let (_folder, path) = stored(&bytes);
        assert!(History::read(&path).unwrap().damaged);
        let repaired = append(&path, &[]);
        assert_eq!((last(&repaired, 1), last(&repaired, 4)), (Some(Last::Due), Some(MADE)));
        assert_eq!((repaired.measurements, repaired.damaged), (vec![MEASURED], false));
    }

    #[test]
    fn a_later_version_is_refused() {
        let (_folder, path) = stored(&encode(&[Record::Header { version: 3, pipeline: 0 }]));
        assert!(History::read(&path).unwrap_err().to_string().contains("has version 3"));
    }

    #[test]
    fn compaction_keeps_the_successes_and_the_latest_measurements() {
        let (_folder, path) = stored(&[]);
        for round in 0..400 {
            let measured = Record::Measured(Measurement { seconds: round as f32, ..MEASURED });
            append(&path, &[task(2, MADE), measured, task(1, MADE)]);
        }
        let history = History::read(&path).unwrap();
        assert!(history.records < 400);
        assert_eq!((history.measurements.last().unwrap().seconds, last(&history, 2)), (399.0, Some(MADE)));
        assert_eq!(history.essence(STORY[0]).len(), 3 + REMEMBERED);
    }
}
