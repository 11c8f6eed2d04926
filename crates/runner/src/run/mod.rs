//! Running a workflow: deciding what is due, and seeing it through.

mod emulate;
mod engine;
mod events;
mod first_release;
mod guide;
mod judge;
mod options;
mod outcome;
mod outputs;
mod results;
pub(crate) mod work;

use std::time::Instant;

pub use pipeline::Overrides;
use pipeline::Pipeline;

pub use self::emulate::emulate;
use self::engine::{Engine, Record};
pub use self::events::{Attempt, Cause, Event, Failure};
use self::guide::Guide;
pub use self::options::{Options, PictureOptions, Planner, Selection};
pub use self::outcome::{Details, Ending, Outcome, Picture, TaskResult};
pub use self::outputs::Cleaned;
use self::work::Work;
use crate::error::{Error, Result};
use crate::gpu::StoredProfiles;
use crate::map::Mapping;
use crate::model::Model;
use crate::signals::Signals;
use crate::site::{OpenSite, Site};
use crate::state::record::Last;
use crate::state::{Access, Stored};
use crate::workflow::State;
pub use workflow::Reason;

use dispatch::TICK;

/// Runs what is due of a pipeline, whose state is `stored`.
///
/// A command that fails is no error: the outcome has it.
///
/// # Errors
/// The pipeline or the options are wrong, another run holds the folder, the state cannot be read or
/// written, or a task fits on no device. No command has been started.
pub fn run(
    pipeline: Pipeline,
    mut stored: Stored,
    options: &Options<'_>,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Outcome> {
    stored.adopts_jobs = matches!(options.site, Site::Slurm) && !options.touch;
    let access = Access::of(options.dry_run, options.no_lock);
    carry_out(
        Work::open(pipeline, stored, &options.overrides, access, None)?,
        options,
        None,
        signals,
        observer,
    )
}

/// A run from its first judging to its outcome.
pub(crate) fn carry_out(
    mut work: Work,
    options: &Options<'_>,
    mut mapping: Option<&mut Mapping>,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Outcome> {
    let judged = work.judge_first(options, mapping.as_deref_mut());
    work.tell(observer);
    judged?;
    let tasks = work.open_tasks();
    if tasks.is_empty() && mapping.as_ref().is_none_or(|mapping| !mapping.is_open()) {
        work.end(true)?;
        work.tell(observer);
        return work.into_outcome(options, None, Record::default());
    }
    let site = OpenSite::for_run(&mut work, options, &mut |text| observer(Event::Warning(text)))?;
    let (mut model, start) = (Model::new(site.target(), &work.store.history), Instant::now());
    let gpu_use = StoredProfiles::read(&work.store.layout, &work.workflow.pipeline);
    model.cards.expect(&gpu_use.profiles);
    let mut guide = Guide::first(&mut work.workflow, &model, tasks, options.planner)?;
    let (effort, first) = (start.elapsed().as_secs_f64(), results::FirstPlan::of(&guide));
    let problem = &guide.dispatcher.problem;
    if let Some((tasks, edges)) = options.picture.as_ref().and_then(|picture| picture.limit)
        && (problem.task_count() > tasks || problem.edge_count() > edges)
    {
        return Err(Error::Invalid(format!(
            "an HTML report holds at most {tasks} tasks and {edges} edges; ask for an .svg"
        )));
    }
    let mut record = Record::default();
    if options.dry_run {
        for task in work.open_tasks() {
            record.details.extend(work.details(&guide, task, None).map(|details| (task, details)));
        }
        if let Some(cluster) = site.slurm() {
            let commands = problem.tasks().filter(|&id| !work.workflow.spec(guide.task(id)).run.is_empty());
            let briefing = |id| guide.briefing(&work.workflow, &model, id, guide.placement(id).device, None);
            record.sbatch_lines = cluster.sbatch_lines(commands.map(briefing));
        }
    } else {
        if site.slurm().is_some() {
            signals.leave_commands_running();
        }
        signals.defer();
        let gate = site.gate(gpu_use, &work.workflow.pipeline);
        let mut backend = site.into_backend(problem, &guide.dispatcher.plan, work.store.lock())?;
        record = Engine::new(
            (&mut work, &mut model, &mut guide),
            &mut *backend,
            options,
            observer,
            mapping,
            effort,
        )
        .run(gate, signals);
        drop(backend);
        work.note_files_beside();
        let is_complete = record.error.is_none() && work.is_complete();
        record.error = record.error.or(work.end(is_complete).err());
    }
    work.tell(observer);
    work.into_outcome(options, Some((first, model)), record)
}

impl Work {
    /// Judges all that can be before any command runs, and refuses what would go wrong later.
    fn judge_first(&mut self, options: &Options<'_>, mapping: Option<&mut Mapping>) -> Result<()> {
        self.is_touching = options.touch;
        self.select(&options.selection)?;
        if let Some(mapping) = mapping {
            mapping.await_items(self)?;
        }
        for path in options.picture.iter().flat_map(|picture| &picture.files) {
            self.refuse_to_overwrite(path)?;
        }
        self.advance()?;
        if options.dry_run {
            self.assume_last_items()?;
        }
        self.call_back_early(options.dry_run)?;
        self.check_inputs()?;
        for task in self.open_tasks().into_iter().filter(|_| options.dry_run) {
            if let Some(inputs) =
                (self.workflow[task].state == State::Due).then(|| self.workflow.snapshot(task).ok()).flatten()
            {
                self.workflow.warn_of_inputs(task, &inputs);
            }
        }
        self.changed.clear();
        Ok(())
    }

    /// Refuses a file that the caller means to write, if the pipeline uses it.
    pub(crate) fn refuse_to_overwrite(&mut self, path: &std::path::Path) -> Result<()> {
        let absolute = std::path::absolute(path).map_err(Error::file("find", path))?;
        let (spelt, mut files) = (self.workflow.path(&absolute.to_string_lossy()), Vec::new());
        let target = self.workflow.files.follow(spelt, &mut files);
        match [self.workflow.files.file(spelt), target].into_iter().any(|file| self.workflow.uses(file)) {
            true => {
                Err(Error::Invalid(format!("will not overwrite {}, which the pipeline uses", path.display())))
            }
            false => Ok(()),
        }
    }

    /// Whether every wanted task is done.
    fn is_complete(&self) -> bool {
        self.workflow
            .tasks()
            .map(|task| self.workflow[task].state)
            .all(|state| state == State::Unwanted || state.is_done())
    }

    /// Tidies up, stores what is left to store, and lets other runs in.
    pub(crate) fn end(&mut self, is_complete: bool) -> Result<()> {
        if self.store.is_writable() {
            self.delete_spent_temps();
            self.set_aside.tidy(&self.workflow.files);
        }
        // The success of a task without outputs counts only until its run is complete.
        for task in
            self.workflow.tasks().filter(|_| is_complete && !self.workflow.is_map() && !self.is_touching)
        {
            if matches!(self.workflow[task].state, State::UpToDate | State::Succeeded)
                && self.workflow.always_runs(task)
            {
                self.store.set_last(self.workflow[task].key, Last::Due);
            }
        }
        self.workflow.warnings.sum_up();
        Ok(self.store.close(&mut self.workflow.files)?)
    }

    pub(crate) fn tell(&mut self, observer: &mut dyn FnMut(Event<'_>)) {
        self.workflow.warnings.take().iter().for_each(|text| observer(Event::Warning(text)));
    }
}
