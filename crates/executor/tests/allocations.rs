//! What graphs take from the heap. The count is the whole process's, so this is a program with one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use executor::{Device, Executor, Graph};

static CALLS: AtomicUsize = AtomicUsize::new(0);
static HELD: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, SeqCst);
        HELD.fetch_add(layout.size(), SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn graphs_keep_to_their_budget_and_later_runs_allocate_nothing() {
    const TASKS: usize = 3000;
    let split = Executor::builder().device(Device::cpu("a")).device(Device::cpu("b"));
    let builders = [Executor::builder().workers(2), Executor::builder().workers(64).inline(false), split];
    for (builder, fan_in) in builders.into_iter().zip([30, 1, 3]) {
        let executor = builder.build().unwrap();
        let mut ids = Vec::with_capacity(TASKS);
        let before = HELD.load(SeqCst);
        let mut graph = Graph::new();
        for task in 0..TASKS {
            let earlier = ids.iter().rev().skip(task % 7).take(fan_in).copied();
            ids.push(graph.add(|| ()).name("task").after(earlier).id());
        }
        (0..3).for_each(|_| _ = executor.run(&mut graph).unwrap());
        let (held, budget) = (HELD.load(SeqCst) - before, TASKS * (200 + 16 * fan_in));
        assert!(held <= budget, "{held} bytes are over {budget}");

        let mut steady = 0;
        while steady < 10 {
            let calls = CALLS.load(SeqCst);
            if !executor.run(&mut graph).unwrap().planned {
                assert_eq!(CALLS.load(SeqCst), calls, "{executor:?}");
                steady += 1;
            }
        }
        // The next would otherwise reuse its memory, unseen.
        std::mem::forget(graph);
    }
}
