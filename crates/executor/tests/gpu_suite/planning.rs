//! Where tasks go, and what is learned there.

use std::time::Duration;

use executor::Graph;

use super::places;
use crate::{add_mix, builder, machine};

const SECOND: Duration = Duration::from_secs(1);

pub fn the_plan_takes_the_faster_body_and_uses_every_gpu() {
    machine().devices(3).run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let devices = Vec::from_iter(executor.machine().devices().iter().map(|device| device.name()));
        let mut graph = Graph::new();
        let input = graph.buffer(vec![1]);
        for (cpu, gpu) in [(1, 1000)].into_iter().chain(vec![(1000, 1); devices.len() - 1]) {
            let value = graph.buffer(vec![0]);
            add_mix(&mut graph, value, input, 0).cost(cpu * SECOND).gpu_cost(gpu * SECOND);
        }
        graph.set_tracing(true);
        executor.run(&mut graph).unwrap();
        let mut places = places(&executor, &graph);
        places[1..].sort();
        assert_eq!(places, devices);
    });
}

pub fn a_task_stays_on_the_cpu_if_its_data_is_too_large_or_too_slow_to_move() {
    machine().memory(32 << 20).run_on_any_driver(|| {
        let executor = builder().gpu_memory(16 << 20).build().unwrap();
        for (words, cost) in [(5 << 20, SECOND), (3 << 20, Duration::from_micros(2))] {
            let mut graph = Graph::new();
            let (value, input) = (graph.buffer(vec![0; words]), graph.buffer(vec![1]));
            add_mix(&mut graph, value, input, 0).cost(cost).gpu_cost(Duration::ZERO);
            graph.set_tracing(true);
            executor.run(&mut graph).unwrap();
            assert_eq!(places(&executor, &graph), ["cpu"]);
        }
    });
}

pub fn gpu_tasks_reach_the_trace_and_but_for_compiling_the_cost_model() {
    machine().run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        let (value, input) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        for place in ["cpu", "gpu0", "cpu"] {
            add_mix(&mut graph, value, input, 0).task_type("mix").on(place);
        }
        graph.set_tracing(true);
        let is_learned = || executor.costs().estimates().any(|(_, kind, _)| kind != "cpu");
        for run in 0..3 {
            executor.run(&mut graph).unwrap();
            let trace = graph.trace().unwrap();
            assert!(trace.spans().iter().all(|span| span.status == taskgraph::Status::Succeeded));
            assert!(trace.spans().is_sorted_by(|before, after| before.end <= after.start), "{trace:?}");
            assert!(run > 0 || !is_learned(), "the first run compiled the kernel");
        }
        assert!(is_learned());
    });
}
