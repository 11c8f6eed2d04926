#![doc = include_str!("../README.md")]

mod builder;
mod cancel;
mod error;
mod fork;
mod future;
mod handle;
#[cfg(loom)]
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "only for models")]
pub mod modelling;
#[cfg(all(test, loom))]
mod models;
#[allow(missing_docs, missing_debug_implementations, reason = "reached only through `raw`")]
mod queues;
mod stream;
#[allow(missing_docs, missing_debug_implementations, reason = "reached only through `raw`")]
mod sync;
#[allow(missing_docs, missing_debug_implementations, reason = "reached only through `raw`")]
mod workers;

pub use crate::builder::Builder;
pub use crate::cancel::CancelToken;
pub use crate::error::{BoxError, Cause, Error, Failure};
pub use crate::fork::{Items, Scope, chunks, enumerate, zip};
pub use crate::future::Submitted;
pub use crate::handle::Pool;
pub use crate::stream::{Inputs, Stage, Stream};

/// What `hetsched-executor` needs to run graphs on a pool. Any release may change it.
#[doc(hidden)]
pub mod raw {
    pub use crate::builder::{DEFAULT_SPIN, DEFAULT_STACK_SIZE, check_worker_count};
    pub use crate::cancel::{Stop, either_token};
    pub use crate::error::attempt;
    pub use crate::future::Promise;
    pub use crate::queues::{Next, Position, Queues, ReadySet, Released, TaskRunner, Visit};
    pub use crate::workers::{
        Demand, EligibleWorkers, Frame, Grant, Grantee, Group, Here, Hold, Job, JobHeader, Layout, Listing,
        Settings, Shared, TaskSource, VisitOptions, Waiter, current_cpu,
    };

    /// The real means of synchronisation, or loom's models of them.
    pub mod sync {
        pub use crate::sync::*;
    }
}
