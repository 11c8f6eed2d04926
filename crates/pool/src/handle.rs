//! The pool as its users see it: every way of giving work to it.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::cancel::either_token;
use crate::workers::{Frame, Here, Settings, Shared, Threads};
use crate::{BoxError, Builder, CancelToken, Error, Items, Scope, Stream, Submitted, fork, future, stream};

/// Worker threads for fork-join work, loops and [`Stream`]s.
///
/// Any number of threads may use it at once, and so may its own closures. Clones share the workers,
/// which end with the last clone, once all [spawned](Self::spawn) work has ended.
pub struct Pool {
    threads: Arc<Threads>,
    token: Option<CancelToken>,
    /// The work that calls from outside the pool are part of. It outlives this value, but not its clones.
    parent: NonNull<Frame<'static>>,
}

// SAFETY: frames are `Sync`, and `parent` is only read.
unsafe impl Send for Pool {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pool {}

impl Pool {
    /// Starts one worker for each CPU that the process may use.
    ///
    /// # Errors
    ///
    /// [`Error::Setup`] if the system refuses a thread.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Settings for a pool.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.shared().layout.workers()
    }

    /// The same pool, on which the token cancels every call, with all the work that the call makes.
    #[must_use]
    pub fn with_token(&self, token: &CancelToken) -> Self {
        Self { token: Some(either_token(token, self.token())), ..self.clone() }
    }

    /// Calls both closures, at the same time if a worker is idle.
    ///
    /// # Panics
    ///
    /// If a closure does, once both have ended.
    #[inline]
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        fork::on_worker(self, |here, worker| match self.token() {
            None => fork::join(here, worker, first, |_| second()),
            Some(token) => fork::join_with_token(here, token, first, second),
        })
    }

    /// Calls `body`, and waits for all that it [spawns](Scope::spawn), which may borrow from the stack.
    ///
    /// # Errors
    ///
    /// [`Error::Cancelled`] if this call, or work that it is part of, is cancelled or fails. Closures that
    /// had not started are then dropped.
    ///
    /// # Panics
    ///
    /// If a closure does, once none is running. No more start after a panic.
    pub fn scope<'env, R: Send>(&self, body: impl FnOnce(&Scope<'env>) -> R + Send) -> Result<R, Error> {
        fork::on_worker(self, |here, _| fork::scope(here, self.token(), body))
    }

    /// Calls `body` for each item, on as many workers as are idle.
    ///
    /// # Errors
    ///
    /// As for [`scope`](Self::scope): some items were then left out. Panics are treated as there, too.
    pub fn for_each<I: Items>(&self, items: I, body: impl Fn(I::Item) + Sync) -> Result<(), Error> {
        self.reduce(items, || (), body, |(), ()| ())
    }

    /// Like [`for_each`](Self::for_each), until `body` returns an error.
    ///
    /// # Errors
    ///
    /// As for `for_each`, and [`Error::Failed`] with the error that came first, and its item's number.
    pub fn try_for_each<I: Items>(
        &self,
        items: I,
        body: impl Fn(I::Item) -> Result<(), BoxError> + Sync,
    ) -> Result<(), Error> {
        fork::try_for_each(self, items.into_splittable(), &body)
    }

    /// Maps the items, and returns the results in their order.
    ///
    /// # Errors
    ///
    /// As for [`for_each`](Self::for_each).
    pub fn collect<I: Items, T: Send>(
        &self,
        items: I,
        map: impl Fn(I::Item) -> T + Sync,
    ) -> Result<Vec<T>, Error> {
        fork::collect(self, items.into_splittable(), &map)
    }

    /// Maps the items, and combines the results in their order.
    ///
    /// `combine` should be associative, and leave a value alone when the other is `identity()`. How the
    /// results are grouped depends only on their number, so a sum of floats has the same bits in every
    /// run, on any number of workers.
    ///
    /// # Errors
    ///
    /// As for [`for_each`](Self::for_each).
    pub fn reduce<I: Items, T: Send>(
        &self,
        items: I,
        identity: impl Fn() -> T + Sync,
        map: impl Fn(I::Item) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, Error> {
        fork::reduce(self, items.into_splittable(), &identity, &map, &combine)
    }

    /// Passes every item of a stream through its stages. Returns how many its input had.
    ///
    /// # Errors
    ///
    /// - [`Error::Failed`] for the earliest item on which a stage returned an error or panicked. The
    ///   items before it have passed all stages.
    /// - [`Error::Stream`] if the stream was built wrongly.
    /// - [`Error::Cancelled`], as for [`scope`](Self::scope).
    pub fn stream(&self, stream: Stream<'_>) -> Result<u64, Error> {
        self.enter(|here| stream::run(here, self.token(), &stream))
    }

    /// Calls `body` on a worker, and returns a future for its result. This is the async form of every other call.
    ///
    /// The work goes on whether or not the future is polled. Dropping or [cancelling](Submitted::cancel)
    /// that cancels the calls that `body` makes. A panic comes out of the future.
    pub fn spawn<R: Send + 'static>(&self, body: impl FnOnce(&Self) -> R + Send + 'static) -> Submitted<R> {
        future::spawn(self, body)
    }
}

/// The part of [`raw`](crate::raw) that is made of methods.
#[doc(hidden)]
impl Pool {
    pub fn start(settings: Settings) -> Result<Self, Error> {
        Ok(Self { threads: Arc::new(Threads::start(settings)?), token: None, parent: Frame::ROOT.into() })
    }

    #[inline]
    pub fn shared(&self) -> &Arc<Shared> {
        &self.threads.pool
    }

    pub fn token(&self) -> Option<&CancelToken> {
        self.token.as_ref()
    }

    /// The same pool, for calls that are part of a frame's work on whichever thread they are made.
    ///
    /// # Safety
    ///
    /// The frame outlives every use of the result, and is this pool's.
    pub unsafe fn within(&self, frame: &Frame<'_>) -> Self {
        Self { parent: NonNull::from(frame).cast(), ..self.clone() }
    }

    /// Finds the calling thread's place in the pool.
    #[inline]
    pub fn enter<R>(&self, body: impl FnOnce(&Here<'_>) -> R) -> R {
        // SAFETY: the frame is the static root, or the promise made to `within` keeps it alive.
        Here::with(self.shared(), || unsafe { self.parent.as_ref() }, body)
    }
}

impl Clone for Pool {
    fn clone(&self) -> Self {
        Self { threads: self.threads.clone(), token: self.token.clone(), parent: Frame::ROOT.into() }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("workers", &self.workers()).finish_non_exhaustive()
    }
}
