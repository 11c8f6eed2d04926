//! All that is known of a pipeline and its folder, apart from where its tasks stand in this run.

use std::path::Path;
use std::sync::Arc;

use ledger::files::{FileId, PathId};
use ledger::state::StoredState;
use ledger::state::manifest::Manifest;
use ledger::state::record::{Entry, Last, Record, Success};
use reads::{Ignore, Project};
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::{Error, Workflow};

use crate::{Groups, Lists, values};

/// A pipeline's tasks with their stored state.
#[derive(Debug)]
pub struct Workspace {
    /// The tasks and their files.
    pub workflow: Workflow,
    /// The journal and the ledger.
    pub stored: StoredState,
    /// Where traced reads count.
    pub project: Project,
    /// The lists that manifests share.
    pub lists: Lists,
    /// The folders and patterns that tasks share.
    pub groups: Groups,
    /// By the position of an entry in the file, for those that ignore anything.
    ignores: FxHashMap<usize, Ignore>,
}

fn ignores(workflow: &Workflow) -> Result<FxHashMap<usize, Ignore>, Error> {
    let mut ignores = FxHashMap::default();
    for (position, spec) in workflow.pipeline.tasks.iter().enumerate() {
        if !spec.extras().ignore.is_empty() {
            let wrong = |cause| Error::Task { task: spec.name.clone(), cause };
            ignores.insert(position, Ignore::new(&spec.extras().ignore).map_err(wrong)?);
        }
    }
    Ok(ignores)
}

impl Workspace {
    /// # Errors
    /// An entry's `ignore` is wrong.
    pub fn new(workflow: Workflow, stored: StoredState) -> Result<Self, Error> {
        let ignores = ignores(&workflow)?;
        let project = Project::of(workflow.folder());
        Ok(Self { workflow, stored, project, lists: Lists::default(), groups: Groups::default(), ignores })
    }

    /// Notes that the workflow has another pipeline's tasks.
    ///
    /// # Errors
    /// An entry's `ignore` is wrong.
    pub fn tasks_replaced(&mut self) -> Result<(), Error> {
        self.lists.tasks_added();
        self.groups = Groups::default();
        self.ignores = ignores(&self.workflow)?;
        Ok(())
    }

    /// Where a task stands between runs, if it has ever started.
    pub fn entry(&self, task: TaskIndex) -> Option<Entry> {
        self.stored.history.entry(self.workflow[task].key)
    }

    /// A task's last success, whatever has happened since.
    pub fn success(&self, task: TaskIndex) -> Option<Arc<Success>> {
        self.stored.history.success(self.workflow[task].key).cloned()
    }

    /// Records a success, with the lists that the journal lacks.
    pub fn note_success(&mut self, task: TaskIndex, success: Success) -> Arc<Success> {
        let key = self.workflow[task].key;
        self.lists.store(&mut self.stored, &success.manifest);
        let is_new_recipe =
            self.success(task).is_none_or(|last| last.manifest.recipe != success.manifest.recipe);
        if is_new_recipe && self.stored.is_writable() {
            let values = values(&mut self.workflow, task);
            if !values.is_empty() {
                self.stored.note_values(success.manifest.recipe, values);
            }
        }
        if let Some(path) = &success.disturbed_by {
            self.warn_of_disturbance(task, path);
        }
        if self.has_kept(task) {
            let is_disturbed = success.disturbed_by.is_some();
            self.note_kept_for(
                task,
                if is_disturbed { Manifest::default() } else { success.manifest.clone() },
            );
            self.forget_saved_traces(task);
        }
        let entry = Entry {
            last: Last::Succeeded,
            command: self.workflow.fingerprint(task),
            log_offset: self.entry(task).map_or(0, |entry| entry.log_offset),
            is_forced: false,
        };
        let success = Arc::new(success);
        self.stored.note(Record::Success(key, entry, success.clone()));
        success
    }

    /// Tells the user that a file changed under a task, unless it has gone: the command may consume it.
    pub fn warn_of_disturbance(&mut self, task: TaskIndex, path: &str) {
        if self.workflow.files.location(path).exists() {
            let text = format!(
                "`{path}` changed while `{}` ran, so that task is still due",
                self.workflow.name(task)
            );
            self.workflow.warnings.add("tasks that are still due", text);
        }
    }

    /// Records the manifest that the files belong to which a task keeps between attempts. No task has the default one.
    pub fn note_kept_for(&mut self, task: TaskIndex, manifest: Manifest) {
        self.lists.store(&mut self.stored, &manifest);
        self.stored.note(Record::KeptFor(self.workflow[task].key, Arc::new(manifest)));
    }

    /// Drops what was saved of a task's traces while it ran, once the journal has that or it counts no more.
    pub fn forget_saved_traces(&self, task: TaskIndex) {
        if self.stored.is_writable() {
            self.stored.layout.remove_saved_traces(self.workflow.name(task));
        }
    }

    /// The cause of a failure for lack of an input.
    pub fn missing_input(&self, path: PathId) -> String {
        format!(
            "its input `{}` is not in {}",
            self.workflow.files.text(path),
            self.workflow.folder().display()
        )
    }

    /// Whether a task has `keep` outputs.
    pub fn has_kept(&self, task: TaskIndex) -> bool {
        self.workflow.outputs(task).iter().any(|output| output.is_kept)
    }

    /// Whether a task's files are hashed. Only a run that can store the hashes reads files for their sake.
    pub fn hashes(&self, task: TaskIndex) -> bool {
        self.workflow.spec(task).checks_content() && self.stored.is_writable()
    }

    /// What a task's `ignore` leaves out, if anything.
    pub fn ignore(&self, task: TaskIndex) -> Option<&Ignore> {
        self.ignores.get(&self.workflow.position(task))
    }

    /// Whether a task's `ignore` has a path.
    pub fn ignores_path(&self, task: TaskIndex, path: &str) -> bool {
        self.ignore(task).is_some_and(|ignore| ignore.has_path(path))
    }

    /// Whether a path lies in a cache or an environment.
    pub fn is_cache(&mut self, path: PathId) -> bool {
        self.project.is_cached_file(&self.workflow.folder().join(self.workflow.files.text(path)))
    }

    /// Whether there is an edge from `before` to a task.
    pub fn follows(&self, task: TaskIndex, before: TaskIndex) -> bool {
        self.workflow[task].before.binary_search_by_key(&before, |edge| edge.from).is_ok()
    }

    /// The task whose output a file is, or lies in.
    pub fn writer(&self, file: FileId) -> Option<TaskIndex> {
        self.workflow.files.covering(file).map(|(_, declared)| declared.writer)
    }

    /// Whether a file that a task reads without saying so joins its manifest. Its own outputs do not, and nor
    /// do those of a task that comes after it: a first run would not have them.
    pub fn counts_as_read(&mut self, task: TaskIndex, path: PathId, file: FileId) -> bool {
        let comes_first = match self.writer(file) {
            None => true,
            Some(writer) if writer == task => false,
            Some(writer) => self.follows(task, writer) || self.follows_a_link_on(task, path),
        };
        comes_first
            && !self.ignores_path(task, self.workflow.files.text(path))
            && !self.workflow.disk().inputs(task).is_read_by_key(file)
    }

    /// Whether a task follows one that makes a link on this path. While such a link is missing, its target is
    /// unknown, so the task may have no edge from the target's writer.
    fn follows_a_link_on(&mut self, task: TaskIndex, path: PathId) -> bool {
        let mut links = Vec::new();
        self.workflow.files.follow(path, &mut links);
        links.into_iter().filter_map(|link| self.writer(link)).any(|writer| self.follows(task, writer))
    }

    /// An absolute path of the project as a manifest has it, so that it does not matter where the project lies.
    pub fn relative(&mut self, absolute: &Path) -> Option<PathId> {
        let top = self.workflow.folder();
        // Text is compared far quicker than a path is.
        if let Some(below) = absolute
            .to_str()
            .zip(top.to_str())
            .and_then(|(text, top)| text.strip_prefix(top)?.strip_prefix('/'))
        {
            return Some(self.workflow.path(below));
        }
        let (ups, below) = top
            .ancestors()
            .enumerate()
            .find_map(|(ups, above)| Some((ups, absolute.strip_prefix(above).ok()?)))?;
        let text = "../".repeat(ups) + below.to_str()?;
        Some(self.workflow.path(&text))
    }
}
