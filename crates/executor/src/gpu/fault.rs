//! A driver call that failed, and what it was for.

use std::fmt;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

use crate::Cause;

const FIT: &str = "fit the task's data into GPU memory";

#[derive(Clone, Copy)]
pub(super) struct Fault {
    action: &'static str,
    source: DriverError,
}

impl Fault {
    pub fn during(action: &'static str) -> impl Fn(DriverError) -> Self {
        move |source| Self { action, source }
    }

    pub fn no_room() -> Self {
        Self::during(FIT)(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY))
    }

    pub fn is_no_room(self) -> bool {
        self.action == FIT
    }

    pub fn is_out_of_memory(self) -> bool {
        self.source.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY
    }

    /// The driver's error, unless cudarc would crash on printing it.
    fn printable_source(&self) -> Option<&DriverError> {
        stream_pool::printable(self.source.into()).is::<DriverError>().then_some(&self.source)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.printable_source() {
            Some(DriverError(code)) => write!(f, "cannot {}: {code:?}", self.action),
            None => write!(f, "cannot {}: {}", self.action, stream_pool::printable(self.source.into())),
        }
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Fault {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.printable_source()?)
    }
}

impl From<Fault> for Cause {
    fn from(fault: Fault) -> Self {
        Self::Error(fault.into())
    }
}
