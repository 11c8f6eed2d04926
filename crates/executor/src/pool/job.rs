//! Closures that wait in a queue, and the flag on which their maker waits.

use std::ptr::NonNull;

use super::{Here, Pool};
use crate::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, fence};
use crate::sync::{Steal, Thread};

/// The first field of every `repr(C)` struct that can be queued. The function must not unwind.
pub(crate) struct JobHeader(pub unsafe fn(Job, &Here<'_>));

/// The right to run a closure once, on any worker.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Job(NonNull<JobHeader>);

// SAFETY: `Job::new` demands it.
unsafe impl Send for Job {}
// SAFETY: a shared job is only an address.
unsafe impl Sync for Job {}

impl Job {
    /// # Safety
    ///
    /// `T` is `repr(C)` and starts with a [`JobHeader`], whose function any thread may call once.
    /// The value stays where it is until then. Only one copy of the job is ever queued.
    #[inline]
    pub unsafe fn new<T>(job: NonNull<T>) -> Self {
        Self(job.cast())
    }

    #[inline]
    pub fn cast<T>(self) -> NonNull<T> {
        self.0.cast()
    }

    /// Runs a job that was taken from a queue.
    pub fn execute(self, here: &Here<'_>) {
        // SAFETY: the promises of `new`, and a queue yields each entry once.
        unsafe { (self.0.as_ref().0)(self, here) }
    }
}

/// Who learns that a latch is set.
#[derive(Clone, Copy)]
pub(crate) enum Waiter<'a> {
    Worker(usize),
    Thread(&'a Thread),
    /// Nobody waits, and this is queued instead.
    Then(Job),
}

/// Says, once, that some work has ended. Whoever sees it set also sees all that the setter did.
pub(crate) struct Latch<'a> {
    is_set: AtomicBool,
    waiter: Waiter<'a>,
}

impl<'a> Latch<'a> {
    #[inline]
    pub fn new(waiter: Waiter<'a>) -> Self {
        Self { is_set: AtomicBool::new(false), waiter }
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.is_set.load(Acquire)
    }

    /// # Safety
    ///
    /// The latch is alive and not set. Its waiter may free it before this returns, hence the pointer.
    pub unsafe fn set(latch: *const Self, pool: &Pool) {
        // SAFETY: the latch lives at least until the store, and nothing of it is used afterwards.
        let (waiter, set) = unsafe { ((*latch).waiter, || (*latch).is_set.store(true, Release)) };
        match waiter {
            Waiter::Worker(worker) => {
                set();
                fence(SeqCst);
                pool.sleepers.wake(worker);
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

impl Pool {
    /// Queues a job for a worker that is between two pieces of work.
    pub fn inject(&self, job: Job) {
        self.injected.push(job);
        if self.sleepers.anyone_idle() {
            self.wake_for_injected();
        }
    }

    pub(super) fn wake_for_injected(&self) {
        self.sleepers.wake_one(0, |worker, level| self.takes_injected(worker, level));
    }

    pub(super) fn takes_injected(&self, worker: usize, level: u32) -> bool {
        level == 0 && self.layout.kind_of_worker(worker) == self.layout.default_kind
    }

    #[cold]
    pub(super) fn wake_thief_for(&self, victim: usize) {
        let kind = self.layout.kind_of_worker(victim);
        self.sleepers.wake_one(victim, |worker, _| self.layout.kind_of_worker(worker) == kind);
    }

    /// The workers that a thief may take jobs from and that have some, itself last.
    fn victims(&self, thief: usize) -> impl Iterator<Item = usize> {
        let kind = self.layout.kind_of_worker(thief);
        (thief + 1..self.stealers.len()).chain(0..=thief).filter(move |&victim| {
            self.layout.kind_of_worker(victim) == kind && !self.stealers[victim].is_empty()
        })
    }

    pub fn has_jobs_for(&self, thief: usize) -> bool {
        self.victims(thief).next().is_some()
    }

    /// Takes a worker's oldest job. That holds for the thief's own too, on which `pop` relies.
    pub(super) fn steal(&self, thief: usize) -> Option<Job> {
        self.victims(thief).find_map(|victim| settled(|| self.stealers[victim].steal()))
    }

    pub(super) fn take_injected(&self) -> Option<Job> {
        (!self.injected.is_empty()).then(|| settled(|| self.injected.steal()))?
    }
}

fn settled(steal: impl FnMut() -> Steal<Job>) -> Option<Job> {
    std::iter::repeat_with(steal).find(|attempt| !attempt.is_retry())?.success()
}

impl super::Worker {
    /// Offers a job to the other workers.
    #[inline]
    pub fn push(&self, pool: &Pool, job: Job) {
        let is_first = self.deque.is_empty();
        self.deque.push(job);
        // A worker that goes idle sees the older job, so only the first needs the fence.
        if if is_first { pool.sleepers.anyone_idle() } else { pool.sleepers.anyone_seems_idle() } {
            pool.wake_thief_for(self.index);
        }
    }

    /// Takes back the newest job. Thieves take the oldest, so if the newest is gone, all are.
    #[inline]
    pub fn pop(&self) -> Option<Job> {
        self.deque.pop()
    }
}
