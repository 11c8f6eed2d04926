//! Work that must follow a task.
//!
//! After a task ends, all its descendants still have to run: those with a tail of at least q take
//! their work, and then q. This is what lengthens a path through a wide stage.

use taskgraph::{Problem, TaskId};

use crate::lengths::{Direction, Lengths};

/// Time and memory are quadratic in the tasks.
const MOST_TASKS: usize = 1500;

/// A bit for each task.
#[derive(Clone, Debug, Default)]
pub(super) struct TaskSet(Vec<u64>);

impl TaskSet {
    #[inline]
    pub fn contains(&self, task: usize) -> bool {
        self.0[task / 64] >> (task % 64) & 1 == 1
    }
}

/// For each task, all that come after it.
pub(super) fn sets(problem: &Problem, direction: Direction) -> Vec<TaskSet> {
    let mut sets = vec![TaskSet::default(); problem.task_count()];
    for task in direction.last_first(problem) {
        let mut set = vec![0_u64; sets.len().div_ceil(64)];
        for (next, _) in direction.after(problem, task) {
            set.iter_mut().zip(&sets[next.index()].0).for_each(|(word, more)| *word |= more);
            set[next.index() / 64] |= 1 << (next.index() % 64);
        }
        sets[task.index()] = TaskSet(set);
    }
    sets
}

#[derive(Debug)]
pub(super) struct Descendants<'a> {
    work: &'a [f64],
    sets: Vec<TaskSet>,
    /// The tasks seen so far, by falling tail.
    by_tail: Vec<(f64, usize)>,
}

impl<'a> Descendants<'a> {
    pub fn new(problem: &Problem, direction: Direction, work: &'a [f64]) -> Option<Self> {
        (work.len() <= MOST_TASKS).then(|| Self { work, sets: sets(problem, direction), by_tail: Vec::new() })
    }

    pub fn tighten(&mut self, lengths: &mut Lengths, task: TaskId) {
        let set = &self.sets[task.index()];
        let (mut work, mut bound) = (0.0, 0.0_f64);
        for &(tail, later) in self.by_tail.iter().filter(|&&(_, later)| set.contains(later)) {
            work += self.work[later];
            bound = bound.max(work + tail);
        }

        let row = lengths.row_mut(task);
        row.iter_mut().for_each(|tail| *tail = tail.max(bound));
        let tail = row.iter().copied().fold(f64::INFINITY, f64::min);
        self.by_tail.insert(self.by_tail.partition_point(|known| known.0 >= tail), (tail, task.index()));
    }
}
