//! Simulated annealing over the order of tasks, their devices and their cores.
//!
//! It times every move in full, so it is slower than the [tabu search](super::tabu). In return it takes
//! any problem, and can move a whole group of tasks that send each other much data.

mod candidate;
mod moves;
mod timing;

use critical_path::{Direction, Lengths, quickest};
use taskgraph::{Options, Plan, Problem};

use self::candidate::Candidate;
use self::moves::Mover;
use self::timing::Timing;
use super::seeds::justified;
use super::{POLL_WORK, meets};
use crate::cores::Wishes;
use crate::random::{Random, fall};

/// The last temperature of a cooling, as a share of the first. Higher, and it ends before the plan has
/// settled; lower, and its last part changes nothing.
const COLDEST: f64 = 0.01;
/// Makespans that differ by less than this share are equal.
const ROUNDING: f64 = 1e-12;

/// What all coolings of one problem share.
#[derive(Debug)]
pub(super) struct Annealer<'a> {
    problem: &'a Problem,
    options: &'a Options<'a>,
    bound: f64,
    lengths: Lengths,
}

impl<'a> Annealer<'a> {
    pub fn new(problem: &'a Problem, options: &'a Options<'a>, bound: f64) -> Self {
        Self { problem, options, bound, lengths: Lengths::new(&quickest(problem), Direction::Forward) }
    }

    /// The best plan met in so much work, cooling from a temperature of `hot` seconds.
    pub fn anneal(&self, start: &Plan, hot: f64, work: u64, seed: u64) -> Option<Plan> {
        (!self.options.should_stop()).then_some(())?;
        let (mut random, mut mover) = (Random::new(seed), Mover::new(self.problem));
        let mut timing = Timing::new(self.problem, &self.lengths);
        let devices = start.placements().iter().map(|at| at.device).collect();
        let mut candidate =
            Candidate::new(start.order(self.problem), devices, Wishes::of(self.problem, start.placements()));
        let mut makespan = timing.attempt(&candidate, f64::MAX)?;
        timing.keep(&mut candidate, &mut random);
        let (mut shortest, mut order) = (makespan, candidate.order.clone());
        let (mut devices, mut wishes) = (candidate.devices.clone(), candidate.wishes.clone());

        let mut spent = 0;
        while spent < work && !meets(shortest, self.bound) && !self.options.should_stop() {
            let temperature = fall(hot, hot * COLDEST, spent as f64 / work as f64);
            let next_poll = spent + POLL_WORK;
            while spent < next_poll {
                // Drawing the limit first lets a move be given up as soon as it is passed.
                let limit = makespan * (1.0 + ROUNDING) + temperature * random.exponential();
                mover.propose(&mut candidate, &timing.critical, &mut random);
                match candidate.is_changed().then(|| timing.attempt(&candidate, limit)).flatten() {
                    Some(length) => {
                        makespan = length;
                        timing.keep(&mut candidate, &mut random);
                    }
                    None => candidate.undo(),
                }
                if makespan < shortest * (1.0 - ROUNDING) {
                    shortest = makespan;
                    order.copy_from_slice(&candidate.order);
                    devices.copy_from_slice(&candidate.devices);
                    wishes.clone_from(&candidate.wishes);
                }
                spent = timing.work + mover.work;
            }
        }
        justified(self.problem, &order, &devices, &wishes)
    }
}
