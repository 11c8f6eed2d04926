#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations, private_interfaces, clippy::len_without_is_empty)]

mod check;
mod command;
mod cycles;
mod edge_limit;
mod error;
mod expand;
mod gather;
mod inputs;
mod items;
mod link;
mod matching;
mod names;
mod outline;
mod reason;
mod sheet;
pub mod shell;
mod snapshot;
mod sources;
mod spelled;
mod task;
mod template;
mod view;
mod warnings;

use std::borrow::Cow;
use std::ops::{Index, IndexMut, Range};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use pipeline::{Check, Command, Pipeline, TaskSpec};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use self::command::Invocation;
pub use self::command::display;
pub use self::error::Error;
use self::gather::Gather;
pub use self::items::Table;
use self::items::{Item, ItemSet};
use self::names::Lookups;
use self::outline::Outline;
pub use self::reason::*;
pub use self::snapshot::Snapshot;
pub use self::task::Role;
pub use self::task::TaskIndex;
pub use self::task::{Edge, Output, State};
pub use self::task::{Input, InputFiles, Task};
pub use self::template::{Scope, Slot};
pub use self::view::{Member, View};
pub use self::warnings::Warnings;
use crate::error::Result;
pub use formats::syntax::suggestion;
use ledger::files::{FileId, Files, Maker, PathId, normal};
use ledger::state::record::key;
pub use taskgraph::post_order;

type Names = IndexSet<Box<str>, FxBuildHasher>;

/// The tasks of a pipeline, one per item, with their dependencies worked out.
#[derive(Debug)]
pub struct Workflow {
    pub pipeline: Arc<Pipeline>,
    pub files: Files,
    pub warnings: Warnings,
    origin: Origin,
    /// Whether any set of items has fields.
    has_fields: bool,
    /// One for each entry of the file, and then one for each batch of items that was fed in.
    families: Vec<Family>,
    names: Names,
    tasks: Vec<Task>,
    outputs: Vec<Output>,
    inputs: Vec<Input>,
    patterns: Names,
    /// The families whose items are not known yet.
    unknown: Vec<Unknown>,
    /// The sets of `[items]` that have been worked out, by position.
    sets: FxHashMap<usize, Arc<ItemSet>>,
    /// Writers of a file besides the declared one. Version 1 has them, under other spellings.
    second_writers: FxHashMap<FileId, Vec<TaskIndex>>,
    /// Positions in the file's `edges`, by the task that they lead to.
    stated_edges: FxHashMap<TaskIndex, Vec<usize>>,
    /// The bytes given in `edges`, by the tasks at both ends.
    stated_bytes: FxHashMap<(TaskIndex, TaskIndex), f64>,
    edge_count: usize,
    /// The sheets that have given items.
    pub sheets: FxHashSet<FileId>,
    /// The temporary outputs that each task reads; sorted.
    pub temp_inputs: FxHashMap<TaskIndex, Vec<FileId>>,
    /// The readers of each temporary output that have not been seen to be done with it.
    pub temp_readers: FxHashMap<FileId, Vec<TaskIndex>>,
    lookups: Lookups,
    gathers: FxHashMap<(usize, String), Arc<[Gather]>>,
    views: FxHashMap<InputFiles, Arc<View>>,
}

/// Where a workflow comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// The key of the pipeline in stored state.
    pub pipeline: u64,
    /// Its file, unless it is `map`'s.
    pub file: Option<PathId>,
    /// When this run began, by the file system's clock.
    pub began: u64,
    /// Mixed into its tasks' keys.
    pub salt: u64,
    /// For `map`: whether its items have fields.
    pub map: Option<bool>,
}

/// The tasks made from one entry of the file.
#[derive(Debug)]
struct Family {
    spec: u32,
    has_fields: bool,
    items: Option<Arc<ItemSet>>,
    tasks: Range<u32>,
    /// The task that stands for its items until they are known, if they were not at first.
    stand_in: Option<TaskIndex>,
}

/// A family whose items are not known yet.
#[derive(Debug)]
struct Unknown {
    stand_in: TaskIndex,
    name: Outline,
    reads: Vec<Outline>,
    writes: Vec<Outline>,
    /// The tasks that may turn out to depend on its tasks.
    watchers: Vec<TaskIndex>,
    /// Positions in the file's `edges` that may lead to its tasks.
    edges: Vec<usize>,
}

/// Where in a task a template stands, which decides what counts as a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Name,
    Command,
    /// `outputs`, `temp`, `keep` and `cwd`.
    Written,
    /// `inputs` and `deps`.
    Read,
    After,
}

impl Index<TaskIndex> for Workflow {
    type Output = Task;

    fn index(&self, task: TaskIndex) -> &Task {
        &self.tasks[task.index()]
    }
}

impl IndexMut<TaskIndex> for Workflow {
    fn index_mut(&mut self, task: TaskIndex) -> &mut Task {
        &mut self.tasks[task.index()]
    }
}

impl Workflow {
    /// Fans out the tasks whose items can be known now, and links them.
    pub fn new(mut pipeline: Pipeline, files: Files, origin: Origin) -> Result<Self> {
        // A script in a file saved with CRLF keeps them, and the shell would take CR for a letter.
        for (_, command) in pipeline.tasks.iter_mut().flat_map(|spec| &mut spec.run) {
            if let Command::Shell(line) = command
                && line.contains('\r')
            {
                *line = line.replace("\r\n", "\n");
            }
        }
        let mut workflow = Self::empty(Arc::new(pipeline), files, origin);
        workflow.check_sizes()?;
        workflow = workflow.expand_all()?;
        workflow.link_first()?;
        Ok(workflow)
    }

    fn empty(pipeline: Arc<Pipeline>, files: Files, origin: Origin) -> Self {
        let sets = pipeline.items.iter().map(|(_, items)| items);
        let mut sets = sets.chain(pipeline.tasks.iter().filter_map(|spec| spec.extras().items.as_ref()));
        let count = pipeline.tasks.len();
        Self {
            has_fields: sets.any(|items| sources::has_fields(&pipeline, items)),
            pipeline: pipeline.clone(),
            files,
            origin,
            warnings: Warnings::default(),
            families: Vec::with_capacity(count),
            names: Names::with_capacity_and_hasher(count, FxBuildHasher),
            tasks: Vec::with_capacity(count),
            outputs: Vec::new(),
            inputs: Vec::new(),
            patterns: Names::default(),
            unknown: Vec::new(),
            sets: FxHashMap::default(),
            second_writers: FxHashMap::default(),
            stated_edges: FxHashMap::default(),
            stated_bytes: FxHashMap::default(),
            edge_count: 0,
            sheets: FxHashSet::default(),
            temp_inputs: FxHashMap::default(),
            temp_readers: FxHashMap::default(),
            lookups: Lookups::default(),
            gathers: FxHashMap::default(),
            views: FxHashMap::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Every task, in the order that they were added.
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = TaskIndex> + use<> {
        (0..self.len()).map(TaskIndex::new)
    }

    /// Every task, in the file's order. One that has been expanded is left out.
    pub fn in_file_order(&self) -> impl Iterator<Item = TaskIndex> {
        self.families.iter().flat_map(|family| self.members(family))
    }

    /// A family's tasks, or the one that stands for them.
    fn members(&self, family: &Family) -> impl Iterator<Item = TaskIndex> + use<> {
        let stand_in = family.stand_in.filter(|_| family.items.is_none());
        family.tasks.clone().map(|task| TaskIndex::new(task as usize)).chain(stand_in)
    }

    pub fn is_map(&self) -> bool {
        self.origin.map.is_some()
    }

    pub fn is_version_2(&self) -> bool {
        true
    }

    /// Whether a task's files count as changed by their content, and not by their size or time.
    pub fn checks_content(&self, task: TaskIndex) -> bool {
        self.spec(task).extras().check.map_or(self.is_version_2(), |check| check == Check::Content)
    }

    pub fn name(&self, task: TaskIndex) -> &str {
        self.names[task.index()].trim_start_matches(names::STAND_IN_MARK)
    }

    /// Whether a task stands for items that were not known when it was added.
    pub fn is_stand_in(&self, task: TaskIndex) -> bool {
        self.family(task).stand_in == Some(task)
    }

    fn family(&self, task: TaskIndex) -> &Family {
        &self.families[self[task].family as usize]
    }

    /// The position in the file of the entry that a task was made from.
    pub fn position(&self, task: TaskIndex) -> usize {
        self.family(task).spec as usize
    }

    pub fn spec(&self, task: TaskIndex) -> &TaskSpec {
        &self.pipeline.tasks[self.position(task)]
    }

    /// The name under which a task shares learned costs.
    pub fn task_type(&self, task: TaskIndex) -> &str {
        type_of(self.spec(task))
    }

    pub fn maker(&self, task: TaskIndex) -> Maker {
        Maker { pipeline: self.origin.pipeline, task: self[task].key, task_type: key(self.task_type(task)) }
    }

    /// The file of the pipeline itself.
    pub fn own_file(&self) -> Option<PathId> {
        self.origin.file
    }

    pub fn folder(&self) -> &Path {
        self.files.top()
    }

    fn item(&self, task: TaskIndex) -> Option<Item<'_>> {
        let family = self.family(task);
        let table = &family.items.as_ref().filter(|_| family.stand_in != Some(task))?.items;
        Some(Item { table, row: task.index() - family.tasks.start as usize })
    }

    /// What `{item}` stands for.
    pub fn label(&self, task: TaskIndex) -> Option<&str> {
        self.item(task).map(Item::label)
    }

    /// Whether a task's item is a path that was found on disk.
    pub fn item_is_path(&self, task: TaskIndex) -> bool {
        self.item(task).is_some_and(|item| item.table.are_paths)
    }

    /// The values of a task's fields.
    pub fn cells(&self, task: TaskIndex) -> &[Arc<str>] {
        self.item(task).map_or(&[], Item::cells)
    }

    pub fn outputs(&self, task: TaskIndex) -> &[Output] {
        let Range { start, end } = self[task].outputs;
        &self.outputs[start as usize..end as usize]
    }

    /// Whether a task runs on every run but a resumed one. A task that only gathers others does not.
    pub fn always_runs(&self, task: TaskIndex) -> bool {
        !self.outputs(task).iter().any(|output| output.is_required()) && !self.spec(task).run.is_empty()
    }

    pub fn stated_bytes(&self, from: TaskIndex, to: TaskIndex) -> f64 {
        self.stated_bytes.get(&(from, to)).copied().unwrap_or(0.0)
    }

    fn scope(&self, family: &Family, place: Place) -> Scope {
        let extras = self.pipeline.tasks[family.spec as usize].extras();
        Scope {
            fields: family.has_fields || (self.has_fields && matches!(place, Place::Read | Place::After)),
            params: !self.pipeline.params.is_empty(),
            named_inputs: !extras.input_names.is_empty(),
            named_outputs: !extras.output_names.is_empty(),
            inputs_file: self.is_version_2(),
            map: self.origin.map.is_some(),
            unknown: self.is_version_2() && matches!(place, Place::Read | Place::Written),
        }
    }

    fn param(&self, name: &str) -> Option<&str> {
        self.pipeline.params.get(name)?.text()
    }

    /// The value of a parameter, or of the first of `items` that has one.
    fn early_value<'a>(&'a self, slot: Slot<'_>, items: [Option<Item<'a>>; 2]) -> Option<&'a str> {
        match slot {
            Slot::Param(name) => self.param(name),
            _ => items.into_iter().flatten().find_map(|item| item.value(slot)),
        }
    }

    /// Fills in the parameters and a task's own item.
    fn fill<'a>(&self, task: TaskIndex, template: &'a str, place: Place) -> Cow<'a, str> {
        if !template.contains('{') {
            return template.into();
        }
        let items = [self.item(task), None];
        self.scope(self.family(task), place)
            .fill(template, |slot| self.early_value(slot, items).map(Cow::from))
    }

    /// Fills in the parameters alone.
    fn fill_params<'a>(&self, template: &'a str) -> Cow<'a, str> {
        let scope = Scope { params: !self.pipeline.params.is_empty(), ..Scope::default() };
        match scope.params {
            true => scope.fill(template, |slot| self.early_value(slot, [None; 2]).map(Cow::from)),
            false => template.into(),
        }
    }

    /// The id of a path as a user spelt it.
    pub fn path(&mut self, text: &str) -> PathId {
        let text = normal(text.into(), self.files.top());
        self.files.path(&text)
    }

    /// Takes the tasks' names out of the table.
    pub fn take_names(&mut self) -> Vec<Box<str>> {
        let unmarked =
            |name: Box<str>| name.strip_prefix(names::STAND_IN_MARK).map(Box::from).unwrap_or(name);
        std::mem::take(&mut self.names).into_iter().map(unmarked).collect()
    }
}

pub fn type_of(spec: &TaskSpec) -> &str {
    spec.task_type.as_deref().unwrap_or(&spec.name)
}

pub fn fans_out(spec: &TaskSpec) -> bool {
    spec.each().is_some()
}

#[cfg(all(test, unix))]
mod tests;
