//! A thread's loop: looking for work, and resting when there is none. A closure that waits runs the same loop.

use std::time::Duration;

use super::reach::{LatchId, Reach, Seeker};
use super::{Grant, Here, Hold, Job, Latch, Listing, Shared, VisitOptions, Worker};
use crate::queues::Position;
use crate::sync::atomic::Ordering::Acquire;
use crate::sync::{park, park_timeout};

/// A waiting stand-in has no idle bit. It looks for work after the first of these, and then less and less often.
const STAND_IN_NAP: std::ops::Range<Duration> = Duration::from_micros(50)..Duration::from_millis(2);

enum Found {
    Stolen(Job),
    Injected(Job),
    Source(Hold, Option<(Position, Grant)>),
}

/// Work may borrow from any stack, so the loop must never unwind.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl Shared {
    /// The life of a worker's own thread.
    pub(super) fn serve(&self, worker: Worker) {
        self.sleepers.call(worker.index).wait();
        self.take_turn(&worker);
        Here::as_worker(self, &worker, |here| {
            Loop { here, worker: &worker, reach: Reach::Anything, awaited: None }.run(true);
        });
        self.turns[worker.index].release(worker.place);
    }

    /// The life of a stand-in's thread.
    pub(super) fn serve_as_stand_in(&self, worker: Worker) {
        let turns = &self.turns[worker.index];
        Here::as_worker(self, &worker, |here| {
            while let Some(reach) = turns.wait_for_orders(worker.place) {
                Loop { here, worker: &worker, reach, awaited: None }.stand_in();
                turns.retire(worker.place);
                self.note_ended_request();
                self.wake_for_claims(worker.index);
            }
        });
    }

    pub(super) fn has_work_for(&self, seeker: Seeker<'_>) -> bool {
        self.has_queued_work_for(seeker) || self.could_admit(seeker)
    }

    fn has_queued_work_for(&self, seeker: Seeker<'_>) -> bool {
        self.has_injected_for(seeker.worker, seeker.reach)
            || self.has_jobs_for(seeker.worker, seeker.reach)
            || self.any_source(seeker, |_| true)
    }
}

impl Here<'_> {
    /// Returns once the latch is set. A thread of the pool helps with what it waits for.
    pub fn wait_for(&self, latch: &Latch<'_>) {
        let Some(worker) = self.worker else {
            while !latch.is_set() {
                park();
            }
            return;
        };
        Loop { here: self, worker, reach: Reach::PartOf(LatchId::of(latch)), awaited: Some(latch) }
            .run(false);
    }
}

struct Loop<'a> {
    here: &'a Here<'a>,
    worker: &'a Worker,
    reach: Reach,
    /// `None` in the outermost loop.
    awaited: Option<&'a Latch<'a>>,
}

impl Loop<'_> {
    fn run(&self, mut was_called: bool) {
        let abort = AbortOnUnwind;
        let mut round = 0;
        while !self.is_over() {
            round += 1;
            let Some(found) = self.search(round).or_else(|| self.help_strangers()) else {
                was_called = self.rest();
                continue;
            };
            if std::mem::take(&mut was_called) {
                self.pass_call_on(Some(&found));
            }
            self.execute(found);
            if self.awaited.is_some() {
                self.here.give_way();
            } else {
                self.here.pool.take_turns(self.worker);
            }
        }
        if was_called {
            self.pass_call_on(None);
        }
        std::mem::forget(abort);
    }

    /// Works until there is nothing within reach, or the worker is wanted back.
    fn stand_in(&self) {
        let abort = AbortOnUnwind;
        let pool = self.here.pool;
        let index = self.worker.index;
        self.worker.begin_slice();
        for round in 0.. {
            let Some(found) = self.search(round) else { break };
            self.execute(found);
            let is_wanted_back =
                self.worker.is_slice_over() && !pool.turns[index].is_alone(self.worker.place);
            if is_wanted_back || pool.sleepers.reach_if_idle(index) == Some(Reach::Anything) {
                break;
            }
        }
        std::mem::forget(abort);
    }

    fn is_over(&self) -> bool {
        self.awaited.map_or_else(|| self.here.pool.closing.load(Acquire), Latch::is_set)
    }

    fn seeker(&self) -> Seeker<'_> {
        Seeker { worker: self.worker.index, frame: self.here.frame, reach: self.reach, is_helping: false }
    }

    fn helper(&self) -> Seeker<'_> {
        Seeker { is_helping: self.awaited.is_some(), ..self.seeker() }
    }

    /// Sees to the nested sources that cannot do without this waiting thread's device. They go to a
    /// stand-in, and are returned for this thread only if there is none.
    fn help_strangers(&self) -> Option<Found> {
        let pool = self.here.pool;
        self.awaited?;
        let is_stranger = |listing: &Listing<'_>| !self.reach.includes_source(listing);
        let is_needed = pool.any_source(self.helper(), is_stranger)
            || (pool.could_admit(self.helper()) && !pool.could_admit(self.seeker()));
        if !is_needed || pool.help_through_stand_in(self.worker) {
            return None;
        }
        if let Some((source, position, grant)) = pool.admit(self.helper()) {
            return Some(Found::Source(source, Some((position, grant))));
        }
        pool.choose_source(self.helper()).map(|source| Found::Source(source, None))
    }

    /// The kinds of work take turns to be tried first, so that none starves another.
    fn search(&self, round: usize) -> Option<Found> {
        let pool = self.here.pool;
        if let Some((source, position, grant)) = pool.admit(self.seeker()) {
            return Some(Found::Source(source, Some((position, grant))));
        }
        (round..round + 3).find_map(|kind| match kind % 3 {
            0 => pool.take_injected(self.worker.index, self.reach).map(Found::Injected),
            1 => pool.choose_source(self.seeker()).map(|source| Found::Source(source, None)),
            _ => pool.steal(self.worker.index, self.reach).map(Found::Stolen),
        })
    }

    fn execute(&self, found: Found) {
        let pool = self.here.pool;
        if self.reach == Reach::Anything {
            self.worker.begin_slice();
        } else if self.awaited.is_none() {
            self.worker.answer();
        }
        self.set_engaged(true);
        match found {
            Found::Stolen(job) => {
                job.execute(self.here);
                self.set_engaged(false);
            }
            Found::Injected(job) => {
                job.execute(self.here);
                self.set_engaged(false);
                pool.note_ended_request();
            }
            Found::Source(source, admitted) => {
                // A stranger gets one task's worth of this stack.
                let at_once = Latch::already_set(self.worker.waiter());
                let awaited =
                    if self.reach.includes_source(source.listing()) { self.awaited } else { Some(&at_once) };
                self.here.visit(&*source, VisitOptions { awaited, admitted });
                self.set_engaged(false);
                pool.wake_for(&*source);
                pool.release(source);
            }
        }
    }

    /// A destructor that the outermost loop runs may wait too, and changes nothing.
    fn set_engaged(&self, is_engaged: bool) {
        if self.awaited.is_none() {
            self.worker.state.set_engaged(is_engaged);
        }
    }

    /// This worker may have been woken for other work than it took. A source sees to its own leftovers.
    fn pass_call_on(&self, taken: Option<&Found>) {
        let pool = self.here.pool;
        if !pool.sleepers.anyone_idle() {
            return;
        }
        if pool.has_any_jobs_for(self.worker.index) {
            pool.sleepers.wake_one(self.worker.index, |worker, reach| pool.has_jobs_for(worker, reach));
        }
        if !pool.injected.is_empty() {
            pool.wake_for_injected();
        }
        pool.wake_for_sources(match taken {
            Some(Found::Source(source, _)) => Some(source),
            _ => None,
        });
    }

    /// Returns when there may be something to do. Says whether another thread called this one.
    fn rest(&self) -> bool {
        let pool = self.here.pool;
        let turns = &pool.turns[self.worker.index];
        turns.release(self.worker.place);
        let was_called = if self.worker.is_stand_in() {
            self.poll();
            false
        } else {
            self.sleep()
        };
        if was_called && !turns.try_take(self.worker.place) {
            // The work that it was called for should not wait for its turn too.
            self.pass_call_on(None);
        }
        pool.take_turn(self.worker);
        was_called
    }

    fn poll(&self) {
        let pool = self.here.pool;
        pool.wake_for_claims(self.worker.index);
        let mut nap = STAND_IN_NAP.start;
        loop {
            park_timeout(nap);
            if self.is_over() || pool.has_work_for(self.helper()) {
                return;
            }
            nap = STAND_IN_NAP.end.min(2 * nap);
        }
    }

    fn sleep(&self) -> bool {
        let pool = self.here.pool;
        let worker = self.worker.index;
        let call = pool.sleepers.call(worker);
        pool.sleepers.announce(worker, self.awaited.map(LatchId::of));
        let offer = pool.offer_core(self.helper());
        let sees_work = offer.as_ref().is_some_and(|offer| offer.could_admit)
            || self.is_over()
            || pool.has_queued_work_for(self.helper())
            || (!pool.spin.is_zero()
                && !call.raised_within(pool.spin)
                && pool.has_jobs_for(worker, self.reach));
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
