#![doc = include_str!("../README.md")]
#![allow(missing_docs, missing_debug_implementations, reason = "only the executor's own crates use it")]

mod blocks;
mod buffers;
mod calls;
mod copiers;
mod driver;
mod fault;
mod feeder;
mod gpu;
#[cfg(feature = "link-cache")]
pub mod link;
mod location;
mod mail;
mod pieces;
mod program;
mod run;
mod session;
mod staging;
mod store;
mod streams;
mod stretch;
mod timer;
mod transfers;

pub use self::buffers::Buffers;
pub use self::calls::{Bodies, Tasks};
pub use self::driver::{
    Called, Damage, Direction, Driver, HostEnd, Lends, Limits, Offer, Opened, Queues, Staging, Stopped,
};
pub use self::fault::{Fault, NotFetched};
pub use self::gpu::{Gpu, Opening};
pub use self::pieces::{Overlap, Pieces};
pub use self::program::{Plan, Program};
pub use self::run::{Downloads, Run};
pub use self::session::Session;
pub use self::stretch::{Member, Step, Stretch};

/// The most streams for kernels that a driver has.
pub const COMPUTE: usize = 4;

/// Memory that this many runs in a row have not used goes back to the driver, unless a resident handle has it.
pub const KEEP_FOR_RUNS: u64 = 8;

/// No user code runs under these locks, so a panic cannot leave one half updated.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
