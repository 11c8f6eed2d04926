//! Collecting the failures of one run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use taskgraph::TaskId;

use crate::stop::Stop;
use crate::{BoxError, Cause, Error, Failure};

/// Calls a user's closure. After a panic, its dependants never see the data that it left.
#[inline(always)]
pub(crate) fn attempt(body: impl FnOnce() -> Result<(), BoxError>) -> Result<(), Cause> {
    catch_unwind(AssertUnwindSafe(body)).map_err(Cause::of_panic)?.map_err(Cause::Error)
}

#[derive(Default)]
pub(crate) struct Failures(Mutex<Vec<Failure>>);

impl Failures {
    /// Notes a failure, and stops the run.
    #[cold]
    pub fn add(&self, stop: &Stop<'_>, task: TaskId, name: String, cause: Cause) {
        // A task whose children were stopped along with it has not failed.
        let cancelled = |error: &BoxError| matches!(error.downcast_ref(), Some(Error::Cancelled));
        if matches!(&cause, Cause::Error(error) if cancelled(error)) && stop.is_requested() {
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
