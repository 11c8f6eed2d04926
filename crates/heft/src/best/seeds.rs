//! The plans that the search starts from: list schedules with other rankings, in either direction.

use critical_path::Direction::{self, Backward, Forward};
use taskgraph::{DeviceId, NoPlan, Options, Placement, Plan, Problem, TaskId};

use super::NAME;
use crate::board::Board;
use crate::cores::{self, Wishes};
use crate::list::{cpop, peft, simple};
use crate::order::highest_ready_first;
use crate::random::Random;
use crate::ranks::{mean, ranks};
use crate::timeline::GapSearch;

/// The first few seeds: a thrifty schedule, a backward one, and the published list schedulers.
pub(super) const ESSENTIAL: usize = 6;
/// Each of the published ones takes up to nine schedules to choose cores, which is too slow for a large graph.
pub(super) const ESSENTIAL_WITH_RANGES: usize = 2;

/// The `number`th kind of starting plan; `None` if it ran out of memory or was stopped.
pub(super) fn seed(problem: &Problem, number: usize, options: &Options<'_>) -> Option<Plan> {
    (!options.should_stop()).then_some(())?;
    match number {
        2 => peft(problem, options, GapSearch::Bounded).ok(),
        3 => cpop(problem, options, GapSearch::Bounded).ok(),
        4 => simple(problem, options, GapSearch::Bounded).ok(),
        _ => Recipe::new(number, options.seed()).follow(problem, options),
    }
}

#[derive(Debug)]
struct Recipe {
    direction: Direction,
    /// Ranks use the least cost at 0, the mean at 1 and the greatest at 2.
    pessimism: usize,
    /// The weight of transfers in ranks.
    transfers: f64,
    /// How far each cost in the ranks is scattered.
    noise: f64,
    /// What a second of a device's time counts for beside a second of delay. Above 0, a task waits
    /// for a device that suits it instead of taking one that suits others better.
    thrift: f64,
    /// The part of the machine that is shared out among tasks with ranges of cores.
    fill: f64,
    random: Random,
}

impl Recipe {
    fn new(number: usize, seed: u64) -> Self {
        let mut random = Random::new(seed ^ (number as u64) << 32);
        let direction = if number.is_multiple_of(2) { Forward } else { Backward };
        let plain = Self {
            direction,
            pessimism: 1,
            transfers: 1.0,
            noise: 0.0,
            thrift: 0.0,
            fill: 1.0,
            random: random.clone(),
        };
        match number {
            0 => Self { thrift: 2.0, ..plain },
            1 => plain,
            5 => Self { thrift: 16.0, ..plain },
            6 | 7 => Self { pessimism: 0, thrift: 1.0, ..plain },
            _ => Self {
                pessimism: random.below(3),
                transfers: [0.0, 0.5, 1.0, 2.0][random.below(4)],
                noise: [0.01, 0.1, 0.5, 1.0][random.below(4)],
                thrift: [0.0, 0.0, 0.3, 2.0][random.below(4)],
                fill: [0.5, 0.75, 1.0, 1.0, 1.25, 1.5, 2.0, 4.0][number / 2 % 8],
                random,
                ..plain
            },
        }
    }

    fn follow(mut self, problem: &Problem, options: &Options<'_>) -> Option<Plan> {
        let wishes = Wishes::rounded(&cores::shares(problem, self.fill), f64::round);
        let schedule =
            |wishes: &Wishes| self.schedule(problem, wishes, options).ok_or_else(|| NoPlan::not_found(""));
        cores::with_idle_cores(problem, &wishes, schedule).ok()
    }

    fn schedule(&mut self, problem: &Problem, wishes: &Wishes, options: &Options<'_>) -> Option<Plan> {
        let weights = problem.tasks().map(|task| {
            let costs = wishes.costs(problem, task);
            let cost = match self.pessimism {
                0 => costs.fold(f64::INFINITY, f64::min),
                1 => mean(costs),
                _ => costs.fold(0.0, f64::max),
            };
            cost * (1.0 + self.noise * (2.0 * self.random.unit() - 1.0))
        });
        let priorities = ranks(problem, self.direction, &weights.collect::<Vec<_>>(), self.transfers);
        let mut board = Board::new(problem, self.direction, GapSearch::Bounded, wishes);
        (!options.should_stop()).then_some(())?;
        let order = highest_ready_first(problem, self.direction, &priorities);
        board
            .place_all(&order, options, |board, task| board.place_best(task, |_, cost| self.thrift * cost))
            .ok()?;
        let placements = board.into_placements();
        match self.direction {
            Forward => Some(Plan::new(NAME, placements)),
            Backward => Some(Plan::new(NAME, turned(problem, Forward, &placements, options)?)),
        }
    }
}

fn pack(
    problem: &Problem,
    direction: Direction,
    order: &[TaskId],
    devices: &[DeviceId],
    wishes: &Wishes,
    options: &Options<'_>,
) -> Option<Vec<Placement>> {
    let mut board = Board::new(problem, direction, GapSearch::Bounded, wishes);
    board.restart(devices.iter().copied());
    let place = |board: &mut Board<'_>, task: TaskId| {
        board.place_on(task, devices[task.index()], 0.0).map(drop).ok_or_else(|| board.no_room(task))
    };
    board.place_all(order, options, place).ok()?;
    Some(board.into_placements())
}

/// The plan that puts each task in turn into the earliest gap on its device.
pub(super) fn justified(
    problem: &Problem,
    order: &[TaskId],
    devices: &[DeviceId],
    wishes: &Wishes,
) -> Option<Plan> {
    Some(Plan::new(NAME, pack(problem, Forward, order, devices, wishes, &Options::new())?))
}

/// Placements on the same devices for time running in `direction`, from ones made the other way.
fn turned(
    problem: &Problem,
    direction: Direction,
    placements: &[Placement],
    options: &Options<'_>,
) -> Option<Vec<Placement>> {
    let (ends, devices): (Vec<_>, Vec<_>) = placements.iter().map(|at| (at.end, at.device)).unzip();
    (!options.should_stop()).then_some(())?;
    let order = highest_ready_first(problem, direction, &ends);
    pack(problem, direction, &order, &devices, &Wishes::of(problem, placements), options)
}

/// Pushes every task as late as it goes, then as early again, which closes gaps.
pub(super) fn shaken(problem: &Problem, plan: &Plan, options: &Options<'_>) -> Option<Plan> {
    let late = turned(problem, Backward, plan.placements(), options)?;
    Some(Plan::new(NAME, turned(problem, Forward, &late, options)?))
}
