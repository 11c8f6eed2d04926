#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod call;
mod desk;
mod error;
mod lines;
mod messages;
mod os;
mod presence;
mod requests;
#[cfg(all(test, unix))]
mod tests;
mod turn;

use std::time::Duration;

pub use self::call::Caller;
pub use self::desk::{About, Desk, Phase, Run};
pub use self::error::Error;
pub use self::messages::{Answer, Counts, Failure, Join, Report, Request, Update, variable_hashes};
pub use self::os::{leave_terminal, umask};
pub use self::presence::Presence;
pub use self::requests::{Cancelled, cancel, wait, watch};
pub use self::turn::{Turn, await_turn};

/// The time between two looks at the other side's files.
pub const POLL: Duration = Duration::from_millis(100);
/// After this long with no answer, the user hears who is being waited for.
const PATIENCE: Duration = Duration::from_secs(5);
