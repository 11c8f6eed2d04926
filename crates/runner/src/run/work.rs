//! Moving tasks from one state to the next. A task is judged when its last predecessor is done.

use std::collections::VecDeque;

use pipeline::{Overrides, Pipeline};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Reason;
use super::attempts::Attempts;
use super::outputs::SetAside;
use crate::error::{Error, Result};
use crate::files::{FileId, PathId};
use crate::options::Selection;
use crate::state::record::Last;
use crate::state::{Access, Store, Stored};
use crate::workflow::{Origin, State, TaskIndex, Workflow};

/// A workflow and its stored state, with the tasks that are wanted.
#[derive(Debug)]
pub(crate) struct Work {
    pub workflow: Workflow,
    pub store: Store,
    pub attempts: Attempts,
    pub(super) set_aside: SetAside,
    /// Record due tasks as done, in place of running them.
    pub(super) is_touching: bool,
    pub(super) force: bool,
    /// Whether there are no targets.
    wants_all: bool,
    /// Targets that may yet name more tasks, each with whether it is to be redone.
    open_targets: Vec<(String, bool)>,
    pub(super) redone: FxHashSet<TaskIndex>,
    /// Outputs that are targets, and so are kept even if they are temporary.
    pub(super) targeted: FxHashSet<FileId>,
    ready: VecDeque<TaskIndex>,
    /// Tasks whose state has changed in a way that the plan must follow.
    pub(super) changed: Vec<TaskIndex>,
    /// Tasks that run only to bring temporary files back, with the serial number of the success that stands.
    pub(super) remade: FxHashMap<TaskIndex, u64>,
    /// Those of them that wait for a successor to stop reading their other outputs.
    held: Vec<TaskIndex>,
    /// Temporary outputs that may have no more readers.
    pub(super) temps_to_check: Vec<FileId>,
}

impl Work {
    /// Reads the state, undoes what a killed run left half done, and fans the pipeline out. If the state
    /// may be written, `adopted` gives the keys of the tasks whose earlier attempts go on, and are left alone.
    pub fn open(
        mut pipeline: Pipeline,
        stored: Stored,
        overrides: &Overrides,
        access: Access,
        adopted: impl FnOnce(&Store) -> Result<FxHashSet<u64>>,
    ) -> Result<Self> {
        overrides.apply(&mut pipeline, stored.file.parent().unwrap_or(".".as_ref()))?;
        let name = stored.file.file_name().map(|name| name.to_string_lossy().into_owned());
        let (mut store, mut files) = stored.open(access)?;
        let (mut set_aside, mut warnings) = (SetAside::new(&store), Default::default());
        if store.is_writable() {
            let adopted = adopted(&store)?;
            super::outputs::recover(&mut store, &mut files, &adopted, &mut set_aside, &mut warnings)?;
        }
        let file = name.map(|name| files.path(&name));
        let origin = Origin { pipeline: store.layout.pipeline, file, began: store.began };
        let mut workflow = Workflow::new(pipeline, files, origin)?;
        workflow.warnings.take_over(warnings);
        if store.history.damaged {
            let journal = store.layout.journal.display();
            let text = format!("{journal} is damaged; tasks recorded before the damage will run again");
            workflow.warnings.add("damaged files", text);
        }
        let mut work = Self {
            workflow,
            store,
            attempts: Attempts::default(),
            set_aside,
            is_touching: false,
            force: false,
            wants_all: false,
            open_targets: Vec::new(),
            redone: FxHashSet::default(),
            targeted: FxHashSet::default(),
            ready: VecDeque::new(),
            changed: Vec::new(),
            remade: FxHashMap::default(),
            held: Vec::new(),
            temps_to_check: Vec::new(),
        };
        work.take_over_old_records(0);
        Ok(work)
    }

    /// Marks the targets, and all that they need, as wanted.
    pub fn select(&mut self, selection: &Selection) -> Result<()> {
        (self.force, self.wants_all) = (selection.force, selection.targets.is_empty());
        let targets = selection.targets.iter().map(|target| (target.clone(), false));
        self.open_targets =
            targets.chain(selection.redo.iter().map(|target| (target.clone(), true))).collect();
        self.want_from(0)
    }

    /// Wants what the targets name, which may be among the new tasks from `first` on.
    fn want_from(&mut self, first: usize) -> Result<()> {
        let mut wanted: Vec<_> = self.workflow.tasks().skip(first).filter(|_| self.wants_all).collect();
        for (target, is_redone) in std::mem::take(&mut self.open_targets) {
            let tasks = self.workflow.target(&target).map_err(Error::Invalid)?;
            match is_redone {
                true => self.redone.extend(&tasks),
                false => self.note_targeted(&target, &tasks),
            }
            if tasks.iter().any(|&task| self.workflow.is_stand_in(task)) {
                self.open_targets.push((target, is_redone));
            }
            wanted.extend(tasks);
        }
        self.want(wanted);
        Ok(())
    }

    fn note_targeted(&mut self, target: &str, tasks: &[TaskIndex]) {
        let paths: Vec<_> =
            tasks.iter().flat_map(|&task| self.workflow.outputs(task)).map(|it| it.path).collect();
        let outputs: Vec<_> = paths.into_iter().map(|path| self.workflow.files.file(path)).collect();
        let path = self.workflow.path(target);
        match self.workflow.files.file(path) {
            file if outputs.contains(&file) => _ = self.targeted.insert(file),
            _ => self.targeted.extend(outputs),
        }
    }

    fn want(&mut self, mut tasks: Vec<TaskIndex>) {
        let (mut added, mut outputs) = (Vec::new(), Vec::new());
        while let Some(task) = tasks.pop() {
            if self.workflow[task].state == State::Unwanted {
                self.workflow[task].state = State::Waiting;
                tasks.extend(self.workflow.predecessors(task));
                added.push(task);
            }
        }
        for &task in added.iter().rev() {
            if self.store.history.entry(self.workflow[task].key).is_some() {
                outputs.extend(self.workflow.outputs(task).iter().map(|output| output.path));
            }
            self.recount(task);
        }
        let files = &mut self.workflow.files;
        let outputs = outputs.into_iter().map(|path| files.file(path)).collect();
        files.stat_all(outputs);
    }

    /// Works out afresh what a task that has not started waits for.
    pub(super) fn recount(&mut self, task: TaskIndex) {
        let state = self.workflow[task].state;
        if !matches!(state, State::Waiting | State::Ready | State::Due) {
            return;
        }
        let states = || self.workflow.predecessors(task).map(|before| self.workflow[before].state);
        if states().any(|state| matches!(state, State::Failed | State::Stopped | State::Abandoned)) {
            return self.give_up(task, State::Abandoned);
        }
        let unmet = states().filter(|state| !state.is_done()).count();
        self.workflow[task].unmet = unmet as u32;
        match (unmet, state) {
            (0, State::Waiting) => self.make_ready(task),
            (0, _) => {}
            _ => self.set_state(task, State::Waiting),
        }
    }

    fn make_ready(&mut self, task: TaskIndex) {
        self.workflow[task].state = State::Ready;
        self.ready.push_back(task);
    }

    pub(super) fn set_state(&mut self, task: TaskIndex, state: State) {
        self.workflow[task].state = state;
        self.changed.push(task);
    }

    /// Ends a task well, and lets its successors go on.
    pub(super) fn settle(&mut self, task: TaskIndex, state: State) {
        self.set_state(task, state);
        self.remade.remove(&task);
        for at in 0..self.workflow[task].after.len() {
            let next = self.workflow[task].after[at];
            if self.workflow[next].state == State::Waiting {
                self.workflow[next].unmet -= 1;
                if self.workflow[next].unmet == 0 {
                    self.make_ready(next);
                }
            }
        }
        self.note_spent_temps(task);
    }

    /// Ends a task badly, and abandons all that waits for it.
    pub(super) fn give_up(&mut self, task: TaskIndex, state: State) {
        self.set_state(task, state);
        let mut lost = vec![task];
        while let Some(task) = lost.pop() {
            for next in self.workflow[task].after.clone() {
                if self.workflow[next].state == State::Waiting {
                    self.set_state(next, State::Abandoned);
                    lost.push(next);
                }
            }
        }
    }

    /// Puts a task whose attempt is over back among those to be judged.
    pub(super) fn retry(&mut self, task: TaskIndex) {
        self.set_state(task, State::Waiting);
        self.recount(task);
    }

    /// Notes that a command has ended, for which a task may have been held.
    pub(super) fn release_held(&mut self) {
        self.ready.extend(self.held.drain(..));
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Judges every task that is ready, and those that become so because others are up to date.
    pub fn advance(&mut self) -> Result<()> {
        while !self.ready.is_empty() {
            // Makers of temporary files are called back last, or their other readers would have to wait for them.
            let mut due = Vec::new();
            while let Some(task) = self.ready.pop_front() {
                match self.workflow[task].state {
                    State::Ready if self.workflow.is_stand_in(task) => _ = self.expand(task, false)?,
                    State::Ready if self.workflow[task].is_incomplete => self.link_ready(task)?,
                    State::Ready => due.extend(self.decide(task).then_some(task)),
                    _ => {}
                }
            }
            due.into_iter().for_each(|task| self.call_back_makers(task));
        }
        Ok(())
    }

    /// Tells whether the task is due.
    fn decide(&mut self, task: TaskIndex) -> bool {
        let since = self.workflow.predecessors(task).map(|before| self.workflow[before].ready_since).max();
        self.workflow[task].ready_since = self.workflow[task].ready_since.max(since.unwrap_or_default());
        let is_retry =
            self.store.history.underway.contains(&self.workflow[task].key) || self.has_failed(task);
        if !is_retry || self.workflow[task].reason.is_none() {
            match self.judge(task) {
                Err(reason) => {
                    self.remade.remove(&task);
                    self.workflow[task].reason = Some(reason.into());
                }
                Ok(()) if self.remade.contains_key(&task) => {}
                Ok(()) => {
                    self.workflow[task].reason = None;
                    self.settle(task, State::UpToDate);
                    return false;
                }
            }
        }
        if self.is_touching {
            self.touch(task);
            return false;
        }
        let is_read = |&next: &TaskIndex| self.workflow[next].state == State::Running;
        if self.remade.contains_key(&task) && self.workflow[task].after.iter().any(is_read) {
            self.held.push(task);
            return false;
        }
        self.set_state(task, State::Due);
        true
    }

    pub fn has_failed(&self, task: TaskIndex) -> bool {
        self.store.history.entry(self.workflow[task].key).is_some_and(|entry| entry.last == Last::Failed)
    }

    /// A task has made a link. If that leads to outputs yet to come, its successors may have to wait for those.
    pub(super) fn note_link(&mut self, task: TaskIndex, link: PathId) {
        let workflow = &mut self.workflow;
        let target = workflow.files.follow(link, &mut Vec::new());
        let below =
            if workflow.files.holds_outputs(target) { workflow.files.downwards(target) } else { Vec::new() };
        let mut writers =
            workflow.files.upwards(target).chain(below).filter_map(|file| workflow.files.declared(file));
        let leads_to_more =
            writers.any(|output| output.writer != task && !workflow[output.writer].state.is_done());
        drop(writers);
        for next in workflow[task].after.clone() {
            workflow[next].is_incomplete |= leads_to_more;
        }
    }

    /// Links ready tasks whose inputs came from items, or through links, that were not known before.
    fn link_ready(&mut self, first: TaskIndex) -> Result<()> {
        let is_incomplete =
            |&task: &TaskIndex| self.workflow[task].is_incomplete && !self.workflow.is_stand_in(task);
        let tasks: Vec<_> = self.ready.iter().copied().filter(is_incomplete).chain([first]).collect();
        let states = self.states();
        let linked = self.workflow.link(tasks.clone(), &states)?;
        self.follow_new_edges(linked);
        for task in tasks {
            self.workflow[task].is_incomplete &= self.workflow[task].state != State::Ready;
        }
        self.ready.push_back(first);
        Ok(())
    }

    /// Tells whether the stand-in is gone.
    fn expand(&mut self, stand_in: TaskIndex, is_preview: bool) -> Result<bool> {
        let first = self.workflow.len();
        let states = self.states();
        let Some(linked) = self.workflow.expand_stand_in(stand_in, is_preview, &states)? else {
            return Ok(false);
        };
        self.set_state(stand_in, State::Expanded);
        self.take_over_old_records(first);
        self.take_in(first, linked)?;
        self.note_all_temps();
        Ok(true)
    }

    /// Takes in the tasks from `first` on, and the new edges of `linked`.
    pub(crate) fn take_in(&mut self, first: usize, mut linked: Vec<TaskIndex>) -> Result<()> {
        self.want_from(first)?;
        linked.retain(|task| task.index() < first);
        self.follow_new_edges(linked);
        Ok(())
    }

    fn follow_new_edges(&mut self, mut tasks: Vec<TaskIndex>) {
        tasks.retain(|&task| self.workflow[task].state.is_open());
        self.want(tasks.iter().flat_map(|&task| self.workflow.predecessors(task)).collect());
        tasks.into_iter().for_each(|task| self.recount(task));
    }

    /// Gives the stand-ins that are left their last known items, for a command that runs nothing.
    pub fn assume_last_items(&mut self) -> Result<()> {
        let mut progress = true;
        while std::mem::take(&mut progress) {
            for stand_in in self.workflow.stand_ins() {
                if !self.workflow.predecessors(stand_in).any(|before| self.workflow.is_stand_in(before)) {
                    progress |= self.expand(stand_in, true)?;
                    self.advance()?;
                }
            }
        }
        Ok(())
    }

    /// The tasks that run or may yet, in the file's order.
    pub fn open_tasks(&self) -> Vec<TaskIndex> {
        self.workflow.in_file_order().filter(|&task| self.workflow[task].state.is_open()).collect()
    }

    /// Refuses, before any work, an input that is missing and that no task makes.
    pub(super) fn check_inputs(&mut self) -> Result<()> {
        for task in self.open_tasks() {
            let Some(path) = self.workflow.disk().unmade_input(task) else { continue };
            let (name, cause) = (self.workflow.name(task), self.missing_input(path));
            // In version 1 a predecessor may make a file without listing it.
            if true || self.workflow[task].before.is_empty() {
                return Err(Error::task(name, cause));
            }
            self.workflow
                .warnings
                .add("missing inputs", format!("task `{name}`: {cause}, and no task lists it as an output"));
        }
        Ok(())
    }

    pub(super) fn missing_input(&self, path: PathId) -> String {
        format!(
            "its input `{}` is not in {}",
            self.workflow.files.text(path),
            self.workflow.folder().display()
        )
    }

    /// Why a task that has not been judged is expected to run.
    pub fn expected_reason(&mut self, task: TaskIndex) -> Option<Reason> {
        let workflow = &self.workflow;
        let open = || workflow[task].before.iter().filter(|edge| !workflow[edge.from].state.is_done());
        let certain = open().find(|edge| self.follows_reruns(edge));
        let name = workflow.name(certain.or(open().next())?.from).to_owned();
        let inherited = if certain.is_some() { Reason::After(name) } else { Reason::PerhapsAfter(name) };
        match (inherited, workflow.is_stand_in(task)) {
            (Reason::After(name) | Reason::PerhapsAfter(name), true) => Some(Reason::ItemsUnknown(name)),
            (inherited, _) => Some(self.judge_own(task).err().unwrap_or(inherited)),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.store.flush(&mut self.workflow.files)?)
    }
}

struct States(Vec<State>);

impl Work {
    fn states(&self) -> States {
        States(self.workflow.tasks().map(|task| self.workflow[task].state).collect())
    }
}

impl workflow::Progress for States {
    fn is_done(&self, task: TaskIndex) -> bool {
        self.0.get(task.index()).is_some_and(|state| state.is_done())
    }

    fn is_released(&self, task: TaskIndex) -> bool {
        !matches!(self.0.get(task.index()), None | Some(State::Unwanted | State::Waiting | State::Ready))
    }
}
