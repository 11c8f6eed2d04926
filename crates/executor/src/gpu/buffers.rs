//! A graph's buffers between runs: declaring where they live, and bringing them home.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use super::location::{Buffer, SegmentRef};
use super::mail::Message;
use super::pinned::Pinned;
use super::{Element, Gpus, lock};
use crate::graph::Tasks;
use crate::graph::data::{Region, Residence, Value};
use crate::index::HandleId;
use crate::{Data, Error, Executor, Graph};

/// By whole handle.
#[derive(Default)]
pub(super) struct Buffers {
    /// Those that a plan has given to a GPU.
    known: Mutex<BTreeMap<HandleId, Arc<Buffer>>>,
    pinned: BTreeMap<HandleId, Pinned>,
}

impl Buffers {
    /// The buffer of a handle, which is known from now on.
    pub fn register(tasks: &Tasks<'_>, handle: HandleId) -> Arc<Buffer> {
        let (buffers, whole) = (&tasks.gpu.buffers, tasks.parts.whole_of(handle));
        let new = || {
            let region = tasks.regions[whole];
            let ends = |part: Region| [0, part.bytes].map(|end| part.ptr.addr() + end - region.ptr.addr());
            let mut cuts: Vec<_> =
                tasks.parts.family(whole).flat_map(|part| ends(tasks.regions[part])).collect();
            cuts.sort_unstable();
            cuts.dedup();
            Arc::new(Buffer::new(region, buffers.pinned.contains_key(&whole), &cuts))
        };
        lock(&buffers.known).entry(whole).or_insert_with(new).clone()
    }

    pub fn known(&self) -> Vec<(HandleId, Arc<Buffer>)> {
        lock(&self.known).iter().map(|(&whole, buffer)| (whole, buffer.clone())).collect()
    }

    pub fn get(&self, whole: HandleId) -> Option<Arc<Buffer>> {
        lock(&self.known).get(&whole).cloned()
    }

    fn segments(tasks: &Tasks<'_>, handle: HandleId) -> impl Iterator<Item = SegmentRef> + use<> {
        let buffer = tasks.gpu.buffers.get(tasks.parts.whole_of(handle));
        let region = tasks.regions[handle];
        buffer.into_iter().flat_map(move |buffer| SegmentRef::all(&buffer, buffer.segments_of(region)))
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
            // SAFETY: the spill is as long as the segment, and whoever has the graph is waiting for
            // this. They have no reference to the segment, since it was away.
            unsafe { segment.address().copy_from_nonoverlapping(spill.as_ptr(), spill.len()) };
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

/// Lets the GPUs reuse their blocks for a buffer, whatever they hold.
fn release(buffer: &Buffer) {
    let feeders = lock(&buffer.feeders).clone();
    feeders.iter().for_each(|feeder| feeder.post(Message::Release(buffer.id)));
}

impl Drop for Buffers {
    fn drop(&mut self) {
        let known = std::mem::take(&mut *lock(&self.known));
        let borrowed = known.values().filter(|buffer| buffer.region.is_borrowed);
        if let Err(why) =
            bring_home(borrowed.flat_map(|buffer| SegmentRef::all(buffer, 0..buffer.segments.len())))
        {
            tracing::warn!("a borrowed value keeps its old contents: {why}");
        }
        known.values().for_each(|buffer| release(buffer));
    }
}

impl Tasks<'_> {
    /// Makes a handle's region hold its newest value.
    pub fn fetch(&self, handle: HandleId) -> Result<(), Error> {
        bring_home(Buffers::segments(self, handle)).map_err(cannot_fetch)
    }

    /// Notes that the user may change a handle that is at home.
    pub fn note_host_write(&self, handle: HandleId) {
        Buffers::segments(self, handle).for_each(|segment| _ = segment.version.fetch_add(1, Relaxed));
    }

    /// Brings all of a handle's buffer home, and takes it off the GPUs. Says whether any plan had put it there.
    pub fn leave_gpus(&self, handle: HandleId) -> Result<bool, Error> {
        let whole = self.parts.whole_of(handle);
        self.fetch(whole)?;
        Ok(lock(&self.gpu.buffers.known).remove(&whole).inspect(|buffer| release(buffer)).is_some())
    }

    /// Brings home all that is neither resident nor scratch.
    pub fn fetch_ordinary(&self) -> Result<(), Error> {
        let ordinary = self
            .gpu
            .buffers
            .known()
            .into_iter()
            .filter(|&(whole, _)| self.regions[whole].residence == Residence::Host);
        bring_home(ordinary.flat_map(|(_, buffer)| SegmentRef::all(&buffer, 0..buffer.segments.len())))
            .map_err(cannot_fetch)
    }

    /// Whether the host has a handle's newest value, and which of the GPUs probably have it.
    pub fn whereabouts(&self, handle: HandleId, gpus: &Gpus) -> (bool, Vec<bool>) {
        let (mut is_home, mut on_gpu) = (true, vec![false; gpus.mailboxes.len()]);
        if let Some(first) = Buffers::segments(self, handle).next() {
            let (location, feeders) = (first.location(), lock(&first.buffer.feeders));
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
    /// If another graph issued the handle, or its value was taken.
    #[track_caller]
    pub fn fetch<T: ?Sized>(&self, data: Data<T>) -> Result<(), Error> {
        self.assert_present(data);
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
