//! Closures that wait in a queue, and the flag on which their maker waits.

use std::ptr::NonNull;

use super::{Frame, Here, Shared};
use crate::sync::Thread;
use crate::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, fence};

/// The first field of every `repr(C)` struct that can be queued.
pub struct JobHeader<'a> {
    /// It must not unwind.
    pub run: unsafe fn(Job, &Here<'_>),
    /// The frame that made the job.
    pub parent: &'a Frame<'a>,
}

/// The right to run a closure once, on any worker.
#[derive(Clone, Copy, PartialEq)]
pub struct Job(NonNull<JobHeader<'static>>);

// SAFETY: `Job::new` demands it.
unsafe impl Send for Job {}
// SAFETY: a shared job is only an address.
unsafe impl Sync for Job {}

impl Job {
    /// # Safety
    ///
    /// `T` is `repr(C)` and starts with a [`JobHeader`], whose function any thread may call once.
    /// The value and its parent stay where they are until then. Only one copy of the job is ever queued.
    #[inline]
    pub unsafe fn new<T>(job: NonNull<T>) -> Self {
        Self(job.cast())
    }

    #[inline]
    pub fn cast<T>(self) -> NonNull<T> {
        self.0.cast()
    }

    /// # Safety
    ///
    /// The job does not begin to run while the result is in use.
    pub(crate) unsafe fn header(&self) -> &JobHeader<'_> {
        // SAFETY: a job is alive until it runs.
        unsafe { self.0.as_ref() }
    }

    /// Runs a job that was taken from a queue.
    pub(crate) fn execute(self, here: &Here<'_>) {
        // SAFETY: the promises of `new`, and a queue yields each entry once.
        unsafe { (self.0.as_ref().run)(self, here) }
    }
}

/// Who learns that a latch is set.
#[derive(Clone, Copy)]
pub enum Waiter<'a> {
    /// The pool's thread with this number.
    InPool(usize),
    Thread(&'a Thread),
    /// Nobody waits, and this is queued instead.
    Then(Job),
}

/// Says, once, that some work has ended. Whoever sees it set also sees all that the setter did.
pub struct Latch<'a> {
    is_set: AtomicBool,
    pub(super) waiter: Waiter<'a>,
}

impl<'a> Latch<'a> {
    #[inline]
    pub(crate) fn new(waiter: Waiter<'a>) -> Self {
        Self { is_set: AtomicBool::new(false), waiter }
    }

    pub(super) fn already_set(waiter: Waiter<'a>) -> Self {
        Self { is_set: AtomicBool::new(true), waiter }
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.is_set.load(Acquire)
    }

    /// # Safety
    ///
    /// The latch is alive and not set. Its waiter may free it before this returns, hence the pointer.
    pub(crate) unsafe fn set(latch: *const Self, pool: &Shared) {
        // SAFETY: the latch lives at least until the store below.
        let waiter = unsafe { (*latch).waiter };
        // SAFETY: as above, and nothing of the latch is used afterwards.
        let set = || unsafe { (*latch).is_set.store(true, Release) };
        match waiter {
            Waiter::InPool(worker) if worker < pool.layout.workers() => {
                set();
                fence(SeqCst);
                pool.sleepers.wake(worker);
            }
            Waiter::InPool(stand_in) => {
                set();
                if let Some((thread, _)) =
                    pool.roster.by_number(stand_in).and_then(|state| state.thread.get())
                {
                    thread.unpark();
                }
            }
            Waiter::Thread(thread) => {
                let thread = thread.clone();
                set();
                thread.unpark();
            }
            Waiter::Then(job) => {
                set();
                pool.inject(job);
            }
        }
    }
}
