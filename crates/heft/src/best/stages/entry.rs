//! Annealing over the order in which parts enter the line, with each stage serving whoever came first.
//!
//! That is a crude plan, but one move can make any part the first or the last, which a [sweep](super::sweep) cannot.

use critical_path::Direction;
use taskgraph::Options;

use super::lanes::{Lanes, sort_nearly};
use super::line::Line;
use crate::best::lists::Lists;
use crate::later;
use crate::random::{Random, fall};

/// The first and last temperature, as shares of a task's mean cost.
const HOT: f64 = 0.04;
const COLD: f64 = 0.01;

/// The work of timing one order.
pub(super) fn order_work(line: &Line, most_lanes: usize) -> u64 {
    (line.costs.len() * (20 + most_lanes / 2) + 2 * line.inputs[0].items().len()) as u64
}

#[derive(Debug)]
pub(super) struct Entry<'a, const LANES: usize> {
    line: &'a Line,
    direction: Direction,
    /// For each part, by its first task, the tasks that wait for no other of the part.
    firsts: Lists<u32>,
    /// For each task, those of its part that queue once it is served. So each queue is nearly sorted as it fills.
    followers: Lists<u32>,
    queues: Vec<Vec<(f64, u32)>>,
    pools: Vec<Lanes<LANES>>,
    ends: Vec<f64>,
}

impl<'a, const LANES: usize> Entry<'a, LANES> {
    pub fn new(line: &'a Line, direction: Direction) -> Self {
        let count = line.costs.len();
        let (mut firsts, mut followers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (task, &part) in line.part_of.iter().enumerate() {
            let inputs = line.inputs[direction as usize].of(task).iter().map(|input| input.task as usize);
            let own = inputs.filter(|&input| line.part_of[input] == part);
            match own.min_by_key(|&input| line.stage_of[input].abs_diff(line.stage_of[task])) {
                Some(last) => followers[last].push(task as u32),
                None => firsts[part as usize].push(task as u32),
            }
        }
        Self {
            line,
            direction,
            firsts: firsts.into_iter().collect(),
            followers: followers.into_iter().collect(),
            queues: vec![Vec::new(); line.stages.len()],
            pools: Vec::new(),
            ends: vec![0.0; count],
        }
    }

    /// Each task's start, with time running in the direction, under the best of so many orders.
    pub fn anneal(mut self, orders: u64, random: &mut Random, options: &Options<'_>) -> Vec<f64> {
        let line = self.line;
        let mut order: Vec<_> =
            (0..).zip(&line.part_of).filter(|&(task, &part)| task == part).map(|(task, _)| task).collect();
        random.shuffle(&mut order);
        let mut current = self.time(&order);
        let (mut shortest, mut best, mut changed) = (current.0, order.clone(), order.clone());
        for number in 0..orders {
            if number % 4 == 0 && options.should_stop() {
                break;
            }
            let (from, to) = (random.below(order.len()), random.below(order.len()));
            changed.copy_from_slice(&order);
            match random.below(2) {
                0 => changed.swap(from, to),
                _ if from < to => changed[from..=to].rotate_left(1),
                _ => changed[to..=from].rotate_right(1),
            }
            let timed = self.time(&changed);
            if timed.0 < shortest {
                shortest = timed.0;
                best.copy_from_slice(&changed);
            }
            // The mean end of the lanes changes smoothly with the order, so it leads at first.
            let progress = number as f64 / orders as f64;
            let score = |(makespan, mean): (f64, f64)| mean + progress / 2.0 * (makespan - mean);
            let temperature = line.mean_cost * fall(HOT, COLD, progress);
            if score(timed) <= score(current) + temperature * random.exponential() {
                current = timed;
                std::mem::swap(&mut order, &mut changed);
            }
        }
        self.time(&best);
        self.ends.iter().zip(&line.costs).map(|(end, cost)| end - cost).collect()
    }

    /// The makespan, and the mean end of the lanes of the pool that sets it.
    fn time(&mut self, order: &[u32]) -> (f64, f64) {
        let line = self.line;
        self.pools.clear();
        self.pools.extend(line.lanes.iter().map(|&lanes| Lanes::idle(lanes)));
        for &task in order.iter().flat_map(|&part| self.firsts.of(part as usize)) {
            self.queues[line.stage_of[task as usize] as usize].push((0.0, task));
        }
        for stage in line.in_turn(self.direction) {
            let mut queue = std::mem::take(&mut self.queues[stage]);
            for (ready, task) in &mut queue {
                *ready = line.ready(self.direction, *task as usize, &self.ends);
            }
            sort_nearly(&mut queue, |&(ready, _)| ready);
            let mut lanes = self.pools[line.pools[stage]];
            for (ready, task) in queue.drain(..).map(|(ready, task)| (ready, task as usize)) {
                self.ends[task] = lanes.serve(ready, line.costs[task], line.widths[task]) + line.costs[task];
                for &next in self.followers.of(task) {
                    self.queues[line.stage_of[next as usize] as usize].push((0.0, next));
                }
            }
            (self.pools[line.pools[stage]], self.queues[stage]) = (lanes, queue);
        }
        let pools = self.pools.iter().zip(&line.lanes).map(|(pool, &lanes)| &pool.0[..lanes]);
        let ends = pools.map(|ends| (ends[ends.len() - 1], ends.iter().sum::<f64>() / ends.len() as f64));
        ends.fold((0.0, 0.0), |most, ends| (later(most.0, ends.0), later(most.1, ends.1)))
    }
}
