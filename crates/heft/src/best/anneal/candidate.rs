use taskgraph::{DeviceId, Problem, TaskId};

use crate::cores::Wishes;

/// What the search changes: an order that respects every edge, and a device and cores for each task.
/// Changes can be undone until they are kept.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub order: Vec<TaskId>,
    pub position: Vec<u32>,
    pub devices: Vec<DeviceId>,
    pub wishes: Wishes,
    /// The tasks that ask for other cores, each with those it asked for.
    resized: Vec<(TaskId, u32)>,
    /// The tasks that have changed device, each with the one it had.
    pub moved: Vec<(TaskId, DeviceId)>,
    /// The first position at which anything has changed.
    pub first_change: usize,
    /// Where `saved_order` belongs.
    saved_at: usize,
    saved_order: Vec<TaskId>,
    dragged: Vec<TaskId>,
    is_dragged: Vec<bool>,
}

const UNCHANGED: usize = usize::MAX;

impl Candidate {
    pub fn new(order: Vec<TaskId>, devices: Vec<DeviceId>, wishes: Wishes) -> Self {
        let mut candidate = Self {
            position: vec![0; order.len()],
            is_dragged: vec![false; order.len()],
            order,
            devices,
            wishes,
            resized: Vec::new(),
            moved: Vec::new(),
            first_change: 0,
            saved_at: 0,
            saved_order: Vec::new(),
            dragged: Vec::new(),
        };
        candidate.renumber(0, candidate.order.len());
        candidate
    }

    #[inline]
    pub fn device_of(&self, task: TaskId) -> DeviceId {
        self.devices[task.index()]
    }

    #[inline]
    pub fn position_of(&self, task: TaskId) -> usize {
        self.position[task.index()] as usize
    }

    /// The first and last positions that the task can take without moving a neighbour.
    #[inline]
    pub fn window(&self, problem: &Problem, task: TaskId) -> (usize, usize) {
        let first = problem.predecessors(task).map(|(before, _)| self.position_of(before) + 1).max();
        let past = problem.successors(task).map(|(after, _)| self.position_of(after)).min();
        (first.unwrap_or(0), past.unwrap_or(self.order.len()) - 1)
    }

    #[inline]
    pub fn assign(&mut self, task: TaskId, device: DeviceId) {
        let was = std::mem::replace(&mut self.devices[task.index()], device);
        self.moved.push((task, was));
        self.touch(self.position_of(task));
    }

    pub fn resize(&mut self, task: TaskId, cores: u32) {
        self.resized.push((task, self.wishes.replace(task, cores)));
        self.touch(self.position_of(task));
    }

    /// Moves a task to a position, with those of its ancestors or descendants that are in the way.
    /// Like [`Self::exchange`], it may be the only change of order before the next keep or undo.
    pub fn reorder(&mut self, problem: &Problem, task: TaskId, to: usize) {
        let from = self.position_of(task);
        let (first, last, later) = (from.min(to), from.max(to), to > from);
        self.save(first, last);
        self.is_dragged[task.index()] = true;
        let mut kept = 0;
        let at = |step: usize| if later { first + step } else { last - step };
        for step in 0..=last - first {
            let passed = self.order[at(step)];
            if !std::mem::take(&mut self.is_dragged[passed.index()]) {
                self.order[at(kept)] = passed;
                kept += 1;
                continue;
            }
            self.dragged.push(passed);
            for (neighbour, _) in problem.neighbours(passed, later) {
                self.is_dragged[neighbour.index()] =
                    (first..=last).contains(&(self.position[neighbour.index()] as usize));
            }
        }
        for (step, task) in (kept..).zip(self.dragged.drain(..)) {
            self.order[at(step)] = task;
        }
        self.renumber(first, last + 1);
    }

    /// Exchanges the positions of two tasks, if their edges allow.
    pub fn exchange(&mut self, problem: &Problem, a: TaskId, b: TaskId) -> bool {
        let (early, late) = if self.position_of(a) < self.position_of(b) { (a, b) } else { (b, a) };
        let (first, last) = (self.position_of(early), self.position_of(late));
        let allowed = problem.successors(early).all(|(after, _)| self.position_of(after) > last)
            && problem.predecessors(late).all(|(before, _)| self.position_of(before) < first);
        if allowed {
            self.save(first, last);
            self.order.swap(first, last);
            self.position.swap(a.index(), b.index());
        }
        allowed
    }

    pub fn is_changed(&self) -> bool {
        self.first_change != UNCHANGED
    }

    pub fn undo(&mut self) {
        for &(task, device) in self.moved.iter().rev() {
            self.devices[task.index()] = device;
        }
        for &(task, cores) in self.resized.iter().rev() {
            self.wishes.replace(task, cores);
        }
        let past = self.saved_at + self.saved_order.len();
        self.order[self.saved_at..past].copy_from_slice(&self.saved_order);
        self.renumber(self.saved_at, past);
        self.keep();
    }

    pub fn keep(&mut self) {
        self.moved.clear();
        self.resized.clear();
        self.saved_order.clear();
        self.first_change = UNCHANGED;
    }

    /// Sorts by a time that never falls along an edge. The order is nearly sorted already.
    /// Returns how many steps that took.
    pub fn sort_by_time(&mut self, time: &[f64]) -> usize {
        let mut steps = self.order.len();
        for next in 1..self.order.len() {
            let (task, mut at) = (self.order[next], next);
            while at > 0 && time[self.order[at - 1].index()] > time[task.index()] {
                self.order[at] = self.order[at - 1];
                (at, steps) = (at - 1, steps + 1);
            }
            self.order[at] = task;
        }
        self.renumber(0, self.order.len());
        steps
    }

    #[inline]
    fn touch(&mut self, position: usize) {
        self.first_change = self.first_change.min(position);
    }

    fn save(&mut self, first: usize, last: usize) {
        debug_assert!(self.saved_order.is_empty());
        self.saved_at = first;
        self.saved_order.extend_from_slice(&self.order[first..=last]);
        self.touch(first);
    }

    #[inline]
    fn renumber(&mut self, first: usize, past: usize) {
        for (position, task) in (first as u32..).zip(&self.order[first..past]) {
            self.position[task.index()] = position;
        }
    }
}
