//! The first plans and the bound, worked out side by side.

use std::sync::OnceLock;

use critical_path::lower_bound;
use taskgraph::{NoPlan, Options, Plan, Problem};

use super::{is_huge, parallel, seeds};
use crate::list::heft;
use crate::timeline::GapSearch;

/// Up to this many tasks, a thread would take longer to start than the first plan and the bound do.
const ONE_THREAD_TASKS: usize = 1000;
/// A huge problem gets a second list schedule if the first is this far from the bound.
const WORTH_A_SECOND_TRY: f64 = 1.02;

pub(super) struct Start {
    /// HEFT's plan.
    pub first: Result<Plan, NoPlan>,
    /// Only huge problems have one: the search makes the other list schedules of the rest.
    pub second: Option<Plan>,
    pub bound: f64,
}

impl Start {
    pub fn new(problem: &Problem, options: &Options<'_>) -> Self {
        let threads = if problem.task_count() > ONE_THREAD_TASKS { options.threads() } else { 1 };
        let known_bound = OnceLock::new();
        let is_close = |first: &Result<Plan, NoPlan>| match (first, known_bound.get()) {
            (Ok(plan), Some(bound)) => plan.makespan() <= bound * WORTH_A_SECOND_TRY,
            (Ok(_), None) => false,
            (Err(failure), _) => failure.is_impossible(),
        };
        // The bound may take longer than HEFT, so the second try begins before it is known to be needed.
        let plans = || {
            let first = heft(problem, GapSearch::Bounded);
            let stop = || options.should_stop() || is_close(&first);
            let second =
                is_huge(problem, options).then(|| seeds::seed(problem, 0, &options.with_stop(&stop)));
            (first, second.flatten())
        };
        let (bound, (first, second)) =
            parallel::join(threads, || *known_bound.get_or_init(|| lower_bound(problem)), plans);
        // The result must not depend on which thread was faster.
        Self { second: second.filter(|_| !is_close(&first)), first, bound }
    }
}
