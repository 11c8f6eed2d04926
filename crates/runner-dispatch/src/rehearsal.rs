//! The dispatcher at work with no commands: each task ends when its cost says so.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use taskgraph::{DeviceId, Placement, Plan, TaskId};

use super::replan::Running;
use crate::PlannedCards;
use crate::dispatcher::{Dispatcher, Gatekeeper};

/// Things that happen at one time happen in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// A task ends.
    End,
    /// Its inputs have reached its planned device.
    Ready,
    /// A task starts.
    Start,
}

/// The seconds that a task takes, given its cost where it runs.
pub type Actual<'a> = &'a dyn Fn(TaskId, f64) -> f64;

/// Every task takes its cost.
pub const AS_PLANNED: Actual<'static> = &|_, cost| cost;

/// A run in which no command starts, on a clock that its caller moves.
pub struct Rehearsal<'a> {
    pub(crate) dispatcher: Dispatcher,
    actual: Actual<'a>,
    unmet: Vec<usize>,
    /// Times are not negative, so their bits sort as they do.
    coming: BinaryHeap<Reverse<(u64, Step, TaskId)>>,
    pub(crate) placements: Vec<Option<Placement>>,
    busy: usize,
    /// Keeps tasks that hold several cards to their plan.
    pub cards: PlannedCards,
}

impl fmt::Debug for Rehearsal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rehearsal").field("placements", &self.placements).finish_non_exhaustive()
    }
}

impl<'a> Rehearsal<'a> {
    /// Begins at time 0, with the `running` tasks on their devices.
    pub fn new(dispatcher: Dispatcher, running: &Running, actual: Actual<'a>) -> Self {
        let problem = &dispatcher.problem;
        let unmet: Vec<_> = problem.tasks().map(|task| problem.predecessors(task).len()).collect();
        let (first, placements) =
            (problem.tasks().filter(|task| unmet[task.index()] == 0), vec![None; unmet.len()]);
        let coming = first.map(|task| Reverse((0, Step::Ready, task))).collect();
        let mut rehearsal =
            Self { dispatcher, actual, unmet, coming, placements, busy: 0, cards: PlannedCards::default() };
        for &(task, device) in running {
            rehearsal.dispatcher.book(task, device, 0.0);
            rehearsal.place(task, device, 0.0);
        }
        rehearsal
    }

    /// Knows what each task has been given.
    pub fn dispatcher(&self) -> &Dispatcher {
        &self.dispatcher
    }

    /// When the next thing happens, unless all is over.
    pub fn next_time(&self) -> Option<f64> {
        self.coming.peek().map(|Reverse((bits, ..))| f64::from_bits(*bits))
    }

    /// Lets all happen that is due by `now`, tells `observe` of each start and end, and books what fits then.
    pub fn advance(&mut self, now: f64, observe: impl FnMut(Step, TaskId, DeviceId)) {
        self.pass_time(now, observe);
        self.dispatch(now);
    }

    /// The first half of [`Self::advance`].
    pub fn pass_time(&mut self, now: f64, mut observe: impl FnMut(Step, TaskId, DeviceId)) {
        while self.next_time().is_some_and(|time| time <= now)
            && let Some(Reverse((_, step, task))) = self.coming.pop()
        {
            let Some(placement) = self.placements[task.index()].as_mut() else {
                self.dispatcher.enqueue(task);
                continue;
            };
            let device = placement.device;
            match step {
                Step::Ready => continue,
                Step::Start => {
                    let seconds = (self.actual)(task, self.dispatcher.cost(task, device).unwrap_or(0.0));
                    placement.start = now;
                    placement.end = now + seconds;
                    self.expect(now + seconds, Step::End, task);
                }
                Step::End => {
                    placement.end = now;
                    self.dispatcher.note_success(task, device, now);
                    self.end(task);
                }
            }
            observe(step, task, device);
        }
    }

    /// The second half.
    pub fn dispatch(&mut self, now: f64) {
        let mut booked = self.dispatcher.dispatch_through(now, &mut self.cards);
        if booked.is_empty() && self.busy == 0 && self.coming.is_empty() {
            booked = self.dispatcher.dispatch_idle(now, &mut self.cards);
        }
        booked.into_iter().for_each(|(task, device)| self.place(task, device, now));
    }

    fn expect(&mut self, time: f64, step: Step, task: TaskId) {
        self.coming.push(Reverse((time.to_bits(), step, task)));
    }

    /// A task that another device has taken waits there for its inputs.
    fn place(&mut self, task: TaskId, device: DeviceId, now: f64) {
        let start = self.arrival(task, device).max(now);
        self.placements[task.index()] = Some(self.dispatcher.placement(task, device, start, start));
        self.busy += 1;
        self.expect(start, Step::Start, task);
    }

    fn arrival(&self, task: TaskId, device: DeviceId) -> f64 {
        let problem = &self.dispatcher.problem;
        let sent = problem
            .predecessors(task)
            .filter_map(|(before, bytes)| Some((self.placements[before.index()]?, bytes)));
        sent.map(|(from, bytes)| from.end + problem.link(from.device, device).time(bytes)).fold(0.0, f64::max)
    }

    fn end(&mut self, task: TaskId) {
        self.dispatcher.remove(task);
        self.cards.release(task);
        self.busy -= 1;
        for (next, _) in Vec::from_iter(self.dispatcher.problem.successors(task)) {
            self.unmet[next.index()] -= 1;
            if self.unmet[next.index()] == 0 {
                self.expect(self.arrival(next, self.dispatcher.plan[next].device), Step::Ready, next);
            }
        }
    }

    /// What happens on a clock that never runs late. `None` if some task never gets room.
    pub fn into_plan(mut self) -> Option<Plan> {
        while let Some(time) = self.next_time() {
            self.advance(time, |_, _, _| ());
        }
        Some(Plan::new(self.dispatcher.plan.algorithm(), self.placements.into_iter().collect::<Option<_>>()?))
    }
}
