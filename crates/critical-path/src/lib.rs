#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod bound;
mod classes;
mod lengths;
mod path;

#[doc(hidden)]
pub use bound::times_are_whole;
pub use bound::{lower_bound, refined_bound};
#[doc(hidden)]
pub use lengths::{Direction, Lengths};
pub use path::CriticalPath;
pub use taskgraph;
