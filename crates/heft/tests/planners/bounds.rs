//! Bounds on problems whose optimum can be worked out by hand.

use critical_path::{lower_bound, refined_bound};
use heft::{Best, Heft};
use taskgraph::{Device, Graph, Link, Machine, Options, Problem, Scheduler};

use crate::{checked, generate};

/// Items that take 8.5 s on a CPU with cores for all, then 20 s on one of four GPUs or 600 s on the CPU.
fn gpu_pipeline(items: usize, share_of_memory: f64, stages: usize) -> Problem {
    let gpus = (0..4).map(|n| Device::gpu(format!("gpu{n}")).with_cores(4).with_memory(100.0));
    let machine = [Device::cpu("cpu0").with_cores(64)].into_iter().chain(gpus).collect();
    let mut graph = Graph::new();
    for item in 0..items {
        let decode = graph.task(format!("decode{item}")).cost_on("cpu", 8.5).id();
        let mut infer = graph.task(format!("infer{item}"));
        infer.cost_on("gpu", 20.0).memory(100.0 * share_of_memory).after(decode);
        if items < 100 {
            infer.cost_on("cpu", 600.0);
        }
        (2..stages).for_each(|stage| _ = graph.task(format!("other{item}.{stage}")).cost_on("cpu", 1.0));
    }
    Problem::new(graph, machine).unwrap()
}

#[test]
fn gpus_wait_for_their_first_input_and_take_whole_tasks() {
    for (items, share, turns) in [(9, 0.6, 3.0), (9, 0.4, 2.0), (17, 0.1, 2.0), (41, 1.0, 11.0)] {
        let plan = checked(&Best, &gpu_pipeline(items, share, 2));
        assert_eq!(plan.lower_bound(), 8.5 + 20.0 * turns, "{items} items that hold {share}");
    }
}

#[test]
fn a_long_pipeline_counts_its_gpu_stage_whatever_its_period() {
    for stages in 2..8 {
        let bound = lower_bound(&gpu_pipeline(20_000, 0.6, stages));
        assert!((99_999.0..=100_008.6).contains(&bound), "{stages} stages: {bound}");
    }
}

#[test]
fn all_devices_but_the_joins_must_end_a_transfer_early() {
    let mut graph = Graph::new();
    let join = graph.task("join").cost(0.5).id();
    for item in 0..52 {
        let first = graph.task(format!("first{item}")).cost(1.0).id();
        let second = graph.task(format!("second{item}")).cost(0.0).id();
        graph.edge(first, second, 12.0);
        graph.edge(second, join, 12.0);
    }
    let problem = Problem::new(graph, Machine::identical(4).with_network(Link::new(1.0))).unwrap();
    // The join's device does 22 items, and the others 10 each.
    assert!(lower_bound(&problem) < 15.0);
    assert_eq!(refined_bound(&problem, lower_bound(&problem), 30.0, &Options::new()), 22.5);
}

#[test]
fn refining_from_a_poor_plan_never_passes_a_good_one() {
    for seed in 0..60 {
        let problem = generate::problem(seed, 8 + seed as usize, 5);
        let Ok(heft) = Heft.plan(&problem) else { continue };
        let bound = refined_bound(&problem, lower_bound(&problem), heft.makespan(), &Options::new());
        assert!(bound <= checked(&Best, &problem).makespan() * (1.0 + 1e-9), "seed {seed}");
    }
}
