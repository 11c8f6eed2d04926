//! Parts, per-worker values, and values that leave a graph.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use executor::Graph;

use crate::support::*;

#[test]
fn tasks_over_overlapping_parts_compute_what_a_serial_program_does() {
    within_deadline(|| {
        for (seed, executor) in (0..).zip(every_kind()) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut graph, mut serial) = (Graph::new(), Vec::from_iter(0..60u64));
            let (whole, log) = (graph.buffer(serial.clone()), graph.buffer(vec![0; 200]));
            let (mut handles, mut sums) = (vec![(whole, 0..60)], vec![0; 200]);
            for (step, entry) in
                graph.split(log, 1).into_iter().enumerate().take(if cfg!(miri) { 20 } else { 200 })
            {
                let (handle, range) = rng.choice(&handles).unwrap().clone();
                let mix = move |part: &mut [u64]| {
                    part.iter_mut().for_each(|value| *value = (*value * 31 + step as u64) % 1009)
                };
                match rng.u8(..8) {
                    0 => {
                        let length = rng.usize(1..25);
                        let ranges =
                            range.clone().step_by(length).map(|start| start..range.end.min(start + length));
                        handles.extend(graph.split(handle, length).into_iter().zip(ranges));
                    }
                    1..4 => {
                        graph.add_with((handle.read(), entry.overwrite()), |(part, entry)| {
                            entry[0] = part.iter().sum()
                        });
                        sums[step] = serial[range].iter().sum();
                    }
                    _ => {
                        graph.add_with(handle.write(), mix);
                        mix(&mut serial[range]);
                    }
                }
            }
            // The plan's order differs from that of adding, so a missing edge shows.
            executor.run(&mut graph).unwrap();
            assert_eq!((graph.take(whole), graph.take(log)), (serial, sums));
        }
    });
}

#[test]
fn parts_are_written_at_once_and_splitting_in_a_loop_adds_few_edges() {
    let (executor, arrived, mut graph) = (workers(3), AtomicUsize::new(0), Graph::new());
    let whole = graph.buffer(vec![0u8; 9]);
    for _ in 0..50 {
        graph
            .split(whole, 3)
            .into_iter()
            .for_each(|part| _ = graph.add_with(part.write(), |_| meet(&arrived, 3)));
        graph.add_with(whole.read(), |_| ());
    }
    executor.run(&mut graph).unwrap();
    assert!(executor.problem(&mut graph).unwrap().edge_count() <= 50 * 9);
}

#[test]
fn a_task_cannot_write_a_part_and_see_the_whole() {
    let mut graph = Graph::new();
    let whole = graph.buffer(vec![0; 4]);
    let part = graph.split(whole, 2)[1];
    graph.add_with((whole.read(), part.read()), |_| unreachable!());
    graph.add_with((whole.read(), part.write()), |_| unreachable!()).name("t");
    let message = workers(1).run(graph).unwrap_err().to_string();
    assert_eq!(message, "task `t` lists two handles that overlap, and writes one of them");
}

#[test]
fn an_overwrite_keeps_the_order_and_moves_no_bytes() {
    let mut graph = Graph::new();
    let value = graph.buffer(vec![0u8; 100]);
    graph.add_with(value.write(), |_| ());
    graph.add_with(value.overwrite(), |_| ());
    graph.add_with(value.read(), |_| ());
    let edges =
        workers(1).problem(&mut graph).unwrap().edges().map(|(_, _, bytes)| bytes).collect::<Vec<_>>();
    assert_eq!(edges, [0.0, 100.0]);
}

#[test]
fn contributions_run_at_once_and_are_merged_before_each_later_use() {
    let (executor, arrived, mut graph) = (workers(3), AtomicUsize::new(0), Graph::new());
    let (total, seen) = (graph.data(0), graph.data(Vec::new()));
    let sum = graph.reduction(total, || 0, |total, partial| *total += partial);
    graph.add_with(total.overwrite(), |total| *total = 1000);
    for amount in [1, 10] {
        for _ in 0..3 {
            let arrived = &arrived;
            graph.add_with(sum, move |sum| {
                meet(arrived, 3);
                *sum += amount;
            });
        }
        graph.add_with((total.read(), seen.write()), |(total, seen)| seen.push(*total));
    }
    graph.add_with(sum, |sum| *sum += 100);
    (0..2).for_each(|_| _ = executor.run(&mut graph).unwrap());
    assert_eq!((graph.get(seen), graph.get(total)), (&vec![1003, 1033, 1003, 1033], &1133));
}

#[test]
fn a_failed_run_leaves_no_partial_result_for_the_next() {
    let (executor, fails, mut graph) = (workers(1), AtomicBool::new(true), Graph::new());
    let total = graph.data(0);
    let sum = graph.reduction(total, || 0, |total, partial| *total += partial);
    graph.add_with(sum, |sum| {
        *sum += 1;
        assert!(!fails.swap(false, SeqCst));
    });
    assert!(executor.run(&mut graph).is_err() && executor.run(&mut graph).is_ok());
    assert_eq!(*graph.get(total), 1);
}

#[test]
fn each_worker_makes_its_scratch_once_and_has_it_alone_even_while_it_waits() {
    let (executor, made, mut graph) = (&workers(3), AtomicUsize::new(0), Graph::new());
    let scratch = graph.per_worker(|| (made.fetch_add(1, SeqCst), 0));
    for task in 0..40 {
        graph.add_with(scratch, move |(_, owner)| {
            *owner = task;
            executor.for_each(0..4, |_| std::thread::yield_now()).unwrap();
            assert_eq!(*owner, task);
        });
    }
    (0..3).for_each(|_| _ = executor.run(&mut graph).unwrap());
    assert!((1..=4).contains(&made.load(SeqCst)));

    graph.add_with([scratch; 2], |_| unreachable!()).name("t");
    assert_eq!(executor.run(graph).unwrap_err().to_string(), "task `t` lists a per-worker value twice");
}

#[test]
fn a_taken_value_is_dropped_once_and_cannot_be_used_again() {
    let (executor, counted, mut graph) = (workers(1), Arc::new(()), Graph::new());
    let (used, unused) = (graph.buffer(vec![counted.clone(); 2]), graph.data(counted.clone()));
    let part = graph.split(used, 1)[0];
    graph.add_with(part.read(), |_| ()).name("t");
    let mut outside = 0;
    let borrowed = graph.borrow(&mut outside);
    assert!(catch_unwind(AssertUnwindSafe(|| graph.take(borrowed))).is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| graph.take(part))).is_err());

    drop(graph.take(unused));
    executor.run(&mut graph).unwrap();
    assert_eq!(graph.take(used).len(), 2);
    assert!(catch_unwind(AssertUnwindSafe(|| graph.get(part).len())).is_err());
    assert_eq!(
        executor.run(graph).unwrap_err().to_string(),
        "task `t` uses a value that was taken out of the graph"
    );
    assert_eq!(Arc::strong_count(&counted), 1);
}

#[test]
fn a_graph_is_refused_once_its_one_time_task_has_run() {
    let (executor, fails, mut graph) = (workers(1), AtomicBool::new(true), Graph::new());
    let (text, target) = (String::from("moved"), graph.data(String::new()));
    let first = graph.add(|| assert!(!fails.swap(false, SeqCst))).id();
    let once = graph.add_once(target.write(), |target| {
        *target = text;
        Ok(())
    });
    once.name("t").after([first]);
    assert!(executor.run(&mut graph).is_err() && executor.run(&mut graph).is_ok());
    assert_eq!(
        executor.run(&mut graph).unwrap_err().to_string(),
        "task `t` has run, and was added to run only once"
    );
    assert_eq!(graph.take(target), "moved");
}
