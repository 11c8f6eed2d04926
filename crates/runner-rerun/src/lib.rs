#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod attempts;
mod error;
mod judge;
mod migrate_journal;
mod recover;
mod restore;
mod run;
mod shape;
mod states;
mod targets;
mod temps;

pub use self::attempts::{Begun, End, Finding, Setback, TakenUp};
pub use self::error::Error;
pub use self::recover::recover;
pub use self::run::{PipelineRun, Setup, steer, switch};
pub use self::states::State;
pub use self::targets::Selection;
pub use manifest::{Listing, ListingEntry, Reason};
pub use outputs::{Cleaned, SetAside};
