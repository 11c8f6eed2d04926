//! Ranges of cores, tasks of no cores, and named limits.

use critical_path::{CriticalPath, lower_bound};
use fastrand::Rng;
use heft::{Best, Chain, Heft, Replan, Wait};
use taskgraph::{Device, DeviceId, Graph, Machine, Plan, Problem, Scheduler, TaskId};

use crate::{ALL, at, brute_force, checked, generate};

fn on(device: Device, describe: impl FnOnce(&mut Graph)) -> Problem {
    let mut graph = Graph::new();
    describe(&mut graph);
    Problem::new(graph, Machine::new().with_device(device)).unwrap()
}

fn cpu(cores: u32) -> Device {
    Device::cpu("cpu").with_cores(cores)
}

fn auto(graph: &mut Graph, name: impl AsRef<str>, cost: f64) -> TaskId {
    graph.task(name).cost(cost).cores_between(1, u32::MAX).serial(0.1).id()
}

fn cores(problem: &Problem, plan: &Plan) -> Vec<u32> {
    problem.tasks().map(|task| plan.needs(problem, task).cores).collect()
}

/// A random problem whose first few tasks have ranges of cores.
fn with_ranges(seed: u64, tasks: usize, most_devices: usize, ranges: usize) -> Problem {
    let (mut rng, plain) = (Rng::with_seed(seed), generate::problem(seed, tasks, most_devices));
    let mut graph = plain.to_graph();
    for task in plain.tasks().take(ranges) {
        let (max, serial) = ([2, 3, u32::MAX][rng.usize(..3)], [0.0, 0.1, 0.5, 1.0][rng.usize(..4)]);
        graph.edit(task).cores_between(1, max).serial(serial).memory_per_core(rng.u32(..2).into());
    }
    Problem::new(graph, plain.machine().clone()).unwrap_or(plain)
}

/// The problem with one count in place of each range; `None` if some count is outside it, or fits nowhere.
fn pinned(problem: &Problem, cores: impl Fn(TaskId) -> u32) -> Option<Problem> {
    let mut graph = problem.to_graph();
    for task in problem.tasks() {
        if let Some(scaling) = problem.scaling(task) {
            (cores(task) <= scaling.max).then_some(())?;
            graph.edit(task).cores_between(cores(task), cores(task));
        }
    }
    Problem::new(graph, problem.machine().clone()).ok()
}

#[test]
fn six_tasks_behind_a_limit_take_turns_and_the_chain_says_so() {
    for (units, makespan) in [(1, 6.0), (4, 2.0)] {
        let problem = on(cpu(8), |graph| {
            graph.resource("db", units);
            (0..6).for_each(|task| _ = graph.task(task.to_string()).holds("db", 1));
        });
        assert_eq!(lower_bound(&problem), makespan);
        for scheduler in ALL {
            let plan = checked(scheduler, &problem);
            assert_eq!(plan.makespan(), makespan);
            let db = problem.resources().next().unwrap();
            assert_eq!(Chain::new(&problem, &plan).steps()[1].wait, Wait::Resource(db));
        }
    }
}

#[test]
fn tasks_of_no_cores_run_beside_any_others() {
    let problem = on(cpu(1), |graph| {
        graph.task("work").cost(2.0);
        (0..5).for_each(|task| _ = graph.task(task.to_string()).cores(0));
    });
    ALL.iter().for_each(|&scheduler| assert_eq!(checked(scheduler, &problem).makespan(), 2.0));
}

#[test]
fn cores_are_few_while_there_is_much_to_do_and_many_at_the_end() {
    let problem = on(cpu(16), |graph| {
        let merge = auto(graph, "merge", 10.0);
        for item in 0..36 {
            let item = auto(graph, item.to_string(), 10.0);
            graph.edge(item, merge, 0.0);
        }
    });
    let plan = checked(&Heft, &problem);
    assert_eq!(cores(&problem, &plan), [[16].as_slice(), &[1; 32], &[4; 4]].concat());
    assert!(checked(&Best, &problem).makespan() <= plan.makespan());
}

#[test]
fn the_critical_path_gets_the_cores_that_it_needs_and_no_more() {
    let problem = on(cpu(16), |graph| {
        auto(graph, "long", 100.0);
        graph.task("waits").cost(5.0).cores_between(1, 8).serial(1.0);
        (0..400).for_each(|task| _ = auto(graph, task.to_string(), 1.0));
    });
    let plan = checked(&Heft, &problem);
    assert_eq!((at(&problem, &plan, "long").cores(), at(&problem, &plan, "waits").cores()), (Some(4), None));
    assert!(plan.makespan() <= 34.0, "{}", plan.makespan());
}

#[test]
fn tasks_that_memory_keeps_apart_share_out_the_idle_cores() {
    let problem = on(cpu(16).with_memory(100.0), |graph| {
        for task in 0..40 {
            let task = auto(graph, task.to_string(), 10.0);
            graph.edit(task).memory(20.0).memory_per_core(1.0);
        }
    });
    assert_eq!(cores(&problem, &checked(&Heft, &problem)), [4; 40]);
}

#[test]
fn a_new_plan_widens_around_running_tasks_and_new_times_keep_the_cores() {
    let problem = on(cpu(8), |graph| {
        graph.resource("db", 1).task("running").cost(50.0).cores(2).holds("db", 1);
        auto(graph, "next", 100.0);
        graph.task("query").cores(0).holds("db", 1);
    });
    let replan = || Replan::new(&problem).placed(TaskId::new(0), DeviceId::new(0), 0.0, 50.0);
    let plan = replan().plan().unwrap();
    plan.validate(&problem).unwrap();
    assert_eq!(at(&problem, &plan, "query").start, 50.0);
    assert!(at(&problem, &plan, "next").end <= 50.0);
    assert_eq!(replan().retime(&plan).unwrap(), plan);
}

#[test]
fn every_planner_is_valid_with_ranges_and_no_worse_than_with_the_fewest_cores() {
    for seed in 0..60 {
        let problem = with_ranges(seed, 40, 4, 40);
        let Ok(narrow) = Heft.plan(&pinned(&problem, |_| 1).unwrap()) else { continue };
        assert!(checked(&Heft, &problem).makespan() <= narrow.makespan(), "seed {seed}");
        let planners = if seed % 10 == 0 { &ALL[..] } else { &ALL[..4] };
        for plan in planners.iter().filter_map(|scheduler| scheduler.plan(&problem).ok()) {
            plan.validate(&problem).unwrap();
            plan.validate(&problem.as_planned(&plan)).unwrap();
        }
    }
}

#[test]
fn small_problems_get_the_best_cores_and_a_true_bound() {
    let mut widened = 0;
    for seed in 0..150 {
        let problem = with_ranges(seed, 2 + seed as usize % 3, 2, 3);
        let choices = (0..4_u32.pow(3))
            .map(|choice| move |task: TaskId| 1 + choice / 4_u32.pow(task.index() as u32) % 4);
        let pinned = choices.filter_map(|cores| pinned(&problem, cores));
        let optima: Vec<_> = pinned.map(|pinned| brute_force::optimum(&pinned)).collect();
        let optimum = optima.iter().copied().fold(f64::INFINITY, f64::min);
        let (path, bound) = (CriticalPath::new(&problem).length(), lower_bound(&problem));
        assert!(path <= bound * (1.0 + 1e-9) && bound <= optimum * (1.0 + 1e-9), "seed {seed}");
        if seed % 5 == 0 && optimum.is_finite() {
            let makespan = checked(&Best, &problem).makespan();
            assert!(makespan <= optimum * (1.0 + 1e-9), "seed {seed}: {makespan} {optimum}");
            widened += u32::from(optimum < optima[0]);
        }
    }
    assert!(widened >= 5, "more cores helped only {widened} times");
}
