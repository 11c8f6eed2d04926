//! The threads of a pool: what each keeps to itself, and what the others can see of it.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::cpu::CpuClock;
use super::stealing::StealingEnd;
use super::{Job, Waiter};
use crate::sync::Deque;

/// A worker's own thread, which has the place 0, and its stand-ins.
pub(super) const THREADS_A_WORKER: usize = 16;

const FREE: u8 = 0;
const ENGAGED: u8 = 1;
const MARKED: u8 = 2;

/// What only a thread itself touches.
pub struct Worker {
    /// The worker that it is, or stands in for.
    pub index: usize,
    /// Its place among that worker's threads.
    pub(super) place: usize,
    /// Its place in the [`Roster`].
    pub(super) number: usize,
    pub(super) deque: Deque<Job>,
    pub(super) state: Arc<ThreadState>,
    /// When it began its present piece of work, or last got its turn back.
    pub(super) slice_began: Cell<Instant>,
}

impl Worker {
    pub fn is_stand_in(&self) -> bool {
        self.place > 0
    }

    #[inline]
    pub fn waiter(&self) -> Waiter<'static> {
        Waiter::InPool(self.number)
    }

    /// Whether the thread should see if others need its worker.
    #[inline]
    pub fn is_asked(&self) -> bool {
        self.state.unanswered.load(Relaxed) != 0
    }

    pub(super) fn answer(&self) {
        self.state.unanswered.store(0, Relaxed);
    }
}

/// What other threads can see of a thread. All but its jobs are hints, which publish nothing.
pub(super) struct ThreadState {
    pub jobs: CachePadded<StealingEnd>,
    /// For how many of the watcher's ticks it has been asked to look up from its work, and has not.
    pub unanswered: AtomicU32,
    engagement: AtomicU8,
    pub thread: OnceLock<(std::thread::Thread, CpuClock)>,
}

impl ThreadState {
    /// Notes that it begins or ends a piece of work in its outermost loop.
    pub fn set_engaged(&self, is_engaged: bool) {
        self.engagement.store(if is_engaged { ENGAGED } else { FREE }, Relaxed);
    }

    pub fn is_engaged(&self) -> bool {
        self.engagement.load(Relaxed) != FREE
    }

    /// Marks the piece of work that it is in, if any.
    pub fn mark(&self) {
        _ = self.engagement.compare_exchange(ENGAGED, MARKED, Relaxed, Relaxed);
    }

    pub fn is_in_marked_work(&self) -> bool {
        self.engagement.load(Relaxed) == MARKED
    }
}

/// The workers' own threads, then each worker's first stand-in, and so on.
pub struct Roster {
    threads: Box<[OnceLock<Arc<ThreadState>>]>,
    workers: usize,
    /// No thread has a higher number than this, less one.
    used: AtomicUsize,
}

impl Roster {
    pub(super) fn new(workers: usize) -> Self {
        let threads = (0..workers * THREADS_A_WORKER).map(|_| OnceLock::new()).collect();
        Self { threads, workers, used: AtomicUsize::new(0) }
    }

    /// Each place of each worker is enrolled at most once.
    pub(super) fn enrol(&self, index: usize, place: usize) -> Worker {
        let number = place * self.workers + index;
        let deque = Deque::new_lifo();
        let state = Arc::new(ThreadState {
            jobs: StealingEnd::new(deque.stealer()).into(),
            unanswered: AtomicU32::new(0),
            engagement: AtomicU8::new(FREE),
            thread: OnceLock::new(),
        });
        assert!(self.threads[number].set(state.clone()).is_ok(), "a place has one thread");
        self.used.fetch_max(number + 1, Relaxed);
        Worker { index, place, number, deque, state, slice_began: Instant::now().into() }
    }

    pub(super) fn by_number(&self, number: usize) -> Option<&ThreadState> {
        self.threads[number].get().map(|state| &**state)
    }

    pub(super) fn get(&self, worker: usize, place: usize) -> Option<&ThreadState> {
        self.by_number(place * self.workers + worker)
    }

    /// The workers' own threads and the stand-ins that are at work, each with its worker, from `first` upwards and around.
    pub(super) fn active_from(&self, first: usize) -> impl Iterator<Item = (usize, &ThreadState)> {
        (first..self.used.load(Relaxed)).chain(0..first).filter_map(|number| {
            let state = self.by_number(number)?;
            if number < self.workers {
                return Some((number, state));
            }
            state.is_engaged().then(|| (number % self.workers, state))
        })
    }

    /// Whether every worker is inside some work, be it waiting there.
    pub fn all_engaged(&self) -> bool {
        (0..self.workers).all(|worker| self.by_number(worker).is_some_and(ThreadState::is_engaged))
    }
}
