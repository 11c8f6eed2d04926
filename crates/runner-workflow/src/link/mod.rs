//! Dependencies: from `after`, from `edges`, and from one task reading what another writes.

mod cycles;
mod edge_limit;
mod files;
mod learned;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use taskgraph::{TaskIndex, limits};

use self::edge_limit::TOO_MANY_EDGES;
use crate::error::{Error, Result};
use crate::fill::{Filler, Place, gathering, read};
use crate::gather::{Plan, Planner, check_fields, plan_fields};
use crate::items::Item;
use crate::names::Name;
use crate::template::Slot;
use crate::{Edge, InputFiles, Role, Workflow};

/// What linking must know of a run that is under way. It may be asked of tasks that are new to it.
pub trait Progress {
    /// Whether a task's successors may go on.
    fn is_done(&self, task: TaskIndex) -> bool;

    /// Whether a task has been judged, so that it is too late to make it wait for another.
    fn is_released(&self, task: TaskIndex) -> bool;
}

pub(crate) struct NotBegun;

impl Progress for NotBegun {
    fn is_done(&self, _: TaskIndex) -> bool {
        false
    }

    fn is_released(&self, _: TaskIndex) -> bool {
        false
    }
}

/// What the file's `edges` say.
#[derive(Debug, Default)]
pub(crate) struct StatedEdges {
    /// Their positions, by the task that they lead to.
    into: FxHashMap<TaskIndex, Vec<usize>>,
    /// Their bytes, by the tasks at both ends.
    pub bytes: FxHashMap<(TaskIndex, TaskIndex), f64>,
}

/// Gives tasks their inputs and edges.
pub(crate) struct Linker<'a> {
    workflow: &'a mut Workflow,
    progress: &'a dyn Progress,
}

impl<'a> Linker<'a> {
    pub fn new(workflow: &'a mut Workflow, progress: &'a dyn Progress) -> Self {
        Self { workflow, progress }
    }

    /// Links the tasks from `first` on, and `watchers` again. Gives all whose predecessors may have changed.
    pub fn link_new(
        mut self,
        first: usize,
        mut watchers: Vec<TaskIndex>,
        edges: &[usize],
    ) -> Result<Vec<TaskIndex>> {
        self.workflow.names.tasks_added();
        self.workflow.disk().viewer().forget_views();
        watchers.retain(|&task| !self.workflow.is_replaced(task));
        watchers.sort_unstable();
        watchers.dedup();
        watchers.extend(self.workflow.tasks().skip(first));
        edge_limit::check(&mut self, first, &watchers, edges)?;
        self.attach_stated_edges(first, edges)?;
        self.link(watchers)
    }

    /// Works out these tasks' inputs, and adds the edges that they lack.
    pub fn link(mut self, mut tasks: Vec<TaskIndex>) -> Result<Vec<TaskIndex>> {
        let mut waits = FxHashMap::default();
        let mut named = Vec::new();
        for &task in &tasks {
            let later =
                self.resolve_inputs(task).map_err(|cause| Error::task(self.workflow.name(task), cause))?;
            if !later.is_empty() {
                waits.insert(task, later);
            }
            for input in self.workflow.table.inputs_of(task) {
                if let InputFiles::Path(path) = input.files {
                    named.push(self.workflow.files.file(path));
                }
            }
        }
        // Which files are named decides which are leftovers.
        self.workflow.disk().viewer().forget_views();
        self.workflow.files.stat_all(named);
        for &task in &tasks {
            let edges = waits.remove(&task).unwrap_or_default().into_iter().map(Edge::order).collect();
            self.add_edges(task, edges).map_err(|cause| Error::task(self.workflow.name(task), cause))?;
        }
        let freed = cycles::break_all(self.workflow, &tasks)?;
        tasks.extend(freed);
        Ok(tasks)
    }

    /// `at` is the template's position among those that may gather.
    fn plan(
        &mut self,
        task: TaskIndex,
        at: usize,
        template: &str,
        place: Place,
    ) -> Result<Arc<Plan>, String> {
        let position = self.workflow.position(task);
        Planner { workflow: self.workflow, progress: self.progress, position, template, place }.plan(at)
    }

    /// The tasks that a template of a task's `after` stands for, if it gathers nothing.
    fn named_by(&mut self, task: TaskIndex, template: &str) -> Result<Arc<[TaskIndex]>, String> {
        let Workflow { table, names, .. } = self.workflow;
        names.find(table, &Name::filled(template, table.filler(task, Place::After)))
    }

    /// The tasks at the start of one of the file's `edges` into `to`, or with no `to` those at its end.
    fn edge_end(&mut self, edge: usize, to: Option<TaskIndex>) -> Result<Arc<[TaskIndex]>> {
        let pipeline = self.workflow.pipeline.clone();
        let edge = &pipeline.edges[edge];
        let found = match to {
            Some(task) => self.named_by(task, &edge.from),
            None => self
                .workflow
                .names
                .find(&self.workflow.table, &Name::filled(&edge.to, Filler::of_params(&pipeline))),
        };
        found.map_err(|cause| Error::Invalid(format!("edge from `{}` to `{}`: {cause}", edge.from, edge.to)))
    }

    fn attach_stated_edges(&mut self, first: usize, edges: &[usize]) -> Result<()> {
        for &edge in edges {
            for &to in self.edge_end(edge, None)?.iter().filter(|to| to.index() >= first) {
                match self.workflow.table.unknown.iter_mut().find(|unknown| unknown.stand_in == to) {
                    Some(unknown) => unknown.edges.push(edge),
                    None => self.workflow.stated.into.entry(to).or_default().push(edge),
                }
            }
        }
        Ok(())
    }

    /// Lists a task's inputs, and gives the tasks that must be done before the rest are known.
    fn resolve_inputs(&mut self, task: TaskIndex) -> Result<Vec<TaskIndex>, String> {
        let pipeline = self.workflow.pipeline.clone();
        let position = self.workflow.position(task);
        let spec = &pipeline.tasks[position];
        if let Some(items) = spec.each()
            && self.workflow.is_stand_in(task)
        {
            let scope = self.workflow.scope(position, Place::After);
            for template in spec.after.iter().filter(|template| !scope.uses(template, Slot::needs_item)) {
                self.named_by(task, template)?;
            }
            return self.workflow.loader().writers(items, position);
        }
        let mut inputs = Vec::new();
        let mut later = Vec::new();
        for (at, (template, place)) in gathering(spec).enumerate() {
            let plan = self.plan(task, at, template, place)?;
            if let Plan::Later(tasks) = &*plan {
                later.extend(tasks);
            } else if place == Place::Read {
                let role = if at < spec.inputs.len() { Role::Listed(at as u32) } else { Role::Dep };
                files::add_inputs(&mut self.workflow.disk(), task, &plan, template, role, &mut inputs)?;
            }
        }
        inputs.extend(files::item_input(&mut self.workflow.disk(), task));
        let Workflow { table, files, gathers, .. } = self.workflow;
        let own_path = table.item(task).and_then(Item::path);
        for input in inputs.iter().filter(|input| input.role != Role::Item) {
            if let InputFiles::Path(path) = input.files
                && own_path != Some(files.text(path))
            {
                let file = files.file(path);
                files.mark_named(file);
            }
        }
        if later.is_empty() {
            plan_fields(table, gathers, position)?;
            check_fields(table, gathers, task)?;
        }
        let first = table.inputs.len() as u32;
        table.inputs.extend(inputs);
        table[task].inputs = first..table.inputs.len() as u32;
        Ok(later)
    }

    fn add_edges(&mut self, task: TaskIndex, mut edges: Vec<Edge>) -> Result<(), String> {
        let mut is_incomplete = !edges.is_empty();
        if self.workflow.is_stand_in(task) {
            // The writers of its items are as much a part of its meaning as those of an input.
            edges.iter_mut().for_each(|edge| edge.has_file = !self.workflow.is_stand_in(edge.from));
        } else {
            self.follow_names(task, &mut edges)?;
            self.follow_stated_edges(task, &mut edges)?;
            files::follow(self.workflow, task, &mut edges)?;
        }
        for edge in &mut edges {
            if let Some(unknown) =
                self.workflow.unknown.iter_mut().find(|unknown| unknown.stand_in == edge.from)
            {
                unknown.watchers.push(task);
                *edge = Edge::order(edge.from);
                is_incomplete = true;
            }
        }
        self.workflow[task].is_incomplete = is_incomplete;
        self.merge_edges(task, edges)
    }

    fn follow_names(&mut self, task: TaskIndex, edges: &mut Vec<Edge>) -> Result<(), String> {
        let pipeline = self.workflow.pipeline.clone();
        let spec = &pipeline.tasks[self.workflow.position(task)];
        for (at, template) in (read(spec).count()..).zip(&spec.after) {
            let plan = self.plan(task, at, template, Place::After)?;
            if let Plan::Fixed = *plan {
                edges.extend(self.named_by(task, template)?.iter().map(stated));
            }
            let Workflow { table, names, .. } = self.workflow;
            for gathered in plan.gathered(table.item(task)) {
                let name = Name::filled(template, table.filler(task, Place::After).with(gathered));
                edges.extend(names.find(table, &name)?.iter().map(stated));
            }
        }
        Ok(())
    }

    fn follow_stated_edges(&mut self, task: TaskIndex, edges: &mut Vec<Edge>) -> Result<(), String> {
        let mut bytes = FxHashMap::<_, f64>::default();
        for edge in self.workflow.stated.into.get(&task).cloned().unwrap_or_default() {
            let starts = self.edge_end(edge, Some(task)).map_err(|error| error.to_string())?;
            edges.extend(starts.iter().map(stated));
            let size = self.workflow.pipeline.edges[edge].bytes;
            if size > 0.0 {
                starts.iter().for_each(|&from| *bytes.entry((from, task)).or_default() += size);
            }
        }
        self.workflow.stated.bytes.extend(bytes);
        Ok(())
    }

    /// Adds edges to those that a task has, one for each predecessor.
    fn merge_edges(&mut self, task: TaskIndex, mut edges: Vec<Edge>) -> Result<(), String> {
        let tasks = &mut self.workflow.table;
        let old = std::mem::take(&mut tasks[task].before);
        edges.extend(&old);
        edges.retain(|edge| !tasks.is_replaced(edge.from));
        edges.sort_unstable_by_key(|edge| edge.from);
        edges.dedup_by(|next, kept| {
            let is_same = next.from == kept.from;
            if is_same {
                kept.has_file |= next.has_file;
                kept.is_stated |= next.is_stated;
                kept.is_optional &= next.is_optional;
            }
            is_same
        });
        let is_new = |edge: &Edge| old.binary_search_by_key(&edge.from, |old| old.from).is_err();
        if self.progress.is_released(task) {
            // It was let go first because the new tasks depend on it.
            if let Some(edge) = edges.iter().find(|edge| edge.is_firm() && is_new(edge)) {
                return Err(cycles::describe(tasks, &[task, edge.from]));
            }
            edges.retain(|edge| !is_new(edge));
        }
        for edge in edges.iter().filter(|edge| is_new(edge)) {
            tasks[edge.from].after.push(task);
            tasks.edge_count += 1;
        }
        edges.shrink_to_fit();
        tasks[task].before = edges;
        if tasks.edge_count > limits::EDGES { Err(TOO_MANY_EDGES.into()) } else { Ok(()) }
    }
}

fn stated(&from: &TaskIndex) -> Edge {
    Edge { is_stated: true, ..Edge::order(from) }
}
