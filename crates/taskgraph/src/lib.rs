#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod check;
mod cost_model;
mod dependencies;
mod error;
mod graph;
mod id;
pub mod limits;
mod machine;
mod named_plan;
mod names;
mod network;
#[cfg(feature = "petgraph")]
mod petgraph;
mod plan;
mod post_order;
mod problem;
mod problem_serde;
mod resources;
mod scaling;
mod scheduler;
mod settings;
mod table;
mod trace;
mod version;

pub use check::Violation;
pub use cost_model::CostModel;
pub use error::Error;
pub use graph::{Graph, TaskBuilder, TaskRef};
pub use id::{DeviceId, ResourceId, TaskId, TaskIndex};
pub use machine::{CPU, Device, GPU, Link, Machine};
pub use named_plan::NamedPlan;
pub use plan::{Placement, Plan};
pub use post_order::post_order;
pub use problem::Problem;
pub use scaling::Scaling;
pub use scheduler::{NoPlan, Options, Scheduler};
pub use table::Needs;
pub use trace::{Span, Status, Trace};
