//! Requests that meet on one executor, and that come from or through other schedulers.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use executor::{CancelToken, Device, Error, Executor, Graph, Stream, WithContext};
use rayon::prelude::*;

use crate::support::*;

fn one_task(body: impl FnMut() + Send + 'static) -> Graph<'static> {
    let mut graph = Graph::new();
    graph.add(body);
    graph
}

fn rayon_pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

#[test]
fn a_loop_of_graphs_that_wait_for_another_device_nests_one_item_on_a_stack() {
    thread_local!(static IS_IN_ITEM: Cell<bool> = const { Cell::new(false) });
    within_deadline(|| {
        let executor =
            with_devices([Device::cpu("main").with_cores(2), Device::new("disk", "io")]).build().unwrap();
        let item = || {
            assert!(!IS_IN_ITEM.replace(true), "one item runs on top of another");
            let mut graph = Graph::new();
            let load = graph.add(std::thread::yield_now).on("io").id();
            graph.add(|| ()).after([load]);
            executor.run(graph).unwrap();
            IS_IN_ITEM.set(false);
        };
        executor.for_each(0..200, |_| item()).unwrap();
        executor.scope(|scope| (0..200).for_each(|_| scope.spawn(|_| item()))).unwrap();
    });
}

#[test]
fn a_task_that_waits_while_it_holds_memory_is_not_buried_under_a_stranger_that_wants_it() {
    within_deadline(|| {
        let devices = [Device::cpu("main").with_memory(100.0), Device::new("disk", "io").with_cores(2)];
        let executor = &with_devices(devices).build().unwrap();
        let stage = &AtomicUsize::new(0);
        let placed = |place, memory, body: &(dyn Fn() + Sync)| {
            let mut graph = Graph::new();
            graph.add(body).on(place).memory(memory);
            executor.run(graph).unwrap();
        };
        let holder = || {
            placed("io", 0, &|| {
                meet(stage, 2);
                wait_until(|| stage.load(SeqCst) >= 3);
                nap(20);
            });
        };
        let stranger = || {
            stage.store(3, SeqCst);
            placed("main", 60, &|| ());
        };
        std::thread::scope(|scope| {
            scope.spawn(|| placed("main", 60, &holder));
            placed("io", 0, &|| {
                meet(stage, 2);
                placed("main", 0, &stranger);
            });
        });
    });
}

#[test]
fn short_graphs_get_through_beside_tasks_that_never_end_their_nested_work() {
    within_deadline(|| {
        let split =
            with_devices([Device::cpu("main").with_memory(9.0), Device::new("disk", "io")]).inline(false);
        for executor in [workers(1), workers(3), split.build().unwrap()] {
            for repeats in [false, true] {
                let started = Arc::new(AtomicUsize::new(0));
                let mut long = Graph::new();
                for _ in 0..3 {
                    let started = started.clone();
                    long.try_add_with(WithContext, move |context| {
                        let step = || {
                            started.fetch_add(1, SeqCst);
                            nap(1);
                        };
                        if !repeats {
                            return Ok(context.executor().for_each(0..u64::MAX, |_| step())?);
                        }
                        let mut inner = Graph::new();
                        let nothing = inner.data(());
                        inner.add(step);
                        Ok(context.executor().repeat(&mut inner, nothing, |()| false).map(drop)?)
                    });
                }
                let long = executor.submit(long);
                wait_until(|| started.load(SeqCst) > 10);
                for memory in [0, 1] {
                    let mut short = Graph::new();
                    short.add(|| ()).memory(memory);
                    block_on(executor.submit(short)).1.unwrap();
                }
                long.cancel();
                let (graph, outcome) = block_on(long);
                assert!(matches!((graph.len(), outcome), (3, Err(Error::Cancelled))));
            }
        }
    });
}

#[test]
fn a_job_that_rayon_runs_on_top_of_a_cancelled_task_is_not_part_of_it() {
    within_deadline(|| {
        let executor = workers(1);
        let token = CancelToken::new();
        let arrived = AtomicUsize::new(0);
        let outcome = std::sync::Mutex::new(None);
        std::thread::scope(|threads| {
            // A caller beside a busy worker is the one that would run its tasks itself.
            threads.spawn(|| in_task(&executor, || meet(&arrived, 2)));
            wait_until(|| arrived.load(SeqCst) == 1);
            rayon_pool(1).scope(|scope| {
                scope.spawn(|_| *outcome.lock().unwrap() = Some(executor.run(one_task(|| ()))));
                let mut graph = Graph::new();
                graph.add(|| {
                    token.cancel();
                    rayon::yield_now();
                });
                assert!(matches!(executor.run_until(graph, &token), Err(Error::Cancelled)));
            });
            meet(&arrived, 2);
        });
        outcome.into_inner().unwrap().unwrap().unwrap();
    });
}

#[test]
fn calls_through_a_tasks_context_are_part_of_it_on_any_thread() {
    within_deadline(|| {
        let executor = with_devices([Device::cpu("main").with_memory(100.0)]).build().unwrap();
        let token = CancelToken::new();
        let mut graph = Graph::new();
        let parent = graph.add_with(WithContext, |context| {
            rayon_pool(1).install(|| {
                let mut child = Graph::new();
                child.add(|| ()).memory(60);
                assert!(context.executor().run(child).unwrap_err().to_string().contains("`parent` holds"));
                context.executor().for_each(0..u64::MAX, |_| token.cancel()).unwrap_err();
                executor.for_each(0..3, |_| ()).unwrap();
            });
        });
        parent.name("parent").memory(60);
        assert!(matches!(executor.run_until(graph, &token), Err(Error::Cancelled)));
    });
}

#[test]
fn tasks_may_call_rayon_whose_jobs_call_the_executor() {
    within_deadline(|| {
        let executor = workers(2);
        let rayon = rayon_pool(2);
        let arrived = AtomicUsize::new(0);
        let job = |number| {
            let mut graph = Graph::new();
            graph.add(|| ()).memory(number / 7);
            executor.run(graph).unwrap();
            executor.join(|| (), || number).1
        };
        let through_rayon = |_| {
            meet(&arrived, 2);
            rayon.install(|| (0..8).into_par_iter().map(job).sum::<u64>())
        };
        assert_eq!(executor.collect(0..2, through_rayon).unwrap(), [28, 28]);
    });
}

fn run_wide(executor: &Executor) {
    let mut graph = Graph::new();
    graph.add_with(WithContext, |context| assert_eq!(context.cores(), 2)).cores(2);
    executor.run(graph).unwrap();
}

#[test]
fn a_wide_task_gets_the_cores_of_workers_that_wait_for_it_through_other_threads() {
    within_deadline(|| {
        let executor = workers(2);
        let arrived = AtomicUsize::new(0);
        let item = |_| {
            meet(&arrived, 2);
            rayon_pool(1).install(|| run_wide(&executor));
        };
        executor.for_each(0..2, item).unwrap();
    });
}

#[test]
fn a_wide_task_gets_the_core_of_a_worker_that_waits_for_its_parents_lock() {
    within_deadline(|| {
        let executor = workers(2);
        let arrived = AtomicUsize::new(0);
        let lock = std::sync::Mutex::new(());
        let item = |_| {
            meet(&arrived, 2);
            let _held = lock.lock().unwrap();
            run_wide(&executor);
        };
        executor.for_each(0..2, item).unwrap();
    });
}

#[test]
fn a_wide_task_that_waits_for_an_idle_stream_does_not_hold_up_other_requests() {
    within_deadline(|| {
        for is_spawned in [false, true] {
            let executor = workers(3);
            let (sender, receiver) = mpsc::channel::<u8>();
            let (reading, is_reading) = mpsc::channel();
            let input = std::iter::once(0).inspect(move |_| reading.send(()).unwrap()).chain(receiver);
            let read = |executor: &Executor| executor.stream(Stream::new(input, 2).0).unwrap();
            let has_started = AtomicBool::new(false);
            std::thread::scope(|scope| {
                scope.spawn(|| if is_spawned { block_on(executor.spawn(read)) } else { read(&executor) });
                is_reading.recv().unwrap();
                scope.spawn(|| {
                    let mut wide = Graph::new();
                    wide.add(|| has_started.store(true, SeqCst));
                    wide.add(|| ()).cores(3).after([executor::TaskId::new(0)]);
                    executor.run(wide).unwrap();
                });
                wait_until(|| has_started.load(SeqCst));
                for _ in 0..20 {
                    nap(1);
                    block_on(executor.submit(one_task(|| ()))).1.unwrap();
                }
                drop(sender);
            });
        }
    });
}

#[test]
fn a_submitted_graph_that_only_waits_for_memory_or_a_device_comes_back_when_cancelled() {
    within_deadline(|| {
        let executor = with_devices([Device::cpu("main").with_memory(9.0), Device::new("disk", "io")]);
        let executor =
            executor.device(Device::new("spare", "other").with_cores(2).with_memory(9.0)).build().unwrap();
        let arrived = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            let mut holder = Graph::new();
            holder.add(|| meet(&arrived, 3)).on("io");
            holder.add(|| meet(&arrived, 3)).on("other").memory(9);
            scope.spawn(|| executor.run(holder).unwrap());
            wait_until(|| arrived.load(SeqCst) == 2);
            for place in ["io", "other"] {
                let mut graph = Graph::new();
                graph.add(|| unreachable!()).on(place).memory(1);
                let future = executor.submit(graph);
                nap(20);
                future.cancel();
                assert!(matches!(block_on(future).1, Err(Error::Cancelled)));
            }
            meet(&arrived, 3);
        });
    });
}

#[test]
fn a_dropped_futures_data_may_use_the_executor_in_its_destructor() {
    struct Halves(Executor, Arc<AtomicUsize>);
    impl Drop for Halves {
        fn drop(&mut self) {
            self.0.join(|| self.1.fetch_add(1, SeqCst), || self.0.run(one_task(|| ())).unwrap());
        }
    }
    let executor = workers(1);
    let drops = Arc::new(AtomicUsize::new(0));
    let mut graph = Graph::new();
    graph.data(Halves(executor.clone(), drops.clone()));
    graph.add_with(WithContext, |context| wait_until(|| context.is_cancelled()));
    drop(executor.submit(graph));
    wait_until(|| Arc::strong_count(&drops) == 1);
    assert_eq!(drops.load(SeqCst), 1);
}

#[test]
fn repeat_ends_by_a_token_or_by_its_future_and_gives_its_graph_back() {
    within_deadline(|| {
        let executor = workers(2);
        let token = CancelToken::new();
        let mut graph = Graph::new();
        let count = graph.data(0u64);
        graph.add_with(count.write(), |count| *count += 1);
        let outcome = executor.with_token(&token).repeat(&mut graph, count, |&count| {
            if count == 5 {
                token.cancel();
            }
            false
        });
        assert!(matches!((outcome, graph.get(count)), (Err(Error::Cancelled), 5)));

        let (sender, runs) = mpsc::channel();
        let future = executor.spawn(move |executor| {
            let outcome = executor.repeat(&mut graph, count, |_| sender.send(()).is_err());
            (graph, outcome)
        });
        runs.recv().unwrap();
        future.cancel();
        let (graph, outcome) = block_on(future);
        assert!(matches!((outcome, graph.get(count)), (Err(Error::Cancelled), 6..)));
    });
}
