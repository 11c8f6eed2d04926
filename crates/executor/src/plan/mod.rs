//! A graph compiled for one executor: the order and the devices of its tasks. Runs only read it.

mod costs;
mod eligibility;
mod problem;
mod schedule;

use taskgraph::{CostModel, Problem, TaskId};

pub(crate) use self::costs::{Costs, Measured};
pub(crate) use self::eligibility::{Eligibility, is_plain};
pub(crate) use self::problem::IsOnGpu;
use self::problem::{heft_plan, to_problem};
pub(crate) use self::schedule::Schedule;
use crate::Error;
use crate::graph::Tasks;
use crate::layout::{Layout, Route};

/// From this mean cost on, in seconds, it is cheap to time every task and to plan with HEFT.
pub(crate) const COARSE: f64 = 20e-6;

pub(crate) struct Plan {
    pub eligibility: Eligibility,
    pub costs: Costs,
    pub schedule: Schedule,
    /// Whether HEFT chose the devices. Otherwise a task's placement is merely one where it can run.
    pub by_heft: bool,
    pub uses_gpus: bool,
    /// Whether any task may move to another device's workers.
    pub has_movable_tasks: bool,
}

impl Plan {
    /// A plan whose order is merely valid, until [`revise`](Self::revise).
    pub fn new(tasks: &Tasks<'_>, layout: &Layout, routes: Vec<Route>) -> Result<Self, Error> {
        Ok(Self {
            schedule: Schedule::new(tasks)?,
            costs: Costs::new(tasks, layout, &routes),
            eligibility: Eligibility::new(tasks, layout, routes)?,
            by_heft: false,
            uses_gpus: false,
            has_movable_tasks: false,
        })
    }

    pub fn update_costs(&mut self, tasks: &Tasks<'_>, layout: &Layout, model: &CostModel) {
        self.costs.update(tasks, layout, &self.eligibility, model);
    }

    pub fn problem(
        &self,
        tasks: &Tasks<'_>,
        layout: &Layout,
        is_on_gpu: IsOnGpu<'_>,
    ) -> Result<Problem, Error> {
        to_problem(tasks, layout, is_on_gpu, &self.eligibility, &self.costs)
    }

    /// On identical workers HEFT's ranks are all of the plan that stealing would keep. Placing tasks
    /// costs more, and is done where nothing else can decide or where the tasks are long enough to repay it.
    pub fn wants_heft(&self, tasks: &Tasks<'_>, layout: &Layout) -> bool {
        let needed = layout.strict || (layout.has_gpus() && !tasks.gpu.bodies.is_empty());
        needed || (!self.eligibility.uniform && self.costs.mean() >= COARSE)
    }

    /// Orders and places the tasks by their present costs.
    pub fn revise(
        &mut self,
        tasks: &Tasks<'_>,
        layout: &Layout,
        is_on_gpu: IsOnGpu<'_>,
    ) -> Result<(), Error> {
        self.by_heft = self.wants_heft(tasks, layout);
        if self.by_heft {
            let problem = self.problem(tasks, layout, is_on_gpu)?;
            let plan = heft_plan(&problem)?;
            self.schedule.arrange(tasks, plan.order(&problem));
            self.place(tasks, layout, |task| Some(plan[task].device.index()));
        } else {
            // Any greedy order ends within one critical path of the best (Graham's bound). Where that
            // is 2% and tasks are short, cache misses would cost more than a better order could gain.
            let weight = |task| self.costs.weight(task);
            let share =
                tasks.ids().map(|task| f64::from(weight(task))).sum::<f64>() / layout.workers() as f64;
            let negligible = if self.costs.mean() < COARSE { 0.02 * share } else { 0.0 };
            self.schedule.order_by_rank(tasks, weight, negligible as f32);
            if !self.eligibility.uniform {
                self.place(tasks, layout, |_| None);
            }
        }
        self.costs.mark_planned();
        Ok(())
    }

    /// A task without a `chosen` device gets the first that can run it.
    fn place(&mut self, tasks: &Tasks<'_>, layout: &Layout, chosen: impl Fn(TaskId) -> Option<usize>) {
        self.schedule.place(layout.hosts(), layout.strict, |task| {
            let mut able = self.eligibility.devices_for(tasks, layout, task);
            let first = able.next().unwrap_or(0);
            let second = able.next();
            (chosen(task).unwrap_or(first), second.is_some_and(|device| device < layout.hosts()))
        });
        self.uses_gpus = self.schedule.all().any(|position| self.schedule.gpu_at(position).is_some());
        self.has_movable_tasks = self.schedule.placements.iter().any(|placement| placement.is_movable);
    }
}
