//! All that a graph has only for GPUs, and where its values live between runs.

use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;

use bytemuck::Pod;
use handles::{HandleId, Residence};
use offload::{Bodies, Buffers, Overlap};
use taskgraph::TaskId;

use super::data::Value;
use super::{Graph, Tasks};
use crate::{Data, Error, Executor};

#[derive(Default)]
pub(crate) struct GpuSide<'env> {
    pub bodies: Bodies<'env>,
    pub buffers: Buffers,
    pub replays: bool,
    /// Whether some plan of the graph has been captured, since the log last said that it was lost.
    pub was_captured: AtomicBool,
}

impl Tasks<'_> {
    /// Decides how buffers lie on GPUs. It comes before planning, whenever the graph has changed.
    pub(super) fn cut_into_pieces(&mut self) -> Result<(), Error> {
        let ids = self.ids();
        let GpuSide { bodies, buffers, .. } = &mut self.gpu;
        if bodies.is_empty() {
            return Ok(());
        }
        let cut = buffers.cut(&self.handles, ids.filter(|&task| bodies.has_any(task)));
        cut.map_err(|Overlap { tile_user, other_user }| {
            let problem = format!(
                "has a GPU body for a tile that overlaps another handle of `{}`, which has one too; on GPUs, \
                 the elements of a tile can be reached through that tile only",
                self.name(other_user)
            );
            Error::about(&self.name(tile_user), problem)
        })
    }

    /// What a task needs on a GPU: its handles, and the memory that it declared.
    pub fn bytes_on_gpu(&self, task: TaskId) -> f64 {
        self.gpu.buffers.bytes_on_gpu(&self.handles, [task].into_iter()) as f64
            + self.settings(task).memory as f64
    }

    /// Makes a handle's region hold its newest value.
    pub fn fetch(&self, handle: HandleId) -> Result<(), Error> {
        self.gpu.buffers.fetch(&self.handles, handle).map_err(Error::of_fetch)
    }

    /// Brings home all that is neither resident nor scratch.
    pub fn fetch_ordinary(&self) -> Result<(), Error> {
        self.gpu.buffers.fetch_ordinary(&self.handles).map_err(Error::of_fetch)
    }

    /// Makes ready for a run that uses no GPU. A shared buffer keeps its blocks, for the other graphs.
    #[inline]
    pub fn keep_to_host(&self) -> Result<(), Error> {
        for shared in &self.shared {
            shared.buffer.on_gpus.fetch().map_err(Error::of_fetch)?;
            if shared.is_written {
                shared.buffer.on_gpus.note_host_write();
            }
        }
        if self.gpu.bodies.is_empty() {
            return Ok(());
        }
        for whole in self.gpu.buffers.wholes() {
            if self.shared.iter().all(|shared| shared.handle != whole) {
                self.gpu.buffers.leave_gpus(&self.handles, whole).map_err(Error::of_fetch)?;
            }
        }
        Ok(())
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
        let region = &mut self.tasks.handles.regions[self.tasks.handles.parts.whole_of(data.key.index)];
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
    pub fn scratch<T: Pod + Send + Sync>(&mut self, length: usize) -> Data<[T]> {
        // For CPU bodies and eviction. Pages that are never touched take no memory.
        let data = self.buffer(bytemuck::zeroed_vec(length));
        self.tasks.handles.regions[data.key.index].residence = Residence::Scratch;
        data
    }

    /// A buffer of zeros in pinned memory, which CUDA copies at the full speed of its links.
    ///
    /// It cannot be [taken](Self::take). If the executor has no CUDA GPU, or the driver no such memory, it is an ordinary buffer.
    pub fn pinned_buffer<T: Pod + Send + Sync>(&mut self, executor: &Executor, length: usize) -> Data<[T]> {
        let bytes = length.checked_mul(size_of::<T>()).filter(|&bytes| bytes > 0);
        let pinned = bytes.and_then(|bytes| pin(executor, bytes)).and_then(|(address, owner)| {
            Some((NonNull::new(address.cast::<T>()).filter(|elements| elements.is_aligned())?, owner))
        });
        let Some((elements, owner)) = pinned else {
            return self.buffer(bytemuck::zeroed_vec(length));
        };
        // SAFETY: the allocation has room for `length` elements, for which zeros are valid.
        unsafe { elements.write_bytes(0, length) };
        let data = self.register(
            NonNull::slice_from_raw_parts(elements, length),
            length * size_of::<T>(),
            Value::Foreign,
        );
        self.tasks.gpu.buffers.add_pinned(data.key.index, owner);
        data
    }
}

/// The address of new pinned memory, and what owns it.
fn pin(_executor: &Executor, _bytes: usize) -> Option<(*mut u8, Box<dyn Send + Sync>)> {
    #[cfg(feature = "cuda-unpinned")]
    if let Some(context) = (0.._executor.machine().devices().len()).find_map(|gpu| _executor.gpu_context(gpu))
    {
        match offload_cuda::Pinned::new(context, _bytes) {
            Ok(pinned) => return Some((pinned.address(), Box::new(pinned))),
            Err(fault) => tracing::warn!("using ordinary memory: {fault}"),
        }
    }
    None
}
