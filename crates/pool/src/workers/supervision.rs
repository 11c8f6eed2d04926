//! What the watcher does at each tick while there are several requests. All of it rests on hints,
//! and what one tick misses the next makes up for.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Shared;
use super::reach::Reach;
use super::turns::LENT;
use super::watcher::TICK;
use super::worker::ThreadState;

/// A thread that has not answered for this long, about 20 ms, is in one long closure...
pub(super) const BUSY_TICKS: u32 = 25;
/// ...and after about half a second of that with hardly any use of its CPU, it may be waiting for the pool itself.
pub(super) const BLOCKED_TICKS: u32 = 650;
/// After about two seconds of that, its core may go to a task with several cores.
const LONG_BLOCKED_TICKS: u32 = 4 * BLOCKED_TICKS;
/// For how long, about 0.3 s, a task that waits for cores first holds up other requests.
const DRAIN_TICKS: u32 = 400;
/// How often work that was cancelled while it waited is cleared away.
const SWEEP_TICKS: u32 = 8;

pub(super) struct Supervision<'a> {
    pool: &'a Shared,
    ticks: u32,
    /// By device.
    drains: Vec<Drain>,
}

/// A device's wait for all its workers to come free.
#[derive(Clone, Default)]
struct Drain {
    ticks: u32,
    /// How often it was suspended. Its patience doubles each time, so that it outlasts any work that ends.
    suspensions: u32,
}

impl<'a> Supervision<'a> {
    pub fn new(pool: &'a Shared) -> Self {
        Self { pool, ticks: 0, drains: vec![Drain::default(); pool.layout.hosts()] }
    }

    /// Says whether it should be called again.
    pub fn tick(&mut self) -> bool {
        let pool = self.pool;
        let is_contended = pool.requests.load(SeqCst) > 1;
        for (device, drain) in self.drains.iter_mut().enumerate() {
            if is_contended && pool.admission.is_draining(device) {
                drain.advance(pool, device);
            } else if std::mem::take(drain).ticks > 0 {
                pool.suspend_drain(device, false);
            }
        }
        if !is_contended {
            return false;
        }
        pool.roster.active_from(0).for_each(|(_, thread)| ask_again(thread));
        for worker in 0..pool.layout.workers() {
            let is_waiting =
                pool.sleepers.reach_if_idle(worker).is_some_and(|reach| reach != Reach::Anything);
            if is_waiting && pool.turns[worker].holder().is_none() {
                pool.call_stand_in_if_needed(worker, None, Reach::FewerThreadsThan(1));
            } else {
                pool.relieve_if_stuck(worker);
            }
        }
        self.ticks = self.ticks.wrapping_add(1);
        if self.ticks.is_multiple_of(SWEEP_TICKS) {
            pool.drop_stopped_claims();
            pool.end_stopped_sources();
        }
        true
    }
}

impl Drain {
    /// Suspends it for as long as work that was running at its start keeps it from ending anyway.
    fn advance(&mut self, pool: &Shared, device: usize) {
        let threads =
            pool.roster.active_from(0).filter(|&(worker, _)| pool.layout.device_of[worker] == device);
        let mut threads = threads.map(|(_, thread)| thread);
        let patience = DRAIN_TICKS << self.suspensions.min(16);
        self.ticks = self.ticks.saturating_add(1);
        if self.ticks == 1 {
            threads.for_each(ThreadState::mark);
        } else if self.ticks >= patience {
            let is_hopeless = threads.any(ThreadState::is_in_marked_work);
            pool.suspend_drain(device, is_hopeless);
            if !is_hopeless {
                *self = Self { ticks: 0, suspensions: self.suspensions + 1 };
            }
        }
    }
}

fn ask_again(thread: &ThreadState) {
    if !thread.is_engaged() {
        return;
    }
    let ticks = thread.unanswered.load(Relaxed);
    let mut next = ticks + 1;
    if ticks > 0 && ticks.is_multiple_of(BUSY_TICKS) {
        let used = thread.thread.get().map(|(_, clock)| clock.used_since_last_asked());
        if used.is_some_and(|used| used > TICK * BUSY_TICKS / 10) {
            next = BUSY_TICKS + 1;
        } else if ticks > LONG_BLOCKED_TICKS {
            next = LONG_BLOCKED_TICKS + 1;
        }
    }
    // It fails if the thread has just answered.
    _ = thread.unanswered.compare_exchange(ticks, next, Relaxed, Relaxed);
}

impl Shared {
    /// Does for a new request what the next tick would do.
    pub(super) fn ask_for_a_worker(&self) {
        let mut is_served = false;
        for (worker, thread) in self.roster.active_from(0) {
            match thread.unanswered.load(Relaxed) {
                0 => thread.unanswered.store(1, Relaxed),
                BUSY_TICKS.. if !is_served => is_served = self.relieve_if_stuck(worker),
                _ => {}
            }
        }
    }

    /// Whether a worker's own thread is stuck in a closure, and nothing else uses its CPU.
    pub(super) fn has_long_been_blocked(&self, worker: usize) -> bool {
        let is_stuck = |thread: &ThreadState| {
            thread.is_engaged() && thread.unanswered.load(Relaxed) >= LONG_BLOCKED_TICKS
        };
        self.roster.get(worker, 0).is_some_and(is_stuck)
            && self.layout.is_of_default_kind(worker)
            && !self.sleepers.is_idle(worker)
            && matches!(self.turns[worker].holder(), None | Some(0))
    }

    /// Calls a stand-in for requests with no thread, if the worker's running thread is stuck in a closure.
    fn relieve_if_stuck(&self, worker: usize) -> bool {
        let holder = self.turns[worker].holder();
        let place = match holder {
            Some(LENT) => return false,
            Some(place) => place,
            None if self.sleepers.is_idle(worker) => return false,
            None => 0,
        };
        let Some(thread) = self.roster.get(worker, place) else { return false };
        let reach = match thread.unanswered.load(Relaxed) {
            BLOCKED_TICKS.. => Reach::FewerThreadsThan(1),
            BUSY_TICKS.. if !self.keeps_to_cores.load(Relaxed) => Reach::Stranded,
            _ => return false,
        };
        thread.is_engaged()
            && !self.has_idle_peer(worker)
            && self.call_stand_in_if_needed(worker, holder, reach)
    }
}
