use std::sync::atomic::{AtomicU32, Ordering};

use heft::{Best, Heft};
use taskgraph::{Device, Graph, Link, Machine, Options, Problem, Scheduler, TaskId};

use crate::{LISTS, checked, generate};

#[test]
fn the_search_is_valid_and_no_worse_than_any_list_scheduler() {
    let mut improved = 0;
    for seed in 0..24 {
        let problem = generate::problem(seed, 10 + 5 * seed as usize, 5);
        let lists = LISTS.iter().filter_map(|scheduler| scheduler.plan(&problem).ok());
        let Some(shortest) = lists.map(|plan| plan.makespan()).reduce(f64::min) else { continue };
        let makespan = checked(&Best, &problem).makespan();
        assert!(makespan <= shortest, "seed {seed}");
        improved += u32::from(makespan < shortest);
    }
    assert!(improved >= 12, "only {improved} plans were improved");
}

/// 600 tasks of 1 s in layers of ten, whose transfers take 100 s on the network.
fn talkative(machine: Machine) -> Problem {
    let (mut rng, mut graph) = (fastrand::Rng::with_seed(1), Graph::new());
    (0..600).for_each(|task| _ = graph.task(format!("t{task}")));
    for task in (10..600).flat_map(|task| [task; 3]) {
        graph.edge(TaskId::new(task / 10 * 10 - rng.usize(1..=10)), TaskId::new(task), 100.0);
    }
    Problem::new(graph, machine.with_network(Link::new(1.0))).unwrap()
}

#[test]
fn dear_transfers_give_a_plan_no_longer_than_one_device_or_one_well_linked_pair_would() {
    assert!(checked(&Best, &talkative(Machine::identical(8))).makespan() <= 600.0);
    let pairs = (0..4).fold(Machine::identical(8), |machine, first| {
        machine.with_link(format!("d{first}"), format!("d{}", first + 4), Link::new(1e6))
    });
    assert!(checked(&Best, &talkative(pairs)).makespan() < 330.0);
}

#[test]
fn the_plan_does_not_depend_on_the_threads() {
    for (seed, tasks) in [(1, 19), (2, 30), (3, 60), (4, 60), (5, 1500)] {
        let problem = generate::problem(seed, tasks, 4);
        let [one, many] =
            [1, 5].map(|threads| Best.schedule(&problem, &Options::new().with_seed(7).with_threads(threads)));
        assert_eq!(one, many, "seed {seed}");
    }
}

#[test]
fn a_huge_problem_gets_the_same_second_schedule_on_any_number_of_threads() {
    let (mut rng, mut graph) = (fastrand::Rng::with_seed(3), Graph::new());
    for task in 0..260_000 {
        let mut task = graph.task(task.to_string());
        for device in ["d0", "d1", "d2", "d3"] {
            task.cost_on(device, 1.0 + 9.0 * rng.f64());
        }
    }
    let problem = Problem::new(graph, Machine::identical(4)).unwrap();
    let [one, two] =
        [1, 2].map(|threads| Best.schedule(&problem, &Options::new().with_threads(threads)).unwrap());
    assert!(one == two);
    let heft = Heft.plan(&problem).unwrap().makespan();
    assert!(one.makespan() < 0.98 * heft, "{} against {heft}", one.makespan());
}

#[test]
fn stopping_at_any_point_leaves_a_valid_plan_and_a_true_bound() {
    for seed in 0..40 {
        let problem = generate::problem(seed, if seed % 2 == 0 { 14 } else { 60 }, 4);
        let Ok(heft) = Heft.plan(&problem) else { continue };
        let plans = [0, 5, 50, 500, 2000].map(|polls| {
            let count = AtomicU32::new(0);
            let stop = || count.fetch_add(1, Ordering::Relaxed) >= polls;
            Best.schedule(&problem, &Options::new().until(&stop)).unwrap()
        });
        for plan in &plans {
            plan.validate(&problem).unwrap();
            assert!(plan.makespan() <= heft.makespan(), "seed {seed}");
            assert!(
                plans.iter().all(|other| plan.lower_bound() <= other.makespan() * (1.0 + 1e-9)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn an_open_ended_search_ends_at_a_proof() {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    let late = || std::time::Instant::now() > deadline;
    let plan = Best.schedule(&crate::golden::paper(), &Options::new().until(&late)).unwrap();
    assert_eq!((plan.makespan(), plan.is_optimal(), late()), (73.0, true, false));
}

/// A flexible job shop that is cut from a plan with no idle time, so its optimum is that plan's length.
fn job_shop(seed: u64, machines: usize, length: u32) -> Problem {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut pieces = Vec::new();
    for machine in 0..machines {
        let mut start = 0;
        while start < length {
            let end = length.min(start + rng.u32(10..100));
            pieces.push((start, end, machine));
            start = end;
        }
    }
    pieces.sort_unstable();
    let (mut graph, mut jobs) = (Graph::new(), Vec::<(u32, TaskId)>::new());
    for (number, (start, end, machine)) in pieces.into_iter().enumerate() {
        let mut task = graph.task(format!("t{number}"));
        let other = (machine + rng.usize(1..machines)) % machines;
        task.cost_on(&format!("d{machine}"), (end - start).into());
        task.cost_on(&format!("d{other}"), (end - start + rng.u32(..30)).into());
        rng.shuffle(&mut jobs);
        if let Some(job) =
            jobs.iter().position(|&(free, _)| free <= start).filter(|_| jobs.len() >= 2 * machines)
        {
            task.after(jobs.swap_remove(job).1);
        }
        jobs.push((end, task.id()));
    }
    Problem::new(graph, Machine::identical(machines)).unwrap()
}

#[test]
fn job_shops_come_within_two_percent_of_their_planted_optimum() {
    for seed in 0..3 {
        let problem = job_shop(seed, 8, 1000);
        assert!(checked(&Heft, &problem).makespan() > 1050.0, "seed {seed}: too easy");
        let plan = checked(&Best, &problem);
        assert!(
            plan.lower_bound() <= 1000.0 && plan.makespan() <= 1020.0,
            "seed {seed}: {}",
            plan.makespan()
        );
    }
}

/// Items that pass through these devices, between one task that splits them and one that merges them.
fn line(seed: u64, machine: Machine, route: &[&str], transfer: f64) -> Problem {
    let (mut rng, mut graph) = (fastrand::Rng::with_seed(seed), Graph::new());
    let [split, merge] = ["split", "merge"].map(|name| graph.task(name).cost_on(route[0], 1.0).id());
    for item in 0..30 {
        let mut last = split;
        for (step, device) in route.iter().enumerate() {
            let task = graph.task(format!("{item}.{step}")).cost_on(device, 100.0 * rng.f64()).id();
            graph.edge(std::mem::replace(&mut last, task), task, transfer);
        }
        graph.edge(last, merge, 0.0);
    }
    Problem::new(graph, machine.with_network(Link::new(if transfer > 0.0 { 1.0 } else { f64::INFINITY })))
        .unwrap()
}

/// Valid, the same on any number of threads, and with its gap to the bound a small part of HEFT's.
fn closes_the_gap(problem: &Problem, part_left: f64) {
    let [plan, other] =
        [1, 3].map(|threads| Best.schedule(problem, &Options::new().with_threads(threads)).unwrap());
    plan.validate(problem).unwrap();
    assert_eq!(plan, other);
    let (heft, bound) = (checked(&Heft, problem).makespan(), plan.lower_bound());
    assert!(plan.makespan() - bound <= part_left * (heft - bound), "{bound} {} {heft}", plan.makespan());
}

#[test]
fn items_through_stages_come_close_to_the_bound_whatever_the_stages_are_made_of() {
    let kinds = ["a", "b", "c", "d"];
    let many_cores: Machine = kinds.iter().map(|&kind| Device::new(kind, kind).with_cores(3)).collect();
    let twins = (0..12).map(|number| Device::new(number.to_string(), kinds[number % 4]));
    closes_the_gap(&line(1, many_cores.clone(), &kinds, 5.0), 0.25);
    closes_the_gap(&line(2, twins.collect(), &kinds, 0.0), 0.25);
    closes_the_gap(&line(3, many_cores, &["a", "b", "c", "a"], 0.0), 0.25);
}

#[test]
fn tasks_that_differ_in_cores_memory_and_limits_come_close_to_the_bound() {
    for gpus in [0, 2] {
        let cards = (0..gpus).map(|card| Device::gpu(format!("d{}", card + 1)).with_host("d0").with_cores(3));
        let machine: Machine =
            [Device::cpu("d0").with_cores(12).with_memory(16e9)].into_iter().chain(cards).collect();
        let (mut rng, mut graph) = (fastrand::Rng::with_seed(5), Graph::new());
        graph.resource("db", 3);
        for number in 0..60 {
            let mut task = graph.task(number.to_string());
            let cost = if number % 20 == 7 { 0.0 } else { 1.0 + 9.0 * rng.f64() };
            task.cost_on(&format!("d{}", rng.usize(..=gpus)), cost)
                .cores(rng.u32(..8))
                .host_cores(rng.u32(..6));
            task.memory(7e9 * rng.f64()).holds("db", rng.u32(..4) / 2);
            if number > 20 {
                graph.edge(TaskId::new(rng.usize(..number)), TaskId::new(number), rng.f64());
            }
        }
        closes_the_gap(&Problem::new(graph, machine.with_network(Link::new(1.0))).unwrap(), 0.5);
    }
}

#[test]
fn independent_tasks_on_unlike_devices_come_close_to_the_bound() {
    let (mut rng, mut graph) = (fastrand::Rng::with_seed(2), Graph::new());
    for task in 0..100 {
        graph.task(task.to_string()).costs((0..10).map(|_| 10.0 + 90.0 * rng.f64()));
    }
    closes_the_gap(&Problem::new(graph, Machine::identical(10)).unwrap(), 0.15);
}
