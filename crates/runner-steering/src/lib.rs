#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod call;
mod cancel;
mod desk;
mod error;
mod lines;
mod messages;
mod os;
mod presence;
#[cfg(all(test, unix))]
mod tests;
mod turn;
mod waiting;

use std::time::Duration;

pub use self::call::Caller;
pub use self::cancel::{Cancelled, Named, cancel};
pub use self::desk::{About, Desk, Phase, Run};
pub use self::error::Error;
pub use self::messages::{Answer, Counts, Failure, Join, Report, Request, Update, Values, variable_hashes};
pub use self::os::{leave_terminal, umask};
pub use self::presence::Presence;
pub use self::turn::{Turn, await_turn};
pub use self::waiting::{wait, watch};

/// The time between two looks at the other side's files.
pub const POLL: Duration = Duration::from_millis(100);
/// After this long with no answer, the user hears who is being waited for.
const PATIENCE: Duration = Duration::from_secs(5);
