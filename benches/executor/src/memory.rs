//! The heap that a graph takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use anyhow::Result;
use bench_support::Row;
use executor::Executor;

use crate::shapes::Workload;
use crate::work::Slots;

/// What the benchmark's closure captures: a reference and two numbers.
const CLOSURE_BYTES: f64 = 16.0;

static COUNTING: AtomicBool = AtomicBool::new(false);
static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    if COUNTING.load(Relaxed) {
        PEAK.fetch_max(HELD.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn report(case: &str, load: &Workload) -> Result<()> {
    let (executor, slots) = (Executor::new()?, Slots::new(load.steps.len()));
    HELD.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    COUNTING.store(true, Relaxed);
    let mut graph = crate::rust::build(load, &slots);
    (0..3).try_for_each(|_| executor.run(&mut graph).map(drop))?;
    COUNTING.store(false, Relaxed);
    // The next case would otherwise reuse its memory, unseen.
    std::mem::forget(graph);

    let tasks = load.steps.len() as f64;
    let budget = 200.0 + 16.0 * load.edges.len() as f64 / tasks;
    let peak = PEAK.load(Relaxed) as f64 / tasks - CLOSURE_BYTES;
    Row::new(case, "200 a task + 16 an edge", peak, budget, "bytes/task").target(1.0).print();
    Ok(())
}
