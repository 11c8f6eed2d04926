#![doc = include_str!("../README.md")]

mod command;
mod ended;
mod error;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod os;
mod plain;
mod signals;

pub use command::{Command, Stream};
pub use ended::{Ended, Exit, Id, Stop};
pub use error::Error;
pub use os::{Supervisor, Waker};
pub use signals::Signals;
