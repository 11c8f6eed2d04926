//! Times for an order of tasks: each in turn starts as soon as it fits.
//!
//! The [board](crate::board) does the same for any problem. Here devices are settled and tasks are few, so all
//! resources share one linked list of stretches of time. A task's search begins at the stretch that starts
//! when its last input ends, with no look-up.

use std::hint::select_unpredictable;

use critical_path::Direction;

use super::Model;
use super::demands::Amounts;
use crate::later;

/// The work of timing a task, beside that of each input, and of each stretch that it looks at.
const TASK_WORK: u64 = 55;
const INPUT_WORK: u64 = 2;
const STRETCH_WORK: u64 = 3;

/// What is free from the end of the stretch before until `end`. The last stretch never ends.
#[derive(Clone, Copy, Debug)]
struct Stretch<A> {
    free: A,
    end: f64,
    next: u32,
}

/// A time, and the stretch that starts then.
#[derive(Clone, Copy, Debug, Default)]
struct Moment {
    time: f64,
    stretch: u32,
}

#[derive(Debug)]
pub(super) struct Profile<'a, A> {
    model: &'a Model,
    stretches: Vec<Stretch<A>>,
    used: u32,
    ends: Vec<Moment>,
    /// Working space of [`Self::turn`].
    counts: Vec<u32>,
    turned: Vec<u16>,
    pub work: u64,
}

impl<'a, A: Amounts> Profile<'a, A> {
    pub fn new(model: &'a Model) -> Self {
        let tasks = model.costs.len();
        let idle = Stretch { free: A::truncated(model.demands.idle), end: f64::INFINITY, next: 0 };
        // A task adds a stretch at its end, and one at its start if that follows a transfer.
        let stretches = vec![idle; 2 * tasks + 2];
        let (ends, turned) = (vec![Moment::default(); tasks], vec![0; tasks]);
        Self { model, stretches, used: 0, ends, counts: Vec::new(), turned, work: 0 }
    }

    /// When a task ended in the last pass.
    pub fn end(&self, task: usize) -> f64 {
        self.ends[task].time
    }

    /// Times the tasks and returns the makespan. The order then has them by falling end, for the other direction.
    pub fn pass(&mut self, direction: Direction, order: &mut Vec<u16>) -> f64 {
        let model = self.model;
        let inputs = &model.inputs[direction as usize];
        self.stretches[0] = Stretch { free: A::truncated(model.demands.idle), end: f64::INFINITY, next: 0 };
        self.used = 1;
        self.work += TASK_WORK * order.len() as u64 + INPUT_WORK * inputs.items().len() as u64;
        let mut makespan = 0.0;
        for task in order.iter().map(|&task| usize::from(task)) {
            let (mut ready, mut arrival) = (Moment::default(), 0.0);
            for input in inputs.of(task) {
                let end = self.ends[input.task as usize];
                // Times are not negative, so their bits order as they do, and can be chosen without a branch.
                let is_later = end.time.to_bits() > ready.time.to_bits();
                ready.stretch = select_unpredictable(is_later, end.stretch, ready.stretch);
                ready.time = later(ready.time, end.time);
                arrival = later(arrival, end.time + input.transfer);
            }
            if arrival > ready.time {
                ready = self.cut(ready, arrival);
            }
            self.ends[task] = self.place(ready, model.costs[task], A::truncated(model.demands.of_task[task]));
            makespan = later(makespan, self.ends[task].time);
        }
        self.turn(order);
        makespan
    }

    /// Makes a stretch start at `time`, which is after `from`.
    fn cut(&mut self, from: Moment, time: f64) -> Moment {
        let mut at = from.stretch as usize;
        while self.stretches[at].end < time {
            at = self.stretches[at].next as usize;
            self.work += STRETCH_WORK;
        }
        self.end_at(at, time)
    }

    /// Ends a stretch at `time`. If it was longer, the rest becomes a new one.
    #[inline]
    fn end_at(&mut self, at: usize, time: f64) -> Moment {
        let whole = self.stretches[at];
        self.stretches[self.used as usize] = whole;
        let is_cut = whole.end > time;
        let next = select_unpredictable(is_cut, self.used, whole.next);
        self.used += u32::from(is_cut);
        self.stretches[at] = Stretch { end: time, next, ..whole };
        Moment { time, stretch: next }
    }

    /// Books the first gap from `ready` on, and returns its end.
    #[inline]
    fn place(&mut self, ready: Moment, cost: f64, demand: A) -> Moment {
        let (mut start, mut first, mut last) = (ready.time.to_bits(), ready.stretch, ready.stretch);
        if ready.time + cost == ready.time {
            return ready;
        }
        let mut looks = 0;
        loop {
            let Stretch { free, end, next } = self.stretches[last as usize];
            let fits = free.covers(demand);
            start = select_unpredictable(fits, start, end.to_bits());
            first = select_unpredictable(fits, first, next);
            looks += 1;
            if fits & (end >= f64::from_bits(start) + cost) {
                break;
            }
            last = next;
        }
        self.work += STRETCH_WORK * looks;
        let end = self.end_at(last as usize, f64::from_bits(start) + cost);
        while first != end.stretch {
            let stretch = &mut self.stretches[first as usize];
            stretch.free = stretch.free - demand;
            first = stretch.next;
        }
        end
    }

    /// Sorts by falling end, by counting the tasks that end at each stretch. Tasks that tie change places too,
    /// since one of no cost may follow the other.
    fn turn(&mut self, order: &mut Vec<u16>) {
        self.counts.clear();
        self.counts.resize(self.used as usize, 0);
        self.ends.iter().for_each(|end| self.counts[end.stretch as usize] += 1);
        let (mut at, mut past) = (0, order.len() as u32);
        for _ in 0..self.used {
            past -= std::mem::replace(&mut self.counts[at], past);
            at = self.stretches[at].next as usize;
        }
        for &task in order.iter() {
            let past = &mut self.counts[self.ends[usize::from(task)].stretch as usize];
            *past -= 1;
            self.turned[*past as usize] = task;
        }
        std::mem::swap(order, &mut self.turned);
    }
}
