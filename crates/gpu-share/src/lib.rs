#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cards;
mod enclosing;
mod gate;
mod meter;
mod monitor;
mod overview;
pub mod policy;
mod processes;
pub mod queue;
mod turns;
mod waits;

pub use cards::{cards, cards_by_host};
pub use enclosing::cards_of_enclosing_task;
pub use gate::{Ask, Gate, Setting, Workload};
pub use meter::measure_links;
pub use overview::{CardState, OtherProcess, Overview, QueueError};
