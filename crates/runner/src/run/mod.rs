//! Running a pipeline: deciding what is due, and having the engine see it through.

mod earlier;
mod killed;
mod outline;
mod results;
mod source;

use ledger::state::record::key;
use ledger::state::{Access, StateLoader};
use pipeline::Pipeline;
use rerun::{PipelineRun, Selection, Setup, State};
use rustc_hash::FxHashMap;
use taskgraph::{Problem, TaskIndex};

pub use self::earlier::cancel_left_jobs;
use self::earlier::stop_outdated;
use self::killed::Mark;
pub use self::killed::MemoryKills;
use self::outline::outline;
pub use self::results::task_result;
pub use self::source::PipelineSource;
use self::source::task_info;
use crate::engine::{Engine, Policy};
use crate::error::{Error, Result};
use crate::events::Event;
use crate::gpu::StoredProfiles;
use crate::model::{Described, Lesson, Model, Target};
use crate::options::{Options, RunEngine};
use crate::outcome::Outcome;
use crate::sites::{RunFacts, SiteChoice, earlier_jobs};
use crate::source::Source;
use slurm::EarlierJobs;
use supervise::Signals;

/// Runs what is due of a pipeline, whose state is `stored`.
///
/// A command that fails is no error: the outcome has it.
///
/// # Errors
/// The pipeline or the options are wrong, another run holds the folder, the state cannot be read or
/// written, or a task fits on no device. No command has been started.
pub fn run(
    pipeline: Pipeline,
    stored: StateLoader,
    options: &Options<'_>,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Outcome> {
    let access = Access::of(options.dry_run, options.no_lock);
    let adopts = options.site.adopts() && !options.touch;
    let setup = Setup { overrides: &options.overrides, access, cache: &options.cache };
    let (work, earlier) = open(pipeline, stored, setup, adopts.then_some(&options.selection))?;
    let mut source = PipelineSource::new(work, options.dry_run);
    let judged = judge_first(&mut source.work, options);
    source.report(observer);
    judged?;
    if !options.dry_run {
        source.start_recording();
    }
    let announce = || options.helm.inspect(|helm| helm.note_checked());
    if source.open_tasks().is_empty() {
        announce();
        source.work.end(true, false)?;
        source.report_all(observer);
        let is_complete = options.dry_run || source.work.is_complete();
        return results::outcome(source, options, None, is_complete);
    }

    let work = &source.work;
    let facts = RunFacts {
        pipeline: &work.workflow().pipeline,
        store: work.stored(),
        described: options.described.as_ref(),
        earlier,
        grace: options.grace,
        is_dry: options.dry_run,
    };
    let site = options.site.open_for_run(facts, &mut |text| observer(Event::Warning(text)))?;
    let runs_here = matches!(options.site, SiteChoice::Here(_)) && !options.dry_run;
    let _mark = runs_here.then(|| Mark::replace(&mut source.work, &site.target().machine));
    let gpu_use = stored_profiles(&source.work);
    let model = model(&source.work, site.target(), &gpu_use);
    let engine = Engine::plan(&mut source, site, model, options.planner)?;
    refuse_large_picture(engine.problem(), options)?;
    let (summary, has_targets) = if options.dry_run {
        (engine.preview(&mut source), true)
    } else {
        source.work.note_forced()?;
        let policy = Policy { keep_going: options.keep_going, grace: options.grace };
        announce();
        let run: RunEngine<'_> =
            Box::new(|source, observer| engine.run(source, gpu_use, policy, signals, observer));
        let mut summary = match options.helm {
            Some(helm) => helm.steer(&mut source, options, observer, run)?,
            None => run(&mut source, observer)?,
        };
        let has_targets = has_targets(&mut source.work, &options.selection.targets);
        let is_complete = summary.error.is_none() && source.work.is_complete();
        let ended = source.work.end(is_complete, signals.interrupts() > 0);
        source.record_disturbed();
        summary.error = summary.error.or(ended.err().map(Error::from));
        if summary.error.is_none() {
            summary.error = check_undisturbed(&mut source.work, &options.selection.targets).err();
        }
        (summary, has_targets)
    };
    source.report_all(observer);
    results::outcome(source, options, Some(summary), has_targets)
}

/// Whether a run's own targets are done, whatever has become of those of runs that joined it.
fn has_targets(work: &mut PipelineRun, targets: &[String]) -> bool {
    let is_complete = work.is_complete();
    if is_complete || targets.is_empty() {
        return is_complete;
    }
    rerun::steer::needed_by(work, targets).is_ok_and(|own| own.iter().all(|&task| work.state(task).is_done()))
}

/// Refuses to call a run a success if a file changed under a task that its targets need.
///
/// The task is not run again here: others that had read the file are out of date too, and the user may be in the
/// middle of an edit. A file that has gone does not count, since a command may consume its input.
fn check_undisturbed(work: &mut PipelineRun, targets: &[String]) -> Result<()> {
    let mut disturbed = FxHashMap::default();
    for task in work.workflow().tasks().filter(|&task| work.state(task) == State::Succeeded) {
        if let Some(success) = work.stored().history.success(work.workflow()[task].key)
            && let Some(file) = &success.disturbed_by
            && work.workflow().files.location(file).exists()
        {
            disturbed.insert(task, file.to_string());
        }
    }
    if disturbed.is_empty() {
        return Ok(());
    }
    for task in rerun::steer::needed_by(work, targets)? {
        if let Some(file) = disturbed.remove(&task) {
            return Err(Error::Disturbed { task: work.workflow().name(task).into(), file });
        }
    }
    Ok(())
}

/// Opens a pipeline with its state. To write there, the jobs of earlier runs must have ended, unless the
/// caller adopts them, for a run of this selection.
pub(crate) fn open(
    pipeline: Pipeline,
    stored: StateLoader,
    setup: Setup<'_>,
    adopting: Option<&Selection>,
) -> Result<(PipelineRun, EarlierJobs)> {
    let mut earlier = EarlierJobs::default();
    let preview = adopting.map(|selection| (pipeline.clone(), stored.file.clone(), selection));
    let work = PipelineRun::open(pipeline, stored, setup, |store| -> Result<_> {
        earlier = earlier_jobs(store, adopting.is_some())?;
        if let Some((pipeline, file, selection)) = preview {
            stop_outdated(&mut earlier, pipeline, &file, setup, selection)?;
        }
        Ok(earlier.attempts().map(|(name, _)| key(name)).collect())
    })?;
    Ok((work, earlier))
}

/// Some tasks as a problem for `target`, with the costs learned so far.
pub(crate) fn describe(work: &mut PipelineRun, tasks: &[TaskIndex], target: Target) -> Result<Described> {
    let model = model(work, target, &stored_profiles(work));
    describe_with(work, tasks, &model)
}

/// Checks that some tasks can be planned.
///
/// # Errors
/// One fits on no device.
pub fn check_fit(work: &mut PipelineRun, tasks: &[TaskIndex], model: &Model) -> Result<()> {
    describe_with(work, tasks, model).map(drop)
}

fn describe_with(work: &mut PipelineRun, tasks: &[TaskIndex], model: &Model) -> Result<Described> {
    let outline = outline(work, tasks, model);
    model.describe(tasks, |task| task_info(work.workflow(), task), outline, &FxHashMap::default())
}

pub(crate) fn stored_profiles(work: &PipelineRun) -> StoredProfiles {
    StoredProfiles::read(work.stored().layout.journal.with_extension("gpu"), &work.workflow().pipeline)
}

pub(crate) fn model(work: &PipelineRun, target: Target, gpu_use: &StoredProfiles) -> Model {
    let history = &work.stored().history;
    let measured = history.measurements.iter().copied().map(Lesson::Measured);
    let shortages = history.shortages.iter().map(|(&task, &bytes)| Lesson::OutOfMemory { task, bytes });
    let overruns = history.overruns.iter().map(|(&task, &overrun)| Lesson::TimedOut(task, overrun));
    Model::new(target, measured.chain(shortages).chain(overruns), gpu_use)
}

fn judge_first(work: &mut PipelineRun, options: &Options<'_>) -> Result<()> {
    for path in options.picture.iter().flat_map(|picture| &picture.files) {
        work.refuse_to_overwrite(path)?;
    }
    work.judge_first(&options.selection, options.touch)?;
    Ok(work.check_inputs()?)
}

fn refuse_large_picture(problem: &Problem, options: &Options<'_>) -> Result<()> {
    if let Some((tasks, edges)) = options.picture.as_ref().and_then(|picture| picture.limit)
        && (problem.task_count() > tasks || problem.edge_count() > edges)
    {
        let text = format!("an HTML report holds at most {tasks} tasks and {edges} edges; ask for an .svg");
        return Err(Error::Invalid(text));
    }
    Ok(())
}
