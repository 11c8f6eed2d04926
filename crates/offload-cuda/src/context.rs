//! The one context of each device, and views of handles that cudarc does not track.
//!
//! Bodies get a context whose event tracking is on, since the memory that they allocate relies on
//! it. Handles are ordered by the graph, and tracking would cost each launch several driver calls.
//! Whether a slice is tracked is fixed when it is made. So one untracked slice that spans all
//! addresses is made before anyone else has the context, and every view of a handle is cut from it.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaSlice, DriverError};
use offload::lock;

/// By ordinal.
static CONTEXTS: Mutex<BTreeMap<usize, &'static SharedContext>> = Mutex::new(BTreeMap::new());

/// It is never dropped, so that a new executor's feeders adopt the streams of an old one's.
pub(crate) struct SharedContext {
    pub cuda: Arc<CudaContext>,
    /// Most of it is not memory. Only the parts that are may be handed out.
    pub all_addresses: ManuallyDrop<CudaSlice<u8>>,
    pub is_ruined: Arc<AtomicBool>,
}

impl SharedContext {
    pub fn of(ordinal: usize) -> Result<&'static Self, DriverError> {
        if let Some(context) = lock(&CONTEXTS).get(&ordinal) {
            return Ok(context);
        }
        let cuda = CudaContext::new(ordinal)?;
        // SAFETY: no other thread has the context yet. The slice is never dropped, and feeders order
        // every use of the parts of it that they hand out.
        let all_addresses = unsafe {
            cuda.disable_event_tracking();
            let all_addresses = ManuallyDrop::new(cuda.default_stream().upgrade_device_ptr(0, usize::MAX));
            cuda.enable_event_tracking();
            all_addresses
        };
        Ok(lock(&CONTEXTS)
            .entry(ordinal)
            .or_insert_with(|| Box::leak(Box::new(Self { cuda, all_addresses, is_ruined: Arc::default() }))))
    }
}

/// The context of a GPU that has been opened.
pub fn context_of(ordinal: usize) -> Option<&'static Arc<CudaContext>> {
    lock(&CONTEXTS).get(&ordinal).map(|context| &context.cuda)
}

/// Finds the GPUs that a fault on another has ruined too. NVIDIA's documentation allows it to ruin all of a process's.
pub(crate) fn probe_all() {
    for context in lock(&CONTEXTS).values() {
        // SAFETY: the context lives for ever. Asking about its default stream waits for nothing.
        let status = unsafe {
            match sys::cuCtxSetCurrent(context.cuda.cu_ctx()) {
                CUresult::CUDA_SUCCESS => sys::cuStreamQuery(std::ptr::null_mut()),
                failed => failed,
            }
        };
        if ![CUresult::CUDA_SUCCESS, CUresult::CUDA_ERROR_NOT_READY].contains(&status) {
            context.is_ruined.store(true, Relaxed);
        }
    }
}

/// Lets two GPUs reach each other's memory, and says whether they can.
pub fn connect(first: &CudaContext, second: &CudaContext) -> bool {
    let enable = |own: &CudaContext, peer: &CudaContext| {
        let mut is_possible = 0;
        // SAFETY: both contexts are alive, and the first call writes one integer.
        unsafe {
            sys::cuDeviceCanAccessPeer(&mut is_possible, own.cu_device(), peer.cu_device())
                == CUresult::CUDA_SUCCESS
                && is_possible != 0
                && own.bind_to_thread().is_ok()
                && [CUresult::CUDA_SUCCESS, CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED]
                    .contains(&sys::cuCtxEnablePeerAccess(peer.cu_ctx(), 0))
        }
    };
    // On a thread of its own, so that the caller's current context stays as it is.
    std::thread::scope(|scope| {
        scope.spawn(|| enable(first, second) && enable(second, first)).join().unwrap_or(false)
    })
}
