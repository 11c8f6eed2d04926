#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod best;
mod board;
mod chain;
mod list;
mod memory;
mod order;
mod random;
mod ranks;
mod replan;
mod spread;
mod timeline;

pub use best::Best;
pub use chain::{Chain, Step, Wait};
pub use list::{Cpop, Heft, Peft, Simple};
pub use ranks::Ranks;
pub use replan::Replan;
pub use spread::spread;
pub use taskgraph;
