#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
pub mod files;
pub mod state;

pub use error::Error;
