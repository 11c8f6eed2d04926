//! Allocation and copies.
//!
//! Pinned memory is read and written when the stream gets there. Pageable memory is read during
//! the call, and a copy into it returns only when it is done. The documentation lets
//! `cuMemFree` wait for the device or not. Here it does the worse of both: queued work that still
//! uses the memory faults, and the call then waits for all of the device's work.

use std::sync::Arc;

use super::{Out, PAUSED, put};
use crate::graphs::NodeKind;
use crate::memory::Memory;
use crate::queues::Step;
use crate::state::{Handle, State};
use crate::status::*;

const WITHIN_GPUS: NodeKind = NodeKind::Copy { from_host: false, to_host: false };

impl State {
    pub(super) fn enqueue(
        &mut self,
        stream: Handle,
        kind: NodeKind,
        work: impl Fn(&mut Memory, usize) -> Result + Send + Sync + 'static,
    ) -> Result {
        let stream = self.stream(stream)?;
        let device = self.queues.device_of(stream)?;
        let work = Arc::new(move |memory: &mut Memory| work(memory, device));
        if self.graphs.is_capturing(stream) {
            let handle = self.new_handle();
            return self.graphs.add(stream, handle, kind, work);
        }
        self.queues.push(stream, Step::Run(work));
        Ok(())
    }

    fn check_range(&mut self, address: u64, size: usize) -> Result {
        let device = self.device()?;
        require(size == 0 || self.memory.bytes(device, address, size).is_ok(), INVALID_VALUE)
    }
}

export! {
    fn cuMemGetInfo_v2(state, free: Out<usize>, total: Out<usize>) {
        put(&mut free, state.memory.capacity - state.memory.allocated(state.device()?))?;
        put(&mut total, state.memory.capacity)
    }

    fn cuMemAlloc_v2(state, address: Out<u64>, size: usize) {
        let device = state.device()?;
        require(size > 0, INVALID_VALUE)?;
        state.graphs.forbid_on_thread()?;
        put(&mut address, state.memory.allocate(device, size)?)
    }

    fn cuMemFree_v2(state, address: u64) {
        let device = state.device()?;
        let ends = state.queues.ends_on(device);
        require(!state.script.paused || ends.iter().all(|&end| state.queues.reached(end)), PAUSED)?;
        state.memory.free(address)?;
        state.wait_for(device, ends)
    }

    fn cuMemAllocAsync(state, address: Out<u64>, size: usize, stream: Handle) {
        let stream = state.stream(stream)?;
        if state.graphs.is_capturing(stream) {
            state.enqueue(stream, NodeKind::Allocate, |_, _| Ok(()))?;
        }
        put(&mut address, state.memory.allocate(state.queues.device_of(stream)?, size)?)
    }

    fn cuMemFreeAsync(state, address: u64, stream: Handle) {
        // A graph's own memory is there again at each launch.
        let is_captured = state.graphs.is_capturing(stream);
        state.enqueue(stream, NodeKind::Free, move |memory, _| if is_captured { Ok(()) } else { memory.free(address) })
    }

    fn cuMemHostAlloc(state, address: Out<usize>, size: usize, _flags: u32) {
        state.device()?;
        put(&mut address, state.memory.pin(size))
    }

    fn cuMemFreeHost(state, address: usize) {
        state.device()?;
        state.memory.unpin(address)
    }

    fn cuMemsetD8Async(state, address: u64, value: u8, size: usize, stream: Handle) {
        state.check_range(address, size)?;
        state.enqueue(stream, NodeKind::Fill, move |memory, device| memory.bytes(device, address, size).map(|to| to.fill(value)))
    }

    fn cuMemcpyDtoDAsync_v2(state, to: u64, from: u64, size: usize, stream: Handle) {
        state.check_range(to, size)?;
        state.check_range(from, size)?;
        state.enqueue(stream, WITHIN_GPUS, move |memory, device| {
            let bytes = memory.bytes(device, from, size)?.to_vec();
            memory.bytes(device, to, size).map(|to| to.copy_from_slice(&bytes))
        })
    }

    // It works without peer access too, but then passes through the host.
    fn cuMemcpyPeerAsync(state, to: u64, to_context: Handle, from: u64, from_context: Handle, size: usize, stream: Handle) {
        let (destination, source) = (state.device_of(to_context)?, state.device_of(from_context)?);
        require(state.memory.bytes(destination, to, size).is_ok() && state.memory.bytes(source, from, size).is_ok(), INVALID_VALUE)?;
        state.queues.healthy(source)?;
        state.script.bytes_moved[2] += if state.peer_access.contains(&(destination, source)) { size as u64 } else { 0 };
        state.enqueue(stream, WITHIN_GPUS, move |memory, _| {
            let bytes = memory.bytes(source, from, size)?.to_vec();
            memory.bytes(destination, to, size).map(|to| to.copy_from_slice(&bytes))
        })
    }

    fn cuMemcpyHtoDAsync_v2(state, to: u64, from: usize, size: usize, stream: Handle) {
        state.check_range(to, size)?;
        // SAFETY: it is called now, when the caller vouches for the range, or once the range has
        // been found to be still pinned.
        let read = move || unsafe { std::slice::from_raw_parts(from as *const u8, size) }.to_vec();
        let staged = (!state.memory.is_pinned(from, size)).then(read);
        state.script.bytes_moved[0] += size as u64;
        state.enqueue(stream, NodeKind::Copy { from_host: true, to_host: false }, move |memory, device| {
            require(staged.is_some() || memory.is_pinned(from, size), ILLEGAL_ADDRESS)?;
            memory.bytes(device, to, size).map(|to| to.copy_from_slice(&staged.clone().unwrap_or_else(read)))
        })
    }

    fn cuMemcpyDtoHAsync_v2(state, to: usize, from: u64, size: usize, stream: Handle) {
        state.check_range(from, size)?;
        let pageable = !state.memory.is_pinned(to, size);
        require(!(pageable && state.script.paused), PAUSED)?;
        state.script.bytes_moved[1] += size as u64;
        state.enqueue(stream, NodeKind::Copy { from_host: false, to_host: true }, move |memory, device| {
            require(pageable || memory.is_pinned(to, size), ILLEGAL_ADDRESS)?;
            let bytes = memory.bytes(device, from, size)?;
            // SAFETY: the range is still pinned, or its owner is still inside this call.
            unsafe { (to as *mut u8).copy_from(bytes.as_ptr(), size) };
            Ok(())
        })?;
        let stream = state.stream(stream)?;
        let waits = pageable && !state.graphs.is_capturing(stream);
        state.wait_for(state.device()?, waits.then(|| state.queues.end_of(stream)))
    }
}
