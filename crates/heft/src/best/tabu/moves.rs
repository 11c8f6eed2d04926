//! The moves of the tabu search.
//!
//! Only moving a task of a longest path can shorten a plan. A move is judged by the longest path through
//! the tasks that it touches, which their neighbours' heads and tails give without timing anything else.
//! That is an estimate, since those heads and tails still count the task in its old place.
//!
//! A *block* is a stretch of the longest path whose tasks follow each other on one lane.

use taskgraph::{Problem, TaskId};

use super::layout::{Choice, Layout};
use super::list::Feature::{Before, OnLane};
use super::list::TabuList;
use super::schedule::{Gap, Schedule};
use crate::later;
use crate::random::Random;

/// A move may not be undone for this many steps, plus [`TENURE_PER_TASK`] for each task of the longest
/// path, and a random amount up to as much again. Too few, and the search runs in circles; too many, and
/// it cannot reach the best plan nearby.
const TENURE: f64 = 4.0;
const TENURE_PER_TASK: f64 = 0.25;
/// The same where no task can change lanes. There are far fewer moves then, so fewer may be forbidden.
const SETTLED_TENURE_PER_TASK: f64 = 0.06;
/// What a second of added work counts for, beside a second of the longest path. At 0, tasks drift to devices
/// that suit them badly until every device is full; near 1, they hardly ever leave their best device.
const WORK_WEIGHT: f64 = 0.3;
/// How many of a device's lanes a task tries in one step. More make better steps, and fewer of them.
const LANES_TRIED: usize = 4;
/// No move is made whose estimate is this many times the best makespan: there is no way back from it.
const HOPELESS: f64 = 2.0;
/// Estimates that differ by less than this share are equal, and chance decides between them.
const ROUNDING: f64 = 1e-11;

#[derive(Clone, Copy, Debug)]
struct Move {
    task: u32,
    lane: u32,
    /// Where it goes in the lane's sequence, counted without itself. Until a move within a lane is chosen, this
    /// counts from the start of its block, which saves looking each block up.
    index: usize,
    /// Whether the task now at that index goes to this one's old lane in return.
    swaps: bool,
}

/// Chooses and makes one move after another.
#[derive(Debug)]
pub(super) struct Mover<'a> {
    problem: &'a Problem,
    layout: &'a Layout,
    random: Random,
    tabu_list: TabuList,
    path: Vec<u32>,
    /// The best move of this step so far.
    chosen: Option<Move>,
    /// The most that a move may score and still tie with it, and how many have.
    to_beat: f64,
    ties: usize,
    /// A forbidden move is made all the same if its estimate is below this.
    record: f64,
    pub work: u64,
}

impl<'a> Mover<'a> {
    pub fn new(problem: &'a Problem, layout: &'a Layout, random: Random) -> Self {
        let (tabu_list, path) = (TabuList::new(), Vec::new());
        Self {
            problem,
            layout,
            random,
            tabu_list,
            path,
            chosen: None,
            to_beat: 0.0,
            ties: 0,
            record: 0.0,
            work: 0,
        }
    }

    /// Makes the best move that is allowed, if there is one. `record` is the shortest makespan so far.
    pub fn step(&mut self, schedule: &mut Schedule<'_>, record: f64) {
        self.tabu_list.advance();
        (self.chosen, self.to_beat, self.ties) = (None, HOPELESS * record, 0);
        self.record = record * (1.0 - ROUNDING);
        let mut path = std::mem::take(&mut self.path);
        schedule.trace_critical(&mut path, &mut self.random);
        let mut chosen_block = None;
        for block in path.chunk_by(|&a, &b| schedule.node(a).next == b).filter(|block| block.len() > 1) {
            let former = self.chosen.take();
            for at in 0..block.len() {
                self.try_later(schedule, block, at);
                self.try_earlier(schedule, block, at);
            }
            chosen_block = if self.chosen.is_some() { Some(block[0]) } else { chosen_block };
            self.chosen = self.chosen.or(former);
        }
        if let Some((chosen, first)) = self.chosen.as_mut().zip(chosen_block) {
            chosen.index += schedule.index_in_lane(first);
        }
        self.work += 100 + 10 * path.len() as u64;
        if self.layout.has_choices {
            path.iter().for_each(|&task| self.try_other_lanes(schedule, task));
            self.work += 10 * path.len() as u64;
        }
        self.path = path;

        let Some(chosen) = self.chosen else { return };
        let old_lane = schedule.node(chosen.task).lane;
        self.make(schedule, chosen);
        if chosen.swaps {
            let task = schedule.node(chosen.task).next;
            let gaps = schedule.gaps(
                task,
                old_lane,
                schedule.margins_on(task, self.layout.devices[old_lane as usize]),
            );
            let tightest = gaps.min_by(|a, b| a.path_with(0.0).total_cmp(&b.path_with(0.0)));
            let index = tightest.expect("every lane has a gap").index;
            self.make(schedule, Move { task, lane: old_lane, index, swaps: false });
        }
    }

    /// Moves a task later in its block: to the block's end, or anywhere if it is the first. Other moves inside
    /// a block leave the path as long as it was.
    ///
    /// ```text
    /// [a TASK b c]  ->  [a b c TASK]
    /// ```
    #[inline]
    fn try_later(&mut self, schedule: &Schedule<'_>, block: &[u32], at: usize) {
        let (task, node, last) = (block[at], schedule.node(block[at]), block.len() - 1);
        if at > 0 && schedule.may_follow(block[last], task) {
            return;
        }
        // The tasks that it passes start sooner. These are their last end, and the longest path that leaves them.
        let (mut end, mut longest) = (schedule.node(node.previous).end, 0.0);
        for (to, &passed) in block.iter().enumerate().skip(at + 1) {
            self.work += 6;
            if schedule.may_follow(passed, task) {
                return;
            }
            let other = schedule.node(passed);
            end = later(end, other.ready) + other.cost;
            longest = later(longest, end + other.onward);
            if longest > self.to_beat {
                return;
            }
            if at == 0 || to == last {
                let own =
                    later(end, node.ready) + node.cost + later(node.onward, schedule.node(other.next).tail);
                if own <= self.to_beat {
                    let forbidden =
                        block[at + 1..=to].iter().any(|&other| self.tabu_list.forbids(Before(other, task)));
                    let candidate = Move { task, lane: node.lane, index: to, swaps: false };
                    self.consider(candidate, later(longest, own), 0.0, forbidden);
                }
            }
        }
    }

    /// The mirror image of [`Self::try_later`]: to the block's start, or anywhere if it is the last.
    ///
    /// ```text
    /// [a b TASK c]  ->  [TASK a b c]
    /// ```
    #[inline]
    fn try_earlier(&mut self, schedule: &Schedule<'_>, block: &[u32], at: usize) {
        let (task, node, last) = (block[at], schedule.node(block[at]), block.len() - 1);
        if at < last && schedule.may_precede(block[0], task) {
            return;
        }
        let (mut tail, mut longest) = (schedule.node(node.next).tail, 0.0);
        for (to, &passed) in block[..at].iter().enumerate().rev() {
            self.work += 6;
            if schedule.may_precede(passed, task) {
                return;
            }
            let other = schedule.node(passed);
            tail = later(tail, other.onward) + other.cost;
            longest = later(longest, other.ready + tail);
            if longest > self.to_beat {
                return;
            }
            // Passing one task only is that task's move later.
            if (at == last || to == 0) && to + 1 < at {
                let own = later(node.ready, schedule.node(other.previous).end)
                    + node.cost
                    + later(tail, node.onward);
                if own <= self.to_beat {
                    let forbidden =
                        block[to..at].iter().any(|&other| self.tabu_list.forbids(Before(task, other)));
                    let candidate = Move { task, lane: node.lane, index: to, swaps: false };
                    self.consider(candidate, later(longest, own), 0.0, forbidden);
                }
            }
        }
    }

    /// Moves a task into a gap of another lane, paying that device's cost and transfers.
    ///
    /// ```text
    /// a TASK b      a b
    /// x y       ->  x TASK y
    /// ```
    fn try_other_lanes(&mut self, schedule: &Schedule<'_>, task: u32) {
        let node = schedule.node(task);
        for &Choice { first_lane, lanes, cost } in self.layout.choices(task as usize) {
            if (first_lane, lanes) == (node.lane, 1) {
                continue;
            }
            let margins = schedule.margins_on(task, self.layout.devices[first_lane as usize]);
            let added = self.layout.work(cost, first_lane) - self.layout.work(node.cost, node.lane);
            self.work += 8 + schedule.margins_work(task);
            if margins.ready + cost + margins.onward + WORK_WEIGHT * added > self.to_beat {
                continue;
            }
            let tried = LANES_TRIED.min(lanes as usize) as u32;
            let first = first_lane
                + if tried < lanes { self.random.below((lanes - tried + 1) as usize) as u32 } else { 0 };
            for lane in (first..first + tried).filter(|&lane| lane != node.lane) {
                let forbidden = self.tabu_list.forbids(OnLane(task, lane));
                self.work += 25;
                for gap in schedule.gaps(task, lane, margins) {
                    self.work += 8;
                    let candidate = Move { task, lane, index: gap.index, swaps: false };
                    self.consider(candidate, gap.path_with(cost), added, forbidden);
                    self.try_swap(schedule, candidate, gap, (cost, added), forbidden);
                }
            }
        }
    }

    /// Swaps a task with the one after a gap of another lane. This evens out lanes that are both full.
    ///
    /// ```text
    /// a TASK b      a y b
    /// x y z     ->  x TASK z
    /// ```
    #[inline]
    fn try_swap(
        &mut self,
        schedule: &Schedule<'_>,
        there: Move,
        gap: Gap,
        (cost, added): (f64, f64),
        forbidden: bool,
    ) {
        let (node, other) = (schedule.node(there.task), schedule.node(gap.next));
        let own = gap.start + cost + later(gap.onward, schedule.node(other.next).tail);
        if gap.next == schedule.none() || own + WORK_WEIGHT * added.min(0.0) > self.to_beat {
            return;
        }
        let device = schedule.device(there.task);
        let Some(other_cost) = self.problem.cost(TaskId::new(gap.next as usize), device) else { return };
        let margins = schedule.margins_on(gap.next, device);
        self.work += 20 + schedule.margins_work(gap.next);
        let changes_nothing = (cost, other_cost) == (other.cost, node.cost) && !self.layout.has_transfers;
        if margins.ready >= node.end || changes_nothing {
            return;
        }
        let start = later(margins.ready, schedule.node(node.previous).end);
        let theirs = start + other_cost + later(margins.onward, schedule.node(node.next).tail);
        let added =
            added + self.layout.work(other_cost, node.lane) - self.layout.work(other.cost, there.lane);
        let forbidden = forbidden || self.tabu_list.forbids(OnLane(gap.next, node.lane));
        self.consider(Move { swaps: true, ..there }, later(own, theirs), added, forbidden);
    }

    /// Chooses a move if it is the best so far, and with even chances among equals.
    #[inline]
    fn consider(&mut self, candidate: Move, estimate: f64, added_work: f64, forbidden: bool) {
        let score = estimate + WORK_WEIGHT * added_work;
        if score > self.to_beat || (forbidden && estimate >= self.record) {
            return;
        }
        let margin = self.record * ROUNDING;
        if score + 2.0 * margin < self.to_beat {
            (self.to_beat, self.ties) = (score + margin, 0);
        }
        self.ties += 1;
        if self.ties == 1 || self.random.below(self.ties) == 0 {
            self.chosen = Some(candidate);
        }
    }

    /// Makes a move, and forbids undoing it for a while.
    fn make(&mut self, schedule: &mut Schedule<'_>, Move { task, lane, index, .. }: Move) {
        let per_task = if self.layout.has_choices { TENURE_PER_TASK } else { SETTLED_TENURE_PER_TASK };
        let least = (TENURE + per_task * self.path.len() as f64) as usize;
        let steps = 1 + least + self.random.below(least + 1);
        let (old_lane, old_index) = (schedule.node(task).lane, schedule.index_in_lane(task));
        let sequence = &schedule.sequences[old_lane as usize];
        if lane != old_lane {
            self.tabu_list.forbid(OnLane(task, old_lane), steps);
        } else if index > old_index {
            sequence[old_index + 1..=index]
                .iter()
                .for_each(|&passed| self.tabu_list.forbid(Before(task, passed), steps));
        } else {
            sequence[index..old_index]
                .iter()
                .for_each(|&passed| self.tabu_list.forbid(Before(passed, task), steps));
        }
        schedule.move_task(task, lane, index);
    }
}
