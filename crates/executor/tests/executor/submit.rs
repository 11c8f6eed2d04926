//! Runs as futures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use executor::{Error, Graph, WithContext};

use crate::support::*;

#[test]
fn a_future_yields_its_graph_to_be_read_and_submitted_again() {
    within_deadline(|| {
        for executor in every_kind() {
            let mut graph = Graph::new();
            let count = graph.data(0);
            (0..5).for_each(|_| _ = graph.add_with(count.write(), |count| *count += 1));
            for round in 1..5 {
                let outcome;
                (graph, outcome) = block_on(executor.submit(graph));
                assert_eq!((outcome.unwrap().inline, *graph.get(count)), (false, 5 * round));
            }
            assert!(block_on(executor.submit(Graph::new())).1.is_ok());
        }
    });
}

#[test]
fn failures_and_mistakes_come_through_the_future() {
    within_deadline(|| {
        let (executor, mut graph) = (workers(2), Graph::new());
        let task = graph.add(|| panic!("no")).id();
        let (mut graph, outcome) = block_on(executor.submit(graph));
        assert_eq!(failures(outcome).len(), 1);
        graph.edge(task, task);
        assert!(matches!(block_on(executor.submit(graph)).1, Err(Error::Graph(_))));
    });
}

#[test]
fn submitted_graphs_run_together_unpolled_and_outlive_their_executor() {
    within_deadline(|| {
        let (executor, arrived) = (workers(3), Arc::new(AtomicUsize::new(0)));
        let futures = [(); 3].map(|()| {
            let (mut graph, arrived) = (Graph::new(), arrived.clone());
            graph.add(move || meet(&arrived, 4));
            executor.submit(graph)
        });
        drop(executor);
        meet(&arrived, 4);
        futures.into_iter().for_each(|future| _ = block_on(future).1.unwrap());
    });
}

#[test]
fn dropping_a_future_cancels_its_run_and_frees_its_graph() {
    let (executor, stage) = (workers(2), Arc::new(AtomicUsize::new(0)));
    let (mut graph, early, late) = (Graph::new(), stage.clone(), stage.clone());
    let first = graph.add_with(WithContext, move |context| {
        early.store(1, SeqCst);
        wait_until(|| context.is_cancelled());
        early.store(2, SeqCst);
    });
    let first = first.id();
    graph.add(move || late.store(3, SeqCst)).after([first]);
    let future = executor.submit(graph);
    wait_until(|| stage.load(SeqCst) == 1);
    drop(future);
    wait_until(|| Arc::strong_count(&stage) == 1);
    assert_eq!(stage.load(SeqCst), 2);
}
