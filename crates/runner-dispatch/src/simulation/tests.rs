use heft::{Best, Heft};
use taskgraph::{Device, Link, Machine, Scheduler};

use super::*;
use crate::replan::around;

fn factors(problem: &Problem, error: f64, seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    problem.tasks().map(|_| 1.0 + error * (2.0 * random.f64() - 1.0)).collect()
}

fn two_devices() -> Machine {
    Machine::identical(2).with_network(Link::new(1.0))
}

#[test]
fn a_run_that_plans_again_is_valid_for_the_true_costs() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut graph = Graph::new();
        for index in 0..16 {
            let mut task = graph.task(index.to_string());
            let task = task.cost(10.0 + 90.0 * random.f64()).cores(random.u32(1..3)).id();
            for before in 0..index {
                if random.u32(0..6) == 0 {
                    graph.edge(TaskId::new(before), task, 50.0 * random.f64());
                }
            }
        }
        let device =
            |index| Device::cpu(format!("d{index}")).with_cores(2).with_speed(1.0 + f64::from(index));
        let machine = (0..3).map(device).collect::<Machine>().with_network(Link::new(1.0));
        let problem = Problem::new(graph, machine).unwrap();
        let factors = factors(&problem, 0.9, seed);
        let tasks = Vec::from_iter(problem.tasks());
        let truth =
            with_costs(&problem, &tasks, |task, on| Some(problem.cost(task, on)? * factors[task.index()]));
        let run = Simulation::new(&problem).unwrap().run(&factors).unwrap();
        assert_eq!(run.violations(&truth), [], "seed {seed}");
    }
}

#[test]
fn a_new_plan_knows_of_data_that_is_on_its_way() {
    let mut graph = Graph::new();
    let [source, other] = ["source", "other"].map(|name| graph.task(name).cost_on("d0", 10.0).id());
    let reader = graph.task("reader").cost(10.0).id();
    graph.edge(source, reader, 100.0);
    let problem = Problem::new(graph, two_devices()).unwrap();
    let plan = Heft.plan(&problem).unwrap();
    let mut former = Dispatcher::new(problem.clone(), plan, 0.0, true);
    let first = DeviceId::new(0);
    former.note_success(source, first, 10.0);
    former.remove(source);

    // `other` has 40 s left, and the second device is free.
    let reader_at = |now: f64| {
        let cost = |task, device| if task == other { (device == first).then_some(40.0) } else { Some(10.0) };
        let open = with_costs(&problem, &[other, reader], cost);
        let rest =
            Rest::new(open, vec![(TaskId::new(0), first)], (&former, &[Some(other), Some(reader)]), now);
        let at = around(&rest.problem, &rest.running).plan().unwrap()[TaskId::new(1)];
        (at.device.index(), at.start.round())
    };
    assert_eq!([20.0, 100.0, 200.0].map(reader_at), [(0, 40.0), (1, 10.0), (1, 0.0)]);
}

#[test]
fn a_new_plan_keeps_what_the_search_has_found() {
    // Longest first takes 70 s, and the two long tasks together 60 s.
    let mut graph = Graph::new();
    for (index, cost) in [30.0, 30.0, 20.0, 20.0, 20.0].into_iter().enumerate() {
        graph.task(index.to_string()).cost(cost);
    }
    let problem = Problem::new(graph, two_devices()).unwrap();
    let former = Dispatcher::new(problem.clone(), Best.plan(&problem).unwrap(), 0.0, true);
    let ids: Vec<_> = problem.tasks().map(Some).collect();
    let rest = Rest::new(problem.clone(), Vec::new(), (&former, &ids), 0.0);
    let lengths =
        [true, false].map(|informed| next_plan(&rest, &Hints::default(), informed).unwrap().makespan());
    assert_eq!(lengths, [60.0, 70.0]);
}

#[test]
fn a_plan_that_leaves_a_long_task_for_last_loses_to_one_as_short() {
    let mut graph = Graph::new();
    let long = graph.task("long").cost(100.0).id();
    for index in 0..300 {
        graph.task(index.to_string()).cost(1.0);
    }
    let problem = Problem::new(graph, Machine::new().with_device(Device::cpu("cpu0").with_cores(2))).unwrap();
    let mut placements = vec![Placement::new(DeviceId::new(0), 0.0, 0.0); problem.task_count()];
    placements[long.index()].start = 1.0;
    for placement in &mut placements[201..] {
        placement.start = 2.0;
    }
    let fragile = heft::Replan::new(&problem).retime(&Plan::new("fragile", placements)).unwrap();
    assert_eq!((fragile[long].start, fragile.makespan()), (100.0, 200.0));
    let chosen = crate::robust::choose(&problem, vec![fragile], &[]);
    assert_eq!((chosen[long].start, chosen.makespan()), (0.0, 200.0));
}
