//! A pipeline and its state, for the commands that run nothing.

mod history;
mod log;
mod status;

use std::path::Path;

use dispatch::{Hints, improve};
use ledger::state::runs::{self, PastRun};
use ledger::state::{Access, StateLoader};
use pipeline::{Overrides, Pipeline};
use rerun::{Listing, PipelineRun, Setup};
use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Plan, Problem, TaskId};

pub use self::history::{CoresHistory, TypeHistory};
pub use self::log::Log;
pub use self::status::{Standing, TaskStatus};
use crate::error::Result;
use crate::model::Target;
use crate::run;

/// A pipeline with its stored state. Items that a run would find are the last known ones.
#[derive(Debug)]
pub struct Inspection {
    work: PipelineRun,
}

/// What a planner cannot see of a pipeline's problem.
#[derive(Debug)]
pub struct Description {
    pub(crate) hints: Hints,
    /// Whether nearly every cost was measured or stated.
    pub informed: bool,
}

impl Description {
    /// A plan that is improved as a run's is.
    pub fn refine(&self, problem: &Problem, plan: Plan) -> Plan {
        improve(problem, plan, &[], &self.hints)
    }

    /// A plan in which each task with `gpus` above 1 has all its cards to itself, and which those are.
    pub fn with_cards(&self, problem: &Problem, plan: Plan) -> (Plan, FxHashMap<TaskId, Vec<DeviceId>>) {
        self.hints.wide.make_room(problem, plan, &[])
    }
}

impl Inspection {
    /// Takes no lock and writes nothing.
    ///
    /// # Errors
    /// The pipeline is wrong, or its state cannot be read.
    pub fn new(pipeline: Pipeline, stored: StateLoader, overrides: &Overrides) -> Result<Self> {
        Self::with_cache(pipeline, stored, overrides, &cache::Settings::default())
    }

    /// The same, with a shared cache in which results may be found.
    ///
    /// # Errors
    /// The pipeline is wrong, or its state cannot be read.
    pub fn with_cache(
        pipeline: Pipeline,
        stored: StateLoader,
        overrides: &Overrides,
        cache: &cache::Settings,
    ) -> Result<Self> {
        Ok(Self {
            work: run::open(pipeline, stored, Setup { overrides, access: Access::Read, cache }, None)?.0,
        })
    }

    /// What the user should hear, since the last call.
    pub fn warnings(&mut self) -> Vec<String> {
        self.work.take_warnings(true)
    }

    /// Every task as a problem to plan, with the costs learned so far. An entry whose items are not
    /// known yet is one task, and is warned of. Ranges of cores are as a run would have them.
    ///
    /// # Errors
    /// A task fits on none of the devices.
    pub fn problem(&mut self, target: Target) -> Result<(Problem, Description)> {
        self.work.assume_last_items()?;
        let workflow = self.work.workflow_mut();
        for task in workflow.stand_ins() {
            let text =
                format!("the items of `{}` are not known yet, so it counts as one task", workflow.name(task));
            workflow.warnings.add("entries whose items are not known yet", text);
        }
        let tasks: Vec<_> = workflow.in_file_order().collect();
        let described = run::describe(&mut self.work, &tasks, target)?;
        Ok((described.problem, Description { hints: described.hints, informed: described.informed }))
    }

    /// The tasks of [`Self::problem`], as they would be written without `each`, `[params]` or `[defaults]`.
    ///
    /// # Errors
    /// A value cannot be put into its command.
    pub fn spelled_out(&mut self) -> Result<Pipeline> {
        let tasks: Vec<_> = self.work.workflow().in_file_order().collect();
        Ok(self.work.workflow_mut().spelled_out(&tasks)?)
    }

    /// What each task gathers, by its name. Tasks that gather nothing are left out.
    pub fn gathers(&mut self) -> Vec<(String, Vec<crate::Gathering>)> {
        let workflow = self.work.workflow_mut();
        let tasks = Vec::from_iter(workflow.in_file_order());
        let gathers = tasks
            .into_iter()
            .map(|task| (workflow.name(task).to_owned(), workflow.commands().gatherings(task)));
        gathers.filter(|(_, gatherings)| !gatherings.is_empty()).collect()
    }

    /// The name of an entry whose items are not known yet.
    pub fn unknown_entry(&self) -> Option<&str> {
        self.work.workflow().stand_ins().first().map(|&task| self.work.workflow().name(task))
    }

    /// Checks that the pipeline does not use a file which the caller means to write.
    ///
    /// # Errors
    /// If it does.
    pub fn refuse_to_overwrite(&mut self, path: &Path) -> Result<()> {
        Ok(self.work.refuse_to_overwrite(path)?)
    }

    /// Checks that targets name tasks.
    ///
    /// # Errors
    /// One does not.
    pub fn check_targets(&mut self, targets: &[String]) -> Result<()> {
        Ok(rerun::steer::needed_by(&mut self.work, targets).map(drop)?)
    }

    /// The names of the tasks that a target stands for. Where their items are not known, that is the target itself.
    ///
    /// # Errors
    /// It stands for none.
    pub fn names(&mut self, target: &str) -> Result<Vec<String>, String> {
        let tasks = self.work.workflow_mut().target(target)?;
        let workflow = self.work.workflow();
        let name = |task| if workflow.is_stand_in(task) { target } else { workflow.name(task) };
        Ok(tasks.into_iter().map(|task| name(task).to_owned()).collect())
    }

    /// Where each task stands that the targets need, in the file's order.
    ///
    /// # Errors
    /// A target is unknown.
    pub fn status(&mut self, targets: &[String]) -> Result<Vec<TaskStatus>> {
        status::statuses(&mut self.work, targets)
    }

    /// The name of the one task that a target stands for, and what its last success was made from.
    pub fn manifest(&mut self, target: &str) -> Option<(String, Listing)> {
        self.work.assume_last_items().ok()?;
        let [task] = self.work.workflow_mut().target(target).ok()?[..] else { return None };
        Some((self.work.workflow().name(task).into(), self.work.manifest(task)?))
    }

    /// The log of an attempt at a task; by default of the last.
    ///
    /// # Errors
    /// There is no such task or attempt.
    pub fn log(&mut self, task: &str, attempt: Option<usize>) -> Result<Log> {
        log::find(&mut self.work, task, attempt)
    }

    /// Earlier runs, oldest first.
    pub fn runs(&self) -> Vec<PastRun> {
        runs::read(&self.work.stored().layout.runs)
    }

    /// What has been measured of each type, in the file's order.
    pub fn types(&self) -> Vec<TypeHistory> {
        history::types(&self.work)
    }
}
