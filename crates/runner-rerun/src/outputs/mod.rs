//! What a run does to outputs. Around each command there is a transaction: [`prepare`], and then [`commit`] or
//! [`roll_back`]. A file that must get out of the way goes where [`destination`] says.

mod adopt;
mod clean;
mod commit;
mod destination;
mod disposal;
mod leftovers;
mod ownership;
mod prepare;
mod recovery;
mod roll_back;
mod survey;
mod transaction;

pub(crate) use self::adopt::adopt;
pub use self::clean::Cleaned;
pub(crate) use self::clean::clean;
pub(crate) use self::commit::{Evidence, Written, commit};
pub(crate) use self::destination::{Destination, Facts, Occasion, destination};
pub(crate) use self::disposal::Disposal;
pub use self::disposal::SetAside;
pub(crate) use self::leftovers::{evict, mark_leftovers, note_files_beside, preview_eviction};
pub(crate) use self::ownership::{files_of_success, is_tasks};
pub(crate) use self::prepare::{Clearing, prepare, preview_preparation};
pub(crate) use self::recovery::recover;
pub(crate) use self::roll_back::roll_back;
pub(crate) use self::survey::{Found, survey};
pub(crate) use self::transaction::{PortableTransaction, Transaction};
