#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod contents;
mod metrics;
mod record;
mod row;
mod secrets;
mod standing;
mod store;
mod table;

pub use self::record::Recorder;
pub use self::row::{Error, Row, read};
pub use self::table::{Column, Group, Table, number};
