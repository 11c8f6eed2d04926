//! A run's plans: the first, and those that follow with some tasks already running.

use heft::{Best, Heft, Ranks, Replan};
use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, NoPlan, Options, Plan, Problem, Scheduler, TaskId};

use super::carry_over::Rest;
use super::rehearsal::{AS_PLANNED, Rehearsal};
use super::robust;
use crate::dispatcher::Dispatcher;
use crate::limits::shares;

/// Planning with care takes some tens of microseconds a task, and is for plans that last this long a task.
const CAREFUL_SECONDS: f64 = 0.02;
/// Commands never repeat their times to within this share, so plans that close are as good as each other.
const TIE: f64 = 0.01;
/// A plan that keeps fewer temporary files may always be this many seconds longer: one task whose time is a guess.
const THRIFT_SECONDS: f64 = 1.0;

/// What a plan must heed that a [`Problem`] cannot say.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The tasks that read temporary files, each with how many of those are made or being made.
    pub temp_readers: FxHashMap<TaskId, usize>,
    /// The tasks that hold several cards.
    pub wide: crate::WideTasks,
    /// The types that are worth a try on another number of cores.
    pub trials: Vec<crate::Trial>,
}

/// Tasks that are running, each on the only device where it has a cost: the time that it has left.
pub type Running = [(TaskId, DeviceId)];

/// The plan that a run begins with, unless the user names a planner.
pub fn first_plan(problem: &Problem, seed: u64, hints: &Hints, informed: bool) -> Result<Plan, NoPlan> {
    // A search cannot really beat a HEFT plan that ties with the bound: it would delay the start, and
    // may put long tasks later.
    let plan = match Heft.plan(problem).map(|plan| plan.with_lower_bound(critical_path::lower_bound(problem)))
    {
        Ok(plan) if plan.makespan() <= (1.0 + TIE) * plan.lower_bound() => plan,
        // Cores that are chosen by guesses are soon chosen anew, and a long search would put that off.
        Ok(plan) if !informed && problem.chooses_cores() => plan,
        _ => Best.schedule(problem, &Options::new().with_seed(seed))?,
    };
    if !repays_care(problem, &plan, informed) {
        return Ok(improve(problem, plan, &[], hints));
    }
    let name = plan.algorithm().to_owned();
    let bound = plan.lower_bound();
    let plans = [plan].into_iter().chain(list(problem, &[], &[]).ok()).chain(busiest(problem, &[]));
    let best = robust::choose(problem, plans.collect(), &[]);
    Ok(complete(problem, best, (name, bound), &[], hints))
}

/// A plan for the rest of a run. The former plan competes with new ones, as it may be a long search's.
pub fn next_plan(rest: &Rest, hints: &Hints, informed: bool) -> Result<Plan, NoPlan> {
    let Rest { problem, running, former } = rest;
    let plan = list(problem, running, &[])?;
    if !repays_care(problem, &plan, informed) {
        return Ok(improve(problem, plan, running, hints));
    }
    let name = plan.algorithm().to_owned();
    let kept = former.iter().filter_map(|former| around(problem, running).retime(former).ok());
    let plans = kept.chain([plan]).chain(busiest(problem, running));
    let best = robust::choose(problem, plans.collect(), running);
    Ok(complete(problem, best, (name, 0.0), running, hints))
}

/// Whether costs are known and tasks are long, so that trying many plans, and often, costs next to nothing.
pub fn repays_care(problem: &Problem, plan: &Plan, informed: bool) -> bool {
    informed && plan.makespan() >= CAREFUL_SECONDS * problem.task_count() as f64
}

/// A plan that keeps accelerators and limits busy, and keeps few temporary files.
pub fn improve(problem: &Problem, plan: Plan, running: &Running, hints: &Hints) -> Plan {
    let label = (plan.algorithm().to_owned(), plan.lower_bound());
    let plans = [plan].into_iter().chain(busiest(problem, running));
    let best = shortest(plans);
    complete(problem, best, label, running, hints)
}

/// The first of the shortest plans, of which there must be one.
pub fn shortest(plans: impl IntoIterator<Item = Plan>) -> Plan {
    plans.into_iter().min_by(|a, b| a.makespan().total_cmp(&b.makespan())).expect("there is a plan")
}

/// A plan that keeps accelerators and limits busy, if there are any.
fn busiest(problem: &Problem, running: &Running) -> Option<Plan> {
    let tails = backlogs(problem);
    if tails.is_empty() {
        return None;
    }
    list(problem, running, &tails).ok()
}

/// Trades a plan for one as short that keeps fewer temporary files, and makes room for tasks on several cards.
fn complete(
    problem: &Problem,
    mut best: Plan,
    (name, bound): (String, f64),
    running: &Running,
    hints: &Hints,
) -> Plan {
    let (readers, step) = depth_first(problem, &hints.temp_readers);
    let cores: usize = problem.machine().devices().iter().map(|device| device.cores() as usize).sum();
    let longest = best.makespan() + (TIE * best.makespan()).max(THRIFT_SECONDS);
    // Readers that are left to the end of a plan fill its gaps. Twice as many are left while that saves time.
    let late_readers = std::iter::successors(Some(0), |&late| Some(cores.max(2 * late)));
    for early in late_readers.map(|late| readers.len().saturating_sub(late)).take_while(|&early| early > 1) {
        let tails: Vec<_> = (0..early).map(|turn| (readers[turn], (early - turn) as f64 * step)).collect();
        if let Some(thriftier) = list(problem, running, &tails).ok().filter(|plan| plan.makespan() <= longest)
        {
            best = thriftier;
            break;
        }
    }
    let (best, _) = hints.wide.make_room(problem, best, running);
    Plan::new(name, best.placements().into()).with_lower_bound(bound)
}

/// HEFT around the running tasks, as if each task of `tails` were followed by so many seconds of other work.
fn list(problem: &Problem, running: &Running, tails: &[(TaskId, f64)]) -> Result<Plan, NoPlan> {
    let replan = around(problem, running);
    tails.iter().fold(replan, |replan, &(task, seconds)| replan.followed_by(task, seconds)).plan()
}

pub fn around<'a>(problem: &'a Problem, running: &Running) -> Replan<'a> {
    running.iter().fold(Replan::new(problem), |replan, &(task, device)| {
        replan.placed(task, device, 0.0, problem.cost(task, device).unwrap_or(0.0))
    })
}

/// The plan's order, with the times that the dispatcher would give it.
pub fn rehearsed(problem: &Problem, plan: Plan) -> Plan {
    let dispatcher = Dispatcher::new(problem.clone(), plan.clone(), 0.0, false);
    Rehearsal::new(dispatcher, &[], AS_PLANNED).into_plan().unwrap_or(plan)
}

/// For each task that is best off on an accelerator or holds a limit, its rank plus the work queued there behind it.
///
/// Plain HEFT places the whole first stage of a fan-out before any of the second. That takes every
/// core of the host, and the accelerators, which need one each, idle meanwhile.
fn backlogs(problem: &Problem) -> Vec<(TaskId, f64)> {
    let cards = problem.devices().filter(|&device| problem.host(device).is_some()).count() as f64;
    if cards == 0.0 && problem.resources().len() == 0 {
        return Vec::new();
    }
    let (ranks, mut on_cards, mut on_limits) =
        (Ranks::new(problem), 0.0, vec![0.0; problem.resources().len()]);
    let queued = ranks.order().iter().rev().filter_map(|&task| {
        let (device, cost) = problem.costs(task).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let on_card = problem.host(device).map(|_| {
            let needs = problem.needs(task, device);
            let card = &problem.machine()[device];
            let share = (f64::from(needs.cores) / f64::from(card.cores())).max(needs.memory / card.memory());
            on_cards += cost * share / cards;
            on_cards
        });
        let on_limit = shares(problem, task).map(|(limit, share)| {
            on_limits[limit] += cost * share;
            on_limits[limit]
        });
        Some((task, ranks.rank(task) + on_limit.chain(on_card).reduce(f64::max)?))
    });
    queued.collect()
}

/// The readers of temporary files in an order that finishes one item before it begins the next; and a time
/// that is longer than any rank.
///
/// Items with the most files already made go first, and then the longest. By length alone, each new plan
/// would leave a half-done item, which has become short, for a fresh one.
fn depth_first(problem: &Problem, readers: &FxHashMap<TaskId, usize>) -> (Vec<TaskId>, f64) {
    if readers.is_empty() {
        return (Vec::new(), 0.0);
    }
    // The most of each on any path that ends with the task.
    let (mut files, mut lengths) = (vec![0; problem.task_count()], vec![0.0; problem.task_count()]);
    for &task in problem.topological_order() {
        let before = || problem.predecessors(task).map(|(before, _)| before.index());
        let cost = problem.costs(task).map(|(_, cost)| cost).fold(f64::INFINITY, f64::min);
        lengths[task.index()] = before().map(|before| lengths[before]).fold(0.0, f64::max) + cost;
        files[task.index()] =
            before().map(|before| files[before]).max().unwrap_or(0) + readers.get(&task).unwrap_or(&0);
    }
    let in_turn = |mut tasks: Vec<TaskId>| {
        tasks.sort_by(|a, b| {
            let a = a.index();
            let b = b.index();
            files[b].cmp(&files[a]).then(lengths[b].total_cmp(&lengths[a]))
        });
        tasks.into_iter()
    };
    let ends = in_turn(problem.tasks().filter(|&task| problem.successors(task).len() == 0).collect());
    let mut order =
        taskgraph::post_order(ends, |task| in_turn(problem.predecessors(task).map(|it| it.0).collect()));
    order.retain(|task| readers.contains_key(task));
    let ranks = Ranks::new(problem);
    (order, 1.0 + problem.tasks().map(|task| ranks.rank(task)).fold(0.0, f64::max))
}
