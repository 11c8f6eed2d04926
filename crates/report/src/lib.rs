#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod attempts;
mod bottleneck;
mod cores;
mod data;
mod gpu;
mod headline;
mod list;
mod outcome;
mod page;
mod reasons;
mod schedule;
mod subject;
mod tables;
pub mod text;
mod units;
mod unlimited;
mod usage;

pub use self::subject::Subject;
