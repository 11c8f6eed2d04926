//! The loop that starts commands, records their ends and keeps the plan current.
//!
//! It knows a [`Source`] of work, a [`Site`] and its [`Backend`], and nothing of files. Each event is a
//! function over the run's [`State`] and the [`World`] around it, so a test can stand in for all of the world.
//!
//! | Module | Its job |
//! |---|---|
//! | `schedule` | the current plan, and when to make another |
//! | `attempts` | the attempts that the backend has, their deadlines, and which failures are retried |
//! | `admission` | what a task must pass to start on a card |
//! | `rounds`, `start`, `end`, `news` | what happens in each round, and at each event |

mod admission;
mod attempts;
mod end;
mod news;
mod rounds;
mod schedule;
mod start;
mod state;
#[cfg(test)]
mod tests;
mod world;

use std::time::Duration;

use taskgraph::Problem;

pub use self::schedule::Planner;
use self::schedule::Schedule;
use self::state::State;
pub use self::world::System;
use self::world::World;
use crate::error::{Error, Result};
use crate::events::Event;
use crate::gpu::{Gate, StoredProfiles};
use crate::model::Model;
use crate::outcome::{Ending, Outcome, TaskResult};
use crate::site::Site;
use crate::source::Source;
use supervise::Signals;

/// A run that has its first plan, and has started nothing.
#[derive(Debug)]
pub struct Engine {
    site: Box<dyn Site>,
    model: Model,
    schedule: Schedule,
}

/// What a run does when things go wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// After a failure, go on with whatever does not depend on it.
    pub keep_going: bool,
    /// The time between asking a command to end and killing it.
    pub grace: Duration,
}

/// What the engine knows of a run that is over. What became of each task is its source's to say.
#[derive(Debug)]
pub struct Summary {
    /// Whether a signal ended it early.
    pub is_interrupted: bool,
    /// What ended it early, if that was neither a signal nor a task.
    pub error: Option<Error>,
    /// With all that it has learned.
    pub model: Model,
    pub(crate) first_plan: FirstPlan,
    pub(crate) replans: usize,
    previewed: Vec<String>,
}

/// What is kept of a run's first plan.
#[derive(Debug)]
pub(crate) struct FirstPlan {
    pub algorithm: String,
    pub lower_bound: f64,
    makespan: f64,
    informed: bool,
}

impl Engine {
    /// Plans the source's open tasks. `model` is of the site's [target](Site::target).
    ///
    /// # Errors
    /// A task fits on no device, or the planner finds no plan.
    pub fn plan(
        source: &mut dyn Source,
        site: Box<dyn Site>,
        model: Model,
        planner: Planner<'_>,
    ) -> Result<Self> {
        let schedule = Schedule::first(source, &model, planner)?;
        Ok(Self { site, model, schedule })
    }

    /// What was planned.
    pub fn problem(&self) -> &Problem {
        &self.schedule.dispatcher.problem
    }

    /// Tells the source where each task is planned, and starts none.
    pub fn preview(self, source: &mut dyn Source) -> Summary {
        let Self { site, model, schedule } = self;
        schedule.tell_open_places(source);
        let previewed = site.preview(&mut schedule.batch_tasks(source, &model));
        let first_plan = FirstPlan::of(&schedule);
        Summary { is_interrupted: false, error: None, model, first_plan, replans: 0, previewed }
    }

    /// Sees the source's tasks through. What is learned of their use of cards is added to `gpu_use`.
    ///
    /// # Errors
    /// The site cannot start commands. Whatever goes wrong later is in the summary.
    pub fn run(
        self,
        source: &mut dyn Source,
        gpu_use: StoredProfiles,
        policy: Policy,
        signals: &Signals,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Summary> {
        if self.site.outlives_run() {
            signals.leave_commands_running();
        }
        signals.defer();
        self.run_by(signals, source, gpu_use, policy, observer)
    }

    /// The same by a clock of the caller's, on which the first plan has taken no time.
    ///
    /// # Errors
    /// As for [`Self::run`].
    pub fn simulate(mut self, source: &mut dyn Source, clock: &dyn System) -> Result<Summary> {
        self.schedule.note_effort(0.0, 0.0);
        self.run_by(clock, source, StoredProfiles::default(), Policy::default(), &mut |_| {})
    }

    fn run_by(
        self,
        system: &dyn System,
        source: &mut dyn Source,
        gpu_use: StoredProfiles,
        policy: Policy,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Summary> {
        let Self { site, model, schedule } = self;
        let setting = site.gate(gpu_use.has_commands());
        let gate = setting.map(|setting| Gate::open(setting, model.machine(), gpu_use));
        let mut backend = site.into_backend(&schedule.dispatcher.problem, &schedule.dispatcher.plan)?;
        let first_plan = FirstPlan::of(&schedule);
        let mut state = State::new(model, schedule, gate, policy);
        rounds::run(&mut state, &mut World::new(source, &mut *backend, system, observer));
        let State { model, is_interrupted, error, replans, .. } = state;
        Ok(Summary { is_interrupted, error, model, first_plan, replans, previewed: Vec::new() })
    }
}

impl FirstPlan {
    fn of(schedule: &Schedule) -> Self {
        let plan = &schedule.dispatcher.plan;
        Self {
            algorithm: plan.algorithm().into(),
            lower_bound: plan.lower_bound(),
            makespan: plan.makespan(),
            informed: schedule.is_informed(),
        }
    }
}

impl Summary {
    /// `is_complete` says whether every wanted task is done, or in a dry run would be.
    pub fn into_outcome(self, tasks: Vec<TaskResult>, is_complete: bool) -> Outcome {
        let ending = if self.is_interrupted {
            Ending::Interrupted
        } else if is_complete && self.error.is_none() {
            Ending::Succeeded
        } else {
            Ending::Failed
        };
        Outcome {
            error: self.error,
            machine: self.model.machine().clone(),
            algorithm: Some(self.first_plan.algorithm),
            lower_bound: self.first_plan.lower_bound,
            predicted_makespan: self.first_plan.makespan,
            informed: self.first_plan.informed,
            replans: self.replans,
            sbatch_lines: self.previewed,
            ..Outcome::new(tasks, ending)
        }
    }
}
