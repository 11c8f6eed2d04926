//! The host memory through which copies pass, which the GPU can reach.

use affinity::CpuSet;

use crate::KEEP_FOR_RUNS;
use crate::driver::{Direction, Driver};
use crate::fault::Fault;

/// The memory that one GPU may have for staging, in each direction.
const STAGING_BYTES: usize = 32 << 20;
const SMALLEST: usize = 4096;

pub struct Staged<S> {
    pub buffer: S,
    size: usize,
}

/// A bounded pool of buffers for one direction. Pinning is slow, so they are kept.
pub struct StagingPool<D: Driver> {
    direction: Direction,
    /// By the logarithm of their size, each with the run that last used it.
    idle: [Vec<(u64, Staged<D::Staging>)>; usize::BITS as usize],
    /// Of all its buffers, idle or not.
    bytes: usize,
    /// The CPUs whose memory is nearest to the GPU.
    near: CpuSet,
    run: u64,
}

impl<D: Driver> StagingPool<D> {
    pub fn new(direction: Direction, near: CpuSet) -> Self {
        Self { direction, idle: std::array::from_fn(|_| Vec::new()), bytes: 0, near, run: 0 }
    }

    /// A buffer of at least this size, or `None` until others have come back.
    pub fn take(&mut self, driver: &mut D, bytes: usize) -> Result<Option<Staged<D::Staging>>, Fault> {
        let size = bytes.next_power_of_two().max(SMALLEST);
        if let Some((_, buffer)) = self.idle[size.ilog2() as usize].pop() {
            return Ok(Some(buffer));
        }
        loop {
            if self.bytes + size <= STAGING_BYTES {
                // The pages come from the NUMA node of the thread that asks.
                let _near = affinity::bind_scoped(&self.near);
                match driver.allocate_staging(self.direction, size) {
                    Ok(buffer) => {
                        self.bytes += size;
                        return Ok(Some(Staged { buffer, size }));
                    }
                    Err(fault) if !fault.is_out_of_memory() || self.bytes == 0 => return Err(fault),
                    Err(_) => {}
                }
            }
            let Some((_, other)) = self.idle.iter_mut().rev().find_map(Vec::pop) else { return Ok(None) };
            self.bytes -= other.size;
        }
    }

    pub fn put(&mut self, buffer: Staged<D::Staging>) {
        self.idle[buffer.size.ilog2() as usize].push((self.run, buffer));
    }

    /// Frees all its buffers, which are idle.
    pub fn clear(&mut self) {
        self.idle.iter_mut().for_each(Vec::clear);
        self.bytes = 0;
    }

    /// Frees the buffers that have long gone unused.
    pub fn trim(&mut self, run: u64) {
        self.run = run;
        for buffers in &mut self.idle {
            self.bytes -= buffers
                .extract_if(.., |(used, _)| *used + KEEP_FOR_RUNS < run)
                .map(|(_, buffer)| buffer.size)
                .sum::<usize>();
        }
    }
}
