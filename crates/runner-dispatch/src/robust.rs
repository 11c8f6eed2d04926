//! Choosing the plan that does best when costs are wrong.
//!
//! The shortest plan on paper often is not that one. A search packs devices to the brim, and may leave long
//! tasks for last, where nothing can make up for their errors. So each plan is rehearsed with wrong costs.

use fastrand::Rng;
use heft::Ranks;
use taskgraph::{Plan, Problem, TaskId};

use super::rehearsal::{AS_PLANNED, Rehearsal};
use super::replan::{Running, around, shortest};
use crate::dispatcher::Dispatcher;

/// In a rehearsal, each task is off by up to this share. With less, plans that are fragile win; with more,
/// plans that waste time when the costs are right.
const ERROR: f64 = 0.2;
/// How many sets of errors are drawn. Each is also tried with its signs turned, so that no task is long in
/// all. More choose better, and take longer in proportion.
const DRAWS: u64 = 2;
/// The most [`work`] for which plans are rehearsed: about a tenth of a second in all.
const MOST_WORK: usize = 100_000;

/// How long tasks with ranges may be, as a share of the plan, and how busy their cores must stay to get them there.
const WIDENINGS: [(f64, f64); 2] = [(0.3, 0.85), (0.15, 0.75)];

/// One of `plans`, or of some more that put long tasks first.
pub(super) fn choose(problem: &Problem, mut plans: Vec<Plan>, running: &Running) -> Plan {
    if work(problem) > MOST_WORK {
        return shortest(plans);
    }
    let mut choices = vec![plans[0].clone()];
    if problem.chooses_cores() {
        choices.extend(WIDENINGS.map(|(share, efficiency)| widened(problem, &plans[0], share, efficiency)));
        choices.dedup();
    }
    for choice in &choices {
        let ranks = Ranks::new(&problem.as_planned(choice));
        plans.extend(by_rank(problem, choice, &ranks, running));
        plans.extend(greedy(problem, choice, &ranks, running));
    }
    let mut scored: Vec<(f64, Plan)> = Vec::new();
    for plan in plans {
        if scored.iter().all(|(_, other)| other.placements() != plan.placements()) {
            scored.push((total_length(problem, &plan, running), plan));
        }
    }
    scored.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a plan").1
}

/// At each task's end the dispatcher looks at every device, and may look at every running task.
fn work(problem: &Problem) -> usize {
    let cores: usize = problem.machine().devices().iter().map(|device| device.cores() as usize).sum();
    let tasks = problem.task_count();
    tasks * (problem.device_count() + cores.min(tasks)) + problem.edge_count()
}

/// The plan with more cores for its long tasks, and its old times. A task keeps its cores once it has started, so
/// nothing can make up for a long and narrow one that is late.
fn widened(problem: &Problem, plan: &Plan, share: f64, efficiency: f64) -> Plan {
    let widen = |task: TaskId| {
        let at = plan[task];
        let Some(scaling) = problem.scaling(task) else { return at };
        let is_enough = |&cores: &u32| {
            problem.cost_with(task, at.device, cores) <= Some(share * plan.makespan())
                || scaling.factor(cores + 1) * f64::from(cores + 1) * efficiency > 1.0
        };
        let most = *problem.core_range(task, at.device).end();
        at.with_cores((at.needs(problem, task).cores..most).find(is_enough).unwrap_or(most))
    };
    Plan::new(plan.algorithm(), problem.tasks().map(widen).collect())
}

/// The same devices, with the tasks in the order of their ranks.
fn by_rank(problem: &Problem, plan: &Plan, ranks: &Ranks, running: &Running) -> Option<Plan> {
    let mut placements = plan.placements().to_vec();
    for (turn, &task) in ranks.order().iter().enumerate() {
        placements[task.index()].start = turn as f64;
    }
    around(problem, running).retime(&Plan::new(plan.algorithm(), placements)).ok()
}

/// What happens if the ready task of the highest rank starts as soon as it fits, and no room is kept for any.
fn greedy(problem: &Problem, plan: &Plan, ranks: &Ranks, running: &Running) -> Option<Plan> {
    let dispatcher = Dispatcher::greedy(ranks.order().to_vec(), problem.clone(), plan.clone());
    Rehearsal::new(dispatcher, running, AS_PLANNED).into_plan()
}

/// The sum of the plan's lengths in the rehearsals. Every plan meets the same errors.
fn total_length(problem: &Problem, plan: &Plan, running: &Running) -> f64 {
    let length = |errors: &[f64], sign: f64| {
        let dispatcher = Dispatcher::new(problem.clone(), plan.clone(), 0.0, true);
        let actual = |task: TaskId, cost: f64| cost * (1.0 + sign * errors[task.index()]);
        Rehearsal::new(dispatcher, running, &actual).into_plan().map_or(f64::INFINITY, |run| run.makespan())
    };
    let both_ways = |mut random: Rng| {
        let errors: Vec<_> = problem.tasks().map(|_| ERROR * (2.0 * random.f64() - 1.0)).collect();
        length(&errors, 1.0) + length(&errors, -1.0)
    };
    (0..DRAWS).map(Rng::with_seed).map(both_ways).sum()
}
