//! The search behind [`Best`].

mod anneal;
mod evolve;
mod exact;
mod few_devices;
mod lists;
mod packing;
mod parallel;
mod search;
mod seeds;
mod stages;
mod start;
mod tabu;

use taskgraph::{NoPlan, Options, Plan, Problem, Scheduler};

use self::packing::Packing;
use self::search::Search;
use self::start::Start;
use crate::Ranks;
use crate::cores::Wishes;

const NAME: &str = "best";
/// The work between two calls of the stop callback. Less would stop sooner, and spend more on the clock.
const POLL_WORK: u64 = 8192;
/// Up to this many tasks, every published list scheduler is tried whatever it costs.
const ALL_LISTS_TASKS: usize = 250_000;

/// Whether there is time for only a few list schedules, and no search.
fn is_huge(problem: &Problem, options: &Options<'_>) -> bool {
    problem.task_count() > ALL_LISTS_TASKS && !options.is_open_ended()
}

/// Whether a makespan is the bound but for rounding, so that no plan is shorter.
fn meets(makespan: f64, bound: f64) -> bool {
    makespan <= bound * (1.0 + 1e-10)
}

/// The default planner: a search that starts from the list schedulers.
///
/// It is never worse than [`Heft`](crate::Heft), unless that spends most of its time looking for gaps, as with
/// hundreds of thousands of tasks that differ in both cores and memory. There it leaves some gaps unfilled.
///
/// It improves order, placement and cores by local and genetic search, and solves small problems by branch and
/// bound. Its plans carry a lower bound, and it stops as soon as one meets it.
///
/// By default it does a fixed amount of work, about 0.1 s on two cores, and gives the same plan on
/// any number of threads. With [`Options::until`] it works for as long as it is allowed to. Either
/// way it first finishes HEFT's plan and the bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Best;

impl Scheduler for Best {
    fn schedule(&self, problem: &Problem, options: &Options<'_>) -> Result<Plan, NoPlan> {
        let Start { first, second, bound } = Start::new(problem, options);
        let mut search = Search::new(problem, options, bound);
        match first {
            Ok(plan) => search.offer(plan),
            Err(failure) if failure.is_impossible() => return Err(failure),
            Err(failure) => search.offer(packed(problem, options, failure)?),
        }
        second.into_iter().for_each(|plan| search.offer(plan));
        Ok(search.run())
    }
}

/// Some valid plan, where HEFT ran out of memory.
fn packed(problem: &Problem, options: &Options<'_>, failure: NoPlan) -> Result<Plan, NoPlan> {
    match packing::pack(problem, options) {
        Packing::Found(devices) => {
            seeds::justified(problem, Ranks::new(problem).order(), &devices, &Wishes::default())
                .ok_or(failure)
        }
        Packing::Impossible => {
            Err(NoPlan::impossible(format!("{}; no other choice of devices fits either", failure.reason())))
        }
        Packing::Unknown => Err(failure),
    }
}
