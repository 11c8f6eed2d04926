#![doc = include_str!("../README.md")]

mod builder;
mod context;
mod error;
mod executor;
mod failures;
mod fork;
#[cfg(feature = "cuda-unpinned")]
pub mod gpu;
#[cfg(not(feature = "cuda-unpinned"))]
#[path = "no_gpu.rs"]
mod gpu;
mod graph;
mod index;
mod layout;
#[cfg(all(test, loom))]
mod models;
mod plan;
mod pool;
mod queues;
mod run;
mod runtime;
mod spare;
mod stop;
mod stream;
mod submit;
mod sync;

pub use affinity::{CpuId, CpuSet, Policy};
pub use taskgraph::{CostModel, Device, DeviceId, Machine, Problem, Span, Status, TaskId, Trace};

pub use crate::builder::Builder;
pub use crate::context::Context;
pub use crate::error::{BoxError, Cause, Error, Failure};
pub use crate::executor::{Executor, Summary};
pub use crate::fork::{Items, Scope};
pub use crate::graph::access::{Access, Data, Overwrite, Read, View, Views, WithContext, Write};
pub use crate::graph::{Graph, Owned, PerWorker, TaskMut};
pub use crate::stop::CancelToken;
pub use crate::stream::{Inputs, Stage, Stream};
pub use crate::submit::Submitted;
