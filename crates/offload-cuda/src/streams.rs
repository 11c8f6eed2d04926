//! One GPU's streams.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaStream, result, sys};
use offload::{COMPUTE, Fault, Queues};

use crate::fault::during;

/// Six streams fit a device's default 8 work queues.
pub const QUEUES: Queues = Queues { compute: COMPUTE, up: COMPUTE, down: COMPUTE + 1 };

pub struct Streams {
    pooled: stream_pool::Streams<Arc<CudaStream>>,
    /// By stream for kernels: how many references to it there were at first.
    first_references: [usize; COMPUTE],
}

impl Streams {
    pub fn new(context: &Arc<CudaContext>) -> Result<Self, stream_pool::Error> {
        let pooled = stream_pool::take(context, COMPUTE + 2)?;
        let first_references = std::array::from_fn(|stream| Arc::strong_count(&pooled[stream]));
        Ok(Self { pooled, first_references })
    }

    pub fn get(&self, stream: usize) -> &Arc<CudaStream> {
        &self.pooled[stream]
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.pooled[0].context()
    }

    /// Makes the context current. A body, or dropping something of another GPU, may have changed that.
    pub fn bind(&self) -> Result<(), Fault> {
        self.context().bind_to_thread().map_err(during("use the GPU"))
    }

    /// Whether a user may have memory on a stream for kernels. Each `CudaSlice` refers to its stream.
    pub fn has_user_memory(&self, stream: usize, kept_per_stream: impl Fn(usize) -> usize) -> bool {
        let same = (0..COMPUTE).filter(|&other| Arc::ptr_eq(self.get(other), self.get(stream)));
        Arc::strong_count(self.get(stream))
            != self.first_references[stream] + same.map(kept_per_stream).sum::<usize>()
    }

    pub fn new_event(&self) -> Result<CudaEvent, Fault> {
        self.context().new_event(None).map_err(during("create an event"))
    }

    pub fn record(&self, event: &CudaEvent, stream: usize) -> Result<(), Fault> {
        // SAFETY: both are alive. The stream names its context, so none need be current.
        unsafe { result::event::record(event.cu_event(), self.get(stream).cu_stream()) }
            .map_err(during("record an event"))
    }

    pub fn wait(&self, stream: usize, event: &CudaEvent) -> Result<(), Fault> {
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: as in `record`.
        unsafe { result::stream::wait_event(self.get(stream).cu_stream(), event.cu_event(), flags) }
            .map_err(during("make a stream wait for an event"))
    }

    /// After a failure: blocks until nothing runs any more. A stream that cannot be waited for
    /// belongs to a ruined context, which runs nothing.
    pub fn halt(&self) {
        for stream in self.pooled.iter() {
            let _ = stream.synchronize().or_else(|_| stream.context().synchronize());
        }
    }

    /// Whether a fault has ruined the context, so that every call fails. The streams must be idle.
    pub fn is_ruined(&self) -> bool {
        // cudarc may first report an error that it had put aside.
        (0..3).all(|_| self.get(QUEUES.up).synchronize().is_err())
    }
}
