#![doc = include_str!("../README.md")]

mod builder;
mod context;
mod error;
mod executor;
mod fork;
#[cfg(feature = "cuda-unpinned")]
pub mod gpu;
mod gpus;
mod graph;
mod layout;
mod learned;
#[cfg(all(test, loom))]
mod models;
mod plan;
mod run;
mod runtime;
mod spare;
mod submit;
#[cfg(feature = "wgpu")]
pub mod wgsl;

pub use affinity::{CpuId, CpuSet, Policy};
pub use pool::{BoxError, CancelToken, Cause, Inputs, Items, Scope, Stage, Stream, chunks, enumerate, zip};
pub use taskgraph::{CostModel, Device, DeviceId, Machine, Problem, Span, Status, TaskId, Trace};

pub use crate::builder::Builder;
pub use crate::context::Context;
pub use crate::error::{Error, Failure};
pub use crate::executor::{Executor, Summary};
pub use crate::gpus::GpuChoice;
pub use crate::graph::access::{Access, Data, Overwrite, Read, View, Views, WithContext, Write};
pub use crate::graph::{Graph, Owned, PerWorker, Shared, TaskMut, Tile};
pub use crate::submit::Submitted;
