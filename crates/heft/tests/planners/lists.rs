use critical_path::lower_bound;
use heft::{Cpop, Heft, Ranks, Replan, Simple};
use taskgraph::{Device, Graph, Machine, Problem, Scheduler, TaskId};

use crate::{ALL, LISTS, at, checked, generate, linear_scan};

fn assert_same_as_linear_scan(seed: u64, tasks: usize, devices: usize) {
    let problem = generate::problem(seed, tasks, devices);
    let placements = Heft.plan(&problem).ok().map(|plan| plan.placements().to_vec());
    assert!(placements == linear_scan::heft(&problem), "seed {seed}");
}

#[test]
fn heft_gives_the_linear_scans_plans() {
    (0..4000).for_each(|seed| assert_same_as_linear_scan(seed, 1 + seed as usize % 40, 5));
}

#[test]
fn heft_gives_the_linear_scans_plans_when_its_index_is_deep() {
    (0..48).for_each(|seed| assert_same_as_linear_scan(seed, 1800, 3));
}

#[test]
fn ranks_follow_their_definition() {
    for seed in 0..200 {
        let problem = generate::problem(seed, 30, 5);
        let ranks = Ranks::new(&problem);
        for (task, expected) in problem.tasks().zip(linear_scan::ranks(&problem)) {
            assert!((ranks.rank(task) - expected).abs() <= expected * 1e-12, "seed {seed}");
        }
    }
}

#[test]
fn every_list_schedule_is_valid_and_no_shorter_than_the_bound() {
    for seed in 0..800 {
        let problem = generate::problem(seed, 1 + seed as usize % 120, 6);
        let bound = lower_bound(&problem);
        for plan in LISTS.iter().filter_map(|scheduler| scheduler.plan(&problem).ok()) {
            assert_eq!(plan.with_lower_bound(bound).violations(&problem), [], "seed {seed}");
        }
    }
}

#[test]
fn an_empty_graph_has_an_empty_plan() {
    let problem = Problem::new(Graph::new(), Machine::identical(2)).unwrap();
    ALL.iter().for_each(|&scheduler| assert_eq!(checked(scheduler, &problem).makespan(), 0.0));
}

#[test]
fn ranks_that_differ_by_rounding_tie() {
    let mut graph = Graph::new();
    let first = graph.task("first").cost(0.3).id();
    graph.task("second").cost(0.1 + 0.2);
    assert_eq!(Ranks::new(&Problem::new(graph, Machine::identical(1)).unwrap()).order()[0], first);
}

#[test]
fn cpop_splits_a_chain_that_no_device_can_run_whole() {
    let mut graph = Graph::new();
    graph.task("a").cost_on("d1", 1.0);
    graph.task("b").cost_on("d0", 2.0).after("a");
    assert_eq!(checked(&Cpop, &Problem::new(graph, Machine::identical(2)).unwrap()).makespan(), 3.0);
}

#[test]
fn simple_takes_the_device_that_is_free_first_however_slow() {
    let machine = Machine::new()
        .with_device(Device::cpu("fast").with_cores(2))
        .with_device(Device::cpu("slow").with_speed(0.1));
    let mut graph = Graph::new();
    ["a", "b", "c", "d"].iter().for_each(|name| _ = graph.task(name));
    let problem = Problem::new(graph, machine).unwrap();
    let plan = checked(&Simple, &problem);
    assert_eq!(["a", "b", "c", "d"].map(|task| at(&problem, &plan, task).end), [1.0, 1.0, 10.0, 2.0]);
}

/// Three layers of tasks that differ in cores and memory, on two devices with this many cores.
fn mixed_tasks(seed: u64, tasks: usize, cores: u32) -> Problem {
    let (mut rng, mut graph) = (fastrand::Rng::with_seed(seed), Graph::new());
    for index in 0..tasks {
        let mut task = graph.task(format!("t{index}"));
        task.cost(1.0 + 99.0 * rng.f64().powi(2)).cores(1 << rng.u32(..4)).memory(rng.u32(..6400).into());
        if let Some(before) = index.checked_sub(tasks / 3) {
            task.after(TaskId::new(rng.usize(..=before)));
        }
    }
    let device = |name| Device::cpu(name).with_cores(cores).with_memory(1000.0 * f64::from(cores));
    Problem::new(graph, ["a", "b"].map(device).into_iter().collect()).unwrap()
}

#[test]
fn heft_gives_the_linear_scans_plans_when_tasks_span_whole_subtrees() {
    for (seed, cores) in [(0, 100), (1, 400), (2, 1500), (3, 3000)] {
        let problem = mixed_tasks(seed, 4000, cores);
        assert!(
            Some(checked(&Heft, &problem).placements()) == linear_scan::heft(&problem).as_deref(),
            "{cores} cores"
        );
    }
}

#[test]
fn a_bounded_search_for_gaps_gives_a_valid_plan_close_to_the_exact_one() {
    let problem = mixed_tasks(0, 150_000, 16);
    let (exact, bounded) = (checked(&Heft, &problem), Replan::new(&problem).plan().unwrap());
    bounded.validate(&problem).unwrap();
    assert!(bounded != exact, "the search never gave up on a gap");
    assert!(bounded.makespan() < exact.makespan() * 1.03, "{} and {}", bounded.makespan(), exact.makespan());
}
