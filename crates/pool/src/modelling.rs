//! What the loom models of this crate and of the executor share.
//! Each explores for a few seconds; `LOOM_MAX_DURATION` gives it longer.
//!
//! Loom fails a model if threads deadlock, as they do when a wake-up is lost, and if two accesses to
//! a cell are not ordered, as when a closure or the caller could miss what an earlier closure wrote.

use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::Notify;

pub const STACK: usize = 1 << 20;

/// A number with no synchronisation of its own.
#[derive(Default)]
pub struct Plain(UnsafeCell<u32>);

// SAFETY: loom checks every access, and panics before one that would race.
unsafe impl Sync for Plain {}

impl Plain {
    pub fn get(&self) -> u32 {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    pub fn add(&self, more: u32) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value += more });
    }
}

/// Ends only if two threads are in it at once.
pub fn meet(mine: &Notify, theirs: &Notify) {
    theirs.notify();
    mine.wait();
}

pub fn check(model: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.max_duration.get_or_insert(Duration::from_secs(4));
    builder.checkpoint_interval = 100;
    builder
        .check(move || loom::thread::Builder::new().stack_size(STACK).spawn(model).unwrap().join().unwrap());
}
