//! Loom models of graphs on the pool, run through the public interface. The pool's own models cover the rest.

use std::sync::Arc;
use std::time::Duration;

use loom::sync::Notify;
use pool::modelling::{Plain, STACK, check, meet};
use pool::raw::Settings;
use taskgraph::{CostModel, Device, Machine};

use crate::layout::Layout;
use crate::runtime::InlineThreads;
use crate::{CancelToken, CpuSet, Error, Executor, Graph};

/// Explores `test` on two workers, which are one device or else two called `a` and `b`. Each device has 100 bytes.
fn model(devices: usize, test: fn(&Executor)) {
    explore(devices, 2, InlineThreads::None, test);
}

fn explore(devices: usize, workers: u32, inline: InlineThreads, test: fn(&Executor)) {
    check(move || {
        let device = |name| Device::cpu(name).with_memory(100.0);
        let machine: Machine = match devices {
            1 => Machine::new().with_device(device("cpu").with_cores(workers)),
            _ => [device("a"), device("b")].into_iter().collect(),
        };
        let layout = Layout::new(machine, devices, vec![CpuSet::new(); 2]);
        let settings = Settings {
            layout: layout.of_pool.clone(),
            spin: Duration::ZERO,
            stack_size: STACK,
            pinning: None,
            keeps_to_cores: false,
        };
        let mut costs = CostModel::new();
        costs.record("tiny", "cpu", 0.0);
        test(&Executor::start(settings, layout, Default::default(), costs, inline).unwrap());
    });
}

fn diamond(executor: &Executor, places: Option<[&str; 4]>, last_cores: usize) {
    let [top, left, right, bottom] = &<[Plain; 4]>::default();
    let mut graph = Graph::new();
    let mut tasks = Vec::new();
    let bodies: [Box<dyn FnMut() + Send>; 4] = [
        Box::new(|| top.add(1)),
        Box::new(|| left.add(top.get() + 1)),
        Box::new(|| right.add(top.get() + 2)),
        Box::new(|| bottom.add(left.get() + right.get())),
    ];
    for (index, body) in bodies.into_iter().enumerate() {
        let task = graph.add(body).cores(if index == 3 { last_cores } else { 1 });
        tasks.push(if let Some(places) = places { task.on(places[index]).id() } else { task.id() });
    }
    [(0, 1), (0, 2), (1, 3), (2, 3)].into_iter().for_each(|(from, to)| graph.edge(tasks[from], tasks[to]));
    executor.run(&mut graph).unwrap();
    assert_eq!([top, left, right, bottom].map(Plain::get), [1, 2, 3, 5]);
}

#[test]
fn each_task_runs_once_and_sees_its_predecessors() {
    model(1, |executor| diamond(executor, None, 1));
}

#[test]
fn workers_that_trade_long_tasks_lose_none() {
    model(1, |executor| {
        let counts = <[Plain; 4]>::default();
        let mut graph = Graph::new();
        let mut add = |index: usize, seconds| {
            let count = &counts[index];
            graph.add(move || count.add(1)).cost(Duration::from_secs(seconds)).id()
        };
        // The worker that ends `second` holds `least`, and may find `third` waiting in the other queue.
        let [_first, second, _third, least] = [add(0, 9), add(1, 5), add(2, 3), add(3, 1)];
        graph.edge(second, least);
        executor.run(&mut graph).unwrap();
        assert_eq!(counts.each_ref().map(Plain::get), [1; 4]);
    });
}

#[test]
fn a_task_that_only_a_sleeping_worker_can_run_is_not_left_behind() {
    model(2, |executor| diamond(executor, Some(["a", "a", "b", "b"]), 1));
}

#[test]
fn a_wide_task_starts_when_the_last_core_comes_free() {
    model(1, |executor| diamond(executor, None, 2));
}

/// The last two tasks end only if both run at once. The first two leave a worker about to rest.
fn rendezvous(executor: &Executor) {
    let ping = Notify::new();
    let pong = Notify::new();
    let mut graph = Graph::new();
    let roots = [graph.add(|| ()).id(), graph.add(|| ()).id()];
    for (mine, theirs) in [(&ping, &pong), (&pong, &ping)] {
        let meet = move || {
            theirs.notify();
            mine.wait();
        };
        graph.add(meet).after(roots);
    }
    executor.run(&mut graph).unwrap();
}

#[test]
fn no_worker_sleeps_while_a_task_waits_in_a_queue() {
    model(1, rendezvous);
}

#[test]
fn no_worker_sleeps_while_a_task_waits_on_a_device() {
    model(2, rendezvous);
}

#[test]
fn a_failed_run_waits_for_running_tasks_and_leaves_the_pool_usable() {
    model(1, |executor| {
        let count = Plain::default();
        let mut graph = Graph::new();
        let failing = graph.try_add(|| Err("no".into())).id();
        graph.add(|| count.add(1));
        graph.add(|| count.add(100)).after([failing]);
        assert!(matches!(executor.run(&mut graph), Err(Error::Failed(_))));
        let before = count.get();
        assert!(before <= 1);

        let mut graph = Graph::new();
        graph.add(|| count.add(1));
        executor.run(&mut graph).unwrap();
        assert_eq!(count.get(), before + 1);
    });
}

#[test]
fn a_cancelled_run_ends() {
    model(1, |executor| {
        let token = CancelToken::new();
        let count = Plain::default();
        let mut graph = Graph::new();
        let cancelling = graph.add(|| token.cancel()).id();
        graph.add(|| count.add(1));
        graph.add(|| count.add(100)).after([cancelling]);
        assert!(matches!(executor.run_until(&mut graph, &token), Err(Error::Cancelled)));
        assert!(count.get() <= 1);
    });
}

#[test]
fn a_task_that_waits_for_its_graph_is_woken_when_another_worker_ends_it() {
    model(1, |executor| {
        let mut outer = Graph::new();
        outer.add(|| rendezvous(executor));
        executor.run(outer).unwrap();
    });
}

#[test]
fn two_runs_at_once_get_a_worker_each() {
    model(1, |executor| {
        let signals = Arc::new([Notify::new(), Notify::new()]);
        let mut first = Graph::new();
        let mut second = Graph::new();
        let theirs = signals.clone();
        first.add(move || meet(&theirs[0], &theirs[1]));
        second.add(|| meet(&signals[1], &signals[0]));
        let mut future = std::pin::pin!(executor.submit(first));
        executor.run(second).unwrap();
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        while future.as_mut().poll(&mut context).is_pending() {
            loom::thread::yield_now();
        }
    });
}

#[test]
fn memory_that_one_task_gives_back_reaches_the_task_that_waits_for_it() {
    model(1, |executor| {
        let count = Plain::default();
        let mut graph = Graph::new();
        (0..2).for_each(|_| _ = graph.add(|| count.add(1)).memory(60));
        executor.run(graph).unwrap();
        assert_eq!(count.get(), 2);
    });
}

#[test]
fn a_waiting_parent_and_an_idle_worker_give_a_wide_child_its_cores() {
    model(1, |executor| {
        let count = Plain::default();
        let mut inner = Graph::new();
        let mut outer = Graph::new();
        inner.add(|| count.add(1)).cores(2);
        outer.add_graph(inner);
        executor.run(outer).unwrap();
        assert_eq!(count.get(), 1);
    });
}

#[test]
fn the_watcher_takes_over_from_a_caller_that_is_stuck_and_no_task_runs_twice() {
    explore(1, 1, InlineThreads::All, |executor| {
        let (ping, pong, [left, right]) = (Notify::new(), Notify::new(), &<[Plain; 2]>::default());
        let mut graph = Graph::new();
        let pair = [(&ping, &pong, left), (&pong, &ping, right)].map(|(mine, theirs, count)| {
            let task = graph.add(move || {
                meet(mine, theirs);
                count.add(1);
            });
            task.task_type("tiny").id()
        });
        graph.add(|| left.add(right.get())).task_type("tiny").after(pair);
        executor.run(graph).unwrap();
        assert_eq!(left.get(), 2);
    });
}

#[test]
fn a_worker_that_waits_is_woken_for_a_strangers_child_that_only_it_can_run() {
    model(2, |executor| {
        let counts = <[Plain; 2]>::default();
        let mut outer = Graph::new();
        for (own, other, count) in [("a", "b", &counts[0]), ("b", "a", &counts[1])] {
            let mut inner = Graph::new();
            inner.add(|| count.add(1)).on(other);
            outer.add_graph(inner).on(own);
        }
        executor.run(outer).unwrap();
        assert_eq!(counts.each_ref().map(Plain::get), [1, 1]);
    });
}
