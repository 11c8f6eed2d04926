#![doc = include_str!("../README.md")]

mod batch;
mod binding;
mod checked;
mod clock;
mod copies;
mod driver;
mod handle;
mod kernels;
mod memory;
mod open;
mod stand_ins;

pub use wgpu;

pub use self::binding::Binding;
pub use self::driver::Wgpu;
pub use self::handle::{Gpu, Size};
pub use self::open::request_device;
