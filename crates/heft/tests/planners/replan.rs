use heft::{Heft, Replan};
use taskgraph::{Device, DeviceId, Graph, Machine, Placement, Problem, Scheduler, TaskId};

use crate::generate;

const CPU: DeviceId = DeviceId::new(0);
const GPU: DeviceId = DeviceId::new(1);

fn cpu_and_gpu(graph: Graph) -> Problem {
    let cpu = Device::cpu("cpu0").with_cores(2).with_memory(8.0);
    Problem::new(graph, [cpu, Device::gpu("gpu0").with_host("cpu0")].into_iter().collect()).unwrap()
}

#[test]
fn with_nothing_placed_a_small_replan_is_hefts_plan() {
    for seed in 0..500 {
        let problem = generate::problem(seed, 1 + seed as usize % 30, 5);
        assert_eq!(Replan::new(&problem).plan(), Heft.plan(&problem), "seed {seed}");
    }
}

#[test]
fn the_start_of_a_valid_plan_stays_and_the_whole_is_valid() {
    let mut planned = 0;
    for seed in 0..300 {
        let problem = generate::problem(seed, if seed % 20 == 0 { 3000 } else { 60 }, 4);
        let Ok(old) = heft::Peft.plan(&problem) else { continue };
        let now = old.makespan() * 0.3;
        let started = |task: TaskId| old[task].start < now;
        let replan =
            problem.devices().fold(Replan::new(&problem), |replan, device| replan.busy_until(device, now));
        let replan = problem.tasks().filter(|&task| started(task)).fold(replan, |replan, task| {
            replan.placed(task, old[task].device, old[task].start, old[task].end)
        });
        let Ok(new) = replan.plan() else { continue };
        assert_eq!(new.violations(&problem), [], "seed {seed}");
        let obeys = |task| if started(task) { new[task] == old[task] } else { new[task].start >= now };
        assert!(problem.tasks().all(obeys), "seed {seed}");
        planned += 1;
    }
    assert!(planned > 200);
}

#[test]
fn tasks_wait_until_an_overfull_device_has_room() {
    let mut graph = Graph::new();
    let [a, b, c, next] =
        ["a", "b", "c", "next"].map(|name| graph.task(name).cost_on("cpu", 1.0).memory(4.0).id());
    let problem = cpu_and_gpu(graph);
    let replan =
        Replan::new(&problem).placed(a, CPU, -3.0, 2.0).placed(b, CPU, 0.0, 5.0).placed(c, CPU, 0.0, 7.0);
    let plan = replan.plan().unwrap();
    assert_eq!((plan[a], plan[next].start), (Placement::new(CPU, -3.0, 2.0), 5.0));
}

#[test]
fn a_placed_task_holds_its_host_and_a_busy_host_delays_its_guest() {
    let mut graph = Graph::new();
    let on_gpu = graph.task("on_gpu").cost_on("gpu", 1.0).host_cores(2).id();
    let on_cpu = graph.task("on_cpu").cost_on("cpu", 1.0).id();
    let problem = cpu_and_gpu(graph);
    assert_eq!(Replan::new(&problem).placed(on_gpu, GPU, 0.0, 3.0).plan().unwrap()[on_cpu].start, 3.0);
    assert_eq!(Replan::new(&problem).busy_until(CPU, 2.0).plan().unwrap()[on_gpu].start, 2.0);
}

#[test]
fn work_that_follows_a_task_puts_it_and_its_predecessors_first() {
    let mut graph = Graph::new();
    let long = graph.task("long").cost(5.0).id();
    graph.task("first").cost(1.0);
    let second = graph.task("second").cost(1.0).after("first").id();
    let problem = Problem::new(graph, Machine::identical(1)).unwrap();
    assert_eq!(Replan::new(&problem).followed_by(second, 2.0).plan().unwrap()[long].start, 0.0);
    let plan = Replan::new(&problem).followed_by(second, 4.5).plan().unwrap();
    assert_eq!((plan[long].start, plan.makespan()), (2.0, 7.0));
}

#[test]
fn times_that_make_no_sense_are_errors() {
    let mut graph = Graph::new();
    let task = graph.task("a").id();
    let problem = cpu_and_gpu(graph);
    let reason = |replan: Replan<'_>| replan.plan().unwrap_err().reason().to_owned();
    let replan = || Replan::new(&problem);
    assert_eq!(reason(replan().placed(task, CPU, 2.0, 1.0)), "task `a` cannot run from 2 to 1");
    assert_eq!(reason(replan().busy_until(GPU, f64::NAN)), "device `gpu0` cannot be busy until NaN");
    assert_eq!(
        reason(replan().followed_by(task, f64::INFINITY)),
        "task `a` cannot be followed by inf s of work"
    );
}

#[test]
fn retiming_keeps_the_devices_of_a_plan_and_is_valid() {
    let mut planned = 0;
    for seed in 0..300 {
        let problem = generate::problem(seed, 40, 4);
        let Ok(old) = heft::Peft.plan(&problem) else { continue };
        let Ok(new) = Replan::new(&problem).retime(&old) else { continue };
        assert_eq!(new.violations(&problem), [], "seed {seed}");
        if problem.tasks().all(|task| problem.needs(task, CPU).resident == 0.0) {
            assert!(problem.tasks().all(|task| new[task].device == old[task].device), "seed {seed}");
            assert!(new.makespan() <= old.makespan() * (1.0 + 1e-9), "seed {seed}");
            planned += 1;
        }
    }
    assert!(planned > 50, "{planned}");
}

#[test]
fn retiming_moves_a_task_that_cannot_stay_and_refuses_another_problems_plan() {
    let mut graph = Graph::new();
    let task = graph.task("task").cost_on("cpu", 1.0).id();
    let problem = cpu_and_gpu(graph);
    let former = taskgraph::Plan::new("former", vec![Placement::new(GPU, 5.0, 6.0)]);
    assert_eq!(Replan::new(&problem).retime(&former).unwrap()[task], Placement::new(CPU, 0.0, 1.0));
    assert!(Replan::new(&problem).retime(&taskgraph::Plan::new("empty", Vec::new())).is_err());
}
