//! The named limits of a plan under construction.

use taskgraph::{Placement, Problem, TaskId};

use crate::timeline::{GapSearch, Load, Timeline, Wish};

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// For each limit, its units in use as if they were cores, and a time before which no task takes any.
    timelines: Vec<(Timeline, f64)>,
}

impl Limits {
    pub fn new(problem: &Problem, gap_search: GapSearch) -> Self {
        Self { timelines: problem.resources().map(|_| (Timeline::new(gap_search), 0.0)).collect() }
    }

    pub fn clear(&mut self) {
        for (timeline, free_from) in &mut self.timelines {
            timeline.clear();
            *free_from = 0.0;
        }
    }

    /// A time from `wish.from` on before which the task cannot have its units. If that is `wish.from`, it can then.
    pub fn next_chance(&mut self, problem: &Problem, task: TaskId, mut wish: Wish) -> f64 {
        for &(resource, held) in problem.holdings(task) {
            let (timeline, free_from) = &mut self.timelines[resource.index()];
            wish.limit = Load { cores: problem.resource_units(resource) - held, memory: 0.0 };
            wish.from = timeline.earliest(&Wish { from: wish.from.max(*free_from), ..wish });
        }
        wish.from
    }

    /// Lets no later task take any of this task's limits before `time`.
    pub fn give_up_before(&mut self, problem: &Problem, task: TaskId, time: f64) {
        for &(resource, _) in problem.holdings(task) {
            self.timelines[resource.index()].1 = time;
        }
    }

    #[inline]
    pub fn reserve(&mut self, problem: &Problem, task: TaskId, at: Placement) {
        for &(resource, held) in problem.holdings(task) {
            self.timelines[resource.index()].0.reserve(at.start, at.end, Load { cores: held, memory: 0.0 });
        }
    }
}
