//! Commands on GPUs: measuring them, sharing cards among them, and taking turns with other runs.
//!
//! The plan only expects; what starts on a card is decided as the run goes, by the [`policy`], from
//! what the cards are seen to hold.

mod emulation;
mod enclosing;
mod gate;
mod meter;
mod monitor;
mod overview;
mod planning;
pub mod policy;
mod processes;
pub mod queue;
mod stored;
mod turns;
mod waits;
mod wide;

pub(crate) use self::emulation::PlannedCards;
pub(crate) use self::enclosing::cards_of_enclosing_task;
pub(crate) use self::gate::{Ask, Gate, Setting};
pub use self::overview::{CardState, OtherProcess, Overview};
pub(crate) use self::planning::{Cards, cores_warning, want};
pub use self::stored::GpuHistory;
pub(crate) use self::stored::StoredProfiles;
pub(crate) use self::wide::WideTasks;

/// The kind of device that this is all about.
pub(crate) const GPU: &str = "gpu";
/// Times in company are learned as if on a device of this kind, apart from those alone.
pub(crate) const SHARED_GPU: &str = "gpu shared";
