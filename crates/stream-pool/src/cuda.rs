use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError};

use crate::backend::{Device, Stream};

impl Device for Arc<CudaContext> {
    type Stream = Arc<CudaStream>;
    type Event = CudaEvent;
    type Error = DriverError;

    // Two `CudaContext`s of one device compare equal but track events separately, so a stream of
    // one would skip the waits that the other's buffers rely on.
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(self, other)
    }

    fn create_stream(&self) -> Result<Self::Stream, DriverError> {
        self.new_stream()
    }

    fn create_event(&self) -> Result<CudaEvent, DriverError> {
        self.new_event(None)
    }

    fn record(&self, event: &CudaEvent, stream: &Self::Stream) -> Result<(), DriverError> {
        event.record(stream)
    }

    fn wait(&self, stream: &Self::Stream, event: &CudaEvent) -> Result<(), DriverError> {
        stream.wait(event)
    }
}

impl Stream for Arc<CudaStream> {
    type Device = Arc<CudaContext>;

    fn device(&self) -> &Arc<CudaContext> {
        self.context()
    }

    fn is_shared(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

/// Returns the error, unless it or one of its sources is a driver's code that is newer than CUDA 12.0.
/// That is replaced by a message with its number.
///
/// cudarc keeps codes in an enum, and printing one that the enum lacks ends the process.
pub fn printable(error: Box<dyn Error + Send + Sync>) -> Box<dyn Error + Send + Sync> {
    let chain = std::iter::successors(Some(&*error as &(dyn Error + 'static)), |&error| error.source());
    // Hidden from the optimiser, which may take the enum's word for what it holds.
    let mut codes = chain
        .filter_map(|error| error.downcast_ref())
        .map(|error: &DriverError| std::hint::black_box(error.0 as u32));
    let is_known = |code: &u32| {
        matches!(code, 0..=8 | 34 | 46 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500 | 600)
            || matches!(code, 700..=705 | 708..=720 | 800..=812 | 900..=912 | 999)
    };
    match codes.find(|code| !is_known(code)) {
        Some(code) => format!("CUDA error {code}").into(),
        None => error,
    }
}
