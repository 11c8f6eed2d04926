//! Which pieces of a buffer get blocks of their own on a GPU.
//!
//! Only the handles of tasks with a GPU body count. Those that overlap, directly or through others,
//! form one *piece*, so a part that overlaps none takes just its own room. A tile is a piece by
//! itself, whose rows are packed on the GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use handles::{HandleId, Handles, Shape, ShapeMap, Table};
use taskgraph::TaskId;

use crate::fault::NotFetched;
use crate::location::{Buffer, SegmentRef};
use crate::lock;

/// The pieces of one whole buffer that some plan has given to a GPU. They never overlap.
#[derive(Default)]
pub struct Pieces {
    buffers: Mutex<ShapeMap<Arc<Buffer>>>,
    /// How often one was added. Another graph that shares the buffer may have done so.
    changes: AtomicU64,
}

impl Pieces {
    pub(crate) fn all(&self) -> Vec<Arc<Buffer>> {
        lock(&self.buffers).values().cloned().collect()
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// The segments that share bytes with a shape.
    pub(crate) fn segments_of(&self, shape: Shape) -> Vec<SegmentRef> {
        lock(&self.buffers)
            .overlapping(shape)
            .flat_map(|buffer| SegmentRef::overlapping(buffer, shape))
            .collect()
    }

    /// The buffer for a piece, with segments that end at all the `cuts`. Any that are in its way come home first.
    pub(crate) fn obtain(
        &self,
        piece: Shape,
        mut cuts: BTreeSet<usize>,
        make: impl FnOnce(BTreeSet<usize>) -> Buffer,
    ) -> Result<Arc<Buffer>, NotFetched> {
        let in_the_way: Vec<_> = lock(&self.buffers).overlapping(piece).cloned().collect();
        if let [old] = &in_the_way[..]
            && old.shape == piece
        {
            cuts.extend(old.segments.iter().map(|segment| segment.bytes.end));
            if cuts.len() == old.segments.len() + 1 {
                return Ok(old.clone());
            }
        }
        bring_home(in_the_way.iter().flat_map(SegmentRef::all))?;
        let buffer = Arc::new(make(cuts));
        let mut buffers = lock(&self.buffers);
        for old in in_the_way {
            buffers.remove(old.shape);
            release(&old);
        }
        buffers.insert(piece, buffer.clone());
        self.changes.fetch_add(1, Relaxed);
        Ok(buffer)
    }

    /// Makes the host's memory hold the newest values.
    pub fn fetch(&self) -> Result<(), NotFetched> {
        bring_home(self.all().iter().flat_map(SegmentRef::all))
    }

    /// Notes that the host may change the values, which are at home.
    pub fn note_host_write(&self) {
        for buffer in self.all() {
            buffer.segments.iter().for_each(|segment| _ = segment.version.fetch_add(1, Relaxed));
        }
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        self.all().iter().for_each(|buffer| release(buffer));
    }
}

/// Lets the GPUs reuse their blocks for a buffer, whatever they hold.
fn release(buffer: &Buffer) {
    let feeders = lock(&buffer.feeders).clone();
    feeders.iter().for_each(|feeder| feeder.release(buffer.id));
}

/// Puts the newest values of segments into their regions. No run of their graph is in progress.
pub(crate) fn bring_home(segments: impl Iterator<Item = SegmentRef>) -> Result<(), NotFetched> {
    let is_away = |segment: &SegmentRef| {
        let location = segment.location();
        location.source.is_some() || location.spill.is_some() || location.is_lost
    };
    let segments: Vec<_> = segments.filter(is_away).collect();
    if segments.is_empty() {
        return Ok(());
    }
    let mut outcome = Ok(());
    let mut asked = Vec::new();
    let (reply, replies) = mpsc::channel();
    for feeder in
        segments.iter().filter_map(|segment| Some(segment.location().source.as_ref()?.feeder.clone()))
    {
        if feeder.is_this_thread() {
            outcome = Err("a GPU body cannot wait for data from its own GPU".to_owned());
        } else if !asked.iter().any(|other| Arc::ptr_eq(other, &feeder)) {
            feeder.fetch(segments.clone(), reply.clone());
            asked.push(feeder);
        }
    }
    drop(reply);
    // Each feeder drops its sender when it has let go of the regions. One that is ending spills instead.
    outcome = replies.into_iter().fold(outcome, |_, fault| Err(fault.to_string()));
    for segment in &segments {
        let mut location = segment.location();
        if let Some(spill) = location.spill.take() {
            // SAFETY: whoever has the graph is waiting for this. They have no reference to the segment,
            // since it was away.
            unsafe { segment.unpack(&spill) };
        }
        if std::mem::take(&mut location.is_lost) {
            outcome = Err("a fault has ruined the GPU that had it".to_owned());
        }
    }
    outcome.map_err(NotFetched)
}

/// A tile that one task's GPU body uses overlaps a handle that another's does.
pub struct Overlap {
    pub tile_user: TaskId,
    pub other_user: TaskId,
}

/// By handle that one of these tasks uses: its piece. It is empty for the others.
pub(crate) fn cut(
    handles: &Handles,
    tasks: impl Iterator<Item = TaskId>,
) -> Result<Table<HandleId, Shape>, Overlap> {
    let mut first_user = BTreeMap::new();
    for task in tasks {
        for used in handles.uses(task).iter().filter(|used| handles.regions[used.handle()].bytes > 0) {
            first_user.entry(used.handle()).or_insert(task);
        }
    }
    let mut piece_of = Table::filled(handles.regions.len(), Shape::default());
    let mut slices = Vec::new();
    for (&handle, &tile_user) in &first_user {
        let shape = handles.shape_of(handle);
        if !shape.is_tile {
            slices.push((handles.parts.whole_of(handle), shape, handle));
            continue;
        }
        if let Some(&other_user) =
            handles.parts.overlapping(handle).iter().find_map(|other| first_user.get(other))
        {
            return Err(Overlap { tile_user, other_user });
        }
        piece_of[handle] = shape;
    }
    slices.sort_unstable();
    let mut rest = &slices[..];
    while let Some(&(whole, first, _)) = rest.first() {
        let mut span = first.span();
        let mut count = 0;
        while let Some(&(other, next, _)) = rest.get(count)
            && other == whole
            && next.start < span.end
        {
            span.end = span.end.max(next.span().end);
            count += 1;
        }
        rest[..count].iter().for_each(|&(_, _, handle)| piece_of[handle] = Shape::of_range(span.clone()));
        rest = &rest[count..];
    }
    Ok(piece_of)
}
