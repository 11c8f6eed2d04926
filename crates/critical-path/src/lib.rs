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

/// The problem with each task as quick as its range of cores allows, which is what paths are measured on.
#[doc(hidden)]
pub fn quickest(problem: &taskgraph::Problem) -> std::borrow::Cow<'_, taskgraph::Problem> {
    use std::borrow::Cow;
    if problem.chooses_cores() { Cow::Owned(problem.relaxed()) } else { Cow::Borrowed(problem) }
}
