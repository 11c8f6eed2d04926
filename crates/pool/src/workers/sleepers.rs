//! Which workers are idle, and waking them. "No wake-up is lost" in the README is the argument.

use crossbeam_utils::CachePadded;

use super::reach::{LatchId, Reach};
use super::signal::Signal;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize, fence};

#[derive(Default)]
struct Sleeper {
    call: Signal,
    /// The latch that it waits for, or 0. It is written before the idle bit is set.
    awaited: AtomicUsize,
}

pub struct Sleepers {
    /// A bit for each worker.
    idle: Box<[CachePadded<AtomicU64>]>,
    workers: Box<[CachePadded<Sleeper>]>,
}

impl Sleepers {
    /// All begin idle.
    pub fn new(workers: usize) -> Self {
        let all_idle = |first: usize| u64::MAX >> 64usize.saturating_sub(workers - first);
        Self {
            idle: (0..workers).step_by(64).map(|first| AtomicU64::new(all_idle(first)).into()).collect(),
            workers: (0..workers).map(|_| CachePadded::default()).collect(),
        }
    }

    /// The worker must look for work once more, and then either [`clear_idle`](Self::clear_idle) itself or wait for its call.
    pub(super) fn announce(&self, worker: usize, awaited: Option<LatchId>) {
        self.workers[worker].awaited.store(awaited.map_or(0, |latch| latch.0), Relaxed);
        self.idle[worker / 64].fetch_or(1 << (worker % 64), Release);
        fence(SeqCst);
    }

    pub(super) fn call(&self, worker: usize) -> &Signal {
        &self.workers[worker].call
    }

    /// Clears a worker's idle bit. True for exactly one of those who try.
    pub(super) fn clear_idle(&self, worker: usize) -> bool {
        let bit = 1 << (worker % 64);
        self.idle[worker / 64].fetch_and(!bit, Acquire) & bit != 0
    }

    /// Whether any worker may have missed the work published before this call.
    #[inline]
    pub fn anyone_idle(&self) -> bool {
        fence(SeqCst);
        self.anyone_seems_idle()
    }

    /// Like [`anyone_idle`](Self::anyone_idle), but it may miss a worker that is going idle just now.
    #[inline]
    pub fn anyone_seems_idle(&self) -> bool {
        self.idle.iter().any(|word| word.load(Relaxed) != 0)
    }

    /// Only a hint.
    pub fn idle_count(&self) -> usize {
        self.idle.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum()
    }

    pub fn is_idle(&self, worker: usize) -> bool {
        self.idle[worker / 64].load(Relaxed) >> (worker % 64) & 1 == 1
    }

    /// Only a hint.
    pub(super) fn reach_if_idle(&self, worker: usize) -> Option<Reach> {
        self.is_idle(worker).then(|| self.reach(worker))
    }

    fn reach(&self, worker: usize) -> Reach {
        match self.workers[worker].awaited.load(Relaxed) {
            0 => Reach::Anything,
            latch => Reach::PartOf(LatchId(latch)),
        }
    }

    /// The idle workers that wait for nothing, from `first` upwards and around.
    pub fn free_from(&self, first: usize) -> impl Iterator<Item = usize> {
        self.idle_from(first).filter(|&(_, reach)| reach == Reach::Anything).map(|(worker, _)| worker)
    }

    /// The idle workers, from `first` upwards and around. Close numbers have close CPUs.
    pub(super) fn idle_from(&self, first: usize) -> impl Iterator<Item = (usize, Reach)> {
        let first = first % self.workers.len();
        let words = self.idle.len();
        let from_first = u64::MAX << (first % 64);
        (0..=words).flat_map(move |step| {
            let word = (first / 64 + step) % words;
            let mask = match step {
                0 => from_first,
                _ if step == words => !from_first,
                _ => u64::MAX,
            };
            let mut bits = if mask == 0 { 0 } else { self.idle[word].load(Acquire) & mask };
            std::iter::from_fn(move || {
                let worker = (bits != 0).then(|| word * 64 + bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
                Some((worker, self.reach(worker)))
            })
        })
    }

    /// Wakes a worker if it is idle, and says whether it was.
    pub fn wake(&self, worker: usize) -> bool {
        let was_idle = self.is_idle(worker) && self.clear_idle(worker);
        if was_idle {
            self.workers[worker].call.raise();
        }
        was_idle
    }

    /// Wakes the first idle worker that suits, given its number and reach.
    pub(super) fn wake_one(&self, first: usize, mut suits: impl FnMut(usize, Reach) -> bool) -> bool {
        self.idle_from(first).any(|(worker, reach)| suits(worker, reach) && self.wake(worker))
    }

    pub fn wake_all(&self, workers: std::ops::Range<usize>) {
        if self.anyone_idle() {
            workers.for_each(|worker| _ = self.wake(worker));
        }
    }
}
