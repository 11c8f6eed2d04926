//! Work that is made while running. Each piece is a job in its maker's deque, where idle workers steal it.

mod join;
mod loops;
mod scope;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub(crate) use self::join::{join, on_worker};
pub use self::loops::Items;
pub(crate) use self::loops::reduce;
pub use self::scope::Scope;
pub(crate) use self::scope::scope;
use crate::Error;
use crate::pool::Here;
use crate::stop::Stop;

/// Runs `body` in a frame that it can stop, and says whether anything did.
fn cancellable<R>(here: &Here<'_>, body: impl FnOnce(&Here<'_>, &Stop<'_>) -> R) -> Result<R, Error> {
    let stop = Stop::new(None, here.frame.stop);
    let result = here.stopped_by(&stop, |here| body(here, &stop));
    if stop.is_requested() { Err(Error::Cancelled) } else { Ok(result) }
}

/// Runs `body`. A panic stops its siblings on its way up.
fn stopping_on_panic<R>(stop: &Stop<'_>, body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        stop.request();
        resume_unwind(payload)
    })
}
