//! The journal's records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::Manifest;
use super::old::{OldMeasurement, OldSuccess};
use crate::files::Stat;

/// The hash by which stored state knows a pipeline, a task, a type or a kind of device.
pub fn key(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

/// What a task's last success was made from. The ledger has what it made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Success {
    /// Rises with each success in a folder, which tells which of two tasks ended first.
    pub serial: u64,
    /// The serial number of the success in which the command ran. It differs for a result that was restored.
    pub execution: u64,
    /// How many files it made.
    pub files: u32,
    /// How many tasks it followed with no file between them.
    pub followed: u32,
    /// A file that changed while the command ran, so that the success does not count.
    pub disturbed_by: Option<Box<str>>,
    /// What decided the result.
    pub manifest: Manifest,
}

/// The last that is known of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Last {
    /// Its outputs may be half written from here on.
    Started,
    /// Its last attempt failed.
    Failed,
    /// Its last success no longer counts, though it has not started again.
    Due,
    /// Its last attempt succeeded.
    Succeeded,
    /// The user cancelled it.
    Cancelled,
}

/// Where a task stands between runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// What last happened to it.
    pub last: Last,
    /// The fingerprint of the command that last started; 0 where version 1 did not record it.
    pub command: u64,
    /// Where in the task's log its last attempt begins.
    pub log_offset: u64,
    /// Whether `--force` or `--redo` has named it since its last success.
    pub is_forced: bool,
}

impl Entry {
    /// That of a task which has never started.
    pub const NEW: Self = Self { last: Last::Due, command: 0, log_offset: 0, is_forced: false };
}

/// One successful attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The key of the task.
    pub task: u64,
    /// The key of its type.
    pub task_type: u64,
    /// The low half of the key of the device's kind.
    pub kind: u32,
    /// The low half of the command's fingerprint.
    pub command: u32,
    /// How long it took.
    pub seconds: f32,
    /// Bytes of RAM; 0 if too few to measure.
    pub peak_memory: f32,
    /// The size of its inputs.
    pub input_bytes: u64,
    /// The size of its outputs.
    pub output_bytes: u64,
    /// The CPU cores that were booked for it, which earlier versions did not record.
    pub cores: Option<u32>,
    /// The seconds that its processes spent on CPUs.
    pub cpu_seconds: Option<f32>,
}

/// A record of the journal. Tasks are known by their keys. Variants are stored by position, so new ones go last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// A run has begun.
    Began {
        /// The hash of the pipeline file's bytes.
        source: u64,
    },
    /// Where a task stands. Its last success stays on record.
    Task(u64, Entry),
    /// The same, with a new last success.
    Success(u64, Entry, Arc<Success>),
    /// The same, with a success of an earlier version that has not been migrated.
    OldSuccess(u64, Entry, OldSuccess),
    /// The manifest that a task's `keep` files belong to, or the other files that a failed attempt has left.
    KeptFor(u64, Arc<Manifest>),
    /// The encoding of a [list](super::manifest::List). It comes before the first manifest that refers to it.
    List(#[serde(with = "in_one_piece")] Arc<[u8]>),
    /// What an attempt took, up to version 3.
    OldMeasured(OldMeasurement),
    /// The kernel killed a task for lack of memory.
    OutOfMemory {
        /// The task, or a type for all of its tasks.
        task: u64,
        /// What it is to book.
        bytes: u64,
    },
    /// What an attempt took.
    Measured(Measurement),
    /// A task's next success stands only if some files have held still, which is yet to be seen.
    Unconfirmed {
        /// The task.
        task: u64,
        /// Those that no such record has named since the last `Confirmed`, with what they were taken to be.
        files: Vec<(Box<str>, Stat)>,
    },
    /// Those files have been looked at, and the successes that they disturbed are recorded so.
    Confirmed,
    /// The task with this key, whose cores the plan chooses, has passed its timeout.
    TimedOut(u64, Overrun),
}

/// An attempt that would have taken longer than it was given.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overrun {
    /// The CPU cores that it had.
    pub cores: u32,
    /// The time that it had, as on a device of speed 1.
    pub seconds: f32,
}

/// Postcard encodes bytes as it does a sequence of numbers, but this way copies them at once.
mod in_one_piece {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Arc::from)
    }
}
