//! Where the value of a buffer is. This belongs to its graph, and lasts from run to run.

use std::any::{Any, TypeId};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use handles::{Region, Shape};

use crate::fault::Fault;
use crate::lock;

/// A driver's block or event, which only that driver's feeders look into.
pub type Opaque = Arc<dyn Any + Send + Sync>;

/// A feeder, as the owners of buffers reach it.
pub trait Holder: Send + Sync {
    /// Has it download those of the segments that are there. It drops the sender afterwards.
    fn fetch(&self, segments: Vec<SegmentRef>, reply: mpsc::Sender<Fault>);

    /// The buffer's value is no longer wanted.
    fn release(&self, buffer: BufferId);

    /// Has it look at its copies and its runs.
    fn wake(&self);

    fn is_this_thread(&self) -> bool;

    /// Feeders of the same family are peers.
    fn family(&self) -> Option<TypeId>;
}

/// It differs between all the buffers of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(u64);

/// One [piece](crate::pieces) of a handle that is not part of another. A GPU gives it one block.
pub struct Buffer {
    pub id: BufferId,
    /// It starts at the piece's first byte, and has as many bytes as the block.
    pub region: Region,
    /// The piece's place in the whole.
    pub shape: Shape,
    /// Whether the region is pinned, so that copies need no staging.
    pub is_pinned: bool,
    /// In order. Each handle that a GPU uses covers whole segments.
    pub segments: Vec<Segment>,
    /// The feeders that have a block for it.
    pub feeders: Mutex<Vec<Arc<dyn Holder>>>,
}

/// The unit in which a buffer is copied, and is valid or not.
pub struct Segment {
    /// Its place in the block.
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
    pub feeder: Arc<dyn Holder>,
    /// The feeder does not reuse a block that others refer to.
    pub block: Opaque,
    /// When it is written, if another GPU may want it before that is known to have happened.
    pub written: Option<Opaque>,
}

impl Buffer {
    /// `cuts` are the offsets at which segments begin or end, in order.
    pub fn new(whole: Region, shape: Shape, is_pinned: bool, cuts: &[usize]) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let segment = |ends: &[usize]| Segment {
            bytes: ends[0]..ends[1],
            version: 0.into(),
            version_on_gpus: u64::MAX.into(),
            location: Mutex::default(),
        };
        let id = BufferId(NEXT_ID.fetch_add(1, Relaxed));
        let segments = cuts.windows(2).map(segment).collect();
        let region = Region { ptr: whole.ptr.wrapping_add(shape.start), bytes: shape.bytes(), ..whole };
        Self { id, region, shape, is_pinned, segments, feeders: Mutex::default() }
    }
}

impl Segment {
    pub fn location(&self) -> MutexGuard<'_, Location> {
        lock(&self.location)
    }
}

impl Location {
    pub fn is_on(&self, feeder: &Arc<dyn Holder>) -> bool {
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
    pub fn all(buffer: &Arc<Buffer>) -> impl Iterator<Item = Self> + use<> {
        let buffer = buffer.clone();
        (0..buffer.segments.len()).map(move |index| Self { buffer: buffer.clone(), index })
    }

    /// Those that share bytes with a part of the whole, which overlaps the buffer.
    pub fn overlapping(buffer: &Arc<Buffer>, part: Shape) -> Vec<Self> {
        if buffer.shape.is_tile {
            return Self::all(buffer).collect();
        }
        let in_whole = |segment: &Segment| {
            buffer.shape.start + segment.bytes.start..buffer.shape.start + segment.bytes.end
        };
        let span = part.span();
        let first = buffer.segments.partition_point(|segment| in_whole(segment).end <= span.start);
        let end = buffer.segments.partition_point(|segment| in_whole(segment).start < span.end);
        let candidates = (first..end).map(|index| Self { buffer: buffer.clone(), index });
        candidates.filter(|segment| part.overlaps(Shape::of_range(in_whole(segment)))).collect()
    }

    /// Its first byte on the host.
    pub fn address(&self) -> *mut u8 {
        self.buffer.region.ptr.wrapping_add(self.bytes.start)
    }

    /// The starts of its rows on the host, and their width. Only a tile has several.
    fn rows(&self) -> (impl Iterator<Item = *mut u8>, usize) {
        let Shape { rows, stride, .. } = self.buffer.shape;
        ((0..rows).map(move |row| self.address().wrapping_add(row * stride)), self.bytes.len() / rows)
    }

    /// Its bytes on the host, with no gaps between the rows.
    ///
    /// # Safety
    ///
    /// They are alive, and nothing writes them.
    pub unsafe fn pack(&self) -> Vec<u8> {
        let (rows, width) = self.rows();
        let mut packed = Vec::with_capacity(self.bytes.len());
        // SAFETY: passed on to the caller.
        rows.for_each(|row| packed.extend_from_slice(unsafe { std::slice::from_raw_parts(row, width) }));
        packed
    }

    /// Puts bytes that were packed into their places on the host.
    ///
    /// # Safety
    ///
    /// Those are alive, and nothing else uses them.
    pub unsafe fn unpack(&self, packed: &[u8]) {
        let (rows, width) = self.rows();
        for (row, bytes) in rows.zip(packed.chunks_exact(width)) {
            // SAFETY: passed on to the caller.
            unsafe { row.copy_from_nonoverlapping(bytes.as_ptr(), width) };
        }
    }
}
