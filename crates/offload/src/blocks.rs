//! Device memory, within a budget, and its reuse.

use std::collections::{BTreeMap, VecDeque};

use crate::KEEP_FOR_RUNS;
use crate::driver::Driver;
use crate::fault::Fault;
use crate::streams::{Mark, STREAMS, Streams};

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
struct Spare<B> {
    block: B,
    uses: LastUses,
    last_run: u64,
}

pub struct Blocks<D: Driver> {
    /// By size, oldest first.
    spare: BTreeMap<usize, VecDeque<Spare<D::Block>>>,
    /// Bytes of the budget that are not allocated.
    room: usize,
}

impl<D: Driver> Blocks<D> {
    pub fn new(budget: usize) -> Self {
        Self { spare: BTreeMap::new(), room: budget }
    }

    /// A block that a copy can fill at once: an idle one or a new one. `None` if memory is full.
    pub fn take_idle(
        &mut self,
        size: usize,
        streams: &mut Streams<D>,
    ) -> Result<Option<(D::Block, LastUses)>, Fault> {
        let oldest = self.spare.get(&size).and_then(VecDeque::front);
        if oldest.is_some_and(|spare| spare.uses.marks().all(|mark| streams.is_done(mark))) {
            return Ok(self.take_busy(size));
        }
        if size > self.room {
            return Ok(None);
        }
        match streams.driver.allocate(size) {
            Ok(block) => {
                self.room -= size;
                Ok(Some((block, LastUses::default())))
            }
            // Another process, or a body, has taken some of the budget.
            Err(fault) if fault.is_out_of_memory() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub fn take_busy(&mut self, size: usize) -> Option<(D::Block, LastUses)> {
        let blocks = self.spare.get_mut(&size)?;
        let spare = blocks.pop_front()?;
        if blocks.is_empty() {
            self.spare.remove(&size);
        }
        Some((spare.block, spare.uses))
    }

    pub fn has_spare(&self) -> bool {
        !self.spare.is_empty()
    }

    /// Frees the largest spare block. The GPU must be idle: a driver may wait for all its work before it frees.
    pub fn free_one(&mut self) {
        if let Some((&size, _)) = self.spare.last_key_value() {
            drop(self.take_busy(size));
            self.room += size;
        }
    }

    pub fn put(&mut self, block: D::Block, size: usize, uses: LastUses, last_run: u64) {
        self.spare.entry(size).or_default().push_back(Spare { block, uses, last_run });
    }

    /// Frees the blocks that have long gone unused. The GPU must be idle.
    pub fn trim(&mut self, run: u64) {
        self.spare.retain(|size, blocks| {
            let before = blocks.len();
            blocks.retain(|spare| spare.last_run + KEEP_FOR_RUNS >= run);
            self.room += size * (before - blocks.len());
            !blocks.is_empty()
        });
    }
}
