//! The search for graphs that fall into many small parts, which pass through a [line](mod@line) of stages.
//!
//! It sees only lanes. Hosts and named limits count again when its order of tasks is made into a plan.

mod entry;
mod lanes;
mod line;
mod sweep;

use critical_path::Direction::{self, Forward};
use taskgraph::{Options, Plan, Problem};

use self::entry::{Entry, order_work};
use self::line::{Line, MOST_LANES};
use self::sweep::{Judge, Sweeper, sweep_work};
use super::{NAME, meets};
use crate::board::Board;
use crate::cores::Wishes;
use crate::order::highest_ready_first;
use crate::random::{Random, fall};
use crate::timeline::GapSearch;

/// With more tasks, one sweep would keep the search from stopping in time.
const MOST_TASKS: usize = 10_000;
/// The share of a new search's work that goes into the order of parts.
const ENTRY_SHARE: f64 = 0.35;
/// The [`Judge`] of the first sweep and the last. The softness is a share of a task's mean cost.
const SOFTNESS: [f64; 2] = [1.2, 0.12];
const NOISE: [f64; 2] = [0.04, 0.004];

/// What a search begins with.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin<'a> {
    /// An order of parts that is annealed with time running this way.
    Entry(Direction),
    Plan(&'a Plan),
}

/// What all searches of one problem's stages share.
#[derive(Debug)]
pub(super) struct Stages<'a> {
    problem: &'a Problem,
    options: &'a Options<'a>,
    line: Line,
    bound: f64,
}

impl<'a> Stages<'a> {
    /// `None` if the problem is not of that shape.
    pub fn new(problem: &'a Problem, options: &'a Options<'a>, bound: f64) -> Option<Self> {
        (problem.task_count() <= MOST_TASKS).then_some(())?;
        Some(Self { problem, options, line: Line::new(problem)?, bound })
    }

    /// The best plan met in so much work.
    pub fn search(&self, origin: Origin<'_>, work: u64, seed: u64) -> Option<Plan> {
        (!self.options.should_stop()).then_some(())?;
        let search = match self.line.lanes.iter().max()? {
            ..=4 => Self::lengths::<4>,
            5..=6 => Self::lengths::<6>,
            7..=16 => Self::lengths::<16>,
            17..=48 => Self::lengths::<48>,
            _ => Self::lengths::<MOST_LANES>,
        };
        let lengths = search(self, origin, work, Random::new(seed));
        let mut board = Board::new(self.problem, Forward, GapSearch::Bounded, &Wishes::default());
        let order = highest_ready_first(self.problem, Forward, &lengths);
        board.place_all(&order, &Options::new(), |board, task| board.place_best(task, |_, _| 0.0)).ok()?;
        Some(Plan::new(NAME, board.into_placements()))
    }

    /// For each task of the best plan, the time from its start to the end.
    fn lengths<const LANES: usize>(&self, origin: Origin<'_>, mut work: u64, mut random: Random) -> Vec<f64> {
        let line = &self.line;
        let (direction, starts) = match origin {
            Origin::Plan(plan) => (Forward, plan.placements().iter().map(|at| at.start).collect()),
            Origin::Entry(direction) => {
                let share = (work as f64 * ENTRY_SHARE) as u64;
                work -= share;
                let entry = Entry::<LANES>::new(line, direction);
                (direction, entry.anneal(share / order_work(line, LANES), &mut random, self.options))
            }
        };
        let mut sweeper = Sweeper::<LANES>::new(line, direction, starts);
        let (mut shortest, mut lengths) = (sweeper.makespan, sweeper.lengths());
        let sweeps = work / sweep_work(line, LANES);
        for sweep in 0..sweeps {
            if meets(shortest, self.bound) || self.options.should_stop() {
                break;
            }
            let progress = sweep as f64 / sweeps as f64;
            let softness = line.mean_cost * fall(SOFTNESS[0], SOFTNESS[1], progress);
            let noise = fall(NOISE[0], NOISE[1], progress);
            sweeper.sweep(Judge { length: shortest, sharpness: softness.recip(), noise }, &mut random);
            if sweeper.makespan <= shortest {
                (shortest, lengths) = (sweeper.makespan, sweeper.lengths());
            }
        }
        lengths
    }
}
