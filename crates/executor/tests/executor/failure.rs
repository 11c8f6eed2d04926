use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use executor::{CancelToken, Cause, Error, Executor, Failure, Graph, WithContext};
use taskgraph::Status;

use crate::support::*;

#[test]
fn an_error_stops_dependants_and_the_graph_can_run_again() {
    for executor in every_kind() {
        let (input, finished) = (std::sync::Mutex::new("x"), AtomicUsize::new(0));
        let mut graph = Graph::new();
        let parse = graph.try_add(|| {
            input.lock().unwrap().parse::<u8>()?;
            Ok(())
        });
        let parse = parse.name("parse").id();
        (0..20).for_each(|_| _ = graph.add(|| ()));
        graph.add(|| _ = finished.fetch_add(1, SeqCst)).after([parse]);
        for round in 0..4 {
            *input.lock().unwrap() = "x";
            let [failure] = &failures(executor.run(&mut graph))[..] else { panic!("one task fails") };
            assert_eq!(failure.to_string(), "task `parse` failed: invalid digit found in string");
            assert!(matches!(&failure.cause, Cause::Error(error) if error.is::<std::num::ParseIntError>()));
            assert_eq!((failure.task, finished.load(SeqCst)), (parse, round));
            *input.lock().unwrap() = "1";
            executor.run(&mut graph).unwrap();
        }
    }
}

#[test]
fn two_panics_at_once_are_both_named_and_the_executor_goes_on() {
    let (executor, arrived) = (workers(2), &AtomicUsize::new(0));
    let mut graph = Graph::new();
    for name in ["left", "right"] {
        let body = move || {
            meet(arrived, 2);
            panic!("{name} broke");
        };
        let task = graph.add(body).name(name).id();
        graph.add(|| unreachable!()).after([task]);
    }
    let message = executor.run(graph).unwrap_err().to_string();
    assert_eq!(message, "task `left` panicked: left broke; task `right` panicked: right broke");

    let mut graph = Graph::new();
    (0..2).for_each(|_| _ = graph.add(|| meet(arrived, 4)));
    assert_eq!(executor.run(graph).unwrap().workers, 2);
}

#[test]
fn an_unnamed_task_is_known_by_where_it_was_added() {
    let mut graph = Graph::new();
    let (_, line) = (graph.add(|| panic!("oh")).id(), line!());
    let name = &failures(workers(1).run(graph))[0].name;
    assert!(name.starts_with("#0 (") && name.contains(&format!("failure.rs:{line}:")), "{name}");
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_is_only_a_failure() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("again");
        }
    }
    within_deadline(|| {
        let mut graph = Graph::new();
        graph.add(|| std::panic::panic_any(Bomb));
        assert!(matches!(failures(workers(1).run(graph))[0].cause, Cause::Panic(_)));
    });
}

#[test]
fn a_failed_run_waits_for_running_tasks_and_has_a_trace() {
    let (arrived, finished) = (AtomicUsize::new(0), AtomicBool::new(false));
    let mut graph = Graph::new();
    graph.set_tracing(true);
    graph.add_with(WithContext, |context| {
        meet(&arrived, 2);
        wait_until(|| context.is_cancelled());
        nap(20);
        finished.store(true, SeqCst);
    });
    let fail = || {
        meet(&arrived, 2);
        Err("no".into())
    };
    let failing = graph.try_add(fail).id();
    graph.add(|| ()).after([failing]);
    assert_eq!(failures(workers(2).run(&mut graph)).len(), 1);
    assert!(finished.load(SeqCst));
    let statuses: Vec<_> = graph.trace().unwrap().spans().iter().map(|span| span.status).collect();
    assert_eq!(statuses, [Status::Succeeded, Status::Failed, Status::NotRun]);
}

#[test]
fn another_thread_cancels_a_run() {
    for executor in every_kind() {
        let (token, started, later) = (CancelToken::new(), AtomicBool::new(false), AtomicUsize::new(0));
        let mut graph = Graph::new();
        let first = graph.add_with(WithContext, |context| {
            if !started.swap(true, SeqCst) {
                wait_until(|| context.is_cancelled());
            }
        });
        let first = first.id();
        (0..10).for_each(|_| _ = graph.add(|| _ = later.fetch_add(1, SeqCst)).after([first]));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                wait_until(|| started.load(SeqCst));
                token.cancel();
            });
            assert!(matches!(executor.run_until(&mut graph, &token), Err(Error::Cancelled)));
        });
        assert!(matches!(executor.run_until(&mut graph, &token), Err(Error::Cancelled)));
        assert_eq!(later.load(SeqCst), 0);
        executor.run(&mut graph).unwrap();
        assert_eq!(later.load(SeqCst), 10);
    }
}

#[test]
fn the_chain_of_sources_leads_to_the_tasks_own_error() {
    let mut inner = Graph::new();
    inner.try_add(|| Ok("x".parse::<u8>().map(drop)?)).name("parse");
    let mut outer = Graph::new();
    outer.add_graph(inner).name("load");
    let error = workers(2).run(outer).unwrap_err();
    assert_eq!(error.to_string(), "task `load` failed: task `parse` failed: invalid digit found in string");
    let chain: Vec<_> =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).collect();
    assert!(chain[1].is::<Failure>() && chain[2].is::<Error>() && chain[3].is::<Failure>());
    assert!(chain[4].is::<std::num::ParseIntError>() && chain.len() == 5);

    let setup = Executor::builder().workers(0).build().unwrap_err();
    assert!(std::error::Error::source(&setup).is_some());
}
