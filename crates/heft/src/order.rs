//! From priorities to the order in which tasks are placed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use critical_path::Direction;
use taskgraph::{Problem, TaskId};

use crate::later;

/// The steps up to the largest priority.
const STEPS: f64 = 1e12;
/// About how many tasks share a bucket of the sort, if priorities are spread evenly.
const BUCKET_TASKS: usize = 256;

/// Compares priorities after rounding to multiples of 1e-12 times the largest, so that sums of the
/// same numbers in another order still tie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rounding {
    step: f64,
}

impl Rounding {
    pub fn new(priorities: &[f64]) -> Self {
        Self {
            step: priorities.iter().fold(0.0, |most: f64, &priority| later(most, priority)) * STEPS.recip(),
        }
    }

    #[inline]
    fn steps(self, priority: f64) -> u64 {
        (priority / self.step + 0.5) as i64 as u64
    }

    /// Lower for higher priorities, then for lower ids.
    #[inline]
    pub fn key(self, priority: f64, task: TaskId) -> u128 {
        u128::from(!self.steps(priority)) << 32 | task.index() as u128
    }

    /// Whether priorities that differ by this much have different keys.
    pub fn tells_apart(self, difference: f64) -> bool {
        difference > 2.0 * self.step
    }

    /// The tasks by rising key.
    ///
    /// They are first dealt into buckets by priority. That is quicker than one large sort, and needs no
    /// array of keys, which a first call would pay for in page faults.
    pub fn sorted(self, priorities: &[f64]) -> Vec<TaskId> {
        let buckets = priorities.len() / BUCKET_TASKS + 1;
        let low_bits = (STEPS as u64 / buckets as u64 + 1).next_power_of_two().ilog2();
        let below_top = |priority: f64| (STEPS as u64 + 1).saturating_sub(self.steps(priority));
        let bucket = |priority: f64| (below_top(priority) >> low_bits) as usize;
        // Within a bucket, the steps' low bits and the task fit one word.
        let short_key = |task: TaskId| {
            below_top(priorities[task.index()]) << (u64::BITS - low_bits) | task.index() as u64
        };
        let mut ends = vec![0_u32; buckets + 2];
        priorities.iter().for_each(|&priority| ends[bucket(priority) + 1] += 1);
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        let mut sorted = vec![TaskId::new(0); priorities.len()];
        for (task, &priority) in priorities.iter().enumerate() {
            let end = &mut ends[bucket(priority)];
            (sorted[*end as usize], *end) = (TaskId::new(task), *end + 1);
        }
        let (mut keys, mut start) = (Vec::new(), 0);
        for end in ends.into_iter().map(|end| end as usize) {
            let tasks = &mut sorted[std::mem::replace(&mut start, end)..end];
            keys.extend(tasks.iter().map(|&task| short_key(task)));
            keys.sort_unstable();
            tasks
                .iter_mut()
                .zip(keys.drain(..))
                .for_each(|(task, key)| *task = TaskId::new((key & u64::MAX >> low_bits) as usize));
        }
        sorted
    }
}

fn task_of(key: u128) -> TaskId {
    TaskId::new(key as u32 as usize)
}

/// The order that always takes the ready task of the highest priority, which is not negative.
pub(crate) fn highest_ready_first(
    problem: &Problem,
    direction: Direction,
    priorities: &[f64],
) -> Vec<TaskId> {
    let rounding = Rounding::new(priorities);
    let key = |task: TaskId| rounding.key(priorities[task.index()], task);
    let sorted = rounding.sorted(priorities);
    if problem.tasks().all(|task| direction.before(problem, task).all(|(input, _)| key(input) < key(task))) {
        return sorted;
    }

    // Sweep in sorted order; only tasks that were passed while they still waited go through a heap.
    let mut waiting: Vec<_> =
        problem.tasks().map(|task| direction.before(problem, task).len() as u32).collect();
    let (mut order, mut passed) = (Vec::with_capacity(sorted.len()), BinaryHeap::new());
    for swept in sorted.into_iter().map(key) {
        let mut next = (waiting[task_of(swept).index()] == 0).then_some(Reverse(swept));
        while let Some(Reverse(taken)) = next {
            order.push(task_of(taken));
            for (later, _) in direction.after(problem, task_of(taken)) {
                waiting[later.index()] -= 1;
                if waiting[later.index()] == 0 {
                    passed.extend(Some(key(later)).filter(|&key| key < swept).map(Reverse));
                }
            }
            next = passed.pop();
        }
    }
    order
}
