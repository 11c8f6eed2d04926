//! How a thread that is deep in one request's work lets other requests have its worker.
//! "Sharing between requests" in the README gives the rules.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::reach::{Reach, Seeker};
use super::supervision::{BLOCKED_TICKS, BUSY_TICKS};
use super::watcher::TICK;
use super::{Here, Listing, Request, Shared, Worker};

/// The least time for which a thread keeps its turn. Work that ends sooner is never interrupted.
const SHORTEST_SLICE: Duration = Duration::from_micros(500);

impl Worker {
    pub(super) fn begin_slice(&self) {
        self.answer();
        self.slice_began.set(Instant::now());
    }

    pub(super) fn is_slice_over(&self) -> bool {
        self.slice_began.get().elapsed() >= SHORTEST_SLICE
    }
}

impl Here<'_> {
    /// A point between two closures, at which the thread may pause for other requests.
    #[inline]
    pub fn give_way(&self) {
        if let Some(worker) = self.worker
            && worker.is_asked()
        {
            self.pause_for_others(worker);
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn pause_for_others(&self, worker: &Worker) {
        worker.answer();
        // A task with several cores was promised this one.
        if !worker.is_slice_over() || self.frame.ancestor_grantees().any(|grantee| grantee.grant.is_wide()) {
            return;
        }
        let needier = Reach::FewerThreadsThan(self.frame.request.map_or(1, Request::threads));
        if !self.pool.has_idle_peer(worker.index) {
            self.pool.call_stand_in_if_needed(worker.index, Some(worker.place), needier);
        }
        self.pool.take_turns(worker);
    }

    /// The same for a thread that is in nothing but a visit, and so can simply leave. Says whether it should.
    #[cold]
    pub(crate) fn should_leave(&self, worker: &Worker, listing: &Listing<'_>) -> bool {
        worker.answer();
        if !worker.is_slice_over() {
            return false;
        }
        if worker.is_stand_in() {
            return true;
        }
        self.pool.take_turns(worker);
        self.pool.is_wanted_elsewhere(worker.index, listing)
    }
}

impl Shared {
    /// Counts a request until [`note_ended_request`](Self::note_ended_request).
    pub(super) fn note_new_request(&self, lacks_worker: bool) {
        if crate::sync::MODELLED || self.requests.fetch_add(1, SeqCst) == 0 {
            return;
        }
        self.watcher.keep_awake();
        if lacks_worker {
            self.ask_for_a_worker();
        }
    }

    pub(super) fn note_ended_request(&self) {
        self.requests.fetch_sub(1, SeqCst);
    }

    /// Whether a worker of the same device has nothing to do at all.
    pub(super) fn has_idle_peer(&self, worker: usize) -> bool {
        let device = self.layout.device_of[worker];
        self.sleepers.free_from(worker).any(|other| {
            other != worker && self.layout.device_of[other] == device && self.turns[other].holder().is_none()
        })
    }

    /// Lets the worker's other threads run, if any is waiting.
    pub(super) fn take_turns(&self, worker: &Worker) {
        if !self.turns[worker.index].is_alone(worker.place) {
            self.queue_for_turn(worker);
        }
    }

    /// For a thread that has rested, and is about to work.
    pub(super) fn take_turn(&self, worker: &Worker) {
        if !self.turns[worker.index].try_take(worker.place) {
            self.queue_for_turn(worker);
        }
        worker.answer();
    }

    fn queue_for_turn(&self, worker: &Worker) {
        let turns = &self.turns[worker.index];
        if !self.keeps_to_cores.load(Relaxed) && self.has_idle_peer(worker.index) {
            // There is a CPU to spare, so both threads can run.
            turns.release(worker.place);
        } else {
            turns.queue_up(worker.place, self.patience());
        }
        worker.begin_slice();
    }

    /// Has other threads run the strangers that need a waiting thread's device. Says whether that is possible.
    pub(super) fn help_through_stand_in(&self, worker: &Worker) -> bool {
        let turns = &self.turns[worker.index];
        if crate::sync::MODELLED || !self.layout.is_of_default_kind(worker.index) {
            return false;
        }
        // Those who can run go first, and this thread looks again when they cannot.
        let reach = Reach::HelpOn(self.layout.device_of[worker.index]);
        if turns.is_alone(worker.place) && !self.call_stand_in(worker.index, Some(worker.place), reach) {
            return false;
        }
        turns.queue_up(worker.place, self.patience());
        true
    }

    /// How long a thread waits for its turn, if the one that has it makes no pause.
    fn patience(&self) -> Duration {
        TICK * if self.keeps_to_cores.load(Relaxed) { BLOCKED_TICKS } else { BUSY_TICKS }
    }

    /// Gives a worker's turn from `holder` to a stand-in, if there is work within this reach. Says whether it did.
    pub(super) fn call_stand_in_if_needed(&self, worker: usize, holder: Option<usize>, reach: Reach) -> bool {
        // Other kinds of device are there to limit what runs at once, or to keep it on one thread.
        self.layout.is_of_default_kind(worker)
            && self.has_work_for(Seeker::new(worker, reach))
            && self.call_stand_in(worker, holder, reach)
    }

    fn call_stand_in(&self, worker: usize, holder: Option<usize>, reach: Reach) -> bool {
        // It may outlast the request that it was called beside, and must still be asked to take turns.
        self.note_new_request(false);
        let start = |place| self.start_stand_in(worker, place);
        let was_called = self.turns[worker].call_stand_in(holder, reach, start);
        if !was_called {
            self.note_ended_request();
        }
        was_called
    }
}
