use taskgraph::{Device, Graph, Machine, Placement, Scheduler};

use super::*;
use crate::rehearsal::Rehearsal;
use crate::replan::{Hints, Running, around, improve};

fn plan_around(problem: &Problem, running: &Running, hints: &Hints) -> Plan {
    improve(problem, around(problem, running).plan().unwrap(), running, hints)
}

/// Follows a plan on a simulated clock, with tasks taking `actual` times their cost.
fn simulate(problem: &Problem, plan: Plan, informed: bool, actual: impl Fn(TaskId) -> f64) -> Plan {
    let dispatcher = Dispatcher::new(problem.clone(), plan, 0.0, informed);
    Rehearsal::new(dispatcher, &[], &|task, cost| cost * actual(task)).into_plan().expect("every task runs")
}

fn cpu(cores: u32) -> Machine {
    Machine::new().with_device(Device::cpu("cpu0").with_cores(cores).with_memory(16.0))
}

fn with_gpus(machine: Machine, count: usize) -> Machine {
    let gpu =
        |k| Device::gpu(format!("gpu{k}")).with_cores(4).with_memory(8.0 * (k + 1) as f64).with_host("cpu0");
    (0..count).map(gpu).fold(machine, Machine::with_device)
}

/// A plan from `(device, start)` pairs.
fn planned(problem: &Problem, starts: &[(usize, f64)]) -> Plan {
    let place = |(task, &(device, start))| {
        let device = DeviceId::new(device);
        Placement::new(device, start, start + problem.cost(task, device).unwrap())
    };
    Plan::new("by hand", problem.tasks().zip(starts).map(place).collect())
}

fn starts(plan: &Plan) -> Vec<f64> {
    plan.placements().iter().map(|placed| placed.start).collect()
}

#[test]
fn nothing_is_overbooked_and_every_task_runs_however_wrong_the_costs() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let errors: Vec<_> = (0..40).map(|_| (4.0 * random.f64() - 2.0).exp()).collect();
        let machine = with_gpus(cpu(random.u32(4..9)), random.usize(0..3));
        let problem = |scale: &dyn Fn(usize) -> f64| {
            let mut graph = Graph::new();
            graph.resource("db", 2);
            let mut random = random.clone();
            for index in 0..errors.len() {
                let mut task = graph.task(index.to_string());
                task.cost_on("cpu", (0.1 + random.f64()) * scale(index)).cores(random.u32(1..5));
                task.memory(random.u32(0..9).into())
                    .host_cores(random.u32(0..3))
                    .host_memory(random.u32(0..5).into());
                if random.bool() {
                    task.cost_on("gpu", (0.01 + random.f64()) * scale(index));
                }
                if random.bool() {
                    task.exclusive_on("gpu");
                }
                match random.u8(..6) {
                    0 => task.cores_between(random.u32(1..3), random.u32(2..9)).serial(random.f64()),
                    1 => task.cores(0),
                    _ => &mut task,
                };
                task.holds("db", random.u32(..8).saturating_sub(5));
                for before in (0..index).filter(|_| random.u32(0..20) == 0) {
                    task.after(TaskId::new(before));
                }
            }
            Problem::new(graph, machine.clone()).unwrap()
        };
        let believed = problem(&|_| 1.0);
        let real = problem(&|task| errors[task]);
        let run = simulate(&believed, heft::Heft.plan(&believed).unwrap(), seed % 2 == 0, |task| {
            errors[task.index()]
        });
        run.validate(&real).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
    }
}

#[test]
fn a_device_waits_for_its_next_task_only_if_the_costs_are_known() {
    let mut graph = Graph::new();
    graph.task("feed").cost_on("d1", 1.0);
    graph.task("urgent").cost_on("d0", 1.0).after("feed");
    graph.task("filler").cost_on("d0", 5.0);
    let problem = Problem::new(graph, Machine::identical(2)).unwrap();
    let plan = planned(&problem, &[(1, 0.0), (0, 1.0), (0, 2.0)]);
    assert_eq!(starts(&simulate(&problem, plan.clone(), true, |_| 1.0)), [0.0, 1.0, 2.0]);
    assert_eq!(starts(&simulate(&problem, plan, false, |_| 1.0)), [0.0, 5.0, 0.0]);
}

#[test]
fn a_small_task_overtakes_a_wide_one_only_if_that_costs_it_nothing() {
    let mut graph = Graph::new();
    for (name, cores, cost) in [("first", 1, 3.0), ("wide", 2, 1.0), ("long", 1, 5.0), ("short", 1, 2.0)] {
        graph.task(name).cores(cores).cost(cost);
    }
    let problem = Problem::new(graph, cpu(2)).unwrap();
    let plan = planned(&problem, &[(0, 0.0), (0, 3.0), (0, 4.0), (0, 4.0)]);
    assert_eq!(starts(&simulate(&problem, plan, true, |_| 1.0)), [0.0, 3.0, 4.0, 0.0]);
}

#[test]
fn a_limit_waits_for_its_next_task_only_if_the_costs_are_known() {
    let mut graph = Graph::new();
    graph.resource("db", 1);
    graph.task("feed").cost(1.0);
    graph.task("urgent").cost(1.0).holds("db", 1).after("feed");
    graph.task("filler").cost(5.0).holds("db", 1);
    let problem = Problem::new(graph, cpu(4)).unwrap();
    let plan = planned(&problem, &[(0, 0.0), (0, 1.0), (0, 2.0)]);
    assert_eq!(starts(&simulate(&problem, plan.clone(), true, |_| 1.0)), [0.0, 1.0, 2.0]);
    assert_eq!(starts(&simulate(&problem, plan, false, |_| 1.0)), [0.0, 5.0, 0.0]);
}

#[test]
fn a_task_starts_on_fewer_cores_than_planned_only_if_it_ends_sooner_that_way() {
    let start_and_cores = |other_cost: f64| {
        let mut graph = Graph::new();
        graph.task("other").cost(other_cost);
        let wide = graph.task("wide").cost(12.0).cores_between(1, 4).id();
        let problem = Problem::new(graph, cpu(4)).unwrap();
        let at = |start, end| Placement::new(DeviceId::new(0), start, end);
        let placements = vec![at(0.0, other_cost), at(other_cost, other_cost + 3.0).with_cores(4)];
        let run = simulate(&problem, Plan::new("by hand", placements), true, |_| 1.0);
        run.validate(&problem).unwrap();
        (run[wide].start, run[wide].cores())
    };
    assert_eq!([0.5, 2.0].map(start_and_cores), [(0.5, Some(4)), (0.0, Some(3))]);
}

#[test]
fn an_idle_gpu_takes_over_from_a_late_twin_but_a_slow_cpu_does_not() {
    let mut graph = Graph::new();
    for index in 0..8 {
        graph.task(index.to_string()).cost_on("gpu", 1.0).cost_on("cpu", 50.0).exclusive_on("gpu");
    }
    let problem = Problem::new(graph, with_gpus(cpu(4), 2)).unwrap();
    let run = simulate(&problem, heft::Heft.plan(&problem).unwrap(), true, |task| {
        if task.index() == 0 { 7.0 } else { 1.0 }
    });
    assert_eq!(run.makespan(), 7.0);
}

#[test]
fn a_new_plan_starts_with_what_is_already_running() {
    let mut graph = Graph::new();
    graph.task("long").cost_on("cpu", 9.0);
    let running = graph.task("running").cost_on("cpu0", 1.0).id();
    let problem = Problem::new(graph, cpu(1)).unwrap();
    let plan = plan_around(&problem, &[(running, DeviceId::new(0))], &Hints::default());
    assert_eq!((starts(&plan), plan.makespan()), (vec![1.0, 0.0], 10.0));
}

#[test]
fn gpus_do_not_wait_for_the_whole_first_stage() {
    let mut graph = Graph::new();
    for video in 0..200 {
        let decode = graph.task(format!("decode{video}")).cost_on("cpu", 40.0).cores(4).id();
        let mut infer = graph.task(format!("infer{video}"));
        infer.cost_on("gpu", 20.0).exclusive_on("gpu").host_cores(1).after(decode);
    }
    let problem = Problem::new(graph, with_gpus(cpu(32), 2)).unwrap();
    let plain = heft::Heft.plan(&problem).unwrap();
    let run = simulate(&problem, improve(&problem, plain.clone(), &[], &Hints::default()), true, |_| 1.0);
    assert_eq!((plain.makespan(), run.makespan()), (3000.0, 40.0 + 100.0 * 20.0));
}

#[test]
fn a_limit_is_never_passed_and_tasks_without_cores_leave_them_to_others() {
    let mut graph = Graph::new();
    graph.resource("net", 3);
    for index in 0..12 {
        let fetch = graph.task(format!("fetch{index}")).cores(0).holds("net", 1).id();
        graph.task(format!("use{index}")).cost(0.25).after(fetch);
    }
    let problem = Problem::new(graph, cpu(1)).unwrap();
    let plan = simulate(&problem, plan_around(&problem, &[], &Hints::default()), true, |_| 1.0);
    let fetches: Vec<_> = starts(&plan).into_iter().step_by(2).collect();
    assert!(fetches.iter().all(|start| fetches.iter().filter(|&other| other == start).count() == 3));
    assert_eq!(plan.makespan(), 4.0 + 3.0 * 0.25);
}

#[test]
fn temporary_files_are_read_before_more_are_made_if_that_costs_no_time() {
    let mut graph = Graph::new();
    let mut hints = Hints::default();
    for index in 0..100 {
        let map = graph.task(format!("map{index}")).cost(3.0 + f64::from(index % 5)).id();
        hints.temp_readers.insert(graph.task(format!("call{index}")).cost(2.0).after(map).id(), 0);
    }
    let problem = Problem::new(graph, cpu(4)).unwrap();
    let most_files = |plan: &Plan| {
        let lives: Vec<_> = plan.placements().chunks(2).map(|pair| pair[0].start..pair[1].end).collect();
        lives.iter().map(|a| lives.iter().filter(|b| b.contains(&a.start)).count()).max().unwrap()
    };
    let plain = heft::Heft.plan(&problem).unwrap();
    let plan = improve(&problem, plain.clone(), &[], &hints);
    plan.validate(&problem).unwrap();
    assert!(plan.makespan() <= 1.01 * plain.makespan());
    assert_eq!(most_files(&plain), 100);
    assert!(most_files(&plan) <= 12, "{}", most_files(&plan));
}

#[test]
fn temporary_files_stay_few_when_a_long_task_gathers_each_group_of_them() {
    // In the first, `call` is still a guess.
    for (map, call, cores, most) in [(0.07, 1.0, 2, 30), (60.0, 3000.0, 2, 80), (60.0, 300.0, 8, 140)] {
        let mut graph = Graph::new();
        let mut hints = Hints::default();
        for group in 0..20 {
            let gatherer = graph.task(format!("call{group}")).cost(call).id();
            for sample in 0..10 {
                let maker = graph.task(format!("map{group}-{sample}")).cost(map).id();
                graph.edge(maker, gatherer, 0.0);
            }
            hints.temp_readers.insert(gatherer, 0);
        }
        let problem = Problem::new(graph, cpu(cores)).unwrap();
        let plain = heft::Heft.plan(&problem).unwrap();
        let plan = improve(&problem, plain.clone(), &[], &hints);
        let groups = plan.placements().chunks(11);
        let lives: Vec<_> =
            groups.flat_map(|group| group[1..].iter().map(|map| map.start..group[0].end)).collect();
        let files =
            lives.iter().map(|a| lives.iter().filter(|b| b.contains(&a.start)).count()).max().unwrap();
        assert!(files <= most, "{files} files with calls of {call} s");
        assert!(plan.makespan() <= (1.01 * plain.makespan()).max(plain.makespan() + 1.0));
    }
}

#[test]
fn an_idle_device_leaves_a_task_whose_output_would_take_too_long_to_send_back() {
    let device_of_queued = |bytes: f64| {
        let mut graph = Graph::new();
        graph.task("first").cost_on("d0", 5.0);
        let queued = graph.task("queued").cost(1.0).id();
        graph.task("reader").cost_on("d0", 1.0);
        graph.edge(queued, "reader", bytes);
        let machine = Machine::identical(2).with_network(taskgraph::Link::new(1.0));
        let problem = Problem::new(graph, machine).unwrap();
        let plan = planned(&problem, &[(0, 0.0), (0, 5.0), (0, 6.0)]);
        simulate(&problem, plan, true, |_| 1.0)[queued].device.index()
    };
    assert_eq!([1.0, 100.0].map(device_of_queued), [1, 0]);
}
