use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use executor::{Graph, TaskId};

use crate::support::*;

#[test]
fn tasks_over_handles_compute_what_a_serial_program_does() {
    let mix = |old: u64, inputs: &mut dyn Iterator<Item = u64>| {
        inputs.fold(old.wrapping_mul(31) + 1, |sum, input| sum.rotate_left(7) ^ input) >> 8
    };
    within_deadline(move || {
        for (seed, executor) in (0..).zip(every_kind()) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut graph = Graph::new();
            let mut serial: Vec<u64> = (0..12).collect();
            let cells: Vec<_> = serial.iter().map(|&value| graph.data(value)).collect();
            let mut program = Vec::new();
            for _ in 0..600 {
                let target = rng.usize(..12);
                let sources: Vec<_> = (0..rng.usize(..4)).map(|_| (target + rng.usize(1..12)) % 12).collect();
                let reads: Vec<_> = sources.iter().map(|&source| cells[source].read()).collect();
                graph.add_with((cells[target].write(), reads), move |(target, sources)| {
                    *target = mix(*target, &mut sources.copied());
                });
                program.push((target, sources));
            }
            for _ in 0..4 {
                executor.run(&mut graph).unwrap();
                for (target, sources) in &program {
                    serial[*target] = mix(serial[*target], &mut sources.iter().map(|&source| serial[source]));
                }
                assert_eq!(Vec::from_iter(cells.iter().map(|&cell| *graph.get(cell))), serial);
            }
        }
    });
}

#[test]
fn readers_run_together() {
    let arrived = AtomicUsize::new(0);
    let mut graph = Graph::new();
    let shared = graph.data(1);
    graph.add_with(shared.write(), |value| *value = 2);
    for _ in 0..3 {
        graph.add_with(shared.read(), |value| {
            meet(&arrived, 3);
            assert_eq!(*value, 2);
        });
    }
    graph.add_with(shared.write(), |value| *value = 3);
    workers(3).run(&mut graph).unwrap();
    assert_eq!(*graph.get(shared), 3);
}

#[test]
fn handles_may_borrow_parts_of_the_stack_and_hold_references() {
    let (mut numbers, text) = ([1, 2, 3, 4], String::from("two words"));
    let mut graph = Graph::new();
    let (left, right) = numbers.split_at_mut(2);
    let halves = [graph.borrow(left), graph.borrow(right)];
    let word = graph.data("");
    graph.add_with(halves.map(|half| half.write()), |[left, right]| left.swap_with_slice(right));
    graph.add_with(word.write(), |word| *word = &text[..3]);
    graph.get_mut(halves[0])[0] = 9;
    workers(2).run(&mut graph).unwrap();
    assert_eq!(*graph.get(word), "two");
    drop(graph);
    assert_eq!(numbers, [3, 4, 9, 2]);
}

#[test]
fn edges_carry_the_bytes_of_what_was_written() {
    let mut graph = Graph::new();
    let (large, small, input) = (graph.buffer(vec![0f64; 1000]), graph.data(0u32), graph.data([0u8; 64]));
    graph.add_with((large.write(), small.write()), |_| ());
    graph.add_with((large.read(), large.read(), input.read()), |_| ());
    graph.add_with((large.write(), small.read()), |_| ());
    let mut edges: Vec<_> = workers(1).problem(&mut graph).unwrap().edges().collect();
    edges.sort_by_key(|&(from, to, _)| (from, to));
    let expected = [(0, 1, 8000.0), (0, 2, 8004.0), (1, 2, 0.0)];
    assert_eq!(edges, expected.map(|(from, to, bytes)| (TaskId::new(from), TaskId::new(to), bytes)));
}

#[test]
fn a_task_cannot_alias_what_it_writes() {
    for order in 0..3 {
        let mut graph = Graph::new();
        let value = graph.data(0);
        match order {
            0 => graph.add_with((value.read(), value.write()), |_| unreachable!()).name("t").id(),
            1 => graph.add_with((value.write(), value.read()), |_| unreachable!()).name("t").id(),
            _ => graph.add_with(vec![value.write(); 2], |_| unreachable!()).name("t").id(),
        };
        assert_eq!(
            workers(1).run(graph).unwrap_err().to_string(),
            "task `t` lists a data handle twice and writes it; `write()` alone also allows reading"
        );
    }
}

#[test]
fn a_handle_of_a_dropped_graph_is_refused() {
    let stale = Graph::new().data(String::from("freed"));
    let mut graph = Graph::new();
    graph.data(0u8);
    graph.add_with(stale.read(), |_| unreachable!()).name("t");
    let message = workers(1).run(&mut graph).unwrap_err().to_string();
    assert_eq!(message, "task `t` uses a data handle from another graph");
    assert!(std::panic::catch_unwind(|| Graph::new().get(stale).len()).is_err());
}

#[test]
fn dropping_a_graph_drops_its_values_and_closures() {
    let counted = Arc::new(());
    let mut graph = Graph::new();
    let (value, captured) = (graph.data(counted.clone()), counted.clone());
    graph.add_with(value.read(), move |value| assert!(Arc::ptr_eq(value, &captured)));
    workers(1).run(graph).unwrap();
    assert_eq!(Arc::strong_count(&counted), 1);
}

#[test]
fn large_graphs_that_reuse_each_others_memory_run_and_drop_their_own_closures() {
    let (executor, counted) = (workers(2), std::sync::Arc::new(()));
    for tasks in [9000, 2048, 2049, 3000, 20_000, 5000] {
        let mut graph = Graph::new();
        let total = graph.data(0);
        for index in 0..tasks {
            let counted = counted.clone();
            graph.add_with(total.write(), move |total| *total += index + size_of_val(&counted));
        }
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.take(total), tasks * (tasks - 1) / 2 + tasks * size_of::<usize>());
        drop(graph);
        assert_eq!(std::sync::Arc::strong_count(&counted), 1);
    }
}
