//! Which ready task starts next, and where. This is a pure function of the plan and the clock.
//!
//! 1. Ready tasks start in the plan's order, on their planned devices, as soon as they fit.
//! 2. One that does not fit reserves its room. Later tasks may go first if that will not delay it.
//! 3. So does a device's next task while it is not yet ready, if the costs are more than guesses
//!    and the run is keeping to the plan.
//! 4. A device with room left takes a task from another's queue if the task would end sooner, and its
//!    outputs arrive sooner too.
//! 5. A task that holds limits joins its queue once it has their units, which go in the plan's order and are
//!    kept as room is in 3.
//! 6. A task with a range of cores starts on fewer than planned if it ends sooner than by waiting for the rest.
//!
//! Its caller says when a task is ready: only the table of tasks knows that.

mod gated;
mod queue;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use taskgraph::{DeviceId, Needs, Placement, Plan, Problem, TaskId};

pub use self::gated::{Gatekeeper, NoGate};
use self::queue::{Amount, Holder, Queue, Reservation, claims};
use super::pace::SHORT;
use crate::limits::Limits;

/// How many of a device's ready tasks may be passed over in search of one that fits.
const BACKFILL_DEPTH: usize = 256;
/// How many devices an idle one looks at, and how many tasks at each end of their queues.
const STEAL_WIDTH: usize = 8;
/// Seconds of lateness that mean nothing.
pub(super) const NOISE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Waiting,
    Ready,
    Running(DeviceId),
    Over,
}

/// Follows one plan: it books the ready tasks that should start, and counts what they hold.
#[derive(Debug)]
pub struct Dispatcher {
    /// What was planned.
    pub problem: Problem,
    /// The plan that it follows.
    pub plan: Plan,
    /// The time of the run at which the plan's time is 0.
    pub origin: f64,
    /// Whether the costs are more than guesses.
    pub informed: bool,
    /// Whether a ready task that does not fit reserves its room.
    reserves: bool,
    order: Vec<TaskId>,
    positions: Vec<usize>,
    /// Every task before this position has started or never will.
    next: usize,
    states: Vec<State>,
    /// How many are ready.
    ready: usize,
    queues: Vec<Queue>,
    limits: Limits,
    /// For each task that has a range, the cores that it runs on or is to; empty if the plan chose none.
    cores: Vec<u32>,
    /// The positions of ready tasks that hold no core, and have their units.
    coreless: BTreeSet<usize>,
    pub(crate) senders: Vec<Sender>,
}

/// A task that has ended, and whose outputs take time to reach other devices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sender {
    pub task: TaskId,
    pub device: DeviceId,
    pub end: f64,
}

impl Dispatcher {
    /// Every task begins as waiting.
    pub fn new(problem: Problem, plan: Plan, origin: f64, informed: bool) -> Self {
        Self { origin, informed, reserves: true, ..Self::greedy(plan.order(&problem), problem, plan) }
    }

    /// One that keeps no room for any task: whatever is ready and fits starts, by its place in `order`.
    pub fn greedy(order: Vec<TaskId>, problem: Problem, plan: Plan) -> Self {
        let room =
            |device: &taskgraph::Device| Queue::new(Amount::new(device.cores(), device.memory().ceil()));
        let mut queues: Vec<_> = problem.machine().devices().iter().map(room).collect();
        let (mut positions, states) = (vec![0; order.len()], vec![State::Waiting; order.len()]);
        for (position, &task) in order.iter().enumerate().rev() {
            let queue = &mut queues[plan[task].device.index()];
            positions[task.index()] = position;
            queue.planned.push(position);
            queue.free = queue.free - Amount::new(0, problem.needs(task, plan[task].device).resident);
        }
        let chosen = problem.tasks().filter(|_| problem.chooses_cores());
        Self {
            limits: Limits::new(&problem, &order),
            cores: chosen.map(|task| plan[task].cores().unwrap_or(0)).collect(),
            problem,
            plan,
            origin: 0.0,
            informed: false,
            reserves: false,
            order,
            positions,
            next: 0,
            states,
            ready: 0,
            queues,
            coreless: BTreeSet::new(),
            senders: Vec::new(),
        }
    }

    /// The cores of its range that a task has on a device, if the plan chose them.
    fn chosen_cores(&self, task: TaskId, device: DeviceId) -> Option<u32> {
        let cores = *self.cores.get(task.index())?;
        let (least, most) = self.problem.core_range(task, device).into_inner();
        Some(cores.clamp(least, most))
    }

    /// What a task holds on a device: as it was booked, or else as planned.
    pub fn needs(&self, task: TaskId, device: DeviceId) -> Needs {
        match self.chosen_cores(task, device) {
            Some(cores) => self.problem.needs_with(task, device, cores),
            None => self.problem.needs(task, device),
        }
    }

    /// The seconds that it takes there, if it can run there.
    pub fn cost(&self, task: TaskId, device: DeviceId) -> Option<f64> {
        match self.chosen_cores(task, device) {
            Some(cores) => self.problem.cost_with(task, device, cores),
            None => self.problem.cost(task, device),
        }
    }

    /// A placement with the cores that the task has on that device.
    pub(crate) fn placement(&self, task: TaskId, device: DeviceId, start: f64, end: f64) -> Placement {
        let placement = Placement::new(device, start, end);
        self.chosen_cores(task, device).map_or(placement, |cores| placement.with_cores(cores))
    }

    /// What a task holds on a device, and then on that device's host.
    fn claims(&self, task: TaskId, device: DeviceId) -> impl Iterator<Item = (usize, Amount)> + use<> {
        claims(self.needs(task, device), device, self.problem.host(device))
    }

    /// Puts a ready task that has its units in line for a device.
    fn queue_up(&mut self, task: TaskId, position: usize) {
        let device = self.plan[task].device;
        if self.problem.needs(task, device).cores == 0 {
            self.coreless.insert(position);
        } else {
            self.queues[device.index()].ready.insert(position);
        }
    }

    /// Hands out units of limits, and books the tasks that need nothing else but memory.
    fn dispatch_limited(&mut self, now: f64, gate: &mut impl Gatekeeper) -> Vec<(TaskId, DeviceId)> {
        while let Some((position, task)) = self.limits.grant(|position| {
            self.informed && now < awaited_until(&self.plan, self.origin, self.order[position])
        }) {
            self.queue_up(task, position);
        }
        let mut started = Vec::new();
        for task in Vec::from_iter(self.coreless.iter().map(|&position| self.order[position])) {
            let planned = self.plan[task].device;
            if self.admits(task, planned, now, gate)
                && let Some(device) = self.offer(task, planned, now, gate)
            {
                self.book(task, device, now);
                started.push((task, device));
            }
        }
        started
    }

    /// As [`Self::dispatch`], when nothing runs: no room is kept for a task that is not ready.
    pub fn dispatch_idle(&mut self, now: f64, gate: &mut impl Gatekeeper) -> Vec<(TaskId, DeviceId)> {
        let informed = std::mem::replace(&mut self.informed, false);
        let started = self.dispatch_through(now, gate);
        self.informed = informed;
        started
    }

    /// Books the tasks that should start now, and returns them with their devices.
    pub fn dispatch(&mut self, now: f64) -> Vec<(TaskId, DeviceId)> {
        self.dispatch_through(now, &mut NoGate)
    }

    /// The same, for those that a gate lets through.
    pub fn dispatch_through(&mut self, now: f64, gate: &mut impl Gatekeeper) -> Vec<(TaskId, DeviceId)> {
        let mut started = self.dispatch_limited(now, gate);
        let mut heads = BinaryHeap::new();
        for (index, queue) in self.queues.iter_mut().enumerate() {
            queue.reservation = None;
            if let Some(&position) = queue.ready.first() {
                heads.push(Reverse((position, index, 0)));
            }
        }
        while let Some(Reverse((position, queue, mut passed))) = heads.pop() {
            if (self.queues[queue].free.cores <= 0 && !gate.keeps(DeviceId::new(queue)))
                || passed > BACKFILL_DEPTH
            {
                continue;
            }
            let task = self.order[position];
            let device = DeviceId::new(queue);
            if !self.admits(task, device, now, gate) && !self.narrow(task, device, now, gate) {
                self.reserve(task, device, now);
                passed += 1;
            } else if let Some(device) = self.offer(task, device, now, gate) {
                self.book(task, device, now);
                started.push((task, device));
            } else {
                passed += 1;
            }
            if let Some(&next) = self.queues[queue].ready.range(position + 1..).next() {
                heads.push(Reverse((next, queue, passed)));
            }
        }
        let queued: Vec<_> =
            (0..self.queues.len()).filter(|&queue| !self.queues[queue].ready.is_empty()).collect();
        if queued.is_empty() {
            return started;
        }
        for thief in self.problem.devices() {
            while let Some(task) = self.worth_taking(thief, &queued, now, gate)
                && gate.admit(self, task, &[thief]).is_some()
            {
                self.book(task, thief, now);
                started.push((task, thief));
            }
        }
        started
    }

    /// Books short one-core tasks on a full device until `depth` of them wait there: its own, then
    /// the last of the longest queue. A worker runs a task per core, so only such tasks may be on it.
    pub fn book_ahead(&mut self, device: DeviceId, depth: usize, now: f64) -> Vec<(TaskId, DeviceId)> {
        let index = device.index();
        let mut booked = Vec::new();
        let queue = &self.queues[index];
        // A batch costs the backend far less than its tasks one by one.
        if !(-(depth as i64) / 2..=0).contains(&queue.free.cores)
            || queue.reservation.is_some()
            || queue.holders.iter().any(|holder| holder.amount.cores != 1)
            || self.problem.host(device).is_some()
        {
            return booked;
        }
        // A guess is a second, and says nothing against the pace that has been seen.
        let longest = if self.informed { SHORT } else { 1.0 };
        while self.queues[index].free.cores > -(depth as i64) {
            let others = || self.queues.iter().max_by_key(|queue| queue.ready.len())?.ready.last();
            let Some(&position) = self.queues[index].ready.first().or_else(others) else { break };
            let task = self.order[position];
            let needs = self.needs(task, device);
            if self.cost(task, device).is_none_or(|cost| cost > longest)
                || (needs.cores, needs.memory, needs.resident) != (1, 0.0, 0.0)
            {
                break;
            }
            self.book(task, device, now);
            booked.push((task, device));
        }
        booked
    }

    /// Gives a task just the cores that are free, if it fits with those and ends no later than by waiting for more.
    fn narrow(&mut self, task: TaskId, device: DeviceId, now: f64, gate: &impl Gatekeeper) -> bool {
        let queue = &self.queues[device.index()];
        let free = u32::try_from(queue.free.cores).unwrap_or(0);
        let Some(planned) = self.chosen_cores(task, device) else { return false };
        if !(self.problem.needs(task, device).cores..planned).contains(&free) {
            return false;
        }
        let room_at =
            self.claims(task, device).map(|(_, amount)| queue.room_at(amount, now)).fold(now, f64::max);
        let end_after_waiting = self.cost(task, device).map(|cost| room_at + cost);
        self.cores[task.index()] = free;
        let is_better = self.cost(task, device).map(|cost| now + cost) <= end_after_waiting
            && self.admits(task, device, now, gate);
        if !is_better {
            self.cores[task.index()] = planned;
        }
        is_better
    }

    fn admits(&self, task: TaskId, device: DeviceId, now: f64, gate: &impl Gatekeeper) -> bool {
        let Some(cost) = self.cost(task, device) else { return false };
        let mut upcoming = self.upcoming(device, now);
        self.claims(task, device).all(|(queue, amount)| {
            let is_gated = gate.keeps(DeviceId::new(queue));
            let queue = &self.queues[queue];
            if is_gated {
                let is_spared =
                    |reserved| !queue.free.holds(amount) || queue.spares(reserved, amount, now, now + cost);
                return upcoming.take().is_none_or(is_spared);
            }
            let mut reservations = queue.reservation.into_iter().chain(upcoming.take());
            queue.free.holds(amount)
                && reservations.all(|reserved| queue.spares(reserved, amount, now, now + cost))
        })
    }

    /// The room to keep for a device's next task, if that is not ready but should be soon.
    fn upcoming(&self, device: DeviceId, now: f64) -> Option<Reservation> {
        let task = self.order[*self.queues[device.index()].planned.last()?];
        let at = awaited_until(&self.plan, self.origin, task);
        let (_, amount) = self.claims(task, device).next()?;
        (self.informed && self.states[task.index()] == State::Waiting && now < at)
            .then_some(Reservation { at, amount })
    }

    fn reserve(&mut self, task: TaskId, device: DeviceId, now: f64) {
        if !self.reserves {
            return;
        }
        let lacking =
            self.claims(task, device).find(|&(queue, amount)| !self.queues[queue].free.holds(amount));
        if let Some((queue, amount)) = lacking
            && self.queues[queue].reservation.is_none()
        {
            self.queues[queue].reservation =
                Some(Reservation { at: self.queues[queue].room_at(amount, now), amount });
        }
    }

    fn worth_taking(
        &self,
        thief: DeviceId,
        queued: &[usize],
        now: f64,
        gate: &impl Gatekeeper,
    ) -> Option<TaskId> {
        if self.queues[thief.index()].free.cores <= 0 {
            return None;
        }
        let (before, after) = queued.split_at(queued.partition_point(|&queue| queue <= thief.index()));
        let victims = after.iter().chain(before).filter(|&&queue| queue != thief.index()).take(STEAL_WIDTH);
        // The head of a queue is the most urgent. Its tail waits longest, so suits a slower thief.
        let ends = victims.map(|&queue| self.queues[queue].ready.iter());
        let candidates =
            ends.flat_map(|ready| ready.clone().take(STEAL_WIDTH).chain(ready.rev().take(STEAL_WIDTH)));
        candidates.map(|&position| self.order[position]).find(|&task| {
            let planned = self.plan[task];
            let end_there = || {
                let room = self
                    .claims(task, planned.device)
                    .map(|(queue, amount)| self.queues[queue].room_at(amount, now));
                room.fold(self.origin + planned.start, f64::max) + (planned.end - planned.start)
            };
            self.problem.needs(task, thief).resident == 0.0
                && !(gate.keeps(thief) && gate.is_wide(task))
                && self.admits(task, thief, now, gate)
                && self.cost(task, thief).is_some_and(|cost| {
                    let end_there = end_there();
                    let transfers = || self.transfer_time(task, thief) + self.output_delay(task, thief);
                    now + cost < end_there && now + cost + transfers() < end_there
                })
        })
    }

    /// How long a task's inputs take to reach a device from where they were planned to be made.
    fn transfer_time(&self, task: TaskId, device: DeviceId) -> f64 {
        let time =
            |(before, bytes): (TaskId, f64)| self.problem.link(self.plan[before].device, device).time(bytes);
        self.problem.predecessors(task).map(time).fold(0.0, f64::max)
    }

    /// How much longer a task's outputs take to reach their readers from a device than from the planned one.
    fn output_delay(&self, task: TaskId, device: DeviceId) -> f64 {
        let delay = |(next, bytes): (TaskId, f64)| {
            let time_from = |sender| self.problem.link(sender, self.plan[next].device).time(bytes);
            time_from(device) - time_from(self.plan[task].device)
        };
        self.problem.successors(task).map(delay).fold(0.0, f64::max)
    }

    /// Notes where and when a task has made its outputs, if a later plan may need to know.
    pub fn note_success(&mut self, task: TaskId, device: DeviceId, end: f64) {
        let link = self.problem.mean_link();
        if self.problem.successors(task).any(|(_, bytes)| link.time(bytes) > 0.0) {
            self.senders.push(Sender { task, device, end });
        }
    }

    /// Whether a task has yet to start.
    pub fn is_unstarted(&self, task: TaskId) -> bool {
        matches!(self.states[task.index()], State::Waiting | State::Ready)
    }

    /// Records that a task runs on a device from now on.
    pub fn book(&mut self, task: TaskId, device: DeviceId, now: f64) {
        self.withdraw(task);
        self.limits.take(task);
        let due = now + self.cost(task, device).unwrap_or(0.0);
        for (queue, amount) in self.claims(task, device) {
            self.queues[queue].free = self.queues[queue].free - amount;
            self.queues[queue].holders.push(Holder { task, amount, due });
        }
        self.leave_queue(task, State::Running(device));
    }

    fn leave_queue(&mut self, task: TaskId, state: State) {
        self.states[task.index()] = state;
        self.limits.expect_no_more(task, self.positions[task.index()]);
        let gone = |position: usize| {
            !matches!(self.states[self.order[position].index()], State::Waiting | State::Ready)
        };
        let planned = &mut self.queues[self.plan[task].device.index()].planned;
        while planned.pop_if(|position| gone(*position)).is_some() {}
        while self.next < self.order.len() && gone(self.next) {
            self.next += 1;
        }
    }

    /// Frees what a running task holds.
    fn release(&mut self, task: TaskId) {
        let State::Running(device) = self.states[task.index()] else { return };
        for (queue, amount) in self.claims(task, device) {
            self.queues[queue].free = self.queues[queue].free + amount;
            self.queues[queue].holders.retain(|holder| holder.task != task);
        }
    }

    /// Makes a task wait, whether it was ready or running.
    pub fn withdraw(&mut self, task: TaskId) {
        let position = self.positions[task.index()];
        match self.states[task.index()] {
            State::Waiting | State::Over => return,
            State::Running(_) => self.release(task),
            State::Ready => {
                self.ready -= 1;
                self.queues[self.plan[task].device.index()].ready.remove(&position);
                self.coreless.remove(&position);
            }
        }
        self.limits.give_back(task, position);
        self.states[task.index()] = State::Waiting;
        self.next = self.next.min(position);
    }

    /// Lets a waiting task start.
    pub fn enqueue(&mut self, task: TaskId) {
        let position = self.positions[task.index()];
        if self.states[task.index()] == State::Waiting {
            self.states[task.index()] = State::Ready;
            self.ready += 1;
            if !self.limits.enqueue(task, position) {
                self.queue_up(task, position);
            }
        }
    }

    /// Is done with a task: it has ended, or will not run.
    pub fn remove(&mut self, task: TaskId) {
        let next = self.next;
        self.withdraw(task);
        self.next = next;
        self.leave_queue(task, State::Over);
    }

    /// Whether any task could start if there were room.
    pub fn has_ready(&self) -> bool {
        self.ready > 0
    }

    /// Whether any task has yet to start.
    pub fn has_unstarted(&self) -> bool {
        self.next < self.order.len()
    }

    /// The tasks that are running, each with the time it should end.
    pub fn running(&self) -> impl Iterator<Item = &Holder> {
        self.queues.iter().flat_map(|queue| &queue.holders)
    }

    /// Seconds by which the next task's start is behind the plan; below zero if it is yet to come.
    pub fn lateness(&self, now: f64) -> f64 {
        self.order.get(self.next).map_or(0.0, |&task| now - self.origin - self.plan[task].start)
    }

    /// When the run is expected to end.
    pub fn expected_end(&self, now: f64) -> f64 {
        let planned =
            self.has_unstarted().then(|| self.origin + self.plan.makespan() + self.lateness(now).max(0.0));
        self.running().map(|holder| holder.end(now)).chain(planned).fold(now, f64::max)
    }
}

/// Room is kept for a task that is not ready until this time of the run, a little after its planned start.
fn awaited_until(plan: &Plan, origin: f64, task: TaskId) -> f64 {
    origin + plan[task].start * 1.02 + NOISE
}

#[cfg(test)]
mod tests;
