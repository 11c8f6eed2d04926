//! A worker's loop: looking for work, and resting when there is none. A task that waits runs the same loop.

use super::admission::Grant;
use super::{Here, Hold, Job, Latch, Pool, VisitOptions, Worker};
use crate::index::Position;
use crate::sync::atomic::Ordering::Acquire;
use crate::sync::park;

enum Found {
    Job(Job),
    Source(Hold, Option<(Position, Grant)>),
}

/// Work may borrow from any stack, so the loop must never unwind.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl Pool {
    /// The life of a worker's thread.
    pub fn serve(&self, worker: Worker) {
        self.sleepers.call(worker.index).wait();
        Loop { here: &Here::root(self, Some(&worker)), worker: worker.index, awaited: None }.run(true);
    }
}

impl Here<'_> {
    /// Returns once the latch is set. A worker does other work meanwhile.
    pub fn wait_for(&self, latch: &Latch<'_>) {
        match self.worker {
            Some(worker) => Loop { here: self, worker: worker.index, awaited: Some(latch) }.run(false),
            None => {
                while !latch.is_set() {
                    park();
                }
            }
        }
    }
}

struct Loop<'a> {
    here: &'a Here<'a>,
    worker: usize,
    /// `None` in the outermost loop, which ends with the pool.
    awaited: Option<&'a Latch<'a>>,
}

impl Loop<'_> {
    fn run(&self, mut was_called: bool) {
        let abort = AbortOnUnwind;
        let mut turn = 0;
        while !self.is_over() {
            turn += 1;
            let Some(found) = self.search(turn) else {
                was_called = self.rest();
                continue;
            };
            if std::mem::take(&mut was_called) {
                self.pass_call_on(Some(&found));
            }
            self.execute(found);
        }
        if was_called {
            self.pass_call_on(None);
        }
        std::mem::forget(abort);
    }

    fn is_over(&self) -> bool {
        self.awaited.map_or_else(|| self.here.pool.closing.load(Acquire), Latch::is_set)
    }

    fn takes_injected(&self) -> bool {
        self.here.pool.takes_injected(self.worker, self.here.frame.level)
    }

    /// The kinds of work take turns to be tried first, so that none starves another.
    fn search(&self, turn: usize) -> Option<Found> {
        let Here { pool, frame, .. } = *self.here;
        if let Some((source, position, grant)) = pool.admit(self.worker, frame) {
            return Some(Found::Source(source, Some((position, grant))));
        }
        (turn..turn + 3).find_map(|kind| match kind % 3 {
            0 => pool.steal(self.worker).map(Found::Job),
            1 => {
                pool.choose_source(self.worker, frame, self.awaited).map(|source| Found::Source(source, None))
            }
            _ => self.takes_injected().then(|| pool.take_injected())?.map(Found::Job),
        })
    }

    fn execute(&self, found: Found) {
        let pool = self.here.pool;
        self.set_engaged(true);
        match found {
            Found::Job(job) => {
                job.execute(self.here);
                self.set_engaged(false);
            }
            Found::Source(source, admitted) => {
                self.here.visit(&*source, VisitOptions { awaited: self.awaited, admitted });
                self.set_engaged(false);
                pool.wake_for(&*source);
                pool.release(source);
            }
        }
    }

    fn set_engaged(&self, engaged: bool) {
        if self.awaited.is_none() {
            self.here.pool.sleepers.set_engaged(self.worker, engaged);
        }
    }

    /// This worker may have been woken for other work than it took. A source sees to its own leftovers.
    fn pass_call_on(&self, taken: Option<&Found>) {
        let pool = self.here.pool;
        if !pool.sleepers.anyone_idle() {
            return;
        }
        if pool.has_jobs_for(self.worker) {
            pool.wake_thief_for(self.worker);
        }
        if !pool.injected.is_empty() {
            pool.wake_for_injected();
        }
        pool.wake_for_sources(match taken {
            Some(Found::Source(source, _)) => Some(source),
            _ => None,
        });
    }

    fn has_reason_to_wake(&self) -> bool {
        let Here { pool, frame, .. } = *self.here;
        self.is_over()
            || pool.has_jobs_for(self.worker)
            || (self.takes_injected() && !pool.injected.is_empty())
            || pool.any_source(self.worker, frame, |_| true)
    }

    /// Returns when there may be something to do. Says whether another thread called this worker.
    fn rest(&self) -> bool {
        let (Here { pool, frame, .. }, worker) = (self.here, self.worker);
        let call = pool.sleepers.call(worker);
        pool.sleepers.announce(worker, frame.level);
        let offer = pool.offer_core(worker, frame);
        let sees_work = offer.as_ref().is_some_and(|offer| offer.could_admit)
            || self.has_reason_to_wake()
            || (!pool.spin.is_zero() && !call.raised_within(pool.spin) && pool.has_jobs_for(worker));
        let was_called = !(sees_work && pool.sleepers.clear_idle(worker));
        if was_called {
            call.wait();
        }
        if let Some(offer) = offer {
            pool.withdraw_core(offer, || {
                self.set_engaged(true);
                self.pass_call_on(None);
            });
            self.set_engaged(false);
        }
        was_called
    }
}
