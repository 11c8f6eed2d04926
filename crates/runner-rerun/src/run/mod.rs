//! One run of a pipeline, as far as its tasks' states and files go.

mod advance;
mod decide;
mod end;
mod results;
pub mod steer;
pub mod switch;
mod waits;

use std::path::Path;

use ledger::files::{FileId, Moment};
use ledger::state::record::{Entry, Last, Record};
use ledger::state::{Access, StateLoader, StoredState};
use pipeline::{Overrides, Pipeline};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::{Origin, Workflow};

use self::results::Hashing;
use self::waits::Waits;
use crate::Reason;
use crate::attempts::{self, Attempt, Begun, Deferred, End, Finding, Setback, Start, TakenUp};
use crate::error::{Error, Result};
use crate::judge::Judge;
use crate::migrate_journal::Migration;
use crate::restore;
use crate::states::{State, States};
use crate::targets::{Selection, Targets};
use crate::temps::Temps;
use manifest::Workspace;
use manifest::{Listing, Look, listing};
use outputs::{Cleaned, Disposal, SetAside};

/// How a pipeline is opened.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    /// Values in place of the file's.
    pub overrides: &'a Overrides,
    /// With [`Access::Read`], nothing is changed, and the run only tells what it would do.
    pub access: Access,
    /// The shared cache, and the caches' size.
    pub cache: &'a cache::Settings,
}

/// A pipeline with its stored state, and where each task stands in this run.
///
/// The caller [selects](Self::judge_first) tasks, then [begins](Self::begin) those that are due and tells how each
/// attempt has ended, [advancing](Self::advance) in between, and at last [ends](Self::end) the run.
#[derive(Debug)]
pub struct PipelineRun {
    space: Workspace,
    states: States,
    targets: Targets,
    disposal: Disposal,
    temps: Temps,
    deferred: Deferred,
    running: FxHashMap<TaskIndex, Attempt>,
    hashing: Vec<Hashing>,
    waits: Waits,
    /// Tasks whose last attempt in this run did not succeed.
    tried: FxHashSet<TaskIndex>,
    /// The obsolete files that have been set aside after a command had found them, and when.
    evicted: FxHashMap<FileId, Moment>,
    /// The positions of the entries of which the user has heard that a result is not cached.
    uncached: FxHashSet<usize>,
    /// Ready tasks that wait for a successor to stop reading their outputs.
    held: Vec<TaskIndex>,
    /// Tasks that have been restored, and that the caller has not heard of.
    restored: Vec<TaskIndex>,
    /// The keys of the tasks whose attempts an earlier run has left in a batch system.
    adopted: FxHashSet<u64>,
    /// Whether due tasks are recorded as done, in place of running.
    is_touching: bool,
}

impl PipelineRun {
    /// Reads the state, undoes what a killed run left half done, and fans the pipeline out. If the state is to be
    /// written, `adopt` is asked for the keys of the tasks whose attempts may yet be [taken up](Self::take_up).
    ///
    /// # Errors
    /// The pipeline is wrong, or its state cannot be opened.
    pub fn open<E: From<Error>>(
        mut pipeline: Pipeline,
        loader: StateLoader,
        setup: Setup<'_>,
        adopt: impl FnOnce(&StoredState) -> Result<FxHashSet<u64>, E>,
    ) -> Result<Self, E> {
        let folder = loader.file.parent().unwrap_or(".".as_ref());
        setup.overrides.apply(&mut pipeline, folder).map_err(Error::Overrides)?;
        let name = loader.file.file_name().map(|name| name.to_string_lossy().into_owned());
        let (mut stored, mut files) = loader.open(setup.access).map_err(Error::Ledger)?;
        let mut disposal = Disposal::new(&stored, &files, setup.cache);
        let mut adopted = FxHashSet::default();
        if stored.is_writable() {
            adopted = adopt(&stored)?;
            outputs::recover(&mut stored, &mut files, &mut disposal, &adopted).map_err(Error::from)?;
        }
        let file = name.map(|name| files.path(&name));
        let origin = Origin { pipeline: stored.layout.pipeline, file, began: stored.began };
        let mut workflow = Workflow::new(pipeline, files, origin).map_err(Error::Workflow)?;
        if stored.history.damaged {
            let journal = stored.layout.journal.display();
            let text = format!("{journal} is damaged; tasks recorded before the damage are due again");
            workflow.warnings.add("damaged files", text);
        }
        let mut space = Workspace::new(workflow, stored).map_err(Error::Workflow)?;
        Deferred::catch_up(&mut space);
        Migration::all(&mut space, &disposal, 0);
        advance::learn_recorded_edges(&mut space, 0);
        Ok(Self {
            space,
            states: States::default(),
            targets: Targets::default(),
            disposal,
            temps: Temps::default(),
            deferred: Deferred::default(),
            running: FxHashMap::default(),
            hashing: Vec::new(),
            waits: Waits::default(),
            tried: FxHashSet::default(),
            evicted: FxHashMap::default(),
            uncached: FxHashSet::default(),
            held: Vec::new(),
            restored: Vec::new(),
            adopted,
            is_touching: false,
        })
    }

    fn judge(&mut self) -> Judge<'_> {
        Judge { space: &mut self.space, states: &self.states, targets: &self.targets }
    }

    /// The tasks and their files.
    pub fn workflow(&self) -> &Workflow {
        &self.space.workflow
    }

    /// The same, for questions that look at the disk.
    pub fn workflow_mut(&mut self) -> &mut Workflow {
        &mut self.space.workflow
    }

    /// The tasks with their stored state, for reading manifests.
    pub fn workspace(&mut self) -> &mut Workspace {
        &mut self.space
    }

    /// The key under which the cache has a task's result, if it uses the cache.
    pub fn cache_key(&mut self, task: TaskIndex) -> Option<cache::Digest> {
        let look = Look::to_judge(&mut self.space, task).ok()?;
        restore::uses_cache(&self.space, task).then(|| restore::key(&mut self.space, task, &look))
    }

    /// The stored state.
    pub fn stored(&self) -> &StoredState {
        &self.space.stored
    }

    /// Adds a measurement or the like to the journal.
    pub fn note(&mut self, record: Record) {
        self.space.stored.note(record);
    }

    /// Where a task stands.
    pub fn state(&self, task: TaskIndex) -> State {
        self.states.of(task)
    }

    /// Why a task that has been judged is due, or was.
    pub fn reason(&self, task: TaskIndex) -> Option<&Reason> {
        self.states.reason(task)
    }

    /// Why a task that has not been judged is expected to run.
    pub fn expected_reason(&mut self, task: TaskIndex) -> Option<Reason> {
        decide::expected_reason(self, task)
    }

    /// What a task's last success was made from.
    pub fn manifest(&mut self, task: TaskIndex) -> Option<Listing> {
        listing(&mut self.space, task)
    }

    /// Whether a task's last attempt failed, in this run or an earlier one.
    pub fn has_failed(&self, task: TaskIndex) -> bool {
        self.space.entry(task).is_some_and(|entry| entry.last == Last::Failed)
    }

    /// Whether the user has cancelled a task, and it has not begun since.
    pub fn was_cancelled(&self, task: TaskIndex) -> bool {
        self.space.entry(task).is_some_and(|entry| entry.last == Last::Cancelled)
    }

    /// The tasks that run or may yet, in the file's order.
    pub fn open_tasks(&self) -> Vec<TaskIndex> {
        self.space.workflow.in_file_order().filter(|&task| self.state(task).is_open()).collect()
    }

    /// Whether every wanted task is done.
    pub fn is_complete(&self) -> bool {
        let mut states = self.space.workflow.tasks().map(|task| self.state(task));
        states.all(|state| state == State::Unwanted || state.is_done())
    }

    /// Whether [`Self::advance`] has tasks to judge.
    pub fn has_ready(&self) -> bool {
        self.states.has_ready()
    }

    /// Whether any attempt is under way.
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Whether any success, or any task that is to be judged, waits for hashes.
    pub fn is_hashing(&self) -> bool {
        !self.hashing.is_empty() || !self.waits.is_empty()
    }

    /// The tasks whose state has changed since the last call, or since they were first judged.
    pub fn take_changed(&mut self) -> Vec<TaskIndex> {
        self.states.take_changed()
    }

    /// The tasks that have been restored since the last call.
    pub fn take_restored(&mut self) -> Vec<TaskIndex> {
        std::mem::take(&mut self.restored)
    }

    /// What the user should hear, since the last call. With `is_last`, that includes how much was left unsaid.
    pub fn take_warnings(&mut self, is_last: bool) -> Vec<String> {
        let mut texts = Vec::new();
        for warnings in [&mut self.disposal.warnings, &mut self.space.workflow.warnings] {
            if is_last {
                warnings.sum_up();
            }
            texts.extend(warnings.take());
        }
        texts
    }

    /// What has been set aside, or in a run that changes nothing is sure to be.
    pub fn set_aside(&self) -> &[SetAside] {
        &self.disposal.set_aside
    }

    /// Wants the selected tasks and all that they need, and judges all that can be before any command runs. With
    /// `is_touching`, due tasks are recorded as done if their outputs are there.
    ///
    /// # Errors
    /// A target is unknown, or items that have become known are wrong.
    pub fn judge_first(&mut self, selection: &Selection, is_touching: bool) -> Result<()> {
        self.is_touching = is_touching;
        self.targets = Targets::new(selection);
        advance::want_from(self, 0)?;
        advance::advance(self)?;
        if !self.space.stored.is_writable() {
            self.assume_last_items()?;
        }
        advance::call_back_early(self)?;
        self.states.watch();
        Ok(())
    }

    /// Gives the entries whose items are not known their last known ones, for a run that changes nothing.
    ///
    /// # Errors
    /// Those are wrong.
    pub fn assume_last_items(&mut self) -> Result<()> {
        advance::assume_last_items(self)
    }

    /// Refuses, before any work, an input that is missing and that no task makes. A run that changes nothing also
    /// warns of all that a real one would.
    ///
    /// # Errors
    /// There is such an input.
    pub fn check_inputs(&mut self) -> Result<()> {
        for task in self.open_tasks() {
            steer::check_inputs(self, task)?;
            if !self.space.stored.is_writable() {
                decide::preview(self, task);
            }
        }
        Ok(())
    }

    /// Refuses a file that the caller means to write, if the pipeline uses it.
    ///
    /// # Errors
    /// It does.
    pub fn refuse_to_overwrite(&mut self, path: &Path) -> Result<()> {
        let shown = path.display();
        let absolute = std::path::absolute(path)
            .map_err(|cause| Error::Invalid(format!("cannot find {shown}: {cause}")))?;
        let mut disk = self.space.workflow.disk();
        let spelt = disk.path(&absolute.to_string_lossy());
        let target = disk.files.follow(spelt, &mut Vec::new());
        if [disk.files.file(spelt), target].into_iter().any(|file| disk.uses(file)) {
            return Err(Error::Invalid(format!("will not overwrite {shown}, which the pipeline uses")));
        }
        Ok(())
    }

    /// Records which tasks `--force` or `--redo` names, so that a run which is cut short is resumed as it was meant.
    ///
    /// # Errors
    /// The journal cannot be written.
    pub fn note_forced(&mut self) -> Result<()> {
        let mut is_any = false;
        for task in self.open_tasks() {
            if let Some(entry) = self.space.entry(task)
                && self.targets.forcing(task).is_some()
            {
                let last = if entry.last == Last::Succeeded { Last::Due } else { entry.last };
                self.note(Record::Task(
                    self.space.workflow[task].key,
                    Entry { last, is_forced: true, ..entry },
                ));
                if self.space.has_kept(task) {
                    self.space.note_kept_for(task, Default::default());
                }
                is_any = true;
            }
        }
        if is_any {
            self.space.stored.sync(&mut self.space.workflow.files)?;
        }
        Ok(())
    }

    /// Begins a round: notes that the disk may have changed, and records the successes whose hashes are there.
    pub fn record_hashed(&mut self) {
        self.space.workflow.files.tick();
        self.disposal.cache.give_way(0);
        results::record_hashed(self);
        self.waits.is_allowed = true;
        waits::release(self);
    }

    /// Judges every task that is ready, and those that become so because others are up to date or restored.
    ///
    /// # Errors
    /// Items or links that have become known are wrong.
    pub fn advance(&mut self) -> Result<()> {
        let known = self.space.workflow.len();
        advance::advance(self)?;
        if self.space.workflow.len() > known {
            advance::call_back_early(self)?;
        }
        Ok(())
    }

    /// Deletes the temporary files whose readers are all up to date.
    pub fn delete_spent_temps(&mut self) {
        let mut judge = Judge { space: &mut self.space, states: &self.states, targets: &self.targets };
        self.temps.delete_spent(&mut judge, &mut self.disposal);
    }

    /// Records the start of a due task's `number`th attempt, on a kind of device, and clears its way.
    ///
    /// # Errors
    /// The start cannot be recorded. The task is still due.
    pub fn begin(&mut self, task: TaskIndex, number: u32, kind: &str, cores: u32) -> Result<Begun> {
        let is_forced = self.targets.forcing(task).is_some() && number == 1;
        let start = Start { number, kind, cores, is_forced };
        let (attempt, begun) = attempts::begin(&mut self.space, &mut self.disposal, task, start);
        if let Err(error) = self.flush() {
            outputs::roll_back(&mut self.space, &mut self.disposal, task, attempt.transaction, true);
            return Err(error);
        }
        self.running.insert(task, attempt);
        self.states.set(&self.space.workflow, task, State::Running);
        Ok(begun)
    }

    /// The absolute paths of the folders that hold the files which an attempt is known to read. It has just begun.
    pub fn input_folders(&self, task: TaskIndex) -> Vec<std::path::PathBuf> {
        self.running[&task].look.folders(&self.space)
    }

    /// What a later run must know to see an attempt to its end. It has just begun on this kind of device.
    pub fn receipt(&self, task: TaskIndex, kind: &str) -> String {
        attempts::receipt(&self.space, task, &self.running[&task], kind)
    }

    /// In place of [`Self::begin`], takes up the attempt that an earlier run left with this receipt.
    pub fn take_up(&mut self, task: TaskIndex, receipt: &str, cores: u32) -> TakenUp {
        let (attempt, mut taken) = attempts::take_up(&mut self.space, task, receipt, cores);
        let mut before = self.space.workflow.predecessors(task).map(|before| self.states.of(before));
        let follows_news = before.any(|state| matches!(state, State::Succeeded | State::Restored));
        drop(before);
        taken.is_current &= self.targets.forcing(task).is_none() && !follows_news;
        self.running.insert(task, attempt);
        self.states.set(&self.space.workflow, task, State::Running);
        if taken.is_current {
            self.states.set_reason(task, Reason::Adopted);
        }
        taken
    }

    /// What speaks against an attempt whose command has ended by itself, well or not.
    pub fn examine(&mut self, task: TaskIndex, end: End<'_>, has_ended_well: bool) -> Finding {
        end::examine(self, task, end, has_ended_well)
    }

    /// Takes in the outputs of an attempt that took this long, and gives the bytes that it read and wrote.
    pub fn succeed(&mut self, task: TaskIndex, end: End<'_>, seconds: f64) -> (u64, u64) {
        end::succeed(self, task, end, seconds)
    }

    /// Puts back what an attempt has moved, and records its end.
    pub fn set_back(&mut self, task: TaskIndex, end: End<'_>, setback: Setback) {
        end::set_back(self, task, end, setback);
    }

    /// Hands the records to the kernel.
    ///
    /// # Errors
    /// They cannot be written.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.space.stored.flush(&mut self.space.workflow.files)?)
    }

    /// Takes away the outputs of the targets, or with none those of every task that this pipeline has had.
    ///
    /// # Errors
    /// A target is unknown, or a file cannot be moved or deleted.
    pub fn clean(&mut self, targets: &[String]) -> Result<Cleaned> {
        Ok(outputs::clean(&mut self.space, &mut self.disposal, targets)?)
    }

    /// Tidies up, stores what is left to store, and lets other runs in. Unless it `is_interrupted`, this waits for
    /// the copies to a shared cache.
    ///
    /// # Errors
    /// The records cannot be written.
    pub fn end(&mut self, is_complete: bool, is_interrupted: bool) -> Result<()> {
        if self.space.stored.is_writable() {
            end::end_run(self, is_complete, is_interrupted);
        }
        Ok(self.space.stored.close(&mut self.space.workflow.files)?)
    }
}
