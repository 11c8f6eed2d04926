#![doc = include_str!("../README.md")]

mod context;
mod driver;
mod fault;
mod handle;
mod memory;
mod module;
mod nvrtc;
mod replay;
mod streams;

pub use cudarc;

pub use self::context::{connect, context_of};
pub use self::driver::Cuda;
pub use self::handle::{Element, Gpu};
pub use self::memory::Pinned;
pub use self::module::Module;
