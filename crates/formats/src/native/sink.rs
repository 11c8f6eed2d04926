//! Where tasks and edges go as they are read.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::{Error as _, MapAccess};
use taskgraph::{TaskBuilder, TaskRef};

use super::Input;
use super::shapes::{Checked, Varied};
use super::table::Fields;
use super::task::{CoreCount, EdgeRow, TaskRow, only_table};
use crate::document::KindUse;
use crate::draft::Draft;
use crate::error::{Fault, Quoted, suggestion};
use crate::values::{Cores, Text};
use crate::{Document, Work};

/// What a file is read into if it has keys that no graph has.
pub trait PipelineSchema: Default {
    /// The keys at the top, a graph's included.
    const KEYS: &'static [&'static str];
    /// The keys of a task, a graph's included, and `name` first.
    const TASK_KEYS: &'static [&'static str];

    /// Reads a file that has shown itself to be a pipeline.
    fn read(input: &Input<'_>) -> Result<Document<Self>, Fault>;
}

/// Takes all of a file but its machine.
pub trait Sink<'de>: Default {
    /// The keys at the top.
    const KEYS: &'static [&'static str];
    /// Whether other keys at the top are passed over.
    const IS_OPEN: bool = false;
    /// One entry of `tasks`.
    type Task: Fields<'de> + Default;
    /// What it makes of a pipeline.
    type Pipeline;

    /// Takes a task.
    fn task(&mut self, row: Self::Task) -> Result<(), Fault>;

    /// Takes an edge.
    fn edge(&mut self, row: EdgeRow<'de>) -> Result<(), Fault>;

    /// Reads a top-level key other than those of the machine, `tasks` and `edges`.
    fn pipeline_key<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error>;

    /// What it has ignored.
    fn warning(&self) -> Option<String> {
        None
    }

    /// The kinds of device that a graph's needs name.
    fn take_kinds(&mut self) -> Vec<KindUse> {
        Vec::new()
    }

    /// Gives what it has taken.
    fn finish(self) -> Result<Work<Self::Pipeline>, Fault>;
}

#[derive(Default)]
pub(super) struct GraphSink<'de, P> {
    schema: std::marker::PhantomData<P>,
    draft: Draft,
    /// The first use of each name that no task has yet, with the key that used it.
    awaited: FxHashMap<Text<'de>, &'static str>,
    resources: FxHashSet<Text<'de>>,
    /// The first use of each resource's name, with the task that holds it there.
    held: FxHashMap<Text<'de>, Text<'de>>,
    /// The first use of each kind in `cores` or `memory`.
    kinds: FxHashMap<String, (&'static str, String)>,
    /// The first task that has `serial` and no range of cores.
    needless_serial: Option<Text<'de>>,
    met_pipeline_key: bool,
}

impl<'de, P> GraphSink<'de, P> {
    /// Whether reading stopped because the file is a pipeline.
    pub(super) fn met_pipeline_key(&self) -> bool {
        self.met_pipeline_key
    }

    fn note_kinds(&mut self, row: &TaskRow<'de, P>) {
        let cores = row.cores.iter().flat_map(Varied::entries).filter_map(|(kind, _)| kind);
        let cores = cores.filter(|kind| !["min", "max"].contains(kind)).map(|kind| (kind, "cores"));
        let memory = row.memory.iter().flat_map(Varied::entries).filter_map(|(kind, _)| kind);
        for (kind, key) in cores.chain(memory.map(|kind| (kind, "memory"))) {
            if !self.kinds.contains_key(kind) {
                self.kinds.insert(kind.to_owned(), (key, String::from(&*row.name)));
            }
        }
    }

    fn end<'n>(&mut self, name: &'n Text<'de>, place: &'static str) -> TaskRef<'n> {
        if self.awaited.contains_key(name) {
            return TaskRef::Name(name);
        }
        self.draft.known(name).map(TaskRef::Id).unwrap_or_else(|| {
            self.awaited.insert(name.clone(), place);
            TaskRef::Name(name)
        })
    }
}

impl<'de, P: PipelineSchema> Sink<'de> for GraphSink<'de, P> {
    const KEYS: &'static [&'static str] = P::KEYS;
    type Task = TaskRow<'de, P>;
    type Pipeline = P;

    fn task(&mut self, row: Self::Task) -> Result<(), Fault> {
        if row.has_pipeline_key {
            self.met_pipeline_key = true;
            return Err(Fault::new("this is a pipeline"));
        }
        let mut task = self.draft.describe(&row.name)?;
        describe(&mut task, &row);
        let task = task.id();
        self.awaited.remove(&row.name);
        self.note_kinds(&row);
        if row.serial.0 > 0.0 && row.core_range().is_none() {
            self.needless_serial.get_or_insert_with(|| row.name.clone());
        }
        if let Some(Varied::Table(held)) = row.resources {
            for (name, _) in held {
                self.held.entry(name).or_insert_with(|| row.name.clone());
            }
        }
        for before in &row.after {
            let before = self.end(before, "`after`");
            self.draft.edge(before, task, 0.0)?;
        }
        Ok(())
    }

    fn edge(&mut self, row: EdgeRow<'de>) -> Result<(), Fault> {
        let (from, to) = (self.end(&row.from, "an edge"), self.end(&row.to, "an edge"));
        self.draft.edge(from, to, row.bytes.0)
    }

    fn pipeline_key<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        if key == "resources" {
            if let Varied::Table(resources) = map.next_value_seed(Checked(only_table))? {
                for (name, Cores(units)) in resources {
                    self.draft.graph.resource(&name, units);
                    self.resources.insert(name);
                }
            }
            return Ok(());
        }
        self.met_pipeline_key = true;
        Err(A::Error::custom("this is a pipeline"))
    }

    fn warning(&self) -> Option<String> {
        let task = Quoted(self.needless_serial.as_ref()?);
        Some(format!("`serial` is ignored without a range of `cores`, as in task {task}"))
    }

    fn take_kinds(&mut self) -> Vec<KindUse> {
        let mut kinds = Vec::from_iter(self.kinds.drain().map(|(kind, (key, task))| (kind, key, task)));
        kinds.sort();
        kinds
    }

    fn finish(self) -> Result<Work<P>, Fault> {
        if let Some((name, place)) = self.awaited.iter().min_by_key(|(name, _)| name.as_ptr()) {
            self.draft.find(name, place)?;
        }
        let unlimited = self.held.iter().filter(|(name, _)| !self.resources.contains(*name));
        if let Some((name, task)) = unlimited.min_by_key(|(name, _)| &***name) {
            let cure = suggestion(name, self.resources.iter().map(|name| &**name));
            let fault = format!(
                "task {} holds {}, and `resources` at the top has no such limit{cure}",
                Quoted(task),
                Quoted(name)
            );
            return Err(Fault::at(name, fault));
        }
        Ok(Work::Graph(self.draft.graph))
    }
}

fn describe<P>(task: &mut TaskBuilder<'_>, row: &TaskRow<'_, P>) {
    match &row.cost {
        None => {}
        Some(Varied::Plain(cost)) => _ = task.cost(cost.0),
        Some(Varied::Table(costs)) if costs.is_empty() => _ = task.only_on([""; 0]),
        Some(Varied::Table(costs)) => costs.iter().for_each(|(key, cost)| _ = task.cost_on(key, cost.0)),
    }
    for (kind, cores) in row.cores.iter().flat_map(Varied::entries) {
        let &CoreCount::Fixed(cores) = cores else { continue };
        match kind {
            None => task.cores(cores),
            Some("host") => task.host_cores(cores),
            Some("min" | "max") => task,
            Some(kind) => task.cores_on(kind, cores),
        };
    }
    if let Some((min, max)) = row.core_range() {
        task.cores_between(min, max).serial(row.serial.0);
    }
    if row.memory_per_core.0 > 0.0 {
        task.memory_per_core(row.memory_per_core.0);
    }
    for (name, units) in row.resources.iter().flat_map(Varied::entries) {
        task.holds(name.unwrap_or_default(), units.0);
    }
    for (kind, bytes) in row.memory.iter().flat_map(Varied::entries) {
        match kind {
            None => task.memory(bytes.0),
            Some("host") => task.host_memory(bytes.0),
            Some(kind) => task.memory_on(kind, bytes.0),
        };
    }
    if row.resident.0 > 0.0 {
        task.resident(row.resident.0);
    }
    if let Some(name) = &row.task_type {
        task.task_type(name);
    }
}
