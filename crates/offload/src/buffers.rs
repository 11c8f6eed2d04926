//! A graph's buffers between runs: how they lie on GPUs, and bringing them home.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use handles::{HandleId, Handles, Residence, Shape, Table};
use taskgraph::TaskId;

use crate::driver::Limits;
use crate::fault::NotFetched;
use crate::location::{Buffer, Holder, SegmentRef};
use crate::lock;
use crate::pieces::{self, Overlap, Pieces, bring_home};

/// Its methods take the handles of its graph.
#[derive(Default)]
pub struct Buffers {
    /// By whole handle: those that are shared, or of which a plan has given something to a GPU.
    known: Mutex<BTreeMap<HandleId, Arc<Pieces>>>,
    /// By whole handle: what owns its pinned memory.
    pinned: BTreeMap<HandleId, Box<dyn Send + Sync>>,
    /// By handle that a body uses. It is empty for the others.
    piece_of: Table<HandleId, Shape>,
}

impl Buffers {
    pub fn add_shared(&mut self, whole: HandleId, pieces: &Arc<Pieces>) {
        lock(&self.known).insert(whole, pieces.clone());
    }

    pub fn add_pinned(&mut self, whole: HandleId, memory: Box<dyn Send + Sync>) {
        self.pinned.insert(whole, memory);
    }

    /// Finds the piece of each handle of the tasks that have GPU bodies. It comes before planning, whenever the graph has changed.
    pub fn cut(&mut self, handles: &Handles, tasks: impl Iterator<Item = TaskId>) -> Result<(), Overlap> {
        self.piece_of = pieces::cut(handles, tasks)?;
        Ok(())
    }

    /// The room that the handles of these tasks, which have GPU bodies, take on a GPU.
    pub fn bytes_on_gpu(&self, handles: &Handles, tasks: impl Iterator<Item = TaskId>) -> usize {
        let used = tasks.flat_map(|task| handles.uses(task)).map(|used| used.handle());
        let pieces =
            BTreeSet::from_iter(used.map(|handle| (handles.parts.whole_of(handle), self.piece_of[handle])));
        pieces.into_iter().map(|(_, piece)| piece.bytes()).sum()
    }

    /// Which of a driver's limits keeps it from giving a task its handles, if any does.
    pub fn broken_limit(&self, handles: &Handles, task: TaskId, limits: Limits) -> Option<String> {
        let Limits { largest_block, largest_handle, alignment } = limits;
        handles.uses(task).iter().find_map(|used| {
            let (piece, bytes) = self.place_in_piece(handles, used.handle())?;
            let block = piece.bytes();
            let ends_well = bytes.end == block || bytes.end.is_multiple_of(alignment);
            if bytes.len() > largest_handle {
                Some(format!("has a handle of {} bytes, and the largest binding is {largest_handle}", bytes.len()))
            } else if block > largest_block {
                Some(format!("has a handle that with those it overlaps takes {block} bytes, and the largest buffer is {largest_block}"))
            } else if !(bytes.start.is_multiple_of(alignment) && ends_well) {
                Some(format!("has a handle at bytes {bytes:?} of those it overlaps, and bindings are aligned to {alignment}"))
            } else {
                None
            }
        })
    }

    /// The piece of a handle that a GPU body uses, and its bytes there. An empty one has none.
    pub(crate) fn place_in_piece(
        &self,
        handles: &Handles,
        handle: HandleId,
    ) -> Option<(Shape, Range<usize>)> {
        let piece = self.piece_of[handle];
        if piece.bytes() == 0 {
            return None;
        }
        let offset = handles.shape_of(handle).start - piece.start;
        Some((piece, offset..offset + handles.regions[handle].bytes))
    }

    /// The buffer for a piece of a whole handle, which is known from now on.
    pub(crate) fn register(
        &self,
        handles: &Handles,
        whole: HandleId,
        piece: Shape,
    ) -> Result<Arc<Buffer>, NotFetched> {
        let mut cuts = BTreeSet::from([0, piece.bytes()]);
        if !piece.is_tile {
            // A CPU that uses a slice of the piece then needs only that at home.
            let span = piece.span();
            for slice in handles.parts.shapes_within(whole, piece).filter(|shape| !shape.is_tile) {
                cuts.extend(
                    [slice.start, slice.span().end].map(|end| end.clamp(span.start, span.end) - span.start),
                );
            }
        }
        let pieces = lock(&self.known).entry(whole).or_default().clone();
        let is_pinned = self.pinned.contains_key(&whole);
        pieces.obtain(piece, cuts, |cuts| {
            Buffer::new(handles.regions[whole], piece, is_pinned, &Vec::from_iter(cuts))
        })
    }

    /// The whole handles that are shared, or that a plan has given to a GPU.
    pub fn wholes(&self) -> Vec<HandleId> {
        lock(&self.known).keys().copied().collect()
    }

    /// Each with its whole handle.
    pub(crate) fn known(&self) -> Vec<(HandleId, Arc<Buffer>)> {
        let known = lock(&self.known);
        known
            .iter()
            .flat_map(|(&whole, pieces)| pieces.all().into_iter().map(move |buffer| (whole, buffer)))
            .collect()
    }

    /// The segments that share bytes with a handle.
    pub(crate) fn segments(&self, handles: &Handles, handle: HandleId) -> Vec<SegmentRef> {
        let known = lock(&self.known);
        known
            .get(&handles.parts.whole_of(handle))
            .map_or(Vec::new(), |pieces| pieces.segments_of(handles.shape_of(handle)))
    }

    /// Makes a handle's region hold its newest value.
    pub fn fetch(&self, handles: &Handles, handle: HandleId) -> Result<(), NotFetched> {
        bring_home(self.segments(handles, handle).into_iter())
    }

    /// Brings home all that is neither resident nor scratch.
    pub fn fetch_ordinary(&self, handles: &Handles) -> Result<(), NotFetched> {
        let ordinary = self
            .known()
            .into_iter()
            .filter(|&(whole, _)| handles.regions[whole].residence == Residence::Host);
        bring_home(ordinary.flat_map(|(_, buffer)| SegmentRef::all(&buffer)))
    }

    /// Notes that the user may change a handle that is at home.
    pub fn note_host_write(&self, handles: &Handles, handle: HandleId) {
        self.segments(handles, handle).iter().for_each(|segment| _ = segment.version.fetch_add(1, Relaxed));
    }

    /// Brings all of a handle's buffer home, and takes it off the GPUs. Says whether any plan had put it there.
    pub fn leave_gpus(&self, handles: &Handles, handle: HandleId) -> Result<bool, NotFetched> {
        let whole = handles.parts.whole_of(handle);
        self.fetch(handles, whole)?;
        Ok(lock(&self.known).remove(&whole).is_some())
    }

    /// Whether the host has a handle's newest value.
    pub fn is_home(&self, handles: &Handles, handle: HandleId) -> bool {
        self.segments(handles, handle).first().is_none_or(|first| first.location().source.is_none())
    }

    /// Whether a GPU probably has a handle's newest value.
    pub(crate) fn is_on(&self, handles: &Handles, handle: HandleId, gpu: &Arc<dyn Holder>) -> bool {
        let segments = self.segments(handles, handle);
        let Some(first) = segments.first() else { return false };
        let location = first.location();
        let is_current = first.version_on_gpus.load(Relaxed) == first.version.load(Relaxed);
        let has_block = lock(&first.buffer.feeders).iter().any(|other| Arc::ptr_eq(other, gpu));
        location.is_on(gpu) || (location.source.is_none() && is_current && has_block)
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        let borrowed = self.known().into_iter().filter(|(_, buffer)| buffer.region.is_borrowed);
        if let Err(NotFetched(why)) = bring_home(borrowed.flat_map(|(_, buffer)| SegmentRef::all(&buffer))) {
            tracing::warn!("a borrowed value keeps its old contents: {why}");
        }
    }
}
