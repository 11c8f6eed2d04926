//! How work learns that it should end early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Ends [`Executor::run_until`](crate::Executor::run_until) early. Clones share one flag, which stays set.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets running tasks finish, and starts no more. Safe to call from any thread, task or signal handler.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Whether a run, scope or loop should start no more work. It publishes nothing, so it may be seen late.
#[derive(Debug)]
pub(crate) struct Stop<'a> {
    requested: crate::sync::atomic::AtomicBool,
    token: Option<&'a CancelToken>,
    /// That of the work which started this, and waits for it.
    parent: Option<&'a Stop<'a>>,
}

impl<'a> Stop<'a> {
    pub fn new(token: Option<&'a CancelToken>, parent: Option<&'a Stop<'a>>) -> Self {
        Self { requested: false.into(), token, parent }
    }

    pub fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_requested(&self) -> bool {
        std::iter::successors(Some(self), |stop| stop.parent).any(|stop| {
            stop.requested.load(Ordering::Relaxed) || stop.token.is_some_and(CancelToken::is_cancelled)
        })
    }
}
