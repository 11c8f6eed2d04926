#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(target_os = "linux")]
mod command;
mod error;
mod halt;
#[cfg(target_os = "linux")]
mod input;
mod jobs;
mod options;
#[cfg(target_os = "linux")]
mod output;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod run;
mod sources;
#[cfg(target_os = "linux")]
mod spool;
#[cfg(target_os = "linux")]
mod state;

use std::sync::{Mutex, MutexGuard, PoisonError};

use runner::{Event, Signals};

pub use crate::error::Error;
pub use crate::halt::Halt;
pub use crate::jobs::Jobs;
pub use crate::options::{Counts, Map, Outcome, Printing, Reading, Running, Share, Sinks};
pub use crate::sources::CommandLine;

/// Runs a command for each item. One that fails is no error: the outcome counts it.
///
/// # Errors
/// The command, the options or the first items are wrong, or commands cannot be started. None has been.
pub fn run(
    map: &Map,
    sinks: Sinks,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Outcome, Error> {
    run::run(map, sinks, signals, observer)
}

/// Writes the commands that [`run()`] would start. It starts none, and changes no record.
///
/// # Errors
/// The command, the options or an item are wrong, or the output cannot be written.
pub fn list(map: &Map, sinks: Sinks, warn: &mut dyn FnMut(&str)) -> Result<(), Error> {
    run::list(map, sinks, warn)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
