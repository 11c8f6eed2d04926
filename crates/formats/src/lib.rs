#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod document;
mod draft;
mod error;
mod foreign;
mod format;
mod native;
mod read;
#[doc(hidden)]
pub mod syntax;
mod text;
pub mod units;
mod values;
pub mod write;

pub use document::{Document, Work};
pub use error::Error;
pub use format::Format;
pub use read::{parse, read, read_as, read_machine, read_plan};
pub use taskgraph;
