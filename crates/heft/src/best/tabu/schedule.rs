//! A plan as one sequence of tasks on each lane, with every task's head and tail.
//!
//! The graph's edges and the sequences together form one graph, whose longest path is the makespan.
//! A task's head is the longest path up to it, and its tail the longest path from it on.

use taskgraph::{DeviceId, Plan, Problem, TaskId};

use super::layout::Layout;
use crate::later;
use crate::random::Random;

/// The least cost, as a share of the makespan. Telling that a move makes no cycle from times alone
/// needs every task to take some time.
const LEAST_COST: f64 = 1e-12;
const INPUTS: usize = 0;
const OUTPUTS: usize = 1;

/// A task's place and times. Tasks are indices here, and one past the last stands for "none".
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Node {
    /// When its inputs have arrived.
    pub ready: f64,
    pub end: f64,
    /// The longest path from its end through one of its successors in the graph.
    pub onward: f64,
    /// The longest path from its start.
    pub tail: f64,
    pub cost: f64,
    pub lane: u32,
    /// Its neighbours in the lane's sequence.
    pub previous: u32,
    pub next: u32,
    /// Its index in [`Schedule::order`].
    position: u32,
}

/// A task's [`Node::ready`] and [`Node::onward`] on some device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Margins {
    pub ready: f64,
    pub onward: f64,
}

/// A place for a task in a lane's sequence.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub index: usize,
    /// The task that has that index now, and its tail.
    pub next: u32,
    queued: f64,
    /// When the task would start there.
    pub start: f64,
    pub onward: f64,
}

impl Gap {
    /// The longest path through the task, if it has this cost there.
    #[inline]
    pub fn path_with(&self, cost: f64) -> f64 {
        self.start + cost + later(self.onward, self.queued)
    }
}

/// An edge as one of its ends sees it, with the seconds that its transfer takes at present.
#[derive(Clone, Copy, Debug)]
struct Delay {
    task: u32,
    seconds: f64,
}

/// A task's edges on one side. Most tasks have one, which is kept apart so that no loop is needed.
#[derive(Clone, Copy, Debug)]
struct Side {
    first: Delay,
    others: (u32, u32),
}

#[derive(Debug)]
pub(super) struct Schedule<'a> {
    problem: &'a Problem,
    layout: &'a Layout,
    pub nodes: Vec<Node>,
    pub sequences: Vec<Vec<u32>>,
    /// Every task, each after its predecessors in the graph and on its lane.
    pub order: Vec<u32>,
    pub makespan: f64,
    /// By [`INPUTS`] or [`OUTPUTS`], then by task.
    sides: [Vec<Side>; 2],
    delays: Vec<Delay>,
    least_cost: f64,
    dragged: Vec<u32>,
    is_dragged: Vec<bool>,
    pub work: u64,
}

impl<'a> Schedule<'a> {
    pub fn new(problem: &'a Problem, layout: &'a Layout, plan: &Plan) -> Self {
        let order = plan.order(problem);
        let lanes = layout.lanes_of(plan, &order);
        let none = order.len() as u32;
        let mut delays = Vec::new();
        let sides = [&layout.inputs, &layout.outputs].map(|neighbours| {
            let side = |task| {
                let mut all =
                    neighbours.of(task).iter().map(|neighbour| Delay { task: neighbour.task, seconds: 0.0 });
                let (first, from) = (all.next().unwrap_or(Delay { task: none, seconds: 0.0 }), delays.len());
                delays.extend(all);
                Side { first, others: (from as u32, delays.len() as u32) }
            };
            (0..order.len()).map(side).collect()
        });
        let mut schedule = Self {
            problem,
            layout,
            nodes: vec![Node::default(); order.len() + 1],
            sequences: vec![Vec::new(); layout.devices.len()],
            order: order.iter().map(|task| task.index() as u32).collect(),
            makespan: 0.0,
            sides,
            delays,
            least_cost: plan.makespan() * LEAST_COST,
            dragged: Vec::new(),
            is_dragged: vec![false; order.len() + 1],
            work: 0,
        };
        for (position, task) in order.iter().map(|task| task.index()).enumerate() {
            schedule.nodes[task].position = position as u32;
            schedule.link(task as u32, lanes[task], schedule.sequences[lanes[task] as usize].len());
        }
        if layout.has_transfers {
            (0..none).for_each(|task| schedule.time_transfers(task));
        }
        schedule.retime(0, order.len() - 1);
        schedule
    }

    pub fn none(&self) -> u32 {
        self.order.len() as u32
    }

    #[inline]
    pub fn node(&self, task: u32) -> &Node {
        &self.nodes[task as usize]
    }

    #[inline]
    pub fn device(&self, task: u32) -> DeviceId {
        self.layout.devices[self.node(task).lane as usize]
    }

    #[inline]
    pub fn margins_on(&self, task: u32, device: DeviceId) -> Margins {
        if !self.layout.has_transfers {
            return Margins { ready: self.node(task).ready, onward: self.node(task).onward };
        }
        let ready = self.layout.inputs.of(task as usize).iter().fold(0.0, |ready, neighbour| {
            let seconds =
                self.layout.transfer(self.problem, neighbour.weight, self.device(neighbour.task), device);
            later(ready, self.node(neighbour.task).end + seconds)
        });
        let onward = self.layout.outputs.of(task as usize).iter().fold(0.0, |onward, neighbour| {
            let seconds =
                self.layout.transfer(self.problem, neighbour.weight, device, self.device(neighbour.task));
            later(onward, self.node(neighbour.task).tail + seconds)
        });
        Margins { ready, onward }
    }

    /// The work of [`Self::margins_on`].
    #[inline]
    pub fn margins_work(&self, task: u32) -> u64 {
        let edges =
            || self.layout.inputs.of(task as usize).len() + self.layout.outputs.of(task as usize).len();
        if self.layout.has_transfers { 4 + 2 * edges() as u64 } else { 0 }
    }

    /// False only if `other`, which is later on the task's lane, surely does not depend on it in another way.
    /// A descendant's tail is part of the task's `onward`.
    #[inline]
    pub fn may_follow(&self, other: u32, task: u32) -> bool {
        self.node(other).tail <= self.node(task).onward
            && (self.node(task).next != other || self.feeds(task, other))
    }

    /// The mirror image of [`Self::may_follow`]. An ancestor has ended when the task is `ready`.
    #[inline]
    pub fn may_precede(&self, other: u32, task: u32) -> bool {
        self.node(other).end <= self.node(task).ready
            && (self.node(task).previous != other || self.feeds(other, task))
    }

    /// Whether there is an edge. Neighbours on a longest path have no other way between them, as that
    /// would be longer.
    fn feeds(&self, from: u32, to: u32) -> bool {
        self.layout.outputs.of(from as usize).binary_search_by_key(&to, |neighbour| neighbour.task).is_ok()
    }

    /// The places on another lane that are worth trying for a task; there is at least one.
    ///
    /// They start after the tasks that end before it could start, and stop before the first whose tail is no
    /// longer than its own. So its ancestors come before each, its descendants after, and none makes a cycle.
    #[inline]
    pub fn gaps(
        &self,
        task: u32,
        lane: u32,
        Margins { ready, onward }: Margins,
    ) -> impl Iterator<Item = Gap> {
        let (node, sequence) = (self.node(task), &self.sequences[lane as usize]);
        let soonest = ready.min(later(node.ready, self.node(node.previous).end));
        let gap = move |index: usize, start: f64| {
            let next = sequence.get(index).copied().unwrap_or(self.none());
            Gap { index, next, start, onward, queued: self.node(next).tail }
        };
        let first = gap(sequence.partition_point(|&other| self.node(other).end <= soonest), ready);
        std::iter::successors(Some(first), move |last| {
            (last.queued > onward).then(|| gap(last.index + 1, later(ready, self.node(last.next).end)))
        })
    }

    /// The task's index in its lane's sequence.
    #[inline]
    pub fn index_in_lane(&self, task: u32) -> usize {
        let Node { lane, position, .. } = *self.node(task);
        self.sequences[lane as usize].partition_point(|&other| self.node(other).position < position)
    }

    /// Moves a task to an index of a lane's sequence, counted without the task. That must make no cycle.
    pub fn move_task(&mut self, task: u32, lane: u32, index: usize) {
        let Node { previous, next, lane: old_lane, position, .. } = *self.node(task);
        let old_index = self.index_in_lane(task);
        self.sequences[old_lane as usize].remove(old_index);
        self.nodes[previous as usize].next = next;
        self.nodes[next as usize].previous = previous;
        self.link(task, lane, index);
        if lane != old_lane && self.layout.has_transfers {
            self.time_transfers(task);
        }

        let Node { previous, next, .. } = *self.node(task);
        let position_of = |other: u32| (other != self.none()).then(|| self.node(other).position);
        let (first, last) = match (position_of(previous), position_of(next)) {
            (Some(last), _) if last > position => self.drag::<true>(position as usize, last as usize),
            (_, Some(first)) if first < position => self.drag::<false>(first as usize, position as usize),
            _ => (position as usize, position as usize),
        };
        self.retime(first, last);
    }

    fn link(&mut self, task: u32, lane: u32, index: usize) {
        let none = self.none();
        let sequence = &mut self.sequences[lane as usize];
        let previous = index.checked_sub(1).map_or(none, |before| sequence[before]);
        let next = sequence.get(index).copied().unwrap_or(none);
        sequence.insert(index, task);
        self.nodes[previous as usize].next = task;
        self.nodes[next as usize].previous = task;
        let cost = self.problem.cost(TaskId::new(task as usize), self.layout.devices[lane as usize]);
        let cost = later(cost.unwrap_or(f64::INFINITY), self.least_cost);
        let node = &mut self.nodes[task as usize];
        *node = Node { lane, previous, next, cost, ..*node };
    }

    /// Brings the task's edges up to date with its device, as both of their ends see them.
    fn time_transfers(&mut self, task: u32) {
        let neighbours = [&self.layout.inputs, &self.layout.outputs];
        for side in [INPUTS, OUTPUTS] {
            for (number, neighbour) in neighbours[side].of(task as usize).iter().enumerate() {
                let (here, there) = (self.device(task), self.device(neighbour.task));
                let (from, to) = if side == INPUTS { (there, here) } else { (here, there) };
                let seconds = self.layout.transfer(self.problem, neighbour.weight, from, to);
                let number_there = neighbours[1 - side]
                    .of(neighbour.task as usize)
                    .partition_point(|neighbour| neighbour.task < task);
                self.delay_mut(side, task, number).seconds = seconds;
                self.delay_mut(1 - side, neighbour.task, number_there).seconds = seconds;
                self.work += 12;
            }
        }
    }

    fn delay_mut(&mut self, side: usize, task: u32, number: usize) -> &mut Delay {
        let Side { first, others } = &mut self.sides[side][task as usize];
        if number == 0 { first } else { &mut self.delays[others.0 as usize + number - 1] }
    }

    /// Mends the order by moving the task at one end of a stretch to the other end, `LATER` or earlier,
    /// with all those in between that must stay on that side of it.
    fn drag<const LATER: bool>(&mut self, first: usize, last: usize) -> (usize, usize) {
        let at = |step: usize| if LATER { first + step } else { last - step };
        let neighbours = if LATER { &self.layout.outputs } else { &self.layout.inputs };
        let mut kept = 0;
        for step in 0..=last - first {
            let task = self.order[at(step)];
            if step > 0 && !std::mem::take(&mut self.is_dragged[task as usize]) {
                self.order[at(kept)] = task;
                self.nodes[task as usize].position = at(kept) as u32;
                kept += 1;
                continue;
            }
            self.dragged.push(task);
            let on_lane = if LATER { self.node(task).next } else { self.node(task).previous };
            for follower in
                neighbours.of(task as usize).iter().map(|neighbour| neighbour.task).chain([on_lane])
            {
                self.is_dragged[follower as usize] =
                    (first..=last).contains(&(self.node(follower).position as usize));
            }
        }
        for (step, task) in (kept..).zip(self.dragged.drain(..)) {
            self.order[at(step)] = task;
            self.nodes[task as usize].position = at(step) as u32;
        }
        self.work += 3 * (last - first) as u64;
        (first, last)
    }

    /// Works out the heads from position `first` on, and the tails up to `last`. The others cannot have changed.
    fn retime(&mut self, first: usize, last: usize) {
        let (nodes, delays, mut edges) = (&mut self.nodes[..], &self.delays[..], 0);
        let mut longest = |side: &Side, nodes: &[Node], time: fn(&Node) -> f64| {
            let via = |delay: &Delay| time(&nodes[delay.task as usize]) + delay.seconds;
            let (from, to) = side.others;
            if from == to {
                return via(&side.first);
            }
            edges += 8 + to - from;
            delays[from as usize..to as usize].iter().map(via).fold(via(&side.first), later)
        };
        for &task in &self.order[first..] {
            let ready = longest(&self.sides[INPUTS][task as usize], nodes, |node| node.end);
            let free = nodes[nodes[task as usize].previous as usize].end;
            let node = &mut nodes[task as usize];
            (node.ready, node.end) = (ready, later(ready, free) + node.cost);
        }
        for &task in self.order[..=last].iter().rev() {
            let onward = longest(&self.sides[OUTPUTS][task as usize], nodes, |node| node.tail);
            let queued = nodes[nodes[task as usize].next as usize].tail;
            let node = &mut nodes[task as usize];
            (node.onward, node.tail) = (onward, later(onward, queued) + node.cost);
        }
        let lasts = self.sequences.iter().filter_map(|sequence| sequence.last());
        self.makespan = lasts.map(|&task| nodes[task as usize].end).fold(0.0, later);
        self.work +=
            (3 * (self.order.len() - first + last) + 2 * self.sequences.len()) as u64 + u64::from(edges);
    }

    /// One of the longest paths, chosen at random.
    pub fn trace_critical(&self, path: &mut Vec<u32>, random: &mut Random) {
        let (before, after) = self.sequences.split_at(random.below(self.sequences.len()));
        let mut lasts = after.iter().chain(before).filter_map(|sequence| sequence.last().copied());
        let mut task = lasts.find(|&task| self.node(task).end == self.makespan).unwrap_or(self.none());
        path.clear();
        while task != self.none() {
            path.push(task);
            let Node { ready, previous, .. } = *self.node(task);
            let free = self.node(previous).end;
            task = if free > ready || (free == ready && random.below(2) == 0) {
                previous
            } else {
                let Side { first, others: (from, to) } = self.sides[INPUTS][task as usize];
                let mut others = self.delays[from as usize..to as usize].iter();
                others.find(|delay| self.node(delay.task).end + delay.seconds == ready).unwrap_or(&first).task
            };
        }
        path.reverse();
    }
}
