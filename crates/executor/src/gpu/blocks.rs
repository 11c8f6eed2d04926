//! Device memory, within a budget, and its reuse.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cudarc::driver::{CudaContext, result, sys};

use super::streams::{Mark, STREAMS, Streams};
use super::{Fault, KEEP_FOR_RUNS};

/// An allocation. Whoever has queued work on it keeps it until that has run.
pub struct Block {
    pub address: sys::CUdeviceptr,
    pub size: usize,
    pub context: Arc<CudaContext>,
}

impl Drop for Block {
    fn drop(&mut self) {
        let _ = self.context.bind_to_thread();
        // SAFETY: the address came from `malloc_sync`, and blocks are dropped only when idle.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// The last work of each stream that uses some memory.
#[derive(Clone, Copy, Default)]
pub struct LastUses([u64; STREAMS]);

impl LastUses {
    pub fn add(&mut self, mark: Mark) {
        self.0[mark.stream] = self.0[mark.stream].max(mark.tick);
    }

    pub fn marks(self) -> impl Iterator<Item = Mark> {
        (0..STREAMS).map(move |stream| Mark { stream, tick: self.0[stream] })
    }
}

/// A block that holds no handle. Queued work may still be using it.
struct Spare {
    block: Block,
    uses: LastUses,
    last_run: u64,
}

pub struct Blocks {
    /// By size, oldest first.
    spare: BTreeMap<usize, VecDeque<Spare>>,
    /// Bytes of the budget that are not allocated.
    room: usize,
}

impl Blocks {
    pub fn new(budget: usize) -> Self {
        Self { spare: BTreeMap::new(), room: budget }
    }

    /// A block that a copy can fill at once: an idle one or a new one. `None` if memory is full.
    pub fn take_idle(&mut self, size: usize, streams: &Streams) -> Result<Option<(Block, LastUses)>, Fault> {
        let oldest = self.spare.get(&size).and_then(VecDeque::front);
        if oldest.is_some_and(|spare| spare.uses.marks().all(|mark| streams.is_done(mark))) {
            return Ok(self.take_busy(size));
        }
        if size > self.room {
            return Ok(None);
        }
        streams.bind()?;
        // SAFETY: the context is current, and the memory is only ever seen as plain data.
        match unsafe { result::malloc_sync(size) }.map_err(Fault::during("allocate GPU memory")) {
            Ok(address) => {
                self.room -= size;
                Ok(Some((Block { address, size, context: streams.context().clone() }, LastUses::default())))
            }
            // Another process, or a body, has taken some of the budget.
            Err(fault) if fault.is_out_of_memory() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub fn take_busy(&mut self, size: usize) -> Option<(Block, LastUses)> {
        let blocks = self.spare.get_mut(&size)?;
        let spare = blocks.pop_front()?;
        if blocks.is_empty() {
            self.spare.remove(&size);
        }
        Some((spare.block, spare.uses))
    }

    /// Frees the largest spare block, if there is one, blocking until it is idle.
    pub fn free_one(&mut self, streams: &mut Streams) -> Result<bool, Fault> {
        let Some((&size, blocks)) = self.spare.last_key_value() else { return Ok(false) };
        blocks[0].uses.marks().try_for_each(|mark| streams.block_on(mark))?;
        drop(self.take_busy(size));
        self.room += size;
        Ok(true)
    }

    pub fn put(&mut self, block: Block, uses: LastUses, last_run: u64) {
        self.spare.entry(block.size).or_default().push_back(Spare { block, uses, last_run });
    }

    /// Frees the idle blocks that have long gone unused.
    pub fn trim(&mut self, run: u64, streams: &Streams) {
        self.spare.retain(|size, blocks| {
            let before = blocks.len();
            blocks.retain(|spare| {
                spare.last_run + KEEP_FOR_RUNS >= run || spare.uses.marks().any(|mark| !streams.is_done(mark))
            });
            self.room += size * (before - blocks.len());
            !blocks.is_empty()
        });
    }
}
