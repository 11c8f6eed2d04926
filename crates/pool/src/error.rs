//! The ways that starting a pool, or work on it, can fail.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Any error that a closure may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a pool could not start, or work did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An item of a loop or a stream failed.
    #[error("{0}")]
    Failed(#[source] Failure),

    /// The work was cancelled before it ended. Any part of it may have been done, or all.
    #[error("the work was cancelled")]
    Cancelled,

    /// The stream was built wrongly. No item has been read.
    #[error("{0}")]
    Stream(String),

    /// The settings are not valid, or the system refused them.
    #[error("cannot set up the pool: {0}")]
    Setup(#[source] BoxError),
}

impl Error {
    pub(crate) fn setup(problem: impl Into<BoxError>) -> Self {
        Self::Setup(problem.into())
    }
}

/// One item's error or panic.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The stage of the stream, counted from its input. In a loop it is 0.
    pub stage: usize,
    /// The stage's name, if there is one, and the item's number.
    pub name: String,
    /// What went wrong.
    pub cause: Cause,
}

/// How a closure failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Cause {
    /// It returned this error.
    Error(BoxError),
    /// It panicked with this message.
    Panic(String),
}

impl Cause {
    fn of_panic(payload: Box<dyn Any + Send>) -> Self {
        let message = match (payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()) {
            (Some(message), _) => (*message).to_owned(),
            (_, Some(message)) => message.clone(),
            _ => "a value that is not text".to_owned(),
        };
        drop_without_unwinding(payload);
        Self::Panic(message)
    }

    /// The error that the closure returned, unless it panicked.
    pub fn error(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Error(error) => Some(&**error),
            Self::Panic(_) => None,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => write!(f, "failed: {error}"),
            Self::Panic(message) => write!(f, "panicked: {message}"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.name, self.cause)
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.error()
    }
}

/// Calls a user's closure. After a panic, its dependants must not see the data that it left.
#[inline(always)]
pub fn attempt<T>(body: impl FnOnce() -> Result<T, BoxError>) -> Result<T, Cause> {
    catch_unwind(AssertUnwindSafe(body)).map_err(Cause::of_panic)?.map_err(Cause::Error)
}

/// A user's destructor may panic, and a worker must not unwind.
pub(crate) fn drop_without_unwinding<T>(value: T) {
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(value))));
}
