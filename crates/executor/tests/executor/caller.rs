//! When the calling thread runs tasks, and when it must not.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use executor::{Executor, Graph};

use crate::support::*;

/// Uses about this many mebibytes of stack.
fn recurse(mebibytes: usize) {
    fn level(left: usize) {
        let frame = black_box([0u8; 16 << 10]);
        if left > 0 {
            level(left - 1);
        }
        black_box(&frame);
    }
    level(mebibytes * 32);
}

#[test]
fn a_chosen_stack_size_holds_after_short_runs() {
    let (executor, depth) =
        (Executor::builder().workers(2).stack_size(256 << 20).build().unwrap(), AtomicUsize::new(0));
    let mut graph = Graph::new();
    graph.add(|| {
        if depth.load(SeqCst) > 0 {
            recurse(depth.load(SeqCst));
        }
    });
    (0..200).for_each(|_| assert!(!executor.run(&mut graph).unwrap().inline));
    depth.store(32, SeqCst);
    executor.run(&mut graph).unwrap();
}

#[test]
fn so_it_does_for_a_caller_that_stands_in_for_busy_workers() {
    within_deadline(|| {
        let executor = Executor::builder().workers(1).stack_size(256 << 20).build().unwrap();
        in_task(&executor, || {
            std::thread::scope(|scope| _ = scope.spawn(|| in_task(&executor, || recurse(32))))
        });
    });
}

#[test]
fn a_worker_takes_over_while_the_caller_is_in_a_task_that_has_grown() {
    for backward_edge in [false, true] {
        let (executor, long, arrived, after) =
            (workers(2), AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
        let mut graph = Graph::new();
        let last = backward_edge.then(|| graph.add(|| _ = after.fetch_add(1, SeqCst)).id());
        let pair = [(); 2].map(|()| {
            let task = graph.add(|| {
                if long.load(SeqCst) {
                    meet(&arrived, 2);
                }
            });
            task.id()
        });
        let last = last.unwrap_or_else(|| graph.add(|| _ = after.fetch_add(1, SeqCst)).id());
        pair.into_iter().for_each(|task| graph.edge(task, last));
        // Only the tasks' own measurements can bring a planned graph to the caller, so there is no fixed number of runs.
        wait_until(|| (0..100).any(|_| executor.run(&mut graph).unwrap().workers == 0));
        // By now the watcher sleeps too.
        nap(50);
        long.store(true, SeqCst);
        after.store(0, SeqCst);
        executor.run(&mut graph).unwrap();
        assert_eq!((arrived.load(SeqCst), after.load(SeqCst)), (2, 1));
    }
}

#[test]
fn a_large_new_graph_that_turns_out_slow_is_shared_and_learns_its_long_task() {
    const TASKS: usize = 5000;
    let (executor, started, place) = (workers(1), &AtomicUsize::new(0), &AtomicUsize::new(0));
    let mut graph = Graph::new();
    for index in 0..TASKS {
        graph.add(move || {
            let earlier = started.fetch_add(1, SeqCst);
            if index == 37 {
                place.store(earlier, SeqCst);
                nap(250);
            }
        });
    }
    for expected in [37, 0] {
        assert_eq!(executor.run(&mut graph).unwrap().workers, 1);
        assert_eq!((started.swap(0, SeqCst), place.load(SeqCst)), (TASKS, expected));
    }
}

#[test]
fn a_caller_runs_its_graph_while_every_worker_is_held_up() {
    let (executor, stage) = (workers(2), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut first = Graph::new();
            (0..2).for_each(|_| _ = first.add(|| meet(&stage, 3)));
            executor.run(first).unwrap();
        });
        wait_until(|| stage.load(SeqCst) == 2);
        let mut second = Graph::new();
        second.add(|| meet(&stage, 3));
        let summary = executor.run(second).unwrap();
        assert_eq!((summary.inline, summary.workers), (true, 0));
    });
}

#[test]
fn a_task_that_fails_on_the_callers_thread_is_named_and_is_the_last_to_run() {
    for (failing, panics) in [(0, false), (1, true), (4321, false), (4322, true)] {
        let (ran, mut graph) = (&AtomicUsize::new(0), Graph::new());
        (0..5000).fold(None, |previous, index| {
            let task = graph.try_add(move || {
                ran.fetch_add(1, SeqCst);
                assert!(index != failing || !panics);
                if index == failing { Err("no".into()) } else { Ok(()) }
            });
            Some(task.after(previous).id())
        });
        let failed: Vec<_> =
            failures(workers(2).run(graph)).iter().map(|failure| failure.task.index()).collect();
        assert_eq!((failed, ran.load(SeqCst)), (vec![failing], failing + 1));
    }
}
