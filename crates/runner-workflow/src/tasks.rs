//! The table of tasks, which only grows. It knows nothing of the disk.

use std::ops::{Index, IndexMut, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use ledger::files::{Maker, PathId};
use ledger::state::record::key;
use pipeline::{Pipeline, TaskSpec};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use taskgraph::TaskIndex;

use crate::fill::{Filler, Place, command_texts};
use crate::items::{Item, ItemSet, has_fields};
use crate::outline::Outline;
use crate::task::{Input, Output, Task};
use crate::template::{Scope, Slot};

/// Sets a stand-in's name apart from those of real tasks.
pub(crate) const STAND_IN_MARK: char = '\0';

/// The tasks of a pipeline, one for each item of each entry.
#[derive(Debug)]
pub struct Tasks {
    pub pipeline: Arc<Pipeline>,
    pub origin: Origin,
    folder: PathBuf,
    /// Whether any set of items has fields.
    pub(crate) has_fields: bool,
    /// One for each entry of the file.
    pub(crate) entries: Vec<Entry>,
    pub(crate) names: IndexSet<Box<str>, FxBuildHasher>,
    pub(crate) rows: Vec<Task>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) inputs: Vec<Input>,
    /// For tasks whose needs come from placeholders: their entry with those filled in. Like tasks share one.
    pub(crate) filled_specs: FxHashMap<TaskIndex, Arc<TaskSpec>>,
    /// The entries whose items are not known yet.
    pub(crate) unknown: Vec<Unknown>,
    pub(crate) edge_count: usize,
    /// Whether some items are only the last known ones, so that rows which do not fit them may be right.
    pub(crate) has_old_items: bool,
}

/// Where a workflow comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// The key of the pipeline in stored state.
    pub pipeline: u64,
    /// Its file.
    pub file: Option<PathId>,
    /// When this run began, by the file system's clock.
    pub began: u64,
}

/// The tasks made from one entry of the file.
#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub has_fields: bool,
    /// Whether its `inputs`, `deps` or `after` use a field.
    pub reads_fields: bool,
    pub items: Option<Arc<ItemSet>>,
    pub tasks: Range<u32>,
    /// The task that stands for its items until they are known, if they were not at first.
    pub stand_in: Option<TaskIndex>,
}

impl Entry {
    /// Its tasks, or the one that stands for them.
    pub fn members(&self) -> impl Iterator<Item = TaskIndex> + use<> {
        let stand_in = if self.items.is_none() { self.stand_in } else { None };
        self.tasks.clone().map(|task| TaskIndex::new(task as usize)).chain(stand_in)
    }
}

/// An entry whose items are not known yet.
#[derive(Debug)]
pub(crate) struct Unknown {
    pub stand_in: TaskIndex,
    pub name: Outline,
    pub reads: Vec<Outline>,
    pub writes: Vec<Outline>,
    /// The tasks that may turn out to depend on its tasks.
    pub watchers: Vec<TaskIndex>,
    /// Positions in the file's `edges` that may lead to its tasks.
    pub edges: Vec<usize>,
}

impl Index<TaskIndex> for Tasks {
    type Output = Task;

    fn index(&self, task: TaskIndex) -> &Task {
        &self.rows[task.index()]
    }
}

impl IndexMut<TaskIndex> for Tasks {
    fn index_mut(&mut self, task: TaskIndex) -> &mut Task {
        &mut self.rows[task.index()]
    }
}

impl Tasks {
    pub(crate) fn new(pipeline: Arc<Pipeline>, origin: Origin, folder: PathBuf) -> Self {
        let named = pipeline.items.iter().map(|(_, items)| items);
        let mut sets = named.chain(pipeline.tasks.iter().chain(&pipeline.skipped).filter_map(TaskSpec::each));
        let count = pipeline.tasks.len();
        Self {
            has_fields: sets.any(|items| has_fields(&pipeline, items)),
            pipeline: pipeline.clone(),
            origin,
            folder,
            entries: Vec::with_capacity(count),
            names: IndexSet::with_capacity_and_hasher(count, FxBuildHasher),
            rows: Vec::with_capacity(count),
            outputs: Vec::new(),
            inputs: Vec::new(),
            filled_specs: FxHashMap::default(),
            unknown: Vec::new(),
            edge_count: 0,
            has_old_items: false,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Every task, in the order that they were added.
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = TaskIndex> + use<> {
        (0..self.len()).map(TaskIndex::new)
    }

    /// Every task, in the file's order. A stand-in that has been replaced is left out.
    pub fn in_file_order(&self) -> impl Iterator<Item = TaskIndex> {
        self.entries.iter().flat_map(Entry::members)
    }

    /// The pipeline's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The file of the pipeline itself.
    pub fn own_file(&self) -> Option<PathId> {
        self.origin.file
    }

    pub fn name(&self, task: TaskIndex) -> &str {
        self.names[task.index()].trim_start_matches(STAND_IN_MARK)
    }

    /// Takes the tasks' names out of the table.
    pub fn take_names(&mut self) -> Vec<Box<str>> {
        let unmarked = |name: Box<str>| name.strip_prefix(STAND_IN_MARK).map(Box::from).unwrap_or(name);
        std::mem::take(&mut self.names).into_iter().map(unmarked).collect()
    }

    /// The position in the file of the entry that a task was made from.
    pub fn position(&self, task: TaskIndex) -> usize {
        self[task].entry as usize
    }

    pub(crate) fn entry(&self, task: TaskIndex) -> &Entry {
        &self.entries[self.position(task)]
    }

    /// Its entry, with its own `cores`, `memory` and `timeout`.
    pub fn spec(&self, task: TaskIndex) -> &TaskSpec {
        self.filled_specs.get(&task).map_or(&self.pipeline.tasks[self.position(task)], |spec| spec)
    }

    /// The name under which a task shares learned costs.
    pub fn task_type(&self, task: TaskIndex) -> &str {
        self.spec(task).type_name()
    }

    /// Whether a task's files count as changed by their content, and not by their size or time.
    pub fn checks_content(&self, task: TaskIndex) -> bool {
        self.spec(task).checks_content()
    }

    pub fn maker(&self, task: TaskIndex) -> Maker {
        Maker { pipeline: self.origin.pipeline, task: self[task].key, task_type: key(self.task_type(task)) }
    }

    pub fn predecessors(&self, task: TaskIndex) -> impl Iterator<Item = TaskIndex> {
        self[task].before.iter().map(|edge| edge.from)
    }

    pub fn inputs_of(&self, task: TaskIndex) -> &[Input] {
        let Range { start, end } = self[task].inputs;
        &self.inputs[start as usize..end as usize]
    }

    pub fn outputs(&self, task: TaskIndex) -> &[Output] {
        let Range { start, end } = self[task].outputs;
        &self.outputs[start as usize..end as usize]
    }

    /// Whether a task runs on every run but a resumed one. A task that only gathers others does not.
    pub fn always_runs(&self, task: TaskIndex) -> bool {
        !self.outputs(task).iter().any(|output| output.is_listed || output.is_temp)
            && !self.spec(task).run.is_empty()
    }

    /// Whether a task stands for items that were not known when it was added.
    pub fn is_stand_in(&self, task: TaskIndex) -> bool {
        self.entry(task).stand_in == Some(task)
    }

    /// Whether one of these keys is a task's, or that of the stand-in that it has come from.
    pub fn is_among(&self, task: TaskIndex, keys: &FxHashSet<u64>) -> bool {
        [task].into_iter().chain(self.entry(task).stand_in).any(|task| keys.contains(&self[task].key))
    }

    /// Whether it is a stand-in whose items are now tasks of their own.
    pub fn is_replaced(&self, task: TaskIndex) -> bool {
        self.is_stand_in(task) && self.entry(task).items.is_some()
    }

    /// The tasks that stand for items which are not known yet.
    pub fn stand_ins(&self) -> Vec<TaskIndex> {
        self.unknown.iter().map(|unknown| unknown.stand_in).collect()
    }

    /// The stand-ins whose tasks may write one of these paths.
    pub(crate) fn may_write(&self, paths: &Outline) -> impl Iterator<Item = TaskIndex> {
        let may_write = |unknown: &&Unknown| unknown.writes.iter().any(|written| written.may_touch(paths));
        self.unknown.iter().filter(may_write).map(|unknown| unknown.stand_in)
    }

    pub fn item(&self, task: TaskIndex) -> Option<Item<'_>> {
        let entry = self.entry(task);
        if entry.stand_in == Some(task) {
            return None;
        }
        Some(Item { set: entry.items.as_ref()?, index: task.index() - entry.tasks.start as usize })
    }

    /// The path that `each` found, if the command is given it though `inputs` leaves it out.
    pub fn unlisted_item(&self, task: TaskIndex) -> Option<&str> {
        let path = self.item(task)?.path()?;
        let spec = self.spec(task);
        let scope = self.scope(self.position(task), Place::Command);
        let is_given = command_texts(spec).any(|text| scope.uses(text, |slot| slot == Slot::Item));
        (is_given && !spec.inputs.iter().any(|input| input == "{item}")).then_some(path)
    }

    /// The keys of a task's `params`, each value in them by its full name, sorted.
    pub fn keys_read(&self, task: TaskIndex) -> Vec<(String, String)> {
        let keys = self.spec(task).extras().param_keys.iter();
        let mut leaves =
            Vec::from_iter(keys.filter_map(|key| Some(self.pipeline.params.get(key)?.leaves(key))).flatten());
        leaves.sort_unstable();
        leaves.dedup();
        leaves
    }

    /// Which words are placeholders in a place of the entry at a position.
    pub(crate) fn scope(&self, position: usize, place: Place) -> Scope {
        let extras = self.pipeline.tasks[position].extras();
        let entry = &self.entries[position];
        let fields = match place {
            Place::Read | Place::After => self.has_fields,
            Place::Command => entry.has_fields || entry.reads_fields,
            Place::Name | Place::Written => entry.has_fields,
        };
        Scope {
            fields,
            named_inputs: !extras.input_names.is_empty(),
            named_outputs: !extras.output_names.is_empty(),
            unknown: matches!(place, Place::Read | Place::Written),
            ..Scope::of_params(&self.pipeline)
        }
    }

    /// Fills in the parameters and a task's own item.
    pub(crate) fn filler(&self, task: TaskIndex, place: Place) -> Filler<'_> {
        Filler {
            scope: self.scope(self.position(task), place),
            own: self.item(task),
            ..Filler::of_params(&self.pipeline)
        }
    }
}
