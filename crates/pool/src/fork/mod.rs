//! Work that is made while running. Each piece is a job in its maker's deque, where idle workers steal it.

mod items;
mod join;
mod loops;
mod scope;

pub use self::items::{Items, chunks, enumerate, zip};
pub(crate) use self::join::{join, join_with_token, on_worker};
pub(crate) use self::loops::{collect, reduce, try_for_each};
pub use self::scope::Scope;
pub(crate) use self::scope::scope;
use crate::cancel::Stop;
use crate::workers::{Here, Latch};
use crate::{CancelToken, Error};

/// Runs `body` in a frame that it can stop, and says whether anything did. Whoever waits for `done` may help with it.
fn cancellable<R>(
    here: &Here<'_>,
    token: Option<&CancelToken>,
    done: Option<&Latch<'_>>,
    body: impl FnOnce(&Here<'_>, &Stop<'_>) -> R,
) -> Result<R, Error> {
    let stop = Stop::new(token, here.frame.stop);
    let result = here.stopped_by(&stop, done, |here| body(here, &stop));
    if stop.is_requested() { Err(Error::Cancelled) } else { Ok(result) }
}
