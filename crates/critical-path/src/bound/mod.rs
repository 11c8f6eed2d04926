//! Times that no plan can beat.

mod descendants;
mod fork;
mod limits;
mod prices;
mod refine;
mod window;

use taskgraph::Problem;

use self::descendants::Descendants;
use self::fork::Forks;
use self::prices::Prices;
pub use self::refine::refined_bound;
use crate::classes::Classes;
use crate::lengths::{Direction, Lengths};

/// Past this many tasks and edges, times classes of device, only the quick bounds are worked out.
const THOROUGH_SIZE: usize = 1 << 20;
/// How many of the likeliest prices those use. Each costs a pass over the tasks.
const QUICK_PRICES: usize = 2;

/// A time that no plan for the problem can beat.
///
/// It is the largest of the critical path and the bounds from work: all of it, that which is tied
/// to one kind, device or named limit, and that which must fall within a time window. Unless the problem is
/// huge, paths also count transfers that a task's neighbours could avoid only by queueing.
pub fn lower_bound(problem: &Problem) -> f64 {
    let classes = Classes::new(problem);
    // Work is least on the fewest cores, and paths are shortest on the most.
    let quickest = &*crate::quickest(problem);
    if (problem.task_count() + problem.edge_count()) * classes.len() > THOROUGH_SIZE {
        let lengths = Lengths::new(quickest, Direction::Forward);
        let pricings = Prices::candidates(problem, &classes, &|_, _| true);
        let work = pricings
            .iter()
            .take(QUICK_PRICES)
            .map(|prices| problem.tasks().map(|task| prices.work(task)).sum());
        let limits = limits::bound(quickest, |task| (0.0, lengths.best_tail(quickest, task)));
        return problem.tasks().map(|task| lengths.best(task)).chain(work).fold(limits, f64::max);
    }

    let Paths { ahead, behind, work } = Paths::new(problem, quickest, &classes);
    let chains = problem.tasks().map(|task| ahead.through(&behind, quickest, task));
    let margins = |task| (behind.best_tail(quickest, task), ahead.best_tail(quickest, task));
    let windows = window::Windows::new(problem.tasks().map(margins));
    let bound = chains.chain(work.iter().map(|work| windows.bound(work))).fold(0.0, f64::max);
    let bound = bound.max(limits::bound(quickest, margins));
    if times_are_whole(problem) { (bound * (1.0 - 1e-12)).ceil() } else { bound }
}

/// Lengths both ways, with what forks and wide stages add, and each task's work at several prices.
struct Paths {
    ahead: Lengths,
    behind: Lengths,
    work: Vec<Vec<f64>>,
}

impl Paths {
    fn new(problem: &Problem, quickest: &Problem, classes: &Classes) -> Self {
        let work_at = |prices: &Prices<'_>| problem.tasks().map(|task| prices.work(task)).collect();
        let work: Vec<Vec<_>> =
            Prices::candidates(problem, classes, &|_, _| true).iter().map(work_at).collect();
        let [ahead, behind] = [Direction::Forward, Direction::Backward].map(|direction| {
            let mut forks = Forks::new(quickest, direction);
            let mut descendants = Descendants::new(problem, direction, &work[0]);
            Lengths::tightened(quickest, direction, problem.uniform_link(), |lengths, task| {
                forks.tighten(lengths, task);
                if let Some(descendants) = &mut descendants {
                    descendants.tighten(lengths, task);
                }
            })
        });
        Self { ahead, behind, work }
    }
}

/// Whether every cost and transfer is a whole number of seconds. Then so is the optimum, which is
/// a sum of them. It gives up on ranges of cores, and on large problems with unequal links.
pub fn times_are_whole(problem: &Problem) -> bool {
    let whole = |seconds: f64| seconds.fract() == 0.0;
    let carries = |link: taskgraph::Link| problem.edges().all(|(_, _, bytes)| whole(link.time(bytes)));
    let every_pair = || {
        problem.edge_count().max(1).saturating_mul(problem.device_count().pow(2)) <= THOROUGH_SIZE
            && problem.devices().all(|from| problem.devices().all(|to| carries(problem.link(from, to))))
    };
    let distinct: Vec<_> = problem.devices().filter(|&device| problem.twin(device) == device).collect();
    !problem.chooses_cores()
        && problem
            .tasks()
            .all(|task| distinct.iter().all(|&device| problem.cost(task, device).is_none_or(whole)))
        && problem.uniform_link().map_or_else(every_pair, carries)
}
