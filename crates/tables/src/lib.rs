#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agreement;
mod error;
mod gather;
mod groups;
mod join;
mod names;
pub mod sheet;
mod table;
mod texts;

pub use agreement::{Side, check_contradictions, check_partners, check_spellings};
pub use error::{Error, Quoted};
pub use gather::{Found, Gather, merged_order};
pub use groups::Groups;
pub use names::{are_alike, field_name, folded};
pub use table::{Builder, Row, Table};
pub use texts::Texts;

/// The most rows that a table may have.
pub const MAX_ROWS: usize = 20_000_000;
