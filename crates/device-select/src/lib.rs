#![doc = include_str!("../README.md")]
#![cfg_attr(not(feature = "cuda-unpinned"), forbid(unsafe_code))]

mod backend;
#[cfg(feature = "cuda-unpinned")]
pub mod cuda;
mod device;
mod error;
mod notice;
mod selection;
mod selector;

pub use backend::{Backend, BackendChoice, choose_backend};
pub use device::{Capability, Description, Device};
pub use error::Error;
pub use notice::Notice;
pub use selection::{Selection, Verdict};
pub use selector::Selector;
