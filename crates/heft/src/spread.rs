use critical_path::Direction;
use taskgraph::{Plan, Problem};

use crate::board::Board;
use crate::cores::Wishes;
use crate::random::Random;
use crate::timeline::GapSearch;

/// The makespans, in rising order, of `runs` replays of a valid plan when each cost is off by a
/// uniformly random share of at most `error` (0.1 for 10%).
///
/// Each task keeps its device, cores and priority, and starts as soon as it can without delaying
/// one that the plan starts before it.
///
/// # Panics
/// If the plan is for another problem, or `error` is not between 0 and 1.
pub fn spread(problem: &Problem, plan: &Plan, error: f64, runs: usize, seed: u64) -> Vec<f64> {
    assert!((0.0..=1.0).contains(&error), "an error of {error} is not between 0 and 1");
    let (order, mut random) = (plan.order(problem), Random::new(seed));
    let mut board = Board::new(problem, Direction::Forward, GapSearch::Bounded, &Wishes::default());
    let replays = (0..runs).map(|_| {
        board.restart(plan.placements().iter().map(|at| at.device));
        order.iter().fold(0.0, |makespan: f64, &task| {
            let at = plan[task];
            let cost = (at.end - at.start) * (1.0 + error * (2.0 * random.unit() - 1.0));
            makespan.max(board.place_like(task, at, cost).map_or(at.end, |placed| placed.end))
        })
    });
    let mut makespans: Vec<_> = replays.collect();
    makespans.sort_unstable_by(f64::total_cmp);
    makespans
}
