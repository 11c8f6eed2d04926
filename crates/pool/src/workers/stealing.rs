//! Queues of jobs, from which a thief takes only what is within its reach.
//!
//! A deque cannot show a job without giving it away. So a thief moves the oldest job into a locked
//! cell, where it can read its parent, and leaves it there if it may not run it. The cell counts as
//! the deque's oldest entry: thieves empty it before they take another, and an owner who finds the
//! deque empty takes the lock and looks there. So the owner misses only a job that a thief is running.

use std::collections::VecDeque;

use super::reach::Reach;
use super::{Frame, Job, Shared, Worker};
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Mutex, Stealer, lock};

/// The other threads' end of a thread's deque.
pub(super) struct StealingEnd {
    stealer: Stealer<Job>,
    oldest: Mutex<Option<Job>>,
    /// Set before a job leaves the deque for the cell, so that whoever misses it there sees this.
    has_oldest: AtomicBool,
}

impl StealingEnd {
    pub fn new(stealer: Stealer<Job>) -> Self {
        Self { stealer, oldest: Mutex::new(None), has_oldest: AtomicBool::new(false) }
    }

    /// A thread's first steal registers it with crossbeam, which allocates.
    #[cfg(not(loom))]
    pub fn warm_up(&self) {
        assert!(self.stealer.steal().is_empty(), "its thread has made no job yet");
    }

    fn is_empty(&self) -> bool {
        self.stealer.is_empty() && !self.has_oldest.load(Relaxed)
    }

    /// Calls `found` with the cell, if the oldest job is within reach.
    fn with_oldest<R>(&self, reach: Reach, found: impl FnOnce(&mut Option<Job>) -> Option<R>) -> Option<R> {
        let mut oldest = lock(&self.oldest);
        if oldest.is_none() {
            self.has_oldest.store(true, Relaxed);
            let mut attempts = std::iter::repeat_with(|| self.stealer.steal());
            *oldest = attempts.find(|attempt| !attempt.is_retry()).and_then(|attempt| attempt.success());
        }
        // SAFETY: nobody can run the job while we have the lock.
        let is_within_reach = oldest.is_some_and(|job| reach.includes(unsafe { job.header() }.parent));
        let result = if is_within_reach { found(&mut oldest) } else { None };
        self.has_oldest.store(oldest.is_some(), Relaxed);
        result
    }
}

impl Worker {
    /// Offers a job that was made in `frame` to the other workers.
    #[inline]
    pub(crate) fn push(&self, pool: &Shared, frame: &Frame<'_>, job: Job) {
        let is_first = self.deque.is_empty();
        self.deque.push(job);
        // A worker that goes idle sees the older job, so only the first needs the fence.
        let anyone_idle =
            if is_first { pool.sleepers.anyone_idle() } else { pool.sleepers.anyone_seems_idle() };
        if anyone_idle {
            self.wake_thief(pool, frame, is_first);
        }
    }

    #[cold]
    fn wake_thief(&self, pool: &Shared, frame: &Frame<'_>, is_oldest: bool) {
        let kind = pool.layout.kind_of_worker(self.index);
        pool.sleepers.wake_one(self.index, |worker, reach| {
            let may_steal = reach == Reach::Anything || (is_oldest && reach.includes(frame));
            may_steal && pool.layout.kind_of_worker(worker) == kind
        });
    }

    /// Takes back the newest job. Thieves take the oldest, so if the newest is gone, all are.
    #[inline]
    pub(crate) fn pop(&self) -> Option<Job> {
        self.deque.pop().or_else(|| self.take_oldest())
    }

    #[cold]
    fn take_oldest(&self) -> Option<Job> {
        let mut oldest = lock(&self.state.jobs.oldest);
        self.state.jobs.has_oldest.store(false, Relaxed);
        oldest.take()
    }
}

impl Shared {
    /// The deques that a thief's kind of worker may take from, and that are not empty.
    fn victims(&self, thief: usize) -> impl Iterator<Item = &StealingEnd> {
        let kind = self.layout.kind_of_worker(thief);
        self.roster
            .active_from(thief + 1)
            .filter(move |&(victim, state)| {
                self.layout.kind_of_worker(victim) == kind && !state.jobs.is_empty()
            })
            .map(|(_, state)| &*state.jobs)
    }

    pub(crate) fn has_any_jobs_for(&self, thief: usize) -> bool {
        self.victims(thief).next().is_some()
    }

    pub(super) fn has_jobs_for(&self, thief: usize, reach: Reach) -> bool {
        self.victims(thief)
            .any(|jobs| reach == Reach::Anything || jobs.with_oldest(reach, |job| *job).is_some())
    }

    pub(super) fn steal(&self, thief: usize, reach: Reach) -> Option<Job> {
        self.victims(thief).find_map(|jobs| jobs.with_oldest(reach, Option::take))
    }

    /// Queues a job from outside the pool, or one that nobody waits for.
    pub fn inject(&self, job: Job) {
        self.injected.push(job);
        let was_woken = self.sleepers.anyone_idle() && self.wake_for_injected();
        self.note_new_request(!was_woken);
    }

    pub(super) fn wake_for_injected(&self) -> bool {
        self.sleepers
            .wake_one(0, |worker, reach| reach == Reach::Anything && self.layout.is_of_default_kind(worker))
    }

    pub(super) fn has_injected_for(&self, worker: usize, reach: Reach) -> bool {
        self.layout.is_of_default_kind(worker) && self.injected.with_next(reach, |_, _| Some(())).is_some()
    }

    pub(super) fn take_injected(&self, worker: usize, reach: Reach) -> Option<Job> {
        if !self.layout.is_of_default_kind(worker) {
            return None;
        }
        self.injected.with_next(reach, VecDeque::remove)
    }
}

/// The jobs that each begin a request, oldest first.
#[derive(Default)]
pub(super) struct Injected {
    jobs: Mutex<VecDeque<Job>>,
    /// A copy of `!jobs.is_empty()`.
    is_occupied: AtomicBool,
}

impl Injected {
    pub fn is_empty(&self) -> bool {
        !self.is_occupied.load(Relaxed)
    }

    fn push(&self, job: Job) {
        let mut jobs = lock(&self.jobs);
        jobs.push_back(job);
        self.is_occupied.store(true, Relaxed);
    }

    /// Calls `found` with the place of the oldest job within reach.
    fn with_next<R>(
        &self,
        reach: Reach,
        found: impl FnOnce(&mut VecDeque<Job>, usize) -> Option<R>,
    ) -> Option<R> {
        if self.is_empty() || matches!(reach, Reach::PartOf(_) | Reach::HelpOn(_)) {
            return None;
        }
        let mut jobs = lock(&self.jobs);
        // SAFETY: nobody can run a job while we have the lock.
        let place = jobs.iter().position(|job| reach.includes(unsafe { job.header() }.parent))?;
        let result = found(&mut jobs, place);
        self.is_occupied.store(!jobs.is_empty(), Relaxed);
        result
    }
}
