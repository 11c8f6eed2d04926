use serde::{Deserialize, Serialize};

use crate::check::TOLERANCE;
use crate::{DeviceId, Needs, Problem, TaskId};

/// Where and when one task runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Placement {
    /// The device.
    pub device: DeviceId,
    /// Seconds from the start of the run.
    pub start: f64,
    /// Seconds from the start of the run.
    pub end: f64,
    /// Not an `Option`, which would make every plan a third larger.
    #[serde(default = "unchosen", skip_serializing_if = "is_unchosen")]
    cores: u32,
}

const UNCHOSEN: u32 = u32::MAX;

fn unchosen() -> u32 {
    UNCHOSEN
}

fn is_unchosen(cores: &u32) -> bool {
    *cores == UNCHOSEN
}

impl Placement {
    /// A placement from its parts.
    #[inline]
    pub const fn new(device: DeviceId, start: f64, end: f64) -> Self {
        Self { device, start, end, cores: UNCHOSEN }
    }

    /// Chooses the cores of a task that has a range of them.
    #[inline]
    #[must_use]
    pub const fn with_cores(self, cores: u32) -> Self {
        Self { cores, ..self }
    }

    /// The cores that were chosen. If none were, the task has its fewest; [`Plan::needs`] tells either way.
    #[inline]
    pub const fn cores(&self) -> Option<u32> {
        if self.cores == UNCHOSEN { None } else { Some(self.cores) }
    }

    /// What a task holds here.
    #[inline]
    pub fn needs(&self, problem: &Problem, task: TaskId) -> Needs {
        match self.cores() {
            Some(cores) => problem.needs_with(task, self.device, cores),
            None => problem.needs(task, self.device),
        }
    }

    /// Seconds that a task takes on this device with these cores; `None` if it cannot run there.
    #[inline]
    pub fn cost(&self, problem: &Problem, task: TaskId) -> Option<f64> {
        match self.cores() {
            Some(cores) => problem.cost_with(task, self.device, cores),
            None => problem.cost(task, self.device),
        }
    }
}

/// A placement for every task of a problem; index it by [`TaskId`].
///
/// To store one, serialise [`Plan::named`].
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    algorithm: String,
    placements: Vec<Placement>,
    makespan: f64,
    lower_bound: f64,
    costs_are_assumed: bool,
}

impl Plan {
    /// A plan from placements in task order. Nothing is checked until [`Plan::validate`].
    pub fn new(algorithm: impl Into<String>, placements: Vec<Placement>) -> Self {
        let makespan = placements.iter().map(|placement| placement.end).fold(0.0, f64::max);
        Self { algorithm: algorithm.into(), placements, makespan, lower_bound: 0.0, costs_are_assumed: false }
    }

    /// Records a time that no plan for the problem can beat.
    #[must_use]
    pub fn with_lower_bound(self, lower_bound: f64) -> Self {
        // A bound that meets the plan may have been summed in another order.
        let meets = (lower_bound - self.makespan).abs() <= self.makespan * TOLERANCE;
        Self { lower_bound: if meets { self.makespan } else { lower_bound }, ..self }
    }

    /// Records that its problem's costs were made up, so that it is never called optimal.
    #[must_use]
    pub fn on_assumed_costs(self) -> Self {
        Self { costs_are_assumed: true, ..self }
    }

    /// Whether [`Self::on_assumed_costs`] made it.
    pub fn costs_are_assumed(&self) -> bool {
        self.costs_are_assumed
    }

    /// The name of what made it.
    pub fn algorithm(&self) -> &str {
        &self.algorithm
    }

    /// When the last task ends.
    pub fn makespan(&self) -> f64 {
        self.makespan
    }

    /// A time that no plan can beat; 0 if none has been worked out.
    pub fn lower_bound(&self) -> f64 {
        self.lower_bound
    }

    /// Whether it meets its lower bound, so that no plan is shorter.
    pub fn is_optimal(&self) -> bool {
        self.makespan <= self.lower_bound && !self.costs_are_assumed
    }

    /// The placements, in task order.
    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// What a task holds on its device, with the cores that the plan gives it.
    #[inline]
    pub fn needs(&self, problem: &Problem, task: TaskId) -> Needs {
        self[task].needs(problem, task)
    }

    /// The tasks in the order they start. Each follows its predecessors, even those that take no time.
    ///
    /// Of the tasks that are ready, whoever follows a plan starts the one that comes first here.
    pub fn order(&self, problem: &Problem) -> Vec<TaskId> {
        // A valid plan may start a task a rounding error before its predecessor.
        let mut starts = vec![0.0; problem.task_count()];
        let timed = problem.topological_order().iter().map(|&task| {
            let before = problem.predecessors(task).map(|(before, _)| starts[before.index()]);
            starts[task.index()] = before.fold(self[task].start, f64::max);
            (starts[task.index()], task)
        });
        let mut timed: Vec<_> = timed.collect();
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        timed.into_iter().map(|(_, task)| task).collect()
    }
}

impl std::ops::Index<TaskId> for Plan {
    type Output = Placement;

    #[inline]
    fn index(&self, task: TaskId) -> &Placement {
        &self.placements[task.index()]
    }
}
