//! A pipeline and its state, for the commands that run nothing.

use std::path::{Path, PathBuf};

use pipeline::{Overrides, Pipeline};
use rustc_hash::FxHashMap;
use serde::Serialize;
use taskgraph::{DeviceId, GPU, Plan, Problem, TaskId};

use crate::error::{Error, Result};
use crate::gpu::{GpuHistory, SHARED_GPU};
use crate::model::{Target, kind_key};
use crate::run;
use dispatch::{Hints, improve, within_limits};
use ledger::state::journal::History;
use ledger::state::layout::{Layout, kept_log, kept_log_count};
use ledger::state::record::{Last, key};
use ledger::state::runs::{self, PastRun};
use ledger::state::{Access, StateLoader};
use rerun::{Cleaned, Listing, PipelineRun, Reason, Selection, Setup, State};
use slurm::{Stage, survey};
use workflow::{TaskIndex, suggestion, type_of};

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

/// Where a task stands between runs, or during one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// A run would skip it.
    UpToDate,
    /// A run would start it, or might.
    Due,
    /// A run has started it.
    Running,
    /// Its last attempt failed.
    Failed,
}

/// One line of `status`.
#[derive(Debug)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The task's name.
    pub name: String,
    /// Where it stands.
    pub standing: Standing,
    /// Why it is not up to date.
    pub reason: Option<Reason>,
    /// Whether a run would restore it from the cache, and not start it.
    pub would_restore: bool,
    /// Its log, if it runs or has failed.
    pub log: Option<PathBuf>,
}

/// Where the output of one attempt is.
#[derive(Debug)]
#[non_exhaustive]
pub struct Log {
    /// The file.
    pub path: PathBuf,
    /// Where in it the attempt begins. It goes on to the end.
    pub offset: u64,
    /// The attempt's number. Those that did not succeed are kept over all runs, and the last comes after them.
    pub attempt: usize,
    /// How many there are.
    pub attempts: usize,
    /// For the last attempt: where to ask whether it still runs.
    source: Option<(Layout, u64)>,
}

/// What has been measured of one type of task on one kind of device.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct TypeHistory {
    /// The type.
    #[serde(rename = "type")]
    pub task_type: String,
    /// The kind of device; `gpu shared` for a card that held other tasks too.
    pub kind: String,
    /// How many successes are remembered.
    pub runs: usize,
    /// Their median time.
    pub median_seconds: f64,
    /// Their longest time.
    pub max_seconds: f64,
    /// The most bytes of RAM that any held, if any held enough to measure.
    pub peak_memory: Option<f64>,
    /// What was measured on the card.
    #[serde(flatten)]
    pub gpu: Option<GpuHistory>,
}

impl Log {
    /// Whether the attempt is still running.
    pub fn is_growing(&self) -> bool {
        self.source.as_ref().is_some_and(|(layout, task)| {
            if layout.is_running() {
                return History::read(&layout.journal).is_ok_and(|history| history.underway.contains(task));
            }
            let stages = survey(&layout.folder, &layout.name, false);
            stages.iter().any(|(name, stage)| key(name) == *task && *stage == Stage::Running)
        })
    }
}

impl Description {
    /// A plan that keeps to the pipeline's `resources`. With `may_reorder`, it is also improved as a run's is.
    pub fn refine(&self, problem: &Problem, plan: Plan, may_reorder: bool) -> Plan {
        if may_reorder {
            return improve(problem, plan, &[], &self.hints);
        }
        let bound = if self.hints.limits.has_coreless() { 0.0 } else { plan.lower_bound() };
        self.with_cards(problem, within_limits(problem, plan, &[], &self.hints).with_lower_bound(bound)).0
    }

    /// A plan in which each task with `gpus` above 1 has all its cards to itself, and which those are.
    pub fn with_cards(&self, problem: &Problem, plan: Plan) -> (Plan, FxHashMap<TaskId, Vec<DeviceId>>) {
        self.hints.wide.make_room(problem, plan, &[], &self.hints.limits)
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
    /// known yet is one task, and is warned of.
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

    /// Where each task stands that the targets need, in the file's order.
    ///
    /// # Errors
    /// A target is unknown.
    pub fn status(&mut self, targets: &[String]) -> Result<Vec<TaskStatus>> {
        let work = &mut self.work;
        let is_running = work.stored().layout.is_running();
        work.judge_first(&Selection { targets: targets.into(), ..Selection::default() }, false)?;
        let wanted: Vec<_> =
            work.workflow().in_file_order().filter(|&task| work.state(task) != State::Unwanted).collect();
        let stages = survey(&work.stored().layout.folder, &work.stored().layout.name, !is_running);
        let status = |task: TaskIndex| {
            let is_underway =
                is_running && work.stored().history.underway.contains(&work.workflow()[task].key);
            // A run holds back the tasks for which it has no jobs yet.
            let held = (is_underway && !stages.is_empty()).then_some(Stage::Queued);
            let stage = stages.get(work.workflow().name(task)).copied().or(held);
            let standing = match work.state(task) {
                State::UpToDate if !is_underway => Standing::UpToDate,
                _ if stage == Some(Stage::Queued) => Standing::Due,
                _ if is_underway || stage == Some(Stage::Running) => Standing::Running,
                _ if stage == Some(Stage::Failed) => Standing::Failed,
                _ if work.has_failed(task) => Standing::Failed,
                _ => Standing::Due,
            };
            let reason = match stage {
                Some(Stage::Queued) => Some(Reason::Queued),
                Some(Stage::Succeeded | Stage::Failed) => Some(Reason::NotAdopted),
                _ => work.reason(task).cloned().or_else(|| work.expected_reason(task)),
            };
            let name = work.workflow().name(task).to_owned();
            let log = matches!(standing, Standing::Running | Standing::Failed)
                .then(|| work.stored().layout.log(&name));
            TaskStatus {
                name,
                standing,
                would_restore: standing == Standing::Due && work.state(task) == State::Restored,
                reason: reason.filter(|_| matches!(standing, Standing::Due | Standing::Failed)),
                log,
            }
        };
        Ok(wanted.into_iter().map(status).collect())
    }

    /// What the last success of the one task that a target stands for was made from.
    pub fn manifest(&mut self, target: &str) -> Option<Listing> {
        self.work.assume_last_items().ok()?;
        let [task] = self.work.workflow_mut().target(target).ok()?[..] else { return None };
        self.work.manifest(task)
    }

    /// The log of an attempt at a task; by default of the last.
    ///
    /// # Errors
    /// There is no such task or attempt.
    pub fn log(&mut self, task: &str, attempt: Option<usize>) -> Result<Log> {
        let name = self.one_task(task)?;
        let (layout, key) = (&self.work.stored().layout, key(&name));
        let (path, entry) = (layout.log(&name), self.work.stored().history.entry(key));
        let is_starting = entry.is_some_and(|entry| entry.last == Last::Started) && layout.is_running();
        let attempts = kept_log_count(&path) + usize::from(path.exists() || is_starting);
        match attempt.unwrap_or(attempts) {
            _ if attempts == 0 => Err(Error::task(&name, "it has no log, as its command has not run")),
            last if last == attempts => {
                let (offset, source) =
                    (entry.map_or(0, |entry| entry.log_offset), Some((layout.clone(), key)));
                Ok(Log { path, offset, attempt: last, attempts, source })
            }
            attempt if (1..attempts).contains(&attempt) => {
                Ok(Log { path: kept_log(&path, attempt), offset: 0, attempt, attempts, source: None })
            }
            attempt => {
                Err(Error::task(&name, format!("there is no attempt {attempt}; the last is {attempts}")))
            }
        }
    }

    /// The name of the one task that a target stands for. One that has a log need not be in the file any more.
    fn one_task(&mut self, target: &str) -> Result<String> {
        if self.work.stored().layout.log(target).exists() {
            return Ok(target.into());
        }
        self.work.assume_last_items()?;
        let workflow = self.work.workflow_mut();
        match workflow.target(target).map_err(Error::Invalid)?[..] {
            [task] => Ok(workflow.name(task).into()),
            ref tasks => {
                let hint = suggestion(target, tasks.iter().map(|&task| workflow.name(task)));
                Err(Error::Invalid(format!("`{target}` stands for {} tasks; name one{hint}", tasks.len())))
            }
        }
    }

    /// Earlier runs, oldest first.
    pub fn runs(&self) -> Vec<PastRun> {
        runs::read(&self.work.stored().layout.runs)
    }

    /// What has been measured of each type, in the file's order.
    pub fn types(&self) -> Vec<TypeHistory> {
        let mut measured = FxHashMap::<_, Vec<_>>::default();
        for measurement in &self.work.stored().history.measurements {
            measured.entry((measurement.task_type, measurement.kind)).or_default().push(measurement);
        }
        let commands = self
            .work
            .workflow()
            .pipeline
            .tasks
            .iter()
            .flat_map(|spec| spec.run.iter().map(move |run| (spec, &run.0)));
        let commands = commands.flat_map(|(spec, kind)| {
            [kind.as_str()]
                .into_iter()
                .chain((kind == GPU).then_some(SHARED_GPU))
                .map(move |kind| (spec, kind))
        });
        let learned = run::stored_profiles(&self.work);
        let history = commands.filter_map(|(spec, kind)| {
            let mut all = measured.remove(&(key(type_of(spec)), kind_key(kind)))?;
            all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            Some(TypeHistory {
                task_type: type_of(spec).into(),
                kind: kind.into(),
                gpu: learned
                    .history(key(type_of(spec)), kind == SHARED_GPU)
                    .filter(|_| [GPU, SHARED_GPU].contains(&kind)),
                runs: all.len(),
                median_seconds: all[(all.len() - 1) / 2].seconds.into(),
                max_seconds: all.last()?.seconds.into(),
                peak_memory: all
                    .iter()
                    .map(|it| f64::from(it.peak_memory))
                    .filter(|&it| it > 0.0)
                    .reduce(f64::max),
            })
        });
        history.collect()
    }
}

/// What `clean` is to do.
#[derive(Clone, Debug, Default)]
pub struct CleanOptions {
    /// The tasks whose outputs go, and not those that they need. With none, all do, and leftovers too.
    pub targets: Vec<String>,
    /// Values in place of the file's.
    pub overrides: Overrides,
    /// Only list.
    pub dry_run: bool,
    /// Go on without the lock that keeps runs out of the folder.
    pub no_lock: bool,
}

/// Removes the outputs that tasks made and nobody changed.
///
/// # Errors
/// The pipeline or a target is wrong, a run holds the folder, or a file cannot be removed.
pub fn clean(
    pipeline: Pipeline,
    stored: StateLoader,
    options: &CleanOptions,
    warn: &mut dyn FnMut(&str),
) -> Result<Cleaned> {
    let access = Access::of(options.dry_run, options.no_lock);
    let setup = Setup { overrides: &options.overrides, access, cache: &cache::Settings::default() };
    let (mut work, _) = run::open(pipeline, stored, setup, None)?;
    work.assume_last_items()?;
    let cleaned = work.clean(&options.targets);
    work.end(false, false)?;
    work.take_warnings(true).iter().for_each(|text| warn(text));
    Ok(cleaned?)
}
