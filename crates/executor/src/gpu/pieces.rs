//! Which pieces of a buffer get blocks of their own on a GPU.
//!
//! Only the handles of tasks with a GPU body count. Those that overlap, directly or through others,
//! form one *piece*, so a part that overlaps none takes just its own room. A tile is a piece by
//! itself, whose rows are packed on the GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use taskgraph::TaskId;

use super::buffers::{bring_home, cannot_fetch};
use super::location::{Buffer, SegmentRef};
use super::lock;
use super::mail::Message;
use crate::Error;
use crate::graph::Tasks;
use crate::graph::shape::{Shape, ShapeMap};
use crate::index::{HandleId, Table};

/// The pieces of one whole buffer that some plan has given to a GPU. They never overlap.
#[derive(Default)]
pub(crate) struct Pieces {
    buffers: Mutex<ShapeMap<Arc<Buffer>>>,
    /// How often one was added. Another graph that shares the buffer may have done so.
    changes: AtomicU64,
}

impl Pieces {
    pub(super) fn all(&self) -> Vec<Arc<Buffer>> {
        lock(&self.buffers).values().cloned().collect()
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// The segments that share bytes with a shape.
    pub(super) fn segments_of(&self, shape: Shape) -> Vec<SegmentRef> {
        lock(&self.buffers)
            .overlapping(shape)
            .flat_map(|buffer| SegmentRef::overlapping(buffer, shape))
            .collect()
    }

    /// The buffer for a piece, with segments that end at all the `cuts`. Any that are in its way come home first.
    pub(super) fn obtain(
        &self,
        piece: Shape,
        mut cuts: BTreeSet<usize>,
        make: impl FnOnce(BTreeSet<usize>) -> Buffer,
    ) -> Result<Arc<Buffer>, Error> {
        let in_the_way: Vec<_> = lock(&self.buffers).overlapping(piece).cloned().collect();
        if let [old] = &in_the_way[..]
            && old.shape == piece
        {
            cuts.extend(old.segments.iter().map(|segment| segment.bytes.end));
            if cuts.len() == old.segments.len() + 1 {
                return Ok(old.clone());
            }
        }
        bring_home(in_the_way.iter().flat_map(SegmentRef::all)).map_err(cannot_fetch)?;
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
    pub fn fetch(&self) -> Result<(), Error> {
        bring_home(self.all().iter().flat_map(SegmentRef::all)).map_err(cannot_fetch)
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
    feeders.iter().for_each(|feeder| feeder.post(Message::Release(buffer.id)));
}

impl Tasks<'_> {
    /// A handle's place in its whole buffer.
    pub(super) fn shape_of(&self, handle: HandleId) -> Shape {
        self.parts.shape(handle).unwrap_or_else(|| Shape::of_range(0..self.regions[handle].bytes))
    }

    /// Finds the piece of each handle that a GPU body uses. It comes before planning, whenever the graph has changed.
    pub fn cut_into_pieces(&mut self) -> Result<(), Error> {
        if self.gpu.is_empty() {
            return Ok(());
        }
        let mut first_user = BTreeMap::new();
        for task in self.ids().filter(|&task| self.gpu.has(task)) {
            for used in self.uses(task).iter().filter(|used| self.regions[used.handle()].bytes > 0) {
                first_user.entry(used.handle()).or_insert(task);
            }
        }
        let mut piece_of = Table::filled(self.regions.len(), Shape::default());
        let mut slices = Vec::new();
        for (&handle, &task) in &first_user {
            let shape = self.shape_of(handle);
            if !shape.is_tile {
                slices.push((self.parts.whole_of(handle), shape, handle));
                continue;
            }
            if let Some(&other) =
                self.parts.overlapping(handle).iter().find_map(|other| first_user.get(other))
            {
                let problem = format!(
                    "has a GPU body for a tile that overlaps another handle of `{}`, which has one too; on GPUs, \
                     the elements of a tile can be reached through that tile only",
                    self.name(other)
                );
                return Err(Error::about(&self.name(task), problem));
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
        self.gpu.piece_of = piece_of;
        Ok(())
    }

    /// The room that the handles of these tasks, which have GPU bodies, take on a GPU.
    pub fn bytes_on_gpu(&self, tasks: impl Iterator<Item = TaskId>) -> usize {
        let handles = tasks.flat_map(|task| self.uses(task)).map(|used| used.handle());
        let pieces = BTreeSet::from_iter(
            handles.map(|handle| (self.parts.whole_of(handle), self.gpu.piece_of[handle])),
        );
        pieces.into_iter().map(|(_, piece)| piece.bytes()).sum()
    }
}
