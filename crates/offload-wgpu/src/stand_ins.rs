//! Blocks that stand in for parts which cannot be bound where they lie.
//!
//! A binding begins at a multiple of as much as 256 bytes, and a dispatch cannot bind a buffer that it writes a second
//! time. Such a part is copied to a block of its own for the length of its task.

use handles::{HandleId, Use};
use offload::{Fault, KEEP_FOR_RUNS, Tasks};

use crate::checked::Device;
use crate::memory::Block;

pub struct StandIns {
    /// Their sizes are powers of two, up to the largest.
    blocks: Vec<Block>,
    largest: usize,
    /// How many runs have ended, and how many had when one was last used.
    runs: u64,
    last_used: u64,
}

impl StandIns {
    pub fn new(largest: usize) -> Self {
        Self { blocks: Vec::new(), largest, runs: 0, last_used: 0 }
    }

    pub fn get(&self, index: usize) -> &Block {
        &self.blocks[index]
    }

    /// The handles of one task that need a stand-in, each with the index of its own. An empty handle does.
    pub fn choose(
        &mut self,
        device: &Device,
        alignment: usize,
        tasks: &Tasks<'_, Block>,
        uses: &[Use],
    ) -> Result<Vec<(HandleId, usize)>, Fault> {
        let mut chosen = Vec::new();
        // The parts that are bound where they lie: their blocks, and whether they are written.
        let mut in_place = Vec::new();
        for used in uses {
            let mut size = 0;
            if let Some((block, bytes)) = tasks.place(used.handle()) {
                // A task that lists all of a block and more of it only reads them.
                if bytes.len() == block.bytes {
                    continue;
                }
                let conflicts =
                    |&(other, is_written): &(u64, bool)| other == block.id && (is_written || used.writes());
                if bytes.start.is_multiple_of(alignment) && !in_place.iter().any(conflicts) {
                    in_place.push((block.id, used.writes()));
                    continue;
                }
                size = bytes.len();
            }
            let index = self.take(device, size, &chosen)?;
            chosen.push((used.handle(), index));
        }
        Ok(chosen)
    }

    fn take(&mut self, device: &Device, size: usize, taken: &[(HandleId, usize)]) -> Result<usize, Fault> {
        self.last_used = self.runs;
        let size = size.next_power_of_two().min(self.largest);
        let suits = |&index: &usize| {
            self.blocks[index].bytes == size && taken.iter().all(|&(_, other)| other != index)
        };
        if let Some(index) = (0..self.blocks.len()).find(suits) {
            return Ok(index);
        }
        self.blocks.push(Block::new(device, size)?);
        Ok(self.blocks.len() - 1)
    }

    /// The GPU is idle.
    pub fn trim(&mut self, runs: u64) {
        self.runs = runs;
        if self.last_used + KEEP_FOR_RUNS < runs {
            self.blocks.clear();
        }
    }
}
