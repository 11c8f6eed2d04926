//! Page-locked host memory, through which copies run beside kernels.

use std::sync::Arc;

use affinity::CpuSet;
use cudarc::driver::{CudaContext, result};

use super::{Fault, KEEP_FOR_RUNS};

/// The pinned memory that one GPU may have for staging, in each direction.
const STAGING_BYTES: usize = 32 << 20;
const SMALLEST: usize = 4096;

/// cudarc's own pinned slice waits for its event at each use, and belongs to one device.
pub struct Pinned {
    pub address: *mut u8,
    size: usize,
    context: Arc<CudaContext>,
}

// SAFETY: it owns its memory, and whoever follows the pointer must justify that.
unsafe impl Send for Pinned {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// With unified addressing, which every 64-bit platform has, all devices can use the buffer.
    pub fn new(context: &Arc<CudaContext>, size: usize) -> Result<Self, Fault> {
        // SAFETY: the memory is written before it is read. Flags of 0 keep it fast for the CPU to read.
        let address = context.bind_to_thread().and_then(|()| unsafe { result::malloc_host(size, 0) });
        let address = address.map_err(Fault::during("allocate pinned host memory"))?.cast();
        Ok(Self { address, size, context: context.clone() })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the address came from `malloc_host`, and buffers are held until their copies end.
        let _ =
            self.context.bind_to_thread().and_then(|()| unsafe { result::free_host(self.address.cast()) });
    }
}

/// A bounded pool of buffers for one direction. Pinning is slow, so they are kept.
pub struct StagingPool {
    /// By the logarithm of their size, each with the run that last used it.
    idle: [Vec<(u64, Pinned)>; usize::BITS as usize],
    /// Of all its buffers, idle or not.
    bytes: usize,
    /// The CPUs whose memory is nearest to the GPU.
    near: CpuSet,
    run: u64,
}

impl StagingPool {
    pub fn new(near: CpuSet) -> Self {
        Self { idle: std::array::from_fn(|_| Vec::new()), bytes: 0, near, run: 0 }
    }

    /// A buffer of at least this size, or `None` until others have come back.
    pub fn take(&mut self, context: &Arc<CudaContext>, bytes: usize) -> Result<Option<Pinned>, Fault> {
        let size = bytes.next_power_of_two().max(SMALLEST);
        if let Some((_, buffer)) = self.idle[size.ilog2() as usize].pop() {
            return Ok(Some(buffer));
        }
        loop {
            if self.bytes + size <= STAGING_BYTES {
                // The pages come from the NUMA node of the thread that asks.
                let _near = affinity::bind_scoped(&self.near);
                match Pinned::new(context, size) {
                    Ok(buffer) => {
                        self.bytes += size;
                        return Ok(Some(buffer));
                    }
                    Err(fault) if !fault.is_out_of_memory() || self.bytes == 0 => return Err(fault),
                    Err(_) => {}
                }
            }
            let Some((_, other)) = self.idle.iter_mut().rev().find_map(Vec::pop) else { return Ok(None) };
            self.bytes -= other.size;
        }
    }

    pub fn put(&mut self, buffer: Pinned) {
        self.idle[buffer.size.ilog2() as usize].push((self.run, buffer));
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
