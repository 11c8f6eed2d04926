//! The workers, and all that they share. It knows nothing of graphs.
#![doc = include_str!("README.md")]

mod admission;
mod cpu;
mod fence;
mod frame;
mod job;
mod listing;
mod signal;
mod sleepers;
mod threads;
mod watcher;
mod worker;

use std::time::Duration;

use crossbeam_utils::CachePadded;

use self::admission::Admission;
pub(crate) use self::admission::{Demand, Grant};
pub(crate) use self::cpu::{CpuShare, current_cpu};
pub(crate) use self::frame::{Frame, Grantee, Here, Worker};
pub(crate) use self::job::{Job, JobHeader, Latch, Waiter};
use self::listing::Shard;
pub(crate) use self::listing::{EligibleWorkers, Hold, Listing, TaskSource, VisitOptions};
use self::sleepers::Sleepers;
pub(crate) use self::threads::Threads;
use self::watcher::Watcher;
use crate::layout::Layout;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Release;
use crate::sync::{Deque, Injector, MODELLED, Stealer};

/// How many callers can run tasks under the watcher's eye, besides two for each worker.
const WATCHED_CALLERS: usize = 32;

pub(crate) struct Pool {
    pub layout: Layout,
    /// How long an idle worker spins before it sleeps.
    pub spin: Duration,
    pub sleepers: Sleepers,
    pub admission: Admission,
    pub watcher: Watcher,
    /// By worker.
    stealers: Box<[Stealer<Job>]>,
    shards: Box<[CachePadded<Shard>]>,
    injected: Injector<Job>,
    closing: AtomicBool,
}

impl Pool {
    /// A pool, and the workers that threads must pass to [`serve`](Self::serve).
    pub fn new(layout: Layout, spin: Duration) -> (Self, Vec<Worker>) {
        let count = layout.workers();
        let workers: Vec<_> = (0..count).map(|index| Worker { index, deque: Deque::new_lifo() }).collect();
        let pool = Self {
            spin,
            sleepers: Sleepers::new(count),
            admission: Admission::new(&layout),
            watcher: Watcher::new(if MODELLED { 1 } else { WATCHED_CALLERS + 2 * count }),
            stealers: workers.iter().map(|worker| worker.deque.stealer()).collect(),
            shards: (0..count).map(|_| Shard::new().into()).collect(),
            injected: Injector::new(),
            closing: AtomicBool::new(false),
            layout,
        };
        (pool, workers)
    }

    /// Makes every `serve` return. All work must have ended.
    pub fn close(&self) {
        self.closing.store(true, Release);
        self.sleepers.wake_all(0..self.layout.workers());
        self.watcher.close();
    }
}
