#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod adopt;
mod clean;
mod commit;
mod destination;
mod disposal;
mod edits;
mod error;
mod leftovers;
mod ownership;
mod prepare;
mod recovery;
mod roll_back;
mod survey;
mod transaction;

pub use self::adopt::adopt;
pub use self::clean::Cleaned;
pub use self::clean::clean;
pub use self::commit::{Evidence, Written, commit};
pub use self::destination::{Destination, Facts, Occasion, destination};
pub use self::disposal::Disposal;
pub use self::disposal::SetAside;
pub use self::error::Error;
pub use self::leftovers::{evict, mark_leftovers, note_files_beside, preview_eviction};
pub use self::ownership::{files_of_success, is_tasks};
pub use self::prepare::{Clearing, prepare, preview_preparation};
pub use self::recovery::recover;
pub use self::roll_back::roll_back;
pub use self::survey::{Found, survey};
pub use self::transaction::{PortableTransaction, Transaction};
