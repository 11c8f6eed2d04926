//! `resources`: limits that tasks hold units of, apart from any device.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskId;

/// The named limits of a run, and the tasks that hold or await their units.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    sizes: Vec<u32>,
    /// Below zero if running tasks hold more than there is.
    free: Vec<i64>,
    demands: Vec<Demand>,
    /// Positions in `demands`.
    demand_of: FxHashMap<TaskId, usize>,
    holders: FxHashSet<TaskId>,
}

/// The tasks that need the same units. Only the first of them need be asked whether it fits.
#[derive(Clone, Debug)]
struct Demand {
    /// Each limit's position, and how many of its units.
    units: Vec<(usize, u32)>,
    is_coreless: bool,
    /// By position in the plan.
    waiting: BTreeMap<usize, TaskId>,
}

impl Limits {
    /// Limits with so many units each.
    pub fn new(sizes: &[u32]) -> Self {
        Self { sizes: sizes.into(), free: sizes.iter().map(|&size| size.into()).collect(), ..Self::default() }
    }

    /// Notes what a task needs: the position of each limit, and how many of its units.
    pub fn add(&mut self, task: TaskId, units: Vec<(usize, u32)>, is_coreless: bool) {
        let known = self.demands.iter().position(|it| (&it.units, it.is_coreless) == (&units, is_coreless));
        self.demand_of.insert(task, known.unwrap_or(self.demands.len()));
        if known.is_none() {
            self.demands.push(Demand { units, is_coreless, waiting: BTreeMap::new() });
        }
    }

    /// Whether no task holds any.
    pub fn is_empty(&self) -> bool {
        self.demands.is_empty()
    }

    /// How many limits there are.
    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// Whether any task holds no core.
    pub fn has_coreless(&self) -> bool {
        self.demands.iter().any(|demand| demand.is_coreless)
    }

    fn demand(&self, task: TaskId) -> Option<&Demand> {
        Some(&self.demands[*self.demand_of.get(&task)?])
    }

    pub(super) fn is_coreless(&self, task: TaskId) -> bool {
        self.demand(task).is_some_and(|demand| demand.is_coreless)
    }

    /// Each limit that a task holds, with the share of it.
    pub fn shares(&self, task: TaskId) -> impl Iterator<Item = (usize, f64)> {
        let units = self.demand(task).into_iter().flat_map(|demand| &demand.units);
        units.map(|&(limit, units)| (limit, f64::from(units) / f64::from(self.sizes[limit].max(1))))
    }

    /// Has a task wait for its units, and tells whether it needs any.
    pub(super) fn enqueue(&mut self, task: TaskId, position: usize) -> bool {
        let Some(&demand) = self.demand_of.get(&task) else { return false };
        self.demands[demand].waiting.insert(position, task);
        true
    }

    /// Gives its units to the first waiting task that they suffice for, and gives it with its position.
    pub(super) fn grant(&mut self) -> Option<(usize, TaskId)> {
        let fits = |demand: &&mut Demand| {
            demand.units.iter().all(|&(limit, units)| self.free[limit] >= units.into())
        };
        let firsts = self.demands.iter_mut().filter(fits).filter_map(|demand| demand.waiting.first_entry());
        let (position, task) = firsts.min_by_key(|first| *first.key())?.remove_entry();
        self.take(task);
        Some((position, task))
    }

    /// Gives a task its units, whether or not they are free.
    pub(super) fn take(&mut self, task: TaskId) {
        let Some(&demand) = self.demand_of.get(&task) else { return };
        if self.holders.insert(task) {
            for &(limit, units) in &self.demands[demand].units {
                self.free[limit] -= i64::from(units);
            }
        }
    }

    /// Ends a task's hold on its units, or its wait for them.
    pub(super) fn give_back(&mut self, task: TaskId, position: usize) {
        let Some(demand) = self.demand_of.get(&task).map(|&demand| &mut self.demands[demand]) else { return };
        demand.waiting.remove(&position);
        if self.holders.remove(&task) {
            for &(limit, units) in &demand.units {
                self.free[limit] += i64::from(units);
            }
        }
    }
}
