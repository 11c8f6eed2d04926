//! The units of a problem's named limits during a run.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::{Problem, ResourceId, TaskId};

/// The tasks that hold or await units.
#[derive(Debug)]
pub(crate) struct Limits {
    /// Below zero if running tasks hold more than there is.
    free: Vec<i64>,
    demands: Vec<Demand>,
    /// Positions in `demands`.
    demand_of: FxHashMap<TaskId, usize>,
    holders: FxHashSet<TaskId>,
    /// For each limit, its tasks that have not been ready yet, by position in the plan, with their units.
    expected: Vec<BTreeMap<usize, u32>>,
}

/// The tasks that need the same units. Only the first of them need be asked whether it fits.
#[derive(Debug)]
struct Demand {
    units: Vec<(ResourceId, u32)>,
    /// By position in the plan.
    waiting: BTreeMap<usize, TaskId>,
}

impl Limits {
    /// `order` is the plan's.
    pub fn new(problem: &Problem, order: &[TaskId]) -> Self {
        let mut limits = Self {
            free: problem.resources().map(|limit| problem.resource_units(limit).into()).collect(),
            demands: Vec::new(),
            demand_of: FxHashMap::default(),
            holders: FxHashSet::default(),
            expected: problem.resources().map(|_| BTreeMap::new()).collect(),
        };
        let mut known = FxHashMap::default();
        for (position, &task) in order.iter().enumerate() {
            let units = problem.holdings(task);
            if units.is_empty() {
                continue;
            }
            let demand = *known.entry(units).or_insert_with(|| {
                limits.demands.push(Demand { units: units.into(), waiting: BTreeMap::new() });
                limits.demands.len() - 1
            });
            limits.demand_of.insert(task, demand);
            for &(limit, units) in units {
                limits.expected[limit.index()].insert(position, units);
            }
        }
        limits
    }

    /// Has a task wait for its units, and tells whether it needs any.
    pub fn enqueue(&mut self, task: TaskId, position: usize) -> bool {
        self.expect_no_more(task, position);
        let Some(&demand) = self.demand_of.get(&task) else { return false };
        self.demands[demand].waiting.insert(position, task);
        true
    }

    /// Keeps no more units for a task that is not ready.
    pub fn expect_no_more(&mut self, task: TaskId, position: usize) {
        let Some(&demand) = self.demand_of.get(&task) else { return };
        for &(limit, _) in &self.demands[demand].units {
            self.expected[limit.index()].remove(&position);
        }
    }

    /// Gives its units to the first waiting task that they suffice for, and gives it with its position. Those
    /// of a limit's next task are kept for it, if that comes earlier in the plan and `is_awaited`.
    pub fn grant(&mut self, is_awaited: impl Fn(usize) -> bool) -> Option<(usize, TaskId)> {
        let spare = |limit: ResourceId, position: usize| {
            let next = self.expected[limit.index()].first_key_value();
            let kept =
                next.filter(|&(&next, _)| next < position && is_awaited(next)).map_or(0, |(_, &units)| units);
            self.free[limit.index()] - i64::from(kept)
        };
        let fitting = self.demands.iter().filter_map(|demand| {
            let (&position, &task) = demand.waiting.first_key_value()?;
            let fits = demand.units.iter().all(|&(limit, units)| spare(limit, position) >= units.into());
            fits.then_some((position, task))
        });
        let (position, task) = fitting.min()?;
        self.demands[self.demand_of[&task]].waiting.remove(&position);
        self.take(task);
        Some((position, task))
    }

    /// Gives a task its units, whether or not they are free.
    pub fn take(&mut self, task: TaskId) {
        let Some(&demand) = self.demand_of.get(&task) else { return };
        if self.holders.insert(task) {
            for &(limit, units) in &self.demands[demand].units {
                self.free[limit.index()] -= i64::from(units);
            }
        }
    }

    /// Ends a task's hold on its units, or its wait for them.
    pub fn give_back(&mut self, task: TaskId, position: usize) {
        let Some(demand) = self.demand_of.get(&task).map(|&demand| &mut self.demands[demand]) else { return };
        demand.waiting.remove(&position);
        if self.holders.remove(&task) {
            for &(limit, units) in &demand.units {
                self.free[limit.index()] += i64::from(units);
            }
        }
    }
}

/// The position of each limit that a task holds, with the share of it.
pub(crate) fn shares(problem: &Problem, task: TaskId) -> impl Iterator<Item = (usize, f64)> {
    let share = |&(limit, units): &(ResourceId, u32)| {
        (limit.index(), f64::from(units) / f64::from(problem.resource_units(limit)))
    };
    problem.holdings(task).iter().map(share)
}
