//! All that a run owns.

use dispatch::Pace;

use super::Policy;
use super::admission::Admission;
use super::attempts::Attempts;
use super::schedule::Schedule;
use super::world::World;
use crate::error::{Error, Result};
use crate::gpu::Gate;
use crate::model::Model;
use crate::source::Halt;

pub(super) struct State {
    pub model: Model,
    pub schedule: Schedule,
    pub attempts: Attempts,
    pub admission: Admission,
    pub pace: Pace,
    pub policy: Policy,
    pub stranded: Option<Stranded>,
    /// How many tasks have run, and ended for good.
    pub ended: usize,
    pub replans: usize,
    /// Once this is set, no more tasks start.
    pub halt: Option<Halt>,
    pub is_interrupted: bool,
    /// The first thing that went wrong, other than a task.
    pub error: Option<Error>,
}

/// The devices that are left cannot run the tasks that are.
pub(super) struct Stranded {
    /// When a command last ran.
    pub since: f64,
    pub cause: String,
}

impl State {
    pub fn new(model: Model, schedule: Schedule, gate: Option<Gate>, policy: Policy) -> Self {
        Self {
            model,
            schedule,
            attempts: Attempts::default(),
            admission: Admission::new(gate),
            pace: Pace::default(),
            policy,
            stranded: None,
            ended: 0,
            replans: 0,
            halt: None,
            is_interrupted: false,
            error: None,
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halt.is_some()
    }

    pub fn may_start(&self) -> bool {
        !self.is_halted() && self.stranded.is_none()
    }

    pub fn halt(&mut self, how: Halt) {
        self.halt = self.halt.max(Some(how));
    }

    pub fn halt_on(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.halt(Halt::Soon);
            self.error.get_or_insert(error);
        }
    }

    /// Plans the rest of the run with what is known now. If that fails, the old plan still holds.
    pub fn replan(&mut self, world: &mut World<'_>) -> Result<()> {
        self.schedule.follow_changes(world.source);
        let start = world.now();
        let planned = self.schedule.replan(world.source, &self.model, &self.attempts.underway(start), start);
        self.schedule.note_effort(start, world.now());
        self.replans += usize::from(planned.is_ok());
        planned
    }
}
