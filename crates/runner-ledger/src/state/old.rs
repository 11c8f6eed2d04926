//! What the journal's versions 1 to 3, and the ledger's version 1, hold.
//!
//! In versions 1 and 2, a record of the journal is eight little-endian 64-bit words: a tag, six fields, and the XXH3 hash of those
//! seven. Every version begins with one such record as its header, so that an earlier release knows to refuse it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ledger::Claim;
use super::record::{Entry, Last, Measurement, Record};
use crate::files::{Kind, Made, Maker, Origin, Stat};

pub(super) const SIZE: usize = 64;
const HEADER: u64 = u64::from_le_bytes(*b"hetsched");

// Version 1 has the tags 1 to 4.
const STARTED_1: u8 = 1;
const SUCCEEDED_1: u8 = 2;
const DUE_1: u8 = 3;
const MEASURED: u8 = 4;
const STARTED_2: u8 = 5;
const FAILED: u8 = 6;
const DUE_2: u8 = 7;
const SUCCEEDED_2: u8 = 8;
const BEGAN: u8 = 9;
const OUT_OF_MEMORY: u8 = 10;

/// A success that was recorded before there were manifests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OldSuccess {
    /// In version 1.
    First(FirstSuccess),
    /// In version 2.
    Second(SecondSuccess),
}

/// A success of version 1, which had no ledger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstSuccess {
    /// Its position in that journal.
    pub serial: u64,
    /// A digest of its inputs' names, sizes and times.
    pub inputs: u64,
    /// The size of its outputs.
    pub output_bytes: u64,
    /// The latest change to an output, in nanoseconds since 1970.
    pub output_time: u64,
}

/// A success of version 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecondSuccess {
    /// When it was recorded, in nanoseconds since 1970.
    pub serial: u64,
    /// A digest of its inputs' names, sizes and times.
    pub by_time: u64,
    /// A digest of their names and contents; 0 if they were not read.
    pub by_content: u64,
    /// How many files it made.
    pub files: u32,
    /// How many tasks it followed with no file between them.
    pub followed: u32,
}

/// A [`Measurement`] from before cores and CPU time were recorded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OldMeasurement {
    task: u64,
    task_type: u64,
    kind: u32,
    command: u32,
    seconds: f32,
    peak_memory: f32,
    input_bytes: u64,
    output_bytes: u64,
}

impl From<OldMeasurement> for Measurement {
    fn from(old: OldMeasurement) -> Self {
        Self {
            task: old.task,
            task_type: old.task_type,
            kind: old.kind,
            command: old.command,
            seconds: old.seconds,
            peak_memory: old.peak_memory,
            input_bytes: old.input_bytes,
            output_bytes: old.output_bytes,
            cores: None,
            cpu_seconds: None,
        }
    }
}

/// The first record of a journal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Header {
    pub version: u64,
    /// The key of the name that the pipeline file had; 0 in version 1.
    pub pipeline: u64,
}

impl Header {
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = [HEADER, self.version, self.pipeline, 0, 0, 0, 0].map(u64::to_le_bytes).concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let [tag, version, pipeline, ..] = words(bytes.first_chunk()?)?;
        (tag == HEADER).then_some(Self { version, pipeline })
    }
}

/// `None` if the bytes are damaged.
fn words(bytes: &[u8; SIZE]) -> Option<[u64; 8]> {
    let (chunks, _) = bytes.as_chunks::<8>();
    let words = std::array::from_fn(|at| u64::from_le_bytes(chunks[at]));
    (words[7] == xxh3_64(&bytes[..SIZE - 8])).then_some(words)
}

/// The record of version 1 or 2 at a position of its journal, unless it is damaged.
pub(super) fn decode(bytes: &[u8; SIZE], position: usize) -> Option<Record> {
    let [tag, task, a, b, c, d, e, _] = words(bytes)?;
    let entry = |last, log_offset| Entry { last, command: a, log_offset, is_forced: false };
    Some(match tag as u8 {
        BEGAN => Record::Began { source: task },
        OUT_OF_MEMORY => Record::OutOfMemory { task, bytes: a },
        STARTED_1 | STARTED_2 => Record::Task(task, entry(Last::Started, e)),
        FAILED => Record::Task(task, entry(Last::Failed, e)),
        DUE_1 | DUE_2 => Record::Task(task, entry(Last::Due, e)),
        SUCCEEDED_1 => {
            let serial = if e == 0 { position as u64 + 1 } else { e };
            let success = FirstSuccess { serial, inputs: b, output_bytes: c, output_time: d };
            Record::OldSuccess(task, entry(Last::Succeeded, 0), OldSuccess::First(success))
        }
        SUCCEEDED_2 => {
            let files = (tag >> 32) as u32;
            let followed = tag as u32 >> u8::BITS;
            let success = SecondSuccess { serial: b, by_time: c, by_content: d, files, followed };
            Record::OldSuccess(task, entry(Last::Succeeded, e), OldSuccess::Second(success))
        }
        MEASURED => Record::OldMeasured(OldMeasurement {
            task,
            task_type: a,
            kind: b as u32,
            command: (b >> 32) as u32,
            seconds: f32::from_bits(c as u32),
            peak_memory: f32::from_bits((c >> 32) as u32),
            input_bytes: d,
            output_bytes: e,
        }),
        _ => return None,
    })
}

/// The attributes that version 1 of the ledger has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldStat {
    kind: Kind,
    size: u64,
    time: u64,
}

impl OldStat {
    /// What the old digests by time took from it.
    pub fn signature(self) -> u64 {
        xxh3_64_with_seed(&self.size.to_le_bytes(), self.time ^ self.kind as u64)
    }
}

impl From<Stat> for OldStat {
    fn from(stat: Stat) -> Self {
        Self { kind: stat.kind, size: stat.size, time: stat.time }
    }
}

impl From<OldStat> for Stat {
    fn from(old: OldStat) -> Self {
        Self { size: old.size, time: old.time, ..Self::bare(old.kind) }
    }
}

/// Attributes, with the XXH3 hash of the bytes if they were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldStamp {
    /// The attributes.
    pub stat: OldStat,
    /// The hash.
    pub hash: Option<u64>,
}

/// A file's record in version 1 of the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OldMade {
    /// The task that wrote it.
    pub maker: Maker,
    /// The serial number of that success; 0 for none.
    pub success: u64,
    /// How it came to be the task's.
    pub origin: Origin,
    /// The file as the task left it.
    pub stamp: OldStamp,
    /// What its readers saw, if the task has since run only to bring temporary files back.
    pub stands_for: Option<OldStamp>,
}

impl From<OldMade> for Made {
    /// No file has these attributes, so it counts as changed until its task's success has been migrated.
    fn from(old: OldMade) -> Self {
        Self { success: old.success, ..Self::unfinished(old.maker, old.origin, old.stamp.stat.into()) }
    }
}

/// All that version 1 of the ledger knows of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OldFile {
    /// Its record.
    pub made: Option<OldMade>,
    /// Its hash, if the record does not have that.
    pub hashed: Option<OldStamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct OldClaim {
    path: String,
    before: Option<OldStat>,
    aside: Option<String>,
    since: u64,
}

impl From<OldClaim> for Claim {
    fn from(old: OldClaim) -> Self {
        let before = old.before.map(Stat::from);
        Self { path: old.path, before, aside: old.aside, is_copy: false, since: old.since }
    }
}
