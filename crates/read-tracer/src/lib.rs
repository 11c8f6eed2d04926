#![doc = include_str!("../README.md")]

mod accesses;
#[cfg(all(test, loom))]
mod append;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(all(test, loom))]
mod models;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
mod records;
#[cfg(target_os = "linux")]
mod roots;
#[cfg(target_os = "linux")]
mod tally;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod tracer;

// `build.rs` compiles it. It is named here so that `cargo fmt` finds it.
#[cfg(any())]
#[path = "../preload/lib.rs"]
mod preload;

pub use accesses::Accesses;
pub use tracer::{Trace, Tracer};

/// Why commands cannot be traced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no library for this system.
    #[error("tracing needs Linux on x86-64 or AArch64")]
    Unsupported,
    /// The system does not let other processes use a file in this one's memory.
    #[error("cannot share a file in memory with commands: {0}")]
    Io(#[from] std::io::Error),
}
