//! Where the value of a buffer is. This belongs to its graph, and lasts from run to run.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use cudarc::driver::CudaEvent;

use super::blocks::Block;
use super::lock;
use super::mail::Mailbox;
use crate::graph::data::Region;

/// It differs between all the buffers of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(u64);

/// The memory of a handle that is not part of another. A GPU gives it one block.
pub struct Buffer {
    pub id: BufferId,
    pub region: Region,
    /// Whether the region is pinned, so that copies need no staging.
    pub is_pinned: bool,
    /// In order. Each handle to a part of the buffer covers whole segments.
    pub segments: Vec<Segment>,
    /// The feeders that have a block for it.
    pub feeders: Mutex<Vec<Arc<Mailbox>>>,
}

/// The unit in which a buffer is copied, and is valid or not.
pub struct Segment {
    pub bytes: Range<usize>,
    /// That of its value between runs. Each write makes a new one, and no number is used twice.
    pub version: AtomicU64,
    /// The version that a GPU used last. Only a hint, for the planner.
    pub version_on_gpus: AtomicU64,
    location: Mutex<Location>,
}

/// Unless this says otherwise, the newest value is in the buffer's own region.
#[derive(Default)]
pub struct Location {
    /// A GPU has it.
    pub source: Option<ValueSource>,
    /// It was evicted while its graph was not running, when the region must not be touched.
    pub spill: Option<Arc<Vec<u8>>>,
    /// The source is being downloaded, or is about to be replaced.
    pub is_busy: bool,
    /// It was on a GPU that has failed, and nobody has been told.
    pub is_lost: bool,
}

#[derive(Clone)]
pub struct ValueSource {
    pub version: u64,
    pub feeder: Arc<Mailbox>,
    /// The feeder does not reuse a block that others refer to.
    pub block: Arc<Block>,
    /// When it is written, if another GPU may want it before that is known to have happened.
    pub written: Option<Arc<CudaEvent>>,
}

impl Buffer {
    /// `cuts` are the offsets at which segments begin or end, in order.
    pub fn new(region: Region, is_pinned: bool, cuts: &[usize]) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let segment = |ends: &[usize]| Segment {
            bytes: ends[0]..ends[1],
            version: 0.into(),
            version_on_gpus: u64::MAX.into(),
            location: Mutex::default(),
        };
        let (id, segments) =
            (BufferId(NEXT_ID.fetch_add(1, Relaxed)), cuts.windows(2).map(segment).collect());
        Self { id, region, is_pinned, segments, feeders: Mutex::default() }
    }

    /// The segments of a handle to all or part of the buffer.
    pub fn segments_of(&self, part: Region) -> Range<usize> {
        let start = part.ptr.addr() - self.region.ptr.addr();
        let at = |offset| self.segments.partition_point(|segment| segment.bytes.start < offset);
        at(start)..at(start + part.bytes)
    }
}

impl Segment {
    pub fn location(&self) -> MutexGuard<'_, Location> {
        lock(&self.location)
    }
}

impl Location {
    pub fn is_on(&self, feeder: &Arc<Mailbox>) -> bool {
        self.source.as_ref().is_some_and(|source| Arc::ptr_eq(&source.feeder, feeder))
    }
}

/// One segment of one buffer.
#[derive(Clone)]
pub struct SegmentRef {
    pub buffer: Arc<Buffer>,
    pub index: usize,
}

impl std::ops::Deref for SegmentRef {
    type Target = Segment;

    fn deref(&self) -> &Segment {
        &self.buffer.segments[self.index]
    }
}

impl SegmentRef {
    pub fn all(buffer: &Arc<Buffer>, indices: Range<usize>) -> impl Iterator<Item = Self> + use<> {
        let buffer = buffer.clone();
        indices.map(move |index| Self { buffer: buffer.clone(), index })
    }

    /// Its place in the buffer's region.
    pub fn address(&self) -> *mut u8 {
        self.buffer.region.ptr.wrapping_add(self.bytes.start)
    }
}
