//! What the user has asked for.

use ledger::files::FileId;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Workflow;

use crate::Reason;
use crate::error::{Error, Result};

/// Tasks by name, type, pattern or output.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The tasks wanted, with all that they need; all tasks if empty.
    pub targets: Vec<String>,
    /// Tasks to run even if they are up to date.
    pub redo: Vec<String>,
    /// Run every wanted task, even if it is up to date.
    pub force: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Targets {
    wants_all: bool,
    /// The keys of the tasks that "all" meant, if the pipeline has grown since.
    all: Option<FxHashSet<u64>>,
    force: bool,
    /// Targets that may yet name more tasks, each with whether it is to be redone.
    open: Vec<(String, bool)>,
    redone: FxHashSet<TaskIndex>,
    /// Tasks that were forced or redone, and have since succeeded.
    obeyed: FxHashSet<TaskIndex>,
    /// Outputs that are targets, and so are kept even if they are temporary.
    files: FxHashSet<FileId>,
}

impl Targets {
    pub fn new(selection: &Selection) -> Self {
        let targets = selection.targets.iter().map(|target| (target.clone(), false));
        let redone = selection.redo.iter().map(|target| (target.clone(), true));
        Self {
            wants_all: selection.targets.is_empty(),
            force: selection.force,
            open: targets.chain(redone).collect(),
            ..Self::default()
        }
    }

    /// Those of a selection that was made of the tasks with these keys, and of the runs that have joined since.
    pub fn joined(selection: &Selection, keys: &FxHashSet<u64>, others: &[&[String]]) -> Self {
        let mut targets = Self::new(selection);
        targets.open.extend(others.iter().copied().flatten().map(|target| (target.clone(), false)));
        if others.iter().any(|other| other.is_empty()) {
            targets.wants_all = true;
        } else {
            targets.all = Some(keys.clone());
        }
        targets
    }

    /// The tasks that the targets name, now that there are new ones from `first` on.
    pub fn named(&mut self, workflow: &mut Workflow, first: usize) -> Result<Vec<TaskIndex>> {
        let mut wanted = if self.wants_all { workflow.tasks().skip(first).collect() } else { Vec::new() };
        if let Some(keys) = &self.all {
            wanted.retain(|&task| workflow.is_among(task, keys));
        }
        for (target, is_redone) in std::mem::take(&mut self.open) {
            let tasks = workflow.target(&target).map_err(Error::Invalid)?;
            if is_redone {
                self.redone.extend(&tasks);
            } else {
                self.note_files(workflow, &target, &tasks);
            }
            if tasks.iter().any(|&task| workflow.is_stand_in(task)) {
                self.open.push((target, is_redone));
            }
            wanted.extend(tasks);
        }
        Ok(wanted)
    }

    fn note_files(&mut self, workflow: &mut Workflow, target: &str, tasks: &[TaskIndex]) {
        let paths = Vec::from_iter(tasks.iter().flat_map(|&task| workflow.outputs(task)).map(|it| it.path));
        let outputs = Vec::from_iter(paths.into_iter().map(|path| workflow.files.file(path)));
        let path = workflow.path(target);
        let file = workflow.files.file(path);
        if outputs.contains(&file) {
            self.files.insert(file);
        } else {
            self.files.extend(outputs);
        }
    }

    /// Whether an output was asked for.
    pub fn has_file(&self, output: FileId) -> bool {
        self.files.contains(&output)
    }

    /// The flag that makes a task run whatever its manifest says, if one does.
    pub fn forcing(&self, task: TaskIndex) -> Option<Reason> {
        if self.obeyed.contains(&task) {
            None
        } else if self.force {
            Some(Reason::Forced)
        } else {
            self.redone.contains(&task).then_some(Reason::Redone)
        }
    }

    pub fn note_success(&mut self, task: TaskIndex) {
        if self.forcing(task).is_some() {
            self.obeyed.insert(task);
        }
    }
}
