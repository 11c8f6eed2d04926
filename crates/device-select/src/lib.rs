#![doc = include_str!("../README.md")]
#![cfg_attr(not(any(feature = "cuda-unpinned", feature = "wgpu")), forbid(unsafe_code))]

mod backend;
mod card;
#[cfg(any(feature = "cuda-unpinned", feature = "wgpu"))]
pub mod cuda;
mod device;
mod error;
mod notice;
mod selection;
mod selector;
#[cfg(feature = "wgpu")]
pub mod wgpu;

pub use backend::{Backend, BackendChoice, choose_backend};
pub use card::{Bodies, Card, Driving, cards};
pub use device::{Capability, Description, Device};
pub use error::Error;
pub use notice::Notice;
pub use selection::{Selection, Verdict};
pub use selector::Selector;
