//! Work that no thread waits for.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::cancel::Stop;
use crate::sync::{Mutex, lock};
use crate::workers::{Frame, Here, Job, JobHeader, Request};
use crate::{CancelToken, Pool};

struct Delivery<T> {
    output: Option<std::thread::Result<T>>,
    waker: Option<Waker>,
    has_ended: bool,
}

/// Work in progress, as a future that works under any async runtime.
///
/// Dropping it cancels the work, without waiting for the closures that have started.
#[must_use = "dropping it cancels the work"]
pub struct Submitted<T> {
    delivery: Arc<Mutex<Delivery<T>>>,
    token: CancelToken,
}

impl<T> Submitted<T> {
    /// Cancels the work, unless it has ended. The future still yields its output, once the closures that had started have ended.
    pub fn cancel(&self) {
        // What the work has left behind, such as a clone of its pool, may still have the token.
        if !lock(&self.delivery).has_ended {
            self.token.cancel();
        }
    }
}

impl<T> Future for Submitted<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let mut delivery = lock(&self.delivery);
        match delivery.output.take() {
            Some(output) => Poll::Ready(output.unwrap_or_else(|payload| resume_unwind(payload))),
            None => {
                delivery.waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl<T> Drop for Submitted<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<T> fmt::Debug for Submitted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submitted").finish_non_exhaustive()
    }
}

/// The sending end of a [`Submitted`].
#[allow(missing_debug_implementations, reason = "reached only through `raw`")]
pub struct Promise<T>(Arc<Mutex<Delivery<T>>>);

impl<T> Promise<T> {
    /// Both ends. The future cancels the token.
    pub fn new(token: CancelToken) -> (Self, Submitted<T>) {
        let delivery = Arc::new(Mutex::new(Delivery { output: None, waker: None, has_ended: false }));
        (Self(delivery.clone()), Submitted { delivery, token })
    }

    /// Completes the future, or drops the output if that is gone. It never unwinds.
    pub fn fulfil(self, output: std::thread::Result<T>) {
        // This may run the user's destructors and the runtime's waker.
        std::mem::forget(catch_unwind(AssertUnwindSafe(move || {
            let mut delivery = lock(&self.0);
            delivery.output = Some(output);
            delivery.has_ended = true;
            let waker = delivery.waker.take();
            drop(delivery);
            if let Some(waker) = waker {
                waker.wake();
            }
        })));
    }
}

#[repr(C)]
struct Spawned<F, R> {
    header: JobHeader<'static>,
    /// It has the future's token.
    pool: Pool,
    body: F,
    promise: Promise<R>,
}

pub(crate) fn spawn<F, R>(pool: &Pool, body: F) -> Submitted<R>
where
    F: FnOnce(&Pool) -> R + Send + 'static,
    R: Send + 'static,
{
    unsafe fn run<F: FnOnce(&Pool) -> R, R>(job: Job, here: &Here<'_>) {
        // SAFETY: `spawn` leaked this box, and a job runs once.
        let Spawned { pool, body, promise, .. } =
            *unsafe { Box::from_raw(job.cast::<Spawned<F, R>>().as_ptr()) };
        let request = Request::default();
        let stop = Stop::new(pool.token(), None);
        let output = here.on_behalf_of(&Frame::ROOT.for_request(&request), None, |here| {
            here.stopped_by(&stop, None, |_| catch_unwind(AssertUnwindSafe(|| body(&pool))))
        });
        drop(pool);
        promise.fulfil(output);
    }

    let token = CancelToken::new();
    let header = JobHeader { run: run::<F, R>, parent: Frame::ROOT };
    let cancellable = pool.with_token(&token);
    let (promise, future) = Promise::new(token);
    let job = Box::new(Spawned { header, pool: cancellable, body, promise });
    // SAFETY: the header comes first, the rest is `Send`, and only `run` frees it.
    pool.shared().inject(unsafe { Job::new(NonNull::from(Box::leak(job))) });
    future
}
