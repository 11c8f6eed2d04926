#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub mod backend;
mod cuda;
mod error;
mod fork;
mod lease;
mod limit;
mod pool;

pub use cuda::printable;
pub use cudarc;
pub use error::Error;
pub use fork::{Fork, Streams, fork, scope, take};
pub use limit::{max_streams, set_max_streams};
