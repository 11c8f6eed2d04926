#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod attempts;
mod error;
mod judge;
mod manifest;
mod migrate_journal;
mod outputs;
mod reason;
mod restore;
mod run;
mod states;
mod targets;
mod temps;
mod workspace;

pub use self::attempts::{Begun, End, Finding, Setback, TakenUp};
pub use self::error::Error;
pub use self::manifest::{Listing, ListingEntry};
pub use self::outputs::{Cleaned, SetAside};
pub use self::reason::Reason;
pub use self::run::{PipelineRun, Setup};
pub use self::states::State;
pub use self::targets::Selection;
