use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use executor::{CostModel, Device, Executor, Graph, TaskId};
use taskgraph::DeviceId;

use crate::support::*;

fn expected_cost(executor: &Executor, graph: &mut Graph<'_>, task: usize) -> f64 {
    executor.problem(graph).unwrap().cost(TaskId::new(task), DeviceId::new(0)).unwrap()
}

/// 400 short tasks and one long one, all of one type. Runs them, and says how many started before the long one.
fn with_one_long_task(declared: bool, test: impl FnOnce(&mut dyn FnMut(usize) -> usize)) {
    let (long, started, place) = (&AtomicUsize::new(0), &AtomicUsize::new(0), &AtomicUsize::new(0));
    let (executor, mut graph) = (workers(1), Graph::new());
    for index in 0..=400 {
        let task = graph.add(move || {
            let earlier = started.fetch_add(1, SeqCst);
            if index == long.load(SeqCst) {
                place.store(earlier, SeqCst);
                nap(250);
            }
        });
        if declared {
            task.cost(ms(if index == 400 { 250 } else { 1 }));
        }
    }
    test(&mut |index| {
        long.store(index, SeqCst);
        started.store(0, SeqCst);
        executor.run(&mut graph).unwrap();
        place.load(SeqCst)
    });
}

#[test]
fn a_long_task_listed_last_starts_first() {
    with_one_long_task(true, |run| assert_eq!(run(400), 0));
}

#[test]
fn with_no_costs_given_it_does_so_from_the_second_run_and_the_plan_follows_a_change() {
    with_one_long_task(false, |run| {
        assert_eq!([run(400), run(400)], [400, 0]);
        assert!(run(200) > 0);
        run(200);
        assert_eq!(run(200), 0);
    });
}

/// However long the tasks really take on a loaded machine, the traces say.
#[test]
fn one_measurement_far_above_the_others_moves_no_cost() {
    let executor = with_devices([Device::cpu("a"), Device::cpu("b")]).build().unwrap();
    let stall = Mutex::new(Duration::ZERO);
    let stalled = AtomicUsize::new(0);
    let mut graph = Graph::new();
    graph.set_tracing(true);
    for index in 0..20 {
        let (stall, stalled) = (&stall, &stalled);
        let task = graph.add(move || {
            let extra = std::mem::take(&mut *stall.lock().unwrap());
            if !extra.is_zero() {
                stalled.store(index, SeqCst);
            }
            std::thread::sleep(ms(2) + extra);
        });
        task.task_type("nap");
    }
    let run = |graph: &mut Graph<'_>| {
        executor.run(&mut *graph).unwrap();
        Vec::from_iter(graph.trace().unwrap().spans().iter().map(|span| span.end - span.start))
    };
    let mut usual: Vec<f64> = (0..3).flat_map(|_| run(&mut graph)).collect();
    *stall.lock().unwrap() = Duration::from_secs_f64(10.0 * usual.iter().copied().fold(0.0, f64::max));
    let mut last = run(&mut graph);
    let stalled = stalled.load(SeqCst);
    last.remove(stalled);
    usual.append(&mut last);

    let bounds = 0.0019..1.01 * usual.into_iter().fold(0.0, f64::max);
    assert!(bounds.contains(&executor.costs().estimate("nap", "cpu").unwrap()));
    let problem = executor.problem(&mut graph).unwrap();
    for device in [0, 1].map(DeviceId::new) {
        assert!(bounds.contains(&problem.cost(TaskId::new(stalled), device).unwrap()));
    }
}

#[test]
fn each_closure_is_a_type_and_saved_costs_serve_the_next_executor() {
    let build = || {
        let mut graph = Graph::new();
        graph.add(|| ());
        graph.add(|| nap(30));
        graph
    };
    let (first, mut graph) = (workers(1), build());
    (0..3).for_each(|_| _ = first.run(&mut graph).unwrap());
    assert_eq!(first.costs().estimates().count(), 2);

    let saved = serde_json::to_string(&first.costs()).unwrap();
    let second = Executor::builder().workers(1).costs(serde_json::from_str(&saved).unwrap()).build().unwrap();
    let mut graph = build();
    for (task, (_, _, learned)) in first.costs().estimates().enumerate() {
        assert!((expected_cost(&second, &mut graph, task) - learned).abs() <= 1e-6 * learned);
    }
    assert!(expected_cost(&second, &mut graph, 1) >= 0.029);
}

#[test]
fn task_types_that_are_never_seen_again_are_forgotten_and_a_regular_one_is_not() {
    let executor = workers(1);
    for request in 0..30 {
        let mut graph = Graph::new();
        graph.add(|| ()).task_type("regular");
        (0..1000).for_each(|task| _ = graph.add(|| ()).task_type(&format!("{request}.{task}")));
        executor.run(graph).unwrap();
    }
    let costs = executor.costs();
    assert!(costs.estimates().count() <= 10_000);
    let is_known = |task_type| costs.estimate(task_type, "cpu").is_some();
    assert_eq!(["regular", "29.0", "0.0"].map(is_known), [true, true, false]);
}

#[test]
fn costs_are_kept_by_device_kind() {
    let executor = with_devices([Device::cpu("main"), Device::new("disk", "io")]).build().unwrap();
    let mut graph = Graph::new();
    graph.add(|| nap(20)).task_type("load").on("io");
    executor.run(graph).unwrap();
    assert!(executor.costs().estimate("load", "io").unwrap() >= 0.019);
    assert_eq!(executor.costs().estimate("load", "cpu"), None);
}

#[test]
fn declared_costs_keep_their_proportions_at_the_learned_scale() {
    let mut model = CostModel::new();
    model.record("sort", "cpu", 4.0);
    let executor = Executor::builder().workers(1).costs(model).build().unwrap();
    let mut graph = Graph::new();
    [250, 750].into_iter().for_each(|cost| _ = graph.add(|| ()).task_type("sort").cost(ms(cost)));
    assert_eq!([0, 1].map(|task| expected_cost(&executor, &mut graph, task)), [2.0, 6.0]);
}

#[test]
fn a_graph_whose_costs_hold_is_planned_once() {
    let (executor, mut graph) = (workers(1), Graph::new());
    graph.add(|| nap(1));
    let planned: Vec<_> = (0..6).map(|_| executor.run(&mut graph).unwrap().planned).collect();
    assert_eq!(planned, [true, false, false, false, false, false]);
}

#[test]
fn a_trace_has_every_task_after_its_predecessors_and_alone_on_its_worker() {
    let executor = Executor::builder().workers(3).inline(false).build().unwrap();
    let mut rng = fastrand::Rng::with_seed(5);
    let (mut graph, mut ids) = (Graph::new(), Vec::new());
    for _ in 0..200 {
        let before = rng.choice(&ids).copied();
        ids.push(graph.add(std::thread::yield_now).name("same").after(before).id());
    }
    executor.run(&mut graph).unwrap();
    assert!(graph.trace().is_none());
    graph.set_tracing(true);
    (0..4).for_each(|_| _ = executor.run(&mut graph).unwrap());

    let mut spans = graph.trace().unwrap().spans().to_vec();
    assert!(spans.iter().map(|span| span.task).eq(ids) && spans.iter().all(|span| span.ran()));
    for (from, to, _) in executor.problem(&mut graph).unwrap().edges() {
        assert!(spans[from.index()].end <= spans[to.index()].start);
    }
    spans.sort_by(|a, b| a.worker.cmp(&b.worker).then(a.start.total_cmp(&b.start)));
    assert!(spans.windows(2).all(|pair| pair[0].worker != pair[1].worker || pair[0].end <= pair[1].start));
}
