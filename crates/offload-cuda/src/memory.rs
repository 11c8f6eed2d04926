//! Device memory, and page-locked host memory, through which copies run beside kernels.

use std::sync::Arc;

use cudarc::driver::{CudaContext, result, sys};
use offload::{Fault, Staging};

use crate::fault::during;

/// An allocation on a GPU.
#[derive(Debug)]
pub struct Block {
    pub(crate) address: sys::CUdeviceptr,
    pub(crate) context: Arc<CudaContext>,
}

impl Block {
    /// The context is current.
    pub(crate) fn new(context: &Arc<CudaContext>, size: usize) -> Result<Self, Fault> {
        // SAFETY: the memory is only ever seen as plain data.
        let address = unsafe { result::malloc_sync(size) }.map_err(during("allocate GPU memory"))?;
        Ok(Self { address, context: context.clone() })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let _ = self.context.bind_to_thread();
        // SAFETY: the address came from `malloc_sync`, and blocks are dropped only when idle.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Pinned host memory. cudarc's own pinned slice waits for its event at each use, and belongs to one device.
#[derive(Debug)]
pub struct Pinned {
    address: *mut u8,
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
        let address = address.map_err(during("allocate pinned host memory"))?.cast();
        Ok(Self { address, context: context.clone() })
    }

    /// Its first byte.
    pub fn address(&self) -> *mut u8 {
        self.address
    }
}

impl Staging for Pinned {
    fn open(&mut self, _offset: usize) -> Result<*mut u8, Fault> {
        Ok(self.address)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the address came from `malloc_host`, and buffers are held until their copies end.
        let _ =
            self.context.bind_to_thread().and_then(|()| unsafe { result::free_host(self.address.cast()) });
    }
}
