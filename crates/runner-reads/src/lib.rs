#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod ignore;
mod mentions;
mod project;
mod python;

pub use ignore::Ignore;
pub use mentions::Mentions;
pub use project::Project;
pub use read_tracer::Accesses;
