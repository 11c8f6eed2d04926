#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod carry_over;
mod dispatcher;
mod drift;
mod limits;
mod pace;
mod planned_cards;
mod rehearsal;
mod replan;
mod robust;
mod simulation;
mod trials;
mod wide;

use std::time::Duration;

pub use carry_over::{Rest, time_left};
pub use dispatcher::{Dispatcher, Gatekeeper, NoGate};
pub use drift::Drift;
pub use pace::Pace;
pub use planned_cards::PlannedCards;
pub use rehearsal::{AS_PLANNED, Rehearsal, Step};
pub use replan::{Hints, first_plan, improve, next_plan, rehearsed};
pub use simulation::{Simulation, with_costs};
pub use trials::{Trial, with_trials};
pub use wide::WideTasks;

/// The longest that a run goes without looking at the clock and at signals.
pub const TICK: Duration = Duration::from_millis(50);
