//! The published list schedulers. Their plans carry no lower bound, and only the search can stop them.

use critical_path::Direction::{Backward, Forward};
use critical_path::Lengths;
use taskgraph::{DeviceId, NoPlan, Options, Plan, Problem, Scheduler, TaskId};

use crate::Ranks;
use crate::board::Board;
use crate::cores::{self, Wishes};
use crate::order::{Rounding, highest_ready_first};
use crate::ranks::{mean, mean_costs, ranks};
use crate::timeline::GapSearch;

/// Insertion-based HEFT (Topcuoglu, Hariri and Wu, 2002).
///
/// Tasks go in the order of their [`Ranks`] to the device where they finish first, in the earliest
/// gap with enough free cores and memory. Ties go to the lower device.
///
/// Where tasks have ranges of cores, this and the other list schedulers run on a few choices of them, and
/// keep the shortest plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heft;

impl Scheduler for Heft {
    fn schedule(&self, problem: &Problem, _: &Options<'_>) -> Result<Plan, NoPlan> {
        heft(problem, GapSearch::Exact)
    }
}

pub(crate) fn heft(problem: &Problem, gap_search: GapSearch) -> Result<Plan, NoPlan> {
    cores::choose(problem, |wishes| {
        // The ranks are freed first, so that the board can use their memory instead of fresh pages.
        let order = Ranks::with_cores(problem, wishes).into_order();
        let mut board = Board::new(problem, Forward, gap_search, wishes);
        board.place_all(&order, &Options::new(), |board, task| board.place_best(task, |_, _| 0.0))?;
        Ok(Plan::new("heft", board.into_placements()))
    })
}

/// CPOP, from the same paper as [`Heft`].
///
/// The ready task with the highest sum of upward and downward rank goes next. One chain of the
/// highest priority goes to the device where it costs least; other tasks are placed as in HEFT.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpop;

impl Scheduler for Cpop {
    fn schedule(&self, problem: &Problem, _: &Options<'_>) -> Result<Plan, NoPlan> {
        cpop(problem, &Options::new(), GapSearch::Exact)
    }
}

pub(crate) fn cpop(problem: &Problem, options: &Options<'_>, gap_search: GapSearch) -> Result<Plan, NoPlan> {
    cores::choose(problem, |wishes| cpop_with(problem, options, gap_search, wishes))
}

fn cpop_with(
    problem: &Problem,
    options: &Options<'_>,
    gap_search: GapSearch,
    wishes: &Wishes,
) -> Result<Plan, NoPlan> {
    let costs = mean_costs(problem, wishes);
    let [upward, downward] = [Forward, Backward].map(|direction| ranks(problem, direction, &costs, 1.0));
    let priorities: Vec<_> =
        (0..costs.len()).map(|task| upward[task] + (downward[task] - costs[task])).collect();
    let chain = longest_chain(problem, &upward);
    let totals = problem.devices().filter_map(|device| {
        Some((chain.iter().map(|&task| problem.cost(task, device)).sum::<Option<f64>>()?, device))
    });
    let chosen = totals.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, device)| device);

    let mut board = Board::new(problem, Forward, gap_search, wishes);
    let mut chain = chain.into_iter().peekable();
    board.place_all(&highest_ready_first(problem, Forward, &priorities), options, |board, task| {
        if chain.next_if_eq(&task).and(chosen).and_then(|device| board.place_on(task, device, 0.0)).is_none()
        {
            board.place_best(task, |_, _| 0.0)?;
        }
        Ok(())
    })?;
    Ok(Plan::new("cpop", board.into_placements()))
}

/// The chain that sets the highest upward rank; ties go to the lower task.
fn longest_chain(problem: &Problem, upward: &[f64]) -> Vec<TaskId> {
    let (rounding, link) = (Rounding::new(upward), problem.mean_link());
    let entries = problem.tasks().filter(|&task| problem.predecessors(task).len() == 0);
    let first = entries.min_by_key(|&task| rounding.key(upward[task.index()], task));
    let next = |&task: &TaskId| {
        let key =
            |&(next, bytes): &(TaskId, f64)| rounding.key(link.time(bytes) + upward[next.index()], next);
        problem.successors(task).min_by_key(key).map(|(next, _)| next)
    };
    std::iter::successors(first, next).collect()
}

/// PEFT (Arabnejad and Barbosa, 2014).
///
/// A task's optimistic cost on a device is the least time from its end there to the end of the
/// graph, with mean transfer times. The ready task with the highest mean optimistic cost goes where
/// its finish time plus optimistic cost is least.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peft;

impl Scheduler for Peft {
    fn schedule(&self, problem: &Problem, _: &Options<'_>) -> Result<Plan, NoPlan> {
        peft(problem, &Options::new(), GapSearch::Exact)
    }
}

pub(crate) fn peft(problem: &Problem, options: &Options<'_>, gap_search: GapSearch) -> Result<Plan, NoPlan> {
    let lengths = Lengths::with_mean_link(problem, Forward);
    let optimistic = |task: TaskId, device: DeviceId, cost: f64| lengths.get(task, device) - cost;
    let priority = |task| mean(problem.costs(task).map(|(device, cost)| optimistic(task, device, cost)));
    let priorities: Vec<_> = problem.tasks().map(priority).collect();
    let order = highest_ready_first(problem, Forward, &priorities);
    cores::choose(problem, |wishes| {
        let mut board = Board::new(problem, Forward, gap_search, wishes);
        board.place_all(&order, options, |board, task| {
            board.place_best(task, |device, cost| optimistic(task, device, cost))
        })?;
        Ok(Plan::new("peft", board.into_placements()))
    })
}

/// A baseline that ignores costs when it chooses: the lowest-numbered ready task goes to the end
/// of the device that first has room for it. No task starts before one placed there earlier.
#[derive(Clone, Copy, Debug, Default)]
pub struct Simple;

impl Scheduler for Simple {
    fn schedule(&self, problem: &Problem, _: &Options<'_>) -> Result<Plan, NoPlan> {
        simple(problem, &Options::new(), GapSearch::Exact)
    }
}

pub(crate) fn simple(
    problem: &Problem,
    options: &Options<'_>,
    gap_search: GapSearch,
) -> Result<Plan, NoPlan> {
    cores::choose(problem, |wishes| simple_with(problem, options, gap_search, wishes))
}

fn simple_with(
    problem: &Problem,
    options: &Options<'_>,
    gap_search: GapSearch,
    wishes: &Wishes,
) -> Result<Plan, NoPlan> {
    let mut board = Board::new(problem, Forward, gap_search, wishes);
    let mut last_starts = vec![0.0; problem.device_count()];
    board.place_all(problem.topological_order(), options, |board, task| {
        let free = problem.costs(task).filter_map(|(device, _)| {
            let from = last_starts[device.index()];
            Some((board.fit(task, device, from, f64::INFINITY)?.start, device))
        });
        let first = free.min_by(|a, b| a.0.total_cmp(&b.0));
        let placed = first.and_then(|(free, device)| board.place_on(task, device, free));
        let placed = placed.ok_or_else(|| board.no_room(task))?;
        last_starts[placed.device.index()] = placed.start;
        Ok(())
    })?;
    Ok(Plan::new("simple", board.into_placements()))
}
