//! A run that is over, or only planned: every task with all that is known of it.

use std::path::PathBuf;

pub use ledger::state::runs::Ending;
use pipeline::TaskSpec;
use taskgraph::{Machine, Placement, Plan, Problem, Span, Status, TaskId, Trace};

use crate::error::Error;
use crate::events::Attempt;
use rerun::{Reason, SetAside};

/// The [`Outcome::algorithm`] of a run whose tasks another took in. Its times count from that run's start.
pub const JOINED: &str = "joined";

/// How a run went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Every task, in the file's order.
    pub tasks: Vec<TaskResult>,
    /// The positions there of tasks that were to run, but were found too late to be planned. They have no details.
    pub unplanned: Vec<usize>,
    /// How it ended.
    pub ending: Ending,
    /// What ended it early, if that was neither a signal nor a task: a full disk, say.
    pub error: Option<Error>,
    /// The devices that attempts and placements name.
    pub machine: Machine,
    /// What made the first plan; `None` if nothing had to be planned.
    pub algorithm: Option<String>,
    /// A time that no plan could have beaten, by the costs known at the start.
    pub lower_bound: f64,
    /// The length of the first plan.
    pub predicted_makespan: f64,
    /// Whether nearly every cost of that plan was measured or stated, so that its length means something.
    pub informed: bool,
    /// How often the rest of the run was planned anew.
    pub replans: usize,
    /// For a dry run on Slurm: what would be submitted if all tasks were ready at once.
    pub sbatch_lines: Vec<String>,
    /// The files that were set aside, or would be.
    pub set_aside: Vec<SetAside>,
    /// If one was asked for.
    pub picture: Option<Picture>,
}

/// One task of an [`Outcome`].
#[derive(Debug)]
pub struct TaskResult {
    /// Its name.
    pub name: Box<str>,
    /// How it ended.
    pub status: Status,
    /// For a task that ran or was to run.
    pub details: Option<Box<Details>>,
    /// Why a task that was restored, or would be, was due. It has no details.
    pub restored_for: Option<Box<Reason>>,
}

impl TaskResult {
    /// Why it was due.
    pub fn reason(&self) -> Option<&Reason> {
        self.restored_for.as_deref().or_else(|| self.details.as_ref()?.reason.as_ref())
    }
}

/// What is known of a task that ran or was to run.
#[derive(Clone, Debug)]
pub struct Details {
    /// The name under which it shares learned costs.
    pub task_type: String,
    /// Why it ran, or was to.
    pub reason: Option<Reason>,
    /// Its place in the plan that it started under, or else in the last plan.
    pub planned: Placement,
    /// The seconds that this plan gave it on the device where it ran.
    pub predicted: f64,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// Where its output went, if it ran.
    pub log: Option<PathBuf>,
}

/// The tasks of an [`Outcome`] that have details, in their order, as a problem with its plan.
#[derive(Debug)]
#[non_exhaustive]
pub struct Picture {
    /// With the costs that were predicted.
    pub problem: Problem,
    /// Each task's [`Details::planned`]. After replanning, these keep their order and get times that fit together.
    pub plan: Plan,
    /// Each task as it would be written without `each`, if that was asked for.
    pub commands: Vec<TaskSpec>,
}

impl Details {
    pub(crate) fn status(&self) -> Status {
        self.attempts.last().map_or(Status::NotRun, |attempt| attempt.status)
    }
}

impl Outcome {
    /// For a run that needed no plan.
    pub fn new(tasks: Vec<TaskResult>, ending: Ending) -> Self {
        Self {
            tasks,
            unplanned: Vec::new(),
            ending,
            error: None,
            machine: Machine::new(),
            algorithm: None,
            lower_bound: 0.0,
            predicted_makespan: 0.0,
            informed: true,
            replans: 0,
            sbatch_lines: Vec::new(),
            set_aside: Vec::new(),
            picture: None,
        }
    }

    /// How many tasks have a status.
    pub fn having(&self, status: Status) -> usize {
        self.tasks.iter().filter(|task| task.status == status).count()
    }

    /// The tasks that ran or were to run. The n-th is the task with that id in a [`Picture`] or [`Self::trace`].
    pub fn detailed(&self) -> impl Iterator<Item = (&TaskResult, &Details)> {
        self.tasks.iter().filter_map(|task| Some((task, task.details.as_deref()?)))
    }

    /// When the last attempt ended.
    pub fn makespan(&self) -> f64 {
        self.detailed()
            .flat_map(|(_, details)| &details.attempts)
            .map(|attempt| attempt.end)
            .fold(0.0, f64::max)
    }

    /// A span for the last attempt of each task that ran or was to run.
    pub fn trace(&self) -> Trace {
        let span = |(index, (_, details)): (usize, (&TaskResult, &Details))| {
            let mut span = Span::new(TaskId::new(index), details.planned.device, 0.0, 0.0);
            if let Some(last) = details.attempts.last() {
                (span.device, span.start, span.end) = (last.device, last.start, last.end);
                span.peak_memory = last.peak_memory;
                span.cores = last.cores;
            }
            span.status = details.status();
            span
        };
        self.detailed().enumerate().map(span).collect()
    }
}
