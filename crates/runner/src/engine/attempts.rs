//! The attempts that the backend has, their deadlines, and which failures are retried.

use std::time::Duration;

use backend::{Backend, Ended, Exit, Stop};
use dispatch::time_left;
use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, TaskIndex};

use crate::model::Underway;
use crate::source::Launch;

/// A task that is lost this often may be what brings its workers down, and counts as failed.
const MOST_LOSSES: u32 = 3;
const SIGKILL: i32 = 9;

/// An attempt that has not ended. Its times are seconds of the run.
#[derive(Debug)]
pub(super) struct Active {
    pub device: DeviceId,
    pub start: f64,
    /// How many seconds it should take.
    pub expected: f64,
    /// How many it may, unless the backend sees to that.
    pub timeout: Option<f64>,
    /// The cores that it holds on its device, unless an earlier run chose them.
    pub cores: Option<u32>,
    /// The bytes of RAM that are booked for it.
    pub booked_memory: f64,
    /// `None` for a task that has no command, or could not be made ready.
    pub launch: Option<Box<Launch>>,
    pub whereabouts: Whereabouts,
    /// Whether it is an earlier run's, and is awaited only to be out of the way.
    pub is_outdated: bool,
    /// Whether the user has called it off.
    pub is_cancelled: bool,
    pub stopping: Option<Stopping>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Whereabouts {
    /// It was sent before its device had room, and has not been asked back.
    Ahead,
    /// It is on its way, or in a queue.
    Sent,
    /// Its command is known to be running, so that its timeout applies.
    Begun,
}

/// The latest request to stop an attempt.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stopping {
    how: Stop,
    at: f64,
    pub is_for_timeout: bool,
}

/// The attempts that a task has had, while it is to have another.
#[derive(Clone, Copy, Debug, Default)]
struct Tries {
    all: u32,
    failures: u32,
    losses: u32,
}

#[derive(Debug, Default)]
pub(super) struct Attempts {
    active: FxHashMap<TaskIndex, Active>,
    tries: FxHashMap<TaskIndex, Tries>,
    /// Those that are over without the backend having seen them.
    pub over: Vec<Ended>,
}

impl Attempts {
    pub fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    /// The number of a task's next attempt.
    pub fn next_number(&self, task: TaskIndex) -> u32 {
        1 + self.tries.get(&task).map_or(0, |tries| tries.all)
    }

    pub fn add(&mut self, task: TaskIndex, active: Active) {
        self.active.insert(task, active);
    }

    pub fn take(&mut self, task: TaskIndex) -> Option<Active> {
        self.active.remove(&task)
    }

    /// Has an attempt stopped with the next deadlines, whether or not its command has begun.
    pub fn cancel(&mut self, task: TaskIndex) {
        if let Some(active) = self.active.get_mut(&task) {
            active.is_cancelled = true;
        }
    }

    /// Starts an attempt's clock, and gives the attempt, unless it was known to have begun.
    pub fn note_began(&mut self, task: TaskIndex, at: f64) -> Option<&Active> {
        let active = self.active.get_mut(&task).filter(|active| active.whereabouts != Whereabouts::Begun)?;
        active.start = active.start.max(at);
        active.whereabouts = Whereabouts::Begun;
        Some(active)
    }

    /// Counts a failure, and tells whether the task may be tried again. One that failed in company on a
    /// card, or that a batch system displaced, always may. Losses do not use up its `retries`.
    pub fn count_failure(
        &mut self,
        task: TaskIndex,
        exit: Option<&Exit>,
        retries: u32,
        had_shared: bool,
    ) -> bool {
        let tries = self.tries.entry(task).or_default();
        tries.all += 1;
        if had_shared {
            return true;
        }
        match exit {
            Some(Exit::Displaced(_)) => true,
            Some(Exit::Lost(_)) => {
                tries.losses += 1;
                tries.losses < MOST_LOSSES
            }
            _ => {
                tries.failures += 1;
                tries.failures <= retries
            }
        }
    }

    /// Forgets the tries of a task that is to have no more.
    pub fn forget(&mut self, task: TaskIndex) {
        self.tries.remove(&task);
    }

    /// What a new plan must know of them.
    pub fn underway(&self, now: f64) -> FxHashMap<TaskIndex, Underway> {
        let underway = |active: &Active| Underway {
            device: active.device,
            cores: active.cores,
            elapsed: now - active.start,
            remaining: time_left(active.start, active.start + active.expected, now),
        };
        self.active.iter().map(|(&task, active)| (task, underway(active))).collect()
    }

    /// Asks for those back that `is_unwanted` picks, unless they have begun.
    pub fn withdraw(&mut self, backend: &mut dyn Backend, is_unwanted: impl Fn(&Active) -> bool) {
        for (&task, active) in &mut self.active {
            if active.whereabouts != Whereabouts::Begun && is_unwanted(active) {
                active.whereabouts = Whereabouts::Sent;
                backend.withdraw(task);
            }
        }
    }

    /// Stops the commands whose time is up, or all as firmly as `order` says. Gives the seconds until the next deadline.
    pub fn enforce_deadlines(
        &mut self,
        backend: &mut dyn Backend,
        order: Option<Stop>,
        grace: Duration,
        now: f64,
    ) -> f64 {
        let mut patience = f64::INFINITY;
        for (&task, active) in &mut self.active {
            let order = order.or(active.is_cancelled.then_some(Stop::Ask));
            let Some((how, at)) = active.next_stop(order, grace, now) else { continue };
            if at <= now {
                let is_for_timeout = active.stopping.map_or(order.is_none(), |first| first.is_for_timeout);
                active.stopping = Some(Stopping { how, at: now, is_for_timeout });
                backend.stop(task, how);
            }
            patience = patience.min(at - now);
        }
        patience.max(0.0)
    }

    /// Ends them all as killed, since their backend has failed.
    pub fn give_up(&mut self, now: f64) -> Vec<Ended> {
        for active in self.active.values_mut() {
            active.stopping.get_or_insert(Stopping { how: Stop::Kill, at: now, is_for_timeout: false });
        }
        self.active.keys().map(|&task| Ended::new(task, Exit::Signal(SIGKILL))).collect()
    }
}

impl Active {
    /// How it is next to be stopped, and when.
    fn next_stop(&self, order: Option<Stop>, grace: Duration, now: f64) -> Option<(Stop, f64)> {
        match (self.stopping, order) {
            (Some(Stopping { how: Stop::Kill, .. }), _) => None,
            (_, Some(Stop::Kill)) => Some((Stop::Kill, now)),
            (Some(asked), _) => Some((Stop::Kill, asked.at + grace.as_secs_f64())),
            (None, Some(Stop::Ask)) => Some((Stop::Ask, now)),
            (None, None) if self.whereabouts == Whereabouts::Begun => {
                Some((Stop::Ask, self.start + self.timeout?))
            }
            (None, None) => None,
        }
    }
}
