#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cache;
mod confine;
mod copier;
mod entry;
mod error;
mod evict;
mod frame;
mod lists;
mod local;
mod logs;
mod os;
mod readers;
mod restore;
mod shared;
mod store;
mod survey;

pub use crate::cache::{Cache, Settings};
pub use crate::entry::{Content, Digest, Entry, Output};
pub use crate::error::Error;
pub use crate::restore::{Candidate, Elsewhere, Fetched};
pub use crate::store::Store;
pub use crate::survey::{Holdings, clear, holdings};
