//! Several runs on one pool: from several threads, and from inside tasks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use executor::{CancelToken, Device, Error, Executor, Graph, WithContext};

use crate::support::*;

fn meeting(arrived: &AtomicUsize, count: usize) -> Graph<'_> {
    let mut graph = Graph::new();
    (0..count).for_each(|_| _ = graph.add(move || meet(arrived, count)));
    graph
}

#[test]
fn a_graph_inside_a_task_gets_every_worker() {
    let split = with_devices([Device::cpu("a").with_cores(4), Device::cpu("b").with_cores(4)]);
    for executor in [workers(8), split.build().unwrap()] {
        let arrived = AtomicUsize::new(0);
        let mut outer = Graph::new();
        outer.add_graph(meeting(&arrived, 8));
        executor.run(outer).unwrap();
    }
}

#[test]
fn a_graph_gets_the_workers_that_another_threads_graph_leaves_idle() {
    for memory in [0, 10] {
        let executor = with_devices([Device::cpu("cpu").with_cores(8).with_memory(100.0)]).build().unwrap();
        let (stage, arrived) = (AtomicUsize::new(0), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            scope.spawn(|| in_task(&executor, || meet(&stage, 2)));
            wait_until(|| stage.load(SeqCst) == 1);
            let mut graph = Graph::new();
            (0..7).for_each(|_| _ = graph.add(|| meet(&arrived, 7)).memory(memory));
            assert_eq!(executor.run(graph).unwrap().workers, 7);
            meet(&stage, 2);
        });
    }
}

fn count_leaves(executor: &Executor, depth: usize, leaves: &AtomicUsize) {
    let mut graph = Graph::new();
    for _ in 0..3 {
        graph.add(move || match depth {
            0 => _ = leaves.fetch_add(1, SeqCst),
            // From a thread of its own, a call cannot be told from one that could safely wait.
            1 => std::thread::scope(|scope| _ = scope.spawn(|| count_leaves(executor, 0, leaves))),
            _ => count_leaves(executor, depth - 1, leaves),
        });
    }
    executor.run(graph).unwrap();
}

#[test]
fn tasks_run_graphs_on_their_own_executor_even_from_threads_that_they_start() {
    within_deadline(|| {
        for count in [1, 2, 5] {
            let leaves = AtomicUsize::new(0);
            count_leaves(&workers(count), 3, &leaves);
            assert_eq!(leaves.load(SeqCst), 81);
        }
    });
}

#[test]
fn a_waiting_task_is_not_interrupted_by_its_siblings() {
    within_deadline(|| {
        let (executor, lock) =
            (Executor::builder().workers(3).stack_size(256 << 10).build().unwrap(), std::sync::Mutex::new(0));
        let mut graph = Graph::new();
        for _ in 0..500 {
            graph.add(|| {
                let mut count = lock.lock().unwrap();
                let mut inner = Graph::new();
                (0..3).for_each(|_| _ = inner.add(std::thread::yield_now).cost(ms(1)));
                executor.run(inner).unwrap();
                *count += 1;
            });
        }
        executor.run(graph).unwrap();
        assert_eq!(*lock.lock().unwrap(), 500);
    });
}

#[test]
fn tasks_on_two_devices_wait_for_children_on_each_others() {
    within_deadline(|| {
        let executor = with_devices([Device::cpu("a"), Device::cpu("b")]).build().unwrap();
        let (arrived, ran) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
        let mut graph = Graph::new();
        for (own, other, worker) in [("a", "b", 1), ("b", "a", 0)] {
            let parent = graph.add_with(WithContext, move |context| {
                meet(arrived, 2);
                let mut inner = Graph::new();
                let child = inner.add_with(WithContext, |context| {
                    _ = ran.fetch_add((context.worker() == Some(worker)).into(), SeqCst)
                });
                child.on(other);
                context.executor().run(inner).unwrap();
            });
            parent.on(own);
        }
        executor.run(graph).unwrap();
        assert_eq!(ran.load(SeqCst), 2);
    });
}

#[test]
fn a_long_graph_starves_no_other() {
    within_deadline(|| {
        let executor = Executor::builder().workers(1).inline(false).build().unwrap();
        let (token, started) = (CancelToken::new(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let long = scope.spawn(|| {
                let mut graph = Graph::new();
                for _ in 0..200_000 {
                    graph.add(|| {
                        started.store(true, SeqCst);
                        nap(1);
                    });
                }
                executor.run_until(graph, &token)
            });
            wait_until(|| started.load(SeqCst));
            in_task(&executor, || ());
            let mut demanding = Graph::new();
            demanding.add(|| ()).memory(1);
            executor.run(demanding).unwrap();
            assert_eq!(executor.join(|| 1, || 2), (1, 2));
            token.cancel();
            assert!(matches!(long.join().unwrap(), Err(Error::Cancelled)));
        });
    });
}

#[test]
fn all_runs_together_keep_within_a_devices_cores_and_memory() {
    within_deadline(|| {
        let executor = &with_devices([Device::cpu("cpu").with_cores(4).with_memory(100.0)]).build().unwrap();
        let (cores, memory, ran) = (&Gauge::default(), &Gauge::default(), &AtomicUsize::new(0));
        let random_graph = move |seed| {
            let (mut rng, mut graph) = (fastrand::Rng::with_seed(seed), Graph::new());
            for _ in 0..20 {
                let (wide, bytes) =
                    (rng.choice([1, 1, 1, 2, 4]).unwrap(), rng.choice([0, 0, 20, 70]).unwrap());
                let task = graph.add(move || {
                    cores.hold(wide, || memory.hold(bytes, || std::thread::sleep(ms(1) / 8)));
                    ran.fetch_add(1, SeqCst);
                });
                task.cores(wide).memory(bytes as u64);
            }
            graph
        };
        std::thread::scope(|scope| {
            for seed in 0..6 {
                scope.spawn(move || {
                    let mut graph = random_graph(seed);
                    (0..3).for_each(|child| _ = graph.add_graph(random_graph(100 + 3 * seed + child)));
                    (0..3).for_each(|_| _ = executor.run(&mut graph).unwrap());
                });
            }
        });
        assert_eq!((ran.load(SeqCst), cores.peak()), (6 * 3 * 80, 4));
        assert!(memory.peak() <= 100);
    });
}

fn small_device() -> Executor {
    with_devices([Device::cpu("main").with_cores(2).with_memory(100.0)]).build().unwrap()
}

#[test]
fn a_waiting_parent_lends_its_own_core_to_a_wide_child() {
    within_deadline(|| {
        let mut inner = Graph::new();
        inner.add_with(WithContext, |context| assert_eq!(context.cores(), 2)).cores(2);
        let mut outer = Graph::new();
        outer.add_graph(inner);
        small_device().run(outer).unwrap();
    });
}

#[test]
fn a_child_that_needs_what_its_parent_holds_is_refused_by_name() {
    within_deadline(|| {
        for (cores, memory, amounts) in [(2, 0, "2 cores and 0 bytes"), (1, 60, "1 core and 60 bytes")] {
            let mut inner = Graph::new();
            inner.add(|| unreachable!()).name("child").cores(cores).memory(memory);
            let mut middle = Graph::new();
            middle.add_graph(inner).name("middle");
            let mut outer = Graph::new();
            outer.add_graph(middle).name("parent").cores(cores).memory(memory);
            assert_eq!(
                small_device().run(outer).unwrap_err().to_string(),
                format!(
                    "task `parent` failed: task `middle` failed: task `child` needs {amounts} \
                     of `main`, where `parent` holds {amounts} while waiting for nested tasks; \
                     a parent must leave room for its children"
                )
            );
        }
    });
}

#[test]
fn a_child_goes_to_another_device_if_its_parent_fills_the_first() {
    within_deadline(|| {
        let executor =
            with_devices(["a", "b"].map(|name| Device::cpu(name).with_memory(100.0))).build().unwrap();
        let mut inner = Graph::new();
        inner.add_with(WithContext, |context| assert_eq!(context.worker(), Some(1))).memory(60);
        let mut outer = Graph::new();
        outer.add_graph(inner).on("a").memory(60);
        executor.run(outer).unwrap();
    });
}

#[test]
fn two_parents_that_together_leave_no_room_get_an_error_and_not_a_deadlock() {
    within_deadline(|| {
        let (executor, arrived) = (&small_device(), &AtomicUsize::new(0));
        let mut outer = Graph::new();
        for name in ["left", "right"] {
            let parent = outer.try_add(move || {
                meet(arrived, 2);
                let mut inner = Graph::new();
                inner.add(|| ()).name("child").memory(30);
                Ok(executor.run(inner).map(drop)?)
            });
            parent.name(name).memory(40);
        }
        let message = executor.run(outer).unwrap_err().to_string();
        assert!(
            message.contains("`left` holds 1 core and 40 bytes") && message.contains("`right` holds"),
            "{message}"
        );

        let mut whole = Graph::new();
        whole.add(|| ()).cores(2).memory(100);
        executor.run(whole).unwrap();
    });
}

#[test]
fn a_run_that_only_waits_for_memory_can_be_cancelled() {
    let (executor, stage, token) = (small_device(), AtomicUsize::new(0), CancelToken::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut holder = Graph::new();
            holder.add(|| meet(&stage, 2)).memory(100);
            executor.run(holder).unwrap();
        });
        wait_until(|| stage.load(SeqCst) == 1);
        scope.spawn(|| {
            nap(20);
            token.cancel();
        });
        let mut waiting = Graph::new();
        waiting.add(|| unreachable!()).memory(1);
        assert!(matches!(executor.run_until(waiting, &token), Err(Error::Cancelled)));
        meet(&stage, 2);
    });
}

#[test]
fn cancellation_and_failure_reach_grandchildren() {
    for fails in [false, true] {
        let (token, started) = (CancelToken::new(), AtomicBool::new(false));
        let mut inner = Graph::new();
        let first = inner.add_with(WithContext, |context| {
            started.store(true, SeqCst);
            wait_until(|| context.is_cancelled());
            assert!(matches!(context.executor().for_each(0..10, |_| unreachable!()), Err(Error::Cancelled)));
            assert!(matches!(
                context.executor().scope(|scope| scope.spawn(|_| unreachable!())),
                Err(Error::Cancelled)
            ));
        });
        let first = first.id();
        inner.add(|| unreachable!()).after([first]);
        let (mut middle, mut outer) = (Graph::new(), Graph::new());
        middle.add_graph(inner);
        outer.add_graph(middle);
        let stopper = outer.try_add(|| {
            wait_until(|| started.load(SeqCst));
            if fails {
                return Err("no".into());
            }
            token.cancel();
            Ok(())
        });
        stopper.name("stopper");
        let message = workers(2).run_until(outer, &token).unwrap_err().to_string();
        assert_eq!(message, if fails { "task `stopper` failed: no" } else { "the run was cancelled" });
    }
}

#[test]
fn two_executors_run_graphs_inside_each_others_tasks() {
    within_deadline(|| {
        let (first, second, ran) = (workers(1), workers(1), AtomicUsize::new(0));
        for _ in 0..100 {
            in_task(&first, || in_task(&second, || in_task(&first, || _ = ran.fetch_add(1, SeqCst))));
        }
        assert_eq!(ran.load(SeqCst), 100);
    });
}
