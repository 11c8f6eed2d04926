//! A driver call that failed, and what it was for.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use pool::{BoxError, Cause};

const FIT: &str = "fit the task's data into GPU memory";

#[derive(Clone)]
pub struct Fault(Arc<Details>);

struct Details {
    action: &'static str,
    reason: String,
    source: Option<BoxError>,
    is_out_of_memory: bool,
}

impl Fault {
    /// It reads "cannot `action`: `reason`".
    pub fn new(action: &'static str, reason: impl fmt::Display) -> Self {
        Self::with_source(action, reason.to_string(), None, false)
    }

    pub fn with_source(
        action: &'static str,
        reason: String,
        source: Option<BoxError>,
        is_out_of_memory: bool,
    ) -> Self {
        Self(Arc::new(Details { action, reason, source, is_out_of_memory }))
    }

    pub(crate) fn no_room(reason: &str) -> Self {
        Self::new(FIT, reason)
    }

    pub(crate) fn is_no_room(&self) -> bool {
        self.0.action == FIT
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.0.is_out_of_memory
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.0.action, self.0.reason)
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Fault {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&**self.0.source.as_ref()?)
    }
}

impl From<Fault> for Cause {
    fn from(fault: Fault) -> Self {
        Self::Error(fault.into())
    }
}

/// Why a value did not come home.
#[derive(Debug)]
pub struct NotFetched(pub(crate) String);

impl fmt::Display for NotFetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot bring a value home from a GPU: {}", self.0)
    }
}
