//! A graph's buffers between runs: declaring where they live, and bringing them home.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use super::location::{Buffer, SegmentRef};
use super::mail::Message;
use super::pieces::Pieces;
use super::pinned::Pinned;
use super::{Element, Gpus, lock};
use crate::graph::Tasks;
use crate::graph::data::{Residence, Value};
use crate::index::HandleId;
use crate::{Data, Error, Executor, Graph};

/// By whole handle.
#[derive(Default)]
pub(super) struct Buffers {
    /// Those that are shared, or of which a plan has given something to a GPU.
    known: Mutex<BTreeMap<HandleId, Arc<Pieces>>>,
    pinned: BTreeMap<HandleId, Pinned>,
}

impl Buffers {
    pub fn add_shared(&mut self, whole: HandleId, pieces: &Arc<Pieces>) {
        lock(&self.known).insert(whole, pieces.clone());
    }

    /// The buffer for the piece of a handle that a GPU body uses, which is known from now on.
    pub fn register(tasks: &Tasks<'_>, handle: HandleId) -> Result<Arc<Buffer>, Error> {
        let buffers = &tasks.gpu.buffers;
        let whole = tasks.parts.whole_of(handle);
        let piece = tasks.gpu.piece_of[handle];
        let mut cuts = BTreeSet::from([0, piece.bytes()]);
        if !piece.is_tile {
            // A CPU that uses a slice of the piece then needs only that at home.
            let span = piece.span();
            for slice in tasks.parts.shapes_within(whole, piece).filter(|shape| !shape.is_tile) {
                cuts.extend(
                    [slice.start, slice.span().end].map(|end| end.clamp(span.start, span.end) - span.start),
                );
            }
        }
        let pieces = lock(&buffers.known).entry(whole).or_default().clone();
        pieces.obtain(piece, cuts, |cuts| {
            Buffer::new(
                tasks.regions[whole],
                piece,
                buffers.pinned.contains_key(&whole),
                &Vec::from_iter(cuts),
            )
        })
    }

    /// Each with its whole handle.
    pub fn known(&self) -> Vec<(HandleId, Arc<Buffer>)> {
        let known = lock(&self.known);
        known
            .iter()
            .flat_map(|(&whole, pieces)| pieces.all().into_iter().map(move |buffer| (whole, buffer)))
            .collect()
    }

    /// The segments that share bytes with a handle.
    pub fn segments(tasks: &Tasks<'_>, handle: HandleId) -> Vec<SegmentRef> {
        let known = lock(&tasks.gpu.buffers.known);
        known
            .get(&tasks.parts.whole_of(handle))
            .map_or(Vec::new(), |pieces| pieces.segments_of(tasks.shape_of(handle)))
    }
}

/// Puts the newest values of segments into their regions. No run of their graph is in progress.
pub(super) fn bring_home(segments: impl Iterator<Item = SegmentRef>) -> Result<(), String> {
    let is_away = |segment: &SegmentRef| {
        let location = segment.location();
        location.source.is_some() || location.spill.is_some() || location.is_lost
    };
    let segments: Vec<_> = segments.filter(is_away).collect();
    let mut outcome = Ok(());
    let mut asked = Vec::new();
    let (reply, replies) = mpsc::channel();
    for feeder in
        segments.iter().filter_map(|segment| Some(segment.location().source.as_ref()?.feeder.clone()))
    {
        if feeder.is_this_thread() {
            outcome = Err("a GPU body cannot wait for data from its own GPU".to_owned());
        } else if !asked.iter().any(|other| Arc::ptr_eq(other, &feeder)) {
            feeder.post(Message::Fetch(segments.clone(), reply.clone()));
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
    outcome
}

pub(super) fn cannot_fetch(why: String) -> Error {
    Error::Graph(format!("cannot bring a value home from a GPU: {why}"))
}

impl Drop for Buffers {
    fn drop(&mut self) {
        let borrowed = self.known().into_iter().filter(|(_, buffer)| buffer.region.is_borrowed);
        if let Err(why) = bring_home(borrowed.flat_map(|(_, buffer)| SegmentRef::all(&buffer))) {
            tracing::warn!("a borrowed value keeps its old contents: {why}");
        }
    }
}

impl Tasks<'_> {
    /// Makes a handle's region hold its newest value.
    pub fn fetch(&self, handle: HandleId) -> Result<(), Error> {
        bring_home(Buffers::segments(self, handle).into_iter()).map_err(cannot_fetch)
    }

    /// Notes that the user may change a handle that is at home.
    pub fn note_host_write(&self, handle: HandleId) {
        Buffers::segments(self, handle).iter().for_each(|segment| _ = segment.version.fetch_add(1, Relaxed));
    }

    /// Brings all of a handle's buffer home, and takes it off the GPUs. Says whether any plan had put it there.
    pub fn leave_gpus(&self, handle: HandleId) -> Result<bool, Error> {
        let whole = self.parts.whole_of(handle);
        self.fetch(whole)?;
        Ok(lock(&self.gpu.buffers.known).remove(&whole).is_some())
    }

    /// Makes ready for a run that uses no GPU. A shared buffer keeps its blocks, for the other graphs.
    pub(super) fn keep_to_host(&self) -> Result<(), Error> {
        let wholes: Vec<_> = lock(&self.gpu.buffers.known).keys().copied().collect();
        for whole in wholes {
            let Some(shared) = self.shared.iter().find(|shared| shared.handle == whole) else {
                self.leave_gpus(whole)?;
                continue;
            };
            shared.buffer.on_gpus.fetch()?;
            if shared.is_written {
                shared.buffer.on_gpus.note_host_write();
            }
        }
        Ok(())
    }

    /// Brings home all that is neither resident nor scratch.
    pub fn fetch_ordinary(&self) -> Result<(), Error> {
        let ordinary = self
            .gpu
            .buffers
            .known()
            .into_iter()
            .filter(|&(whole, _)| self.regions[whole].residence == Residence::Host);
        bring_home(ordinary.flat_map(|(_, buffer)| SegmentRef::all(&buffer))).map_err(cannot_fetch)
    }

    /// Whether the host has a handle's newest value, and which of the GPUs probably have it.
    pub fn whereabouts(&self, handle: HandleId, gpus: &Gpus) -> (bool, Vec<bool>) {
        let (mut is_home, mut on_gpu) = (true, vec![false; gpus.mailboxes.len()]);
        if let Some(first) = Buffers::segments(self, handle).first() {
            let location = first.location();
            let feeders = lock(&first.buffer.feeders);
            is_home = location.source.is_none();
            let is_current = first.version_on_gpus.load(Relaxed) == first.version.load(Relaxed);
            for (on_gpu, feeder) in on_gpu.iter_mut().zip(gpus.mailboxes.iter()) {
                *on_gpu = location.is_on(feeder)
                    || (is_home && is_current && feeders.iter().any(|other| Arc::ptr_eq(other, feeder)));
            }
        }
        (is_home, on_gpu)
    }
}

impl<'env> Graph<'env> {
    /// Lets a value stay on a GPU between runs. It comes home when a CPU task or [`get`](Self::get) needs it.
    ///
    /// For a part of a buffer, this holds for the whole buffer.
    ///
    /// # Panics
    ///
    /// As for `get`.
    #[track_caller]
    pub fn make_resident<T: ?Sized>(&mut self, data: Data<T>) {
        self.assert_present(data);
        self.note_change();
        let region = &mut self.tasks.regions[self.tasks.parts.whole_of(data.key.index)];
        if region.residence == Residence::Host {
            region.residence = Residence::Resident;
        }
    }

    /// Brings a value home from a GPU, as [`get`](Self::get) does, but with an error where that would panic.
    ///
    /// # Errors
    ///
    /// [`Error::Graph`] if the GPU has failed. The handle then has the last value that did come home.
    ///
    /// # Panics
    ///
    /// If another graph issued the handle, or its value was taken or is [`Shared`](crate::Shared).
    #[track_caller]
    pub fn fetch<T: ?Sized>(&self, data: Data<T>) -> Result<(), Error> {
        self.assert_reachable(data);
        self.tasks.fetch(data.key.index)
    }

    /// A buffer for values that tasks pass to each other within a run. Its first user must [overwrite](Data::overwrite) it.
    ///
    /// It is neither copied to a GPU at the start of a run, nor from it at the end.
    pub fn scratch<T: Element + Send + Sync>(&mut self, length: usize) -> Data<[T]> {
        // For CPU bodies and eviction. Pages that are never touched take no memory.
        let data = self.buffer(bytemuck::zeroed_vec(length));
        self.tasks.regions[data.key.index].residence = Residence::Scratch;
        data
    }

    /// A buffer of zeros in pinned memory, which GPUs copy at the full speed of their links.
    ///
    /// It cannot be [taken](Self::take). If the executor has no GPU, or the driver no such memory, it is an ordinary buffer.
    pub fn pinned_buffer<T: Element + Send + Sync>(
        &mut self,
        executor: &Executor,
        length: usize,
    ) -> Data<[T]> {
        let bytes = length.checked_mul(size_of::<T>()).filter(|&bytes| bytes > 0);
        let pinned = bytes.zip(executor.gpu_context(0)).and_then(|(bytes, context)| {
            let pinned = Pinned::new(context, bytes)
                .inspect_err(|fault| tracing::warn!("using ordinary memory: {fault}"))
                .ok()?;
            let elements =
                NonNull::new(pinned.address.cast::<T>()).filter(|elements| elements.is_aligned())?;
            // SAFETY: the allocation has room for `length` elements, for which zeros are valid.
            unsafe { elements.write_bytes(0, length) };
            Some((pinned, NonNull::slice_from_raw_parts(elements, length), bytes))
        });
        let Some((pinned, elements, bytes)) = pinned else {
            return self.buffer(bytemuck::zeroed_vec(length));
        };
        let data = self.register(elements, bytes, Value::Foreign);
        self.tasks.gpu.buffers.pinned.insert(data.key.index, pinned);
        data
    }
}
