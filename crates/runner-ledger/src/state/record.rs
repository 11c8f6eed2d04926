//! The journal's records. Each is eight little-endian 64-bit words: a tag, six fields, and the
//! XXH3 hash of those seven. The first record of a file is the header.
//!
//! Version 1 has the tags 1 to 4. Version 2 reads them all, and adds the rest.

use xxhash_rust::xxh3::xxh3_64;

pub(super) const SIZE: usize = 64;
pub(super) const VERSION: u64 = 2;
const HEADER: u64 = u64::from_le_bytes(*b"hetsched");

const OLD_STARTED: u8 = 1;
const OLD_SUCCEEDED: u8 = 2;
const OLD_DUE: u8 = 3;
const MEASURED: u8 = 4;
const STARTED: u8 = 5;
const FAILED: u8 = 6;
const DUE: u8 = 7;
const SUCCEEDED: u8 = 8;
const BEGAN: u8 = 9;
const OUT_OF_MEMORY: u8 = 10;

/// The count shares 32 bits with the tag.
pub const MOST_FOLLOWED: u32 = u32::MAX >> u8::BITS;

/// The hash by which stored state knows a pipeline, a task, a type or a kind of device.
pub fn key(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

/// What a task's last success was made from. The ledger has what it made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Success {
    /// Rises with each success in a folder, which tells which of two tasks ended first.
    pub serial: u64,
    /// A digest of its inputs' names, sizes and times.
    pub by_time: u64,
    /// A digest of their names and contents; 0 if they were not read.
    pub by_content: u64,
    /// How many files it made.
    pub files: u32,
    /// How many tasks it followed with no file between them, up to [`MOST_FOLLOWED`].
    pub followed: u32,
}

/// A success of journal version 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OldSuccess {
    /// Its position in that journal. It is 0 in the record itself until the journal is rewritten.
    pub serial: u64,
    pub inputs: u64,
    pub output_bytes: u64,
    /// The latest change to an output, in nanoseconds since 1970.
    pub output_time: u64,
}

/// The last that is known of a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Last {
    /// Its outputs may be half written from here on.
    Started,
    Failed,
    /// Its last success no longer counts, though it has not started again.
    Due,
    Succeeded(Success),
    OldSucceeded(OldSuccess),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub last: Last,
    /// The fingerprint of the command that last started; 0 where version 1 did not record it.
    pub command: u64,
    /// Where in the task's log its last attempt begins.
    pub log_offset: u64,
}

/// One successful attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measurement {
    pub task: u64,
    pub task_type: u64,
    /// The low half of the key of the device's kind.
    pub kind: u32,
    /// The low half of the command's fingerprint.
    pub command: u32,
    pub seconds: f32,
    /// Bytes of RAM; 0 if too few to measure.
    pub peak_memory: f32,
    pub input_bytes: u64,
    pub output_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record {
    /// `pipeline` is the key of the name that the pipeline file had; 0 in version 1.
    Header {
        version: u64,
        pipeline: u64,
    },
    /// A run has begun, of a pipeline file whose bytes have this hash.
    Began {
        source: u64,
    },
    Task(u64, Entry),
    Measured(Measurement),
    /// The kernel killed a task for lack of memory, and it is to book this much.
    OutOfMemory {
        task: u64,
        bytes: u64,
    },
}

impl Record {
    pub(super) fn encode(&self) -> [u8; SIZE] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = match *self {
            Self::Header { version, pipeline } => [HEADER, version, pipeline, 0, 0, 0, 0],
            Self::Began { source } => [BEGAN.into(), source, 0, 0, 0, 0, 0],
            Self::OutOfMemory { task, bytes } => [OUT_OF_MEMORY.into(), task, bytes, 0, 0, 0, 0],
            Self::Task(task, Entry { last, command, log_offset }) => match last {
                Last::Started => [STARTED.into(), task, command, 0, 0, 0, log_offset],
                Last::Failed => [FAILED.into(), task, command, 0, 0, 0, log_offset],
                Last::Due => [DUE.into(), task, command, 0, 0, 0, log_offset],
                Last::Succeeded(s) => [
                    pair(u32::from(SUCCEEDED) | s.followed << u8::BITS, s.files),
                    task,
                    command,
                    s.serial,
                    s.by_time,
                    s.by_content,
                    log_offset,
                ],
                Last::OldSucceeded(s) => {
                    [OLD_SUCCEEDED.into(), task, command, s.inputs, s.output_bytes, s.output_time, s.serial]
                }
            },
            Self::Measured(m) => {
                let (used, tag) = (pair(m.seconds.to_bits(), m.peak_memory.to_bits()), MEASURED.into());
                [tag, m.task, m.task_type, pair(m.kind, m.command), used, m.input_bytes, m.output_bytes]
            }
        };
        let mut bytes = [0; SIZE];
        let (chunks, _) = bytes.as_chunks_mut::<8>();
        chunks[..7].copy_from_slice(&words.map(u64::to_le_bytes));
        chunks[7] = xxh3_64(chunks[..7].as_flattened()).to_le_bytes();
        bytes
    }

    /// `None` if the bytes are damaged.
    pub(super) fn decode(bytes: &[u8; SIZE]) -> Option<Self> {
        let (chunks, _) = bytes.as_chunks::<8>();
        let [tag, task, a, b, c, d, e, hash] = std::array::from_fn(|i| u64::from_le_bytes(chunks[i]));
        if hash != xxh3_64(&bytes[..SIZE - 8]) {
            return None;
        }
        let entry = |last, log_offset| Self::Task(task, Entry { last, command: a, log_offset });
        Some(match tag as u8 {
            _ if tag == HEADER => Self::Header { version: task, pipeline: a },
            BEGAN => Self::Began { source: task },
            OUT_OF_MEMORY => Self::OutOfMemory { task, bytes: a },
            OLD_STARTED | STARTED => entry(Last::Started, e),
            FAILED => entry(Last::Failed, e),
            OLD_DUE | DUE => entry(Last::Due, e),
            SUCCEEDED => {
                let (files, followed) = ((tag >> 32) as u32, tag as u32 >> u8::BITS);
                entry(Last::Succeeded(Success { serial: b, by_time: c, by_content: d, files, followed }), e)
            }
            OLD_SUCCEEDED => {
                let old = OldSuccess { serial: e, inputs: b, output_bytes: c, output_time: d };
                entry(Last::OldSucceeded(old), 0)
            }
            MEASURED => Self::Measured(Measurement {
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
}
