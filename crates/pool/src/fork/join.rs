//! Running two closures, on two workers if a second is idle.

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::thread::Result as Caught;

use crate::cancel::Stop;
use crate::error::drop_without_unwinding;
use crate::sync::current_thread;
use crate::workers::{Frame, Here, Job, JobHeader, Latch, Request, Waiter, Worker};
use crate::{CancelToken, Pool};

/// A job in its maker's stack frame. The maker either takes it back, or waits until `done` is set.
#[repr(C)]
struct StackJob<'a, F, R> {
    header: JobHeader<'a>,
    done: Latch<'a>,
    body: UnsafeCell<ManuallyDrop<F>>,
    /// Written by the thief, before it sets `done`.
    result: UnsafeCell<MaybeUninit<Caught<R>>>,
}

impl<'a, F: FnOnce(&Here<'_>) -> R + Send, R: Send> StackJob<'a, F, R> {
    #[inline]
    fn new(parent: &'a Frame<'a>, waiter: Waiter<'a>, body: F) -> Self {
        Self {
            header: JobHeader { run: Self::run_stolen, parent },
            done: Latch::new(waiter),
            body: ManuallyDrop::new(body).into(),
            result: MaybeUninit::uninit().into(),
        }
    }

    /// # Safety
    ///
    /// It is queued once, and stays in place until it is taken back or `done` is set.
    #[inline]
    unsafe fn job(&self) -> Job {
        // SAFETY: the header comes first, and the closure and its result are `Send`.
        unsafe { Job::new(NonNull::from(self)) }
    }

    unsafe fn run_stolen(job: Job, here: &Here<'_>) {
        let this = job.cast::<Self>().as_ptr();
        // SAFETY: the maker waits for `done`, and until then leaves the closure and the result to this thread.
        unsafe {
            let body = (*this).take_body();
            let result = here.on_behalf_of((*this).header.parent, Some(&(*this).done), |here| {
                catch_unwind(AssertUnwindSafe(|| body(here)))
            });
            (*(*this).result.get()).write(result);
            Latch::set(&raw const (*this).done, here.pool);
        }
    }

    /// # Safety
    ///
    /// The caller took the job from its queue.
    #[inline]
    unsafe fn take_body(&self) -> F {
        // SAFETY: a job leaves its queue once.
        unsafe { ManuallyDrop::take(&mut *self.body.get()) }
    }

    /// # Safety
    ///
    /// The job was queued and not taken back, and this is called once.
    #[cold]
    unsafe fn wait(&self, here: &Here<'_>) -> Caught<R> {
        here.wait_for(&self.done);
        // SAFETY: the thief wrote the result before it set the latch.
        unsafe { (*self.result.get()).assume_init_read() }
    }
}

/// Runs `body` on a worker: on this thread if it is one.
#[inline]
pub(crate) fn on_worker<R: Send>(pool: &Pool, body: impl FnOnce(&Here<'_>, &Worker) -> R + Send) -> R {
    pool.enter(|here| match here.worker {
        Some(worker) => body(here, worker),
        None => from_outside(here, body),
    })
}

#[cold]
#[inline(never)]
fn from_outside<R: Send>(here: &Here<'_>, body: impl FnOnce(&Here<'_>, &Worker) -> R + Send) -> R {
    let thread = current_thread();
    let request = Request::new(true);
    let parent = here.frame.for_request(&request);
    let job = StackJob::new(&parent, Waiter::Thread(&thread), |here: &Here<'_>| body(here, worker_of(here)));
    // SAFETY: the job is queued once, and `wait` follows with nothing between that unwinds.
    let result = unsafe {
        here.pool.inject(job.job());
        job.wait(here)
    };
    result.unwrap_or_else(|payload| resume_unwind(payload))
}

#[inline]
pub(super) fn worker_of<'a>(here: &Here<'a>) -> &'a Worker {
    here.worker.expect("only workers run jobs")
}

/// Both closures have ended when this returns or unwinds.
#[inline]
pub(crate) fn join<A, B: Send>(
    here: &Here<'_>,
    worker: &Worker,
    first: impl FnOnce() -> A,
    second: impl FnOnce(&Here<'_>) -> B + Send,
) -> (A, B) {
    let job = StackJob::new(here.frame, worker.waiter(), second);
    // SAFETY: every path below takes the job back or waits for it, and a panic is caught until then.
    let queued = unsafe { job.job() };
    worker.push(here.pool, here.frame, queued);
    if worker.is_asked() {
        here.pause_for_others(worker);
    }
    let first = catch_unwind(AssertUnwindSafe(first));
    while let Some(newest) = worker.pop() {
        if newest == queued {
            // SAFETY: it was just taken back.
            let second = unsafe { job.take_body() };
            return match first {
                Ok(first) => (first, second(here)),
                Err(payload) => call_and_resume(|| second(here), payload),
            };
        }
        // `first` has spawned into an enclosing scope, which a thread-local variable can give it.
        newest.execute(here);
    }
    // SAFETY: it was stolen.
    match (first, unsafe { job.wait(here) }) {
        (Ok(first), Ok(second)) => (first, second),
        (Ok(_), Err(payload)) => resume_unwind(payload),
        (Err(payload), second) => call_and_resume(|| second, payload),
    }
}

/// The second closure is called although the first has panicked, and the first panic is the one that counts.
#[cold]
fn call_and_resume<B>(second: impl FnOnce() -> B, payload: Box<dyn Any + Send>) -> ! {
    drop_without_unwinding(catch_unwind(AssertUnwindSafe(second)));
    resume_unwind(payload)
}

/// Both closures are called all the same. The token cancels the work that they start.
#[cold]
#[inline(never)]
pub(crate) fn join_with_token<A, B: Send>(
    here: &Here<'_>,
    token: &CancelToken,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let stop = Stop::new(Some(token), here.frame.stop);
    here.stopped_by(&stop, None, |here| join(here, worker_of(here), first, |_| second()))
}
