#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod ignore;
mod mentions;
mod patterns;
mod project;
mod python;

pub use ignore::Ignore;
pub use mentions::Mentions;
pub use patterns::{Name, Patterns};
pub use project::Project;
pub use read_tracer::Accesses;
