//! Collecting the failures of one run.

use std::sync::{Mutex, PoisonError};

use pool::raw::Stop;
use taskgraph::TaskId;

use crate::{Cause, Error, Failure};

#[derive(Default)]
pub(super) struct Failures(Mutex<Vec<Failure>>);

impl Failures {
    /// Notes a failure, and stops the run.
    #[cold]
    pub fn add(&self, stop: &Stop<'_>, task: TaskId, name: String, cause: Cause) {
        // A task whose children were stopped along with it has not failed.
        let is_cancelled =
            matches!(cause.error().and_then(|error| error.downcast_ref()), Some(Error::Cancelled));
        if is_cancelled && stop.is_requested() {
            return;
        }
        stop.request();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Failure { task, name, cause });
    }

    /// How the run ended.
    pub fn outcome(self, stop: &Stop<'_>) -> Result<(), Error> {
        let mut failures = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        failures.sort_by_key(|failure| failure.task);
        if !failures.is_empty() {
            Err(Error::Failed(failures))
        } else if stop.is_requested() {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}
