//! How work learns that it should end early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Ends the work that it was given to, as by [`with_token`](crate::Pool::with_token).
/// Clones share one flag, which stays set.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    is_set: AtomicBool,
    /// Those that cancel this one too.
    sources: Vec<CancelToken>,
}

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets running closures finish, and starts no more. Safe to call from any thread, task or signal handler.
    pub fn cancel(&self) {
        self.0.is_set.store(true, Ordering::Release);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.is_set.load(Ordering::Acquire) || self.0.sources.iter().any(Self::is_cancelled)
    }
}

/// A token that is cancelled when one of these is.
pub fn either_token(first: &CancelToken, second: Option<&CancelToken>) -> CancelToken {
    let Some(second) = second else { return first.clone() };
    CancelToken(Arc::new(Flag { is_set: false.into(), sources: vec![first.clone(), second.clone()] }))
}

/// Whether a run, scope or loop should start no more work. It publishes nothing, so it may be seen late.
#[derive(Debug)]
pub struct Stop<'a> {
    requested: crate::sync::atomic::AtomicBool,
    token: Option<&'a CancelToken>,
    /// That of the work which started this, and waits for it.
    parent: Option<&'a Stop<'a>>,
}

impl<'a> Stop<'a> {
    pub(crate) fn new(token: Option<&'a CancelToken>, parent: Option<&'a Stop<'a>>) -> Self {
        Self { requested: false.into(), token, parent }
    }

    /// Stops this work, and all that it has started.
    pub fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
    }

    /// Whether this work, or any that it is part of, was stopped.
    #[inline]
    pub fn is_requested(&self) -> bool {
        std::iter::successors(Some(self), |stop| stop.parent).any(|stop| {
            stop.requested.load(Ordering::Relaxed) || stop.token.is_some_and(CancelToken::is_cancelled)
        })
    }
}
