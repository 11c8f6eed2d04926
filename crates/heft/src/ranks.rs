use critical_path::Direction;
use taskgraph::{Problem, TaskId};

use crate::cores::Wishes;
use crate::later;
use crate::order::{Rounding, highest_ready_first};

/// HEFT's view of a problem: mean costs, upward ranks and the order they give.
///
/// Methods panic on ids from another problem.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranks {
    mean_costs: Vec<f64>,
    upward: Vec<f64>,
    order: Vec<TaskId>,
}

impl Ranks {
    /// Ranks every task, with its fewest cores.
    pub fn new(problem: &Problem) -> Self {
        Self::with_cores(problem, &Wishes::default())
    }

    pub(crate) fn with_cores(problem: &Problem, wishes: &Wishes) -> Self {
        let mean_costs = mean_costs(problem, wishes);
        let upward = ranks(problem, Direction::Forward, &mean_costs, 1.0);
        let rounding = Rounding::new(&upward);
        // A task's rank exceeds its successors' by its cost, so sorting is enough unless that is next to nothing.
        let order = if mean_costs.iter().all(|&cost| rounding.tells_apart(cost)) {
            rounding.sorted(&upward)
        } else {
            highest_ready_first(problem, Direction::Forward, &upward)
        };
        Self { mean_costs, upward, order }
    }

    pub(crate) fn into_order(self) -> Vec<TaskId> {
        self.order
    }

    /// The task's mean cost over the devices that can run it.
    pub fn mean_cost(&self, task: TaskId) -> f64 {
        self.mean_costs[task.index()]
    }

    /// Its mean cost, plus the largest mean transfer time and rank among its successors.
    pub fn rank(&self, task: TaskId) -> f64 {
        self.upward[task.index()]
    }

    /// The tasks by falling rank, rounded to multiples of 1e-12 times the largest, then by id.
    /// A task always follows its predecessors.
    pub fn order(&self) -> &[TaskId] {
        &self.order
    }
}

pub(crate) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

pub(crate) fn mean_costs(problem: &Problem, wishes: &Wishes) -> Vec<f64> {
    problem.tasks().map(|task| mean(wishes.costs(problem, task))).collect()
}

/// The longest path from each task on, with mean transfer times weighted by `transfers`.
pub(crate) fn ranks(problem: &Problem, direction: Direction, costs: &[f64], transfers: f64) -> Vec<f64> {
    ranks_with_tails(problem, direction, costs, transfers, vec![0.0; costs.len()])
}

/// As [`ranks`], where the path after each task is at least as long as its tail.
pub(crate) fn ranks_with_tails(
    problem: &Problem,
    direction: Direction,
    costs: &[f64],
    transfers: f64,
    tails: Vec<f64>,
) -> Vec<f64> {
    let link = problem.mean_link();
    let mut ranks = tails;
    for task in direction.last_first(problem) {
        let onward = direction
            .after(problem, task)
            .map(|(next, bytes)| transfers * link.time(bytes) + ranks[next.index()]);
        ranks[task.index()] = costs[task.index()] + onward.fold(ranks[task.index()], later);
    }
    ranks
}
