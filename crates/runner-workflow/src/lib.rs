#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod check;
mod command;
mod disk;
mod error;
mod expand;
mod fill;
mod fingerprint;
mod gather;
mod inputs;
mod items;
mod leftovers;
mod link;
mod metrics;
mod names;
mod outline;
mod prepare;
mod shelf;
mod spelled;
mod style;
mod task;
mod tasks;
mod template;
mod view;
mod warnings;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub use formats::syntax::suggestion;
use ledger::files::{FileId, Files, PathId};
use pipeline::{Pipeline, TaskSpec};
use rustc_hash::{FxHashMap, FxHashSet};
pub use taskgraph::{TaskIndex, post_order};

pub use self::command::{Commands, Gathering, Invocation, Recipe};
pub use self::disk::Disk;
use self::disk::Views;
pub use self::error::Error;
use self::error::Result;
use self::expand::Expander;
use self::gather::Gathers;
pub use self::inputs::TaskInputs;
pub use self::items::Item;
use self::items::{Loader, Sets};
pub use self::leftovers::Leftovers;
use self::link::Linker;
pub use self::link::Progress;
pub use self::metrics::MetricsFile;
use self::names::Names;
pub use self::shelf::Shelved;
pub use self::task::{Edge, Input, InputFiles, Output, Role, Task};
pub use self::tasks::{Origin, Tasks};
pub use self::view::{Member, View, Viewer};
pub use self::warnings::Warnings;

/// The [`Tasks`] of a pipeline, with the files that they name and all that it takes to add more of them.
#[derive(Debug)]
pub struct Workflow {
    pub table: Tasks,
    pub files: Files,
    pub warnings: Warnings,
    /// The sheets that have given items.
    pub sheets: FxHashSet<FileId>,
    /// The temporary outputs that each task reads; sorted.
    pub temp_inputs: FxHashMap<TaskIndex, Vec<FileId>>,
    /// The readers of each temporary output that have not been seen to be done with it.
    pub temp_readers: FxHashMap<FileId, Vec<TaskIndex>>,
    views: Views,
    sets: Sets,
    names: Names,
    gathers: Gathers,
    stated: link::StatedEdges,
}

impl Deref for Workflow {
    type Target = Tasks;

    fn deref(&self) -> &Tasks {
        &self.table
    }
}

impl DerefMut for Workflow {
    fn deref_mut(&mut self) -> &mut Tasks {
        &mut self.table
    }
}

impl Workflow {
    /// Fans out the entries whose items can be known now, and links their tasks. The pipeline's overrides must be applied.
    pub fn new(pipeline: Pipeline, files: Files, origin: Origin) -> Result<Self> {
        let mut workflow = Self::empty(prepared(pipeline)?, files, origin);
        workflow.fan_out()?;
        Ok(workflow)
    }

    fn fan_out(&mut self) -> Result<()> {
        expand::all(self)?;
        check::whole(self)?;
        let edges = Vec::from_iter(0..self.pipeline.edges.len());
        Linker::new(self, &link::NotBegun).link_new(0, Vec::new(), &edges)?;
        Ok(())
    }

    fn empty(pipeline: Arc<Pipeline>, files: Files, origin: Origin) -> Self {
        Self {
            table: Tasks::new(pipeline, origin, files.top().into()),
            files,
            warnings: Warnings::default(),
            sheets: FxHashSet::default(),
            temp_inputs: FxHashMap::default(),
            temp_readers: FxHashMap::default(),
            views: Views::default(),
            sets: Sets::default(),
            names: Names::default(),
            gathers: Gathers::default(),
            stated: link::StatedEdges::default(),
        }
    }

    /// What the tasks' paths stand for on the disk.
    pub fn disk(&mut self) -> Disk<'_> {
        Disk { tasks: &self.table, files: &mut self.files, views: &mut self.views }
    }

    /// The tasks' commands, filled in.
    pub fn commands(&mut self) -> Commands<'_> {
        let disk = Disk { tasks: &self.table, files: &mut self.files, views: &mut self.views };
        Commands { disk, gathers: &self.gathers, counts_absent: false }
    }

    fn loader(&mut self) -> Loader<'_> {
        let disk = Disk { tasks: &self.table, files: &mut self.files, views: &mut self.views };
        Loader { disk, sets: &mut self.sets, sheets: &mut self.sheets, warnings: &mut self.warnings }
    }

    /// The id of a path as a user spelt it.
    pub fn path(&mut self, text: &str) -> PathId {
        self.disk().path(text)
    }

    /// The tasks that a target stands for: a name as in `after`, or an output, or a file in one.
    pub fn target(&mut self, target: &str) -> Result<Vec<TaskIndex>, String> {
        self.names.target(&self.table, &mut self.files, target)
    }

    /// Puts tasks in place of a stand-in, and gives those whose predecessors are new. With
    /// `is_preview`, the disk has the last known items, and if it has none the stand-in stays.
    pub fn expand_stand_in(
        &mut self,
        stand_in: TaskIndex,
        is_preview: bool,
        progress: &dyn Progress,
    ) -> Result<Option<Vec<TaskIndex>>> {
        let first = self.len();
        let Some(unknown) = Expander::new(self).replace(stand_in, is_preview)? else { return Ok(None) };
        Linker::new(self, progress).link_new(first, unknown.watchers, &unknown.edges).map(Some)
    }

    /// Works out these tasks' inputs again, and adds the edges that they lack. Gives all whose predecessors may have changed.
    pub fn link(&mut self, tasks: Vec<TaskIndex>, progress: &dyn Progress) -> Result<Vec<TaskIndex>> {
        Linker::new(self, progress).link(tasks)
    }

    /// Declares a task's outputs where their paths lead now, which a new link may have changed.
    pub fn declare_again(&mut self, task: TaskIndex) -> Result<(), String> {
        Expander::new(self).declare_again(task)
    }

    /// A pipeline of these tasks. Placeholders that are known only when a task starts stay as they are.
    pub fn spelled_out(&mut self, tasks: &[TaskIndex]) -> Result<Pipeline> {
        spelled::pipeline(&mut Commands { counts_absent: true, ..self.commands() }, tasks)
    }

    /// A hash of what a task does, by which the journals of earlier releases and learned costs know it.
    pub fn fingerprint(&self, task: TaskIndex) -> u64 {
        fingerprint::of(&self.table, &self.files, &self.gathers, task)
    }

    /// The fingerprint in parts: what stays the same when the task gathers more, and each value that it gathers.
    pub fn fingerprint_parts(&self, task: TaskIndex) -> (u64, Vec<u64>) {
        let own = fingerprint::without_gathered(&self.table, &self.files, task);
        (own, fingerprint::of_gathered(&self.table, &self.gathers, task))
    }

    /// The bytes that the file's `edges` give between two tasks.
    pub fn stated_bytes(&self, from: TaskIndex, to: TaskIndex) -> f64 {
        self.stated.bytes.get(&(from, to)).copied().unwrap_or(0.0)
    }

    /// Each entry of a task's `inputs`: its path or pattern, and whether it is a pattern.
    pub fn spelt_inputs(&self, task: TaskIndex) -> impl Iterator<Item = (&str, bool)> {
        let listed = self.inputs_of(task).iter().filter(|input| matches!(input.role, Role::Listed(_)));
        listed.map(|input| self.views.spelling(&self.files, input.files))
    }

    pub fn listed_outputs(&self, task: TaskIndex) -> impl Iterator<Item = &str> {
        self.outputs(task).iter().filter(|output| output.is_listed).map(|output| self.files.text(output.path))
    }
}

fn prepared(mut pipeline: Pipeline) -> Result<Arc<Pipeline>> {
    prepare::prepare(&mut pipeline)?;
    check::sizes(&pipeline)?;
    Ok(Arc::new(pipeline))
}

pub fn type_of(spec: &TaskSpec) -> &str {
    spec.type_name()
}

pub fn fans_out(spec: &TaskSpec) -> bool {
    spec.each().is_some()
}
