//! What a task does.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

use anyhow::{Result, ensure};

/// For each task, how often it has run, over the last thread that ran it.
pub struct Slots(Vec<AtomicU64>);

impl Slots {
    pub fn new(tasks: usize) -> Self {
        Self((0..tasks).map(|_| AtomicU64::new(0)).collect())
    }

    /// The same as `Workload::task` in peers/driver.hpp.
    #[inline]
    pub fn task(&self, index: u32, steps: u32) {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        thread_local!(static THREAD: Cell<u32> = const { Cell::new(0) });
        if THREAD.get() == 0 {
            THREAD.set(THREADS.fetch_add(1, Relaxed) + 1);
        }
        black_box(churn(index.into(), steps));
        let slot = &self.0[index as usize];
        slot.store(((slot.load(Relaxed) >> 32) + 1) << 32 | u64::from(THREAD.get()), Relaxed);
    }

    /// Checks that every task has run `runs` times, and counts the threads of the last run.
    pub fn threads_after(&self, runs: u64) -> Result<usize> {
        let slots = self.0.iter().map(|slot| slot.load(Relaxed));
        ensure!(slots.clone().all(|slot| slot >> 32 == runs), "a task did not run exactly once");
        Ok(slots.map(|slot| slot as u32).collect::<BTreeSet<_>>().len())
    }
}

/// Each step needs the last, so that every compiler makes it equally slow.
#[inline]
pub fn churn(seed: u64, steps: u32) -> u64 {
    let step = |state: u64, _| (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..steps).fold(seed.wrapping_add(1), step)
}

/// How many steps take a microsecond here.
pub fn steps_per_microsecond() -> f64 {
    const STEPS: u32 = 200_000;
    let time = |_| {
        let start = Instant::now();
        black_box(churn(black_box(1), black_box(STEPS)));
        start.elapsed().as_secs_f64()
    };
    f64::from(STEPS) / (1e6 * (0..50).map(time).fold(f64::INFINITY, f64::min))
}
