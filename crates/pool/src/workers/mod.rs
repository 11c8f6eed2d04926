//! The workers, and all that they share. It knows nothing of graphs.
#![doc = include_str!("README.md")]

mod admission;
mod cpu;
mod demand;
mod fairness;
mod fence;
mod frame;
mod job;
mod layout;
mod listing;
mod reach;
mod signal;
mod sleepers;
mod sources;
mod stealing;
#[cfg_attr(loom, allow(dead_code, reason = "a model must not depend on the clock"))]
mod supervision;
mod threads;
mod turns;
mod watcher;
mod work_loop;
mod worker;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use affinity::Pinning;
use crossbeam_utils::CachePadded;

use self::admission::Admission;
pub(crate) use self::cpu::CpuShare;
pub use self::cpu::current_cpu;
pub use self::demand::{Demand, Grant, Grantee};
pub(crate) use self::frame::Request;
pub use self::frame::{Frame, Here};
pub use self::job::{Job, JobHeader, Latch, Waiter};
pub use self::layout::{Group, Layout};
pub use self::listing::{EligibleWorkers, Hold, Listing, TaskSource, VisitOptions};
use self::sleepers::Sleepers;
use self::sources::Shard;
use self::stealing::Injected;
pub(crate) use self::threads::Threads;
use self::turns::Turns;
use self::watcher::Watcher;
use self::worker::Roster;
pub use self::worker::Worker;
use crate::sync::MODELLED;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Release;

/// How many callers can run tasks under the watcher's eye, besides two for each worker.
const WATCHED_CALLERS: usize = 32;

pub struct Settings {
    pub layout: Layout,
    pub spin: Duration,
    pub stack_size: usize,
    pub pinning: Option<Pinning>,
    /// Whether a second thread may run in a worker's place only as a last resort.
    pub keeps_to_cores: bool,
}

pub struct Shared {
    pub layout: Layout,
    /// How long an idle worker spins before it sleeps.
    pub spin: Duration,
    pub sleepers: Sleepers,
    pub admission: Admission,
    pub watcher: Watcher,
    pub roster: Roster,
    pinning: Option<Pinning>,
    stack_size: usize,
    /// As in [`Settings`]. The first task that asks for several cores sets it too.
    keeps_to_cores: std::sync::atomic::AtomicBool,
    /// By worker.
    turns: Box<[CachePadded<Turns>]>,
    shards: Box<[CachePadded<Shard>]>,
    injected: CachePadded<Injected>,
    /// How many requests are in progress, plus the stand-ins at work and the devices that are draining.
    requests: CachePadded<AtomicUsize>,
    closing: AtomicBool,
    /// For the threads that are started later.
    this: Weak<Self>,
}

impl Shared {
    /// A pool, and the workers that threads must pass to [`serve`](Self::serve).
    fn new(settings: Settings) -> (Arc<Self>, Vec<Worker>) {
        let Settings { layout, spin, stack_size, pinning, keeps_to_cores } = settings;
        let count = layout.workers();
        let roster = Roster::new(count);
        let workers = (0..count).map(|index| roster.enrol(index, 0)).collect();
        let pool = Arc::new_cyclic(|this| Self {
            spin,
            sleepers: Sleepers::new(count),
            admission: Admission::new(&layout),
            watcher: Watcher::new(if MODELLED { 1 } else { WATCHED_CALLERS + 2 * count }),
            roster,
            pinning,
            stack_size,
            keeps_to_cores: keeps_to_cores.into(),
            turns: (0..count).map(|_| CachePadded::default()).collect(),
            shards: (0..count).map(|_| Shard::new().into()).collect(),
            injected: CachePadded::default(),
            requests: CachePadded::default(),
            closing: AtomicBool::new(false),
            this: this.clone(),
            layout,
        });
        (pool, workers)
    }

    pub fn is_pinned(&self) -> bool {
        self.pinning.is_some()
    }

    /// Makes every `serve` return. All work must have ended.
    fn close(&self) {
        self.closing.store(true, Release);
        self.sleepers.wake_all(0..self.layout.workers());
        self.watcher.close();
    }
}
