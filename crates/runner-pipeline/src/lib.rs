#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod items;
mod needs;
mod overrides;
mod params;
mod read;
mod settings;
mod slurm;
mod spec;
mod write;

pub use items::{Condition, Each, Items, Join, Source};
pub use needs::{CoreRange, Need, OpenNeed, PerKind};
pub use overrides::{Error, Overrides, truth};
pub use params::{Params, Value};
pub use read::{parse, read, read_as};
pub use slurm::{SlurmOptions, SlurmSettings};
pub use spec::{Check, Command, EdgeSpec, Extras, PathNames, Pipeline, TaskSpec};
pub use write::write;

/// The JSON Schema of problem and pipeline files, for editors.
pub const JSON_SCHEMA: &str = include_str!("schema.json");
