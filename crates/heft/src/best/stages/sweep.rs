//! Sweeps through the stages, forwards and backwards in turn, that improve the order within each.
//!
//! A sweep places a stage's tasks one by one. The sweep before went the other way, so it has left each task's
//! *tail*, the time that must follow it in later stages, and what must follow on each lane. Any order of the next
//! few tasks can then be judged by the paths through those tasks and lanes, with nothing else timed.
//!
//! Many paths are nearly as long as the makespan, and no one move shortens them all. So a move is judged by the sum
//! of 2^(length / softness) over those paths. The softness starts near a task's cost, and falls.

use critical_path::Direction;

use super::lanes::{Lanes, sort_nearly};
use super::line::Line;
use crate::later;
use crate::random::Random;

/// How many tasks are ordered at a time, beyond one for each lane, and at most.
const WINDOW_BEYOND_LANES: usize = 3;
const LARGEST_WINDOW: usize = 24;
/// The changes that are tried before each task is placed. Many quick sweeps do better than a few thorough ones.
const MOVES: usize = 2;

fn window(lanes: usize) -> usize {
    (lanes + WINDOW_BEYOND_LANES).clamp(8, LARGEST_WINDOW)
}

/// The work of one sweep.
pub(super) fn sweep_work(line: &Line, most_lanes: usize) -> u64 {
    (line.costs.len() * (100 + (MOVES + 1) * window(most_lanes) * (2 + most_lanes / 2))
        + 4 * line.inputs[0].items().len()) as u64
}

#[derive(Clone, Copy, Debug)]
struct Item {
    task: u32,
    width: u32,
    ready: f64,
    cost: f64,
    tail: f64,
}

/// How a sweep judges its moves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Judge {
    /// About the makespan, which keeps the powers in range.
    pub length: f64,
    /// One over the softness.
    pub sharpness: f64,
    /// About the share by which a move may raise the sum, and still be kept.
    pub noise: f64,
}

impl Judge {
    /// About 2^((path - length) / softness). Adding a large number leaves the power's bits at the low end.
    #[inline(always)]
    fn weight(&self, path: f64) -> f64 {
        const SHIFT: f64 = (3_u64 << 31) as f64 + 1023.0;
        let power = later(-1000.0, (path - self.length) * self.sharpness);
        let power = if power < 1000.0 { power } else { 1000.0 };
        f64::from_bits((power + SHIFT).to_bits() << 32)
    }

    /// `rests` is what must follow on each lane. The longest goes to the lane that is free first.
    #[inline(always)]
    fn sum<const LANES: usize>(&self, mut lanes: Lanes<LANES>, items: &[Item], rests: &[f64]) -> f64 {
        let mut sum = 0.0;
        for item in items {
            sum += self.weight(lanes.serve(item.ready, item.cost, item.width) + item.cost + item.tail);
        }
        for (free, rest) in lanes.0.into_iter().zip(rests.iter().rev()) {
            sum += self.weight(free + rest);
        }
        sum
    }
}

#[derive(Debug)]
pub(super) struct Sweeper<'a, const LANES: usize> {
    line: &'a Line,
    /// That of the last sweep, which the times and orders are for.
    direction: Direction,
    stages: Vec<Vec<Item>>,
    starts: Vec<f64>,
    ends: Vec<f64>,
    /// Each stage's lanes as the last sweep found them.
    found: Vec<Lanes<LANES>>,
    /// For each position in the stage in hand, the lanes that the last sweep had after the tasks from there on.
    rests: Vec<Lanes<LANES>>,
    pub makespan: f64,
}

impl<'a, const LANES: usize> Sweeper<'a, LANES> {
    /// Begins with each stage in the order of these starts.
    pub fn new(line: &'a Line, direction: Direction, starts: Vec<f64>) -> Self {
        let items = |stage| {
            let item = |&task: &u32| {
                let (width, cost) = (line.widths[task as usize], line.costs[task as usize]);
                Item { task, width, ready: 0.0, cost, tail: 0.0 }
            };
            let mut items: Vec<_> = line.stages.of(stage).iter().map(item).collect();
            items.sort_by(|a, b| starts[a.task as usize].total_cmp(&starts[b.task as usize]));
            items
        };
        let mut sweeper = Self {
            line,
            direction,
            stages: (0..line.stages.len()).map(items).collect(),
            ends: starts.clone(),
            starts,
            found: vec![Lanes::idle(0); line.stages.len()],
            rests: Vec::new(),
            makespan: 0.0,
        };
        sweeper.pass(None);
        sweeper
    }

    /// For each task, the time from its start to the end of the plan, as the problem has time run.
    pub fn lengths(&self) -> Vec<f64> {
        match self.direction {
            Direction::Forward => self.starts.iter().map(|start| self.makespan - start).collect(),
            Direction::Backward => self.ends.clone(),
        }
    }

    /// Sweeps the other way than the last time.
    pub fn sweep(&mut self, judge: Judge, random: &mut Random) {
        self.direction = self.direction.reversed();
        self.pass(Some((judge, random)));
    }

    fn pass(&mut self, mut search: Option<(Judge, &mut Random)>) {
        let line = self.line;
        let mut pools: Vec<_> = line.lanes.iter().map(|&lanes| Lanes::idle(lanes)).collect();
        for stage in line.in_turn(self.direction) {
            let mut items = std::mem::take(&mut self.stages[stage]);
            // The ends are this sweep's for earlier stages, and still the last one's for later stages.
            for item in &mut items {
                item.ready = line.ready(self.direction, item.task as usize, &self.ends);
                item.tail = line.ready(self.direction.reversed(), item.task as usize, &self.ends);
            }
            let (mut lanes, count) = (pools[line.pools[stage]], line.lanes[line.pools[stage]]);
            if search.is_some() {
                self.turn(&mut items, self.found[stage], count);
            }
            self.found[stage] = lanes;
            for first in 0..items.len() {
                let past = items.len().min(first + window(count));
                if let Some((judge, random)) = &mut search {
                    let rests = &self.rests[items.len() - past].0[..count];
                    improve(&mut items[first..past], lanes, rests, judge, random);
                }
                let Item { task, width, ready, cost, .. } = items[first];
                let start = lanes.serve(ready, cost, width);
                (self.starts[task as usize], self.ends[task as usize]) = (start, start + cost);
            }
            (pools[line.pools[stage]], self.stages[stage]) = (lanes, items);
        }
        self.makespan = self.ends.iter().copied().fold(0.0, later);
    }

    /// Orders a stage by falling end in the last sweep, and notes the lanes after each first few by rising end.
    fn turn(&mut self, items: &mut [Item], mut lanes: Lanes<LANES>, count: usize) {
        sort_nearly(items, |item| self.ends[item.task as usize]);
        self.rests.clear();
        self.rests.push(lanes);
        for item in items.iter() {
            lanes.follow(count, self.starts[item.task as usize], self.ends[item.task as usize], item.width);
            self.rests.push(lanes);
        }
        items.reverse();
    }
}

/// Tries a few changes to the order of the tasks that come next on some lanes.
#[inline]
fn improve<const LANES: usize>(
    items: &mut [Item],
    lanes: Lanes<LANES>,
    rests: &[f64],
    judge: &Judge,
    random: &mut Random,
) {
    if items.len() < 2 {
        return;
    }
    let mut sum = judge.sum(lanes, items, rests);
    for _ in 0..MOVES {
        let (from, other) = (random.below(items.len()), random.below(items.len() - 1));
        let (to, swaps) = (other + usize::from(other >= from), random.below(10) < 3);
        change(items, from, to, swaps);
        let changed = judge.sum(lanes, items, rests);
        if changed <= sum * (1.0 + judge.noise * random.exponential()) {
            sum = changed;
        } else {
            change(items, to, from, swaps);
        }
    }
}

#[inline]
fn change(items: &mut [Item], from: usize, to: usize, swaps: bool) {
    if swaps {
        items.swap(from, to);
    } else if from < to {
        (from..to).for_each(|at| items.swap(at, at + 1));
    } else {
        (to..from).rev().for_each(|at| items.swap(at, at + 1));
    }
}
