//! Dependencies: from `after`, from `edges`, and from one task reading what another writes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use taskgraph::limits;

use super::check::{command_texts, read};
use super::edge_limit::TOO_MANY_EDGES;
use super::gather::Gathered;
use super::items::Item;
use super::names::Name;
use super::outline::Outline;
use super::sources::each_of;
use super::task::Role;
use super::{Edge, Input, InputFiles, Place, Slot, State, TaskIndex, Workflow};
use crate::error::{Error, Result};
use ledger::files::{FileId, Moment, compile, has_wildcard, normal};

impl Workflow {
    pub fn link_first(&mut self) -> Result<()> {
        self.link_later(0, Vec::new(), &Vec::from_iter(0..self.pipeline.edges.len())).map(drop)
    }

    /// Links the tasks from `first` on, and `watchers` again. Gives all whose predecessors may have changed.
    pub fn link_later(
        &mut self,
        first: usize,
        mut watchers: Vec<TaskIndex>,
        edges: &[usize],
    ) -> Result<Vec<TaskIndex>> {
        self.lookups.tasks_added();
        self.views.clear();
        watchers.retain(|&task| self[task].state != State::Expanded);
        watchers.sort_unstable();
        watchers.dedup();
        watchers.extend(self.tasks().skip(first));
        self.check_edge_limit(first, &watchers, edges)?;
        self.attach_stated_edges(first, edges)?;
        self.link(watchers)
    }

    /// Works out these tasks' inputs, and adds the edges that they lack.
    pub fn link(&mut self, mut tasks: Vec<TaskIndex>) -> Result<Vec<TaskIndex>> {
        let mut waits = FxHashMap::default();
        for &task in &tasks {
            let later = self.resolve_inputs(task).map_err(|cause| Error::task(self.name(task), cause))?;
            waits.extend((!later.is_empty()).then_some((task, later)));
        }
        // Which files are named decides which are leftovers.
        self.views.clear();
        let mut named = Vec::new();
        for &task in &tasks {
            for at in self[task].inputs.clone() {
                if let InputFiles::Path(path) = self.inputs[at as usize].files {
                    named.push(self.files.file(path));
                }
            }
        }
        self.files.stat_all(named);
        for &task in &tasks {
            let edges = waits.remove(&task).unwrap_or_default().into_iter().map(Edge::order).collect();
            self.add_edges(task, edges).map_err(|cause| Error::task(self.name(task), cause))?;
        }
        let freed = self.break_cycles(&tasks)?;
        tasks.extend(freed);
        Ok(tasks)
    }

    pub fn edge_end(
        &mut self,
        edge: usize,
        is_start: bool,
        to: Option<TaskIndex>,
    ) -> Result<std::sync::Arc<[TaskIndex]>> {
        let pipeline = self.pipeline.clone();
        let edge = &pipeline.edges[edge];
        let template = if is_start { &edge.from } else { &edge.to };
        let name = match to {
            Some(task) => self.name_for(task, template, None),
            None => Name::new(template, false, |part| self.fill_params(part).into()),
        };
        self.named(&name)
            .map_err(|cause| Error::Invalid(format!("edge from `{}` to `{}`: {cause}", edge.from, edge.to)))
    }

    fn attach_stated_edges(&mut self, first: usize, edges: &[usize]) -> Result<()> {
        for &edge in edges {
            for &to in self.edge_end(edge, false, None)?.iter().filter(|to| to.index() >= first) {
                match self.unknown.iter_mut().find(|unknown| unknown.stand_in == to) {
                    Some(unknown) => unknown.edges.push(edge),
                    None => self.stated_edges.entry(to).or_default().push(edge),
                }
            }
        }
        Ok(())
    }

    pub fn name_for(&self, task: TaskIndex, template: &str, gathered: Option<Item<'_>>) -> Name {
        let (scope, items) = (self.scope(self.family(task), Place::After), [self.item(task), gathered]);
        let is_for_one_item = items.iter().any(Option::is_some) && scope.uses(template, Slot::needs_item);
        Name::new(template, is_for_one_item, |part| {
            scope.fill(part, |slot| self.early_value(slot, items).map(Cow::from)).into()
        })
    }

    /// A template of `inputs` or `deps`, filled in. Only its own wildcards count, not those in values.
    pub fn input_files(
        &mut self,
        task: TaskIndex,
        template: &str,
        gathered: Option<Item<'_>>,
    ) -> Result<InputFiles, String> {
        let (scope, items) = (self.scope(self.family(task), Place::Read), [self.item(task), gathered]);
        if !has_wildcard(template) {
            let text = scope.fill(template, |slot| self.early_value(slot, items).map(Cow::from));
            return match text.is_empty() {
                true => Err(format!("its input `{template}` is an empty path")),
                false => Ok(InputFiles::Path(self.path(&text))),
            };
        }
        let escaped = |slot| self.early_value(slot, items).map(|value| glob::Pattern::escape(value).into());
        let pattern = normal(scope.fill(template, escaped), self.folder());
        compile(&pattern)?;
        Ok(InputFiles::Pattern(self.patterns.insert_full(pattern.into()).0 as u32))
    }

    /// Lists a task's inputs, and gives the tasks that must be done before the rest are known.
    fn resolve_inputs(&mut self, task: TaskIndex) -> Result<Vec<TaskIndex>, String> {
        let pipeline = self.pipeline.clone();
        let (position, first, mut later) = (self.position(task), self.inputs.len(), Vec::new());
        let spec = &pipeline.tasks[position];
        if let Some(items) = self.is_stand_in(task).then(|| each_of(&pipeline, position)).flatten() {
            let scope = self.scope(self.family(task), Place::After);
            for template in spec.after.iter().filter(|template| !scope.uses(template, Slot::needs_item)) {
                self.named(&self.name_for(task, template, None))?;
            }
            return self.writers_of_items(&items, position);
        }
        for (at, template) in read(spec).enumerate() {
            let role = if at < spec.inputs.len() { Role::Listed(at as u32) } else { Role::Dep };
            let add = |workflow: &mut Self, item: Option<Item<'_>>| {
                workflow
                    .input_files(task, template, item)
                    .map(|files| workflow.inputs.push(Input { files, role }))
            };
            match self.gather(task, template, Place::Read)? {
                Gathered::Nothing => add(self, None)?,
                Gathered::Later(mut tasks) => later.append(&mut tasks),
                Gathered::From(gathers) => {
                    let items: Vec<_> =
                        gathers.iter().flat_map(|gather| gather.items(self.item(task))).collect();
                    items.into_iter().try_for_each(|item| add(self, Some(item)))?;
                }
            }
        }
        if let Some(text) = self.unlisted_item(task).or(self.implied_item(task)).map(str::to_owned) {
            let path = self.files.path(&text);
            let file = self.files.file(path);
            // What a task further down edits in place is read as it was before.
            if self.files.declared(file).is_none_or(|output| self.position(output.writer) <= position) {
                self.inputs.push(Input { files: InputFiles::Path(path), role: Role::Item });
            }
        }
        for at in first..self.inputs.len() {
            if let Input { files: InputFiles::Path(path), role: Role::Listed(_) | Role::Dep } =
                self.inputs[at]
            {
                let file = self.files.file(path);
                if self.item(task).and_then(Item::path) != Some(self.files.text(path)) {
                    self.files.mark_named(file);
                }
            }
        }
        self[task].inputs = first as u32..self.inputs.len() as u32;
        Ok(later)
    }

    /// The path that `each` found, if the command is given it though `inputs` leaves it out.
    pub fn unlisted_item(&self, task: TaskIndex) -> Option<&str> {
        let (spec, path) = (self.spec(task), self.item(task)?.path()?);
        let scope = self.scope(self.family(task), Place::Command);
        let is_given = command_texts(spec).any(|text| scope.uses(text, |slot| slot == Slot::Item));
        (is_given && !spec.inputs.iter().any(|input| input == "{item}")).then_some(path)
    }

    /// The path that `match` found, or that was found while running. The command may spell it by its parts.
    fn implied_item(&self, task: TaskIndex) -> Option<&str> {
        let (family, path) = (self.family(task), self.item(task)?.path()?);
        let is_listed = self.spec(task).inputs.iter().any(|input| input == "{item}");
        ((family.has_fields || family.stand_in.is_some()) && !is_listed).then_some(path)
    }

    fn add_edges(&mut self, task: TaskIndex, mut edges: Vec<Edge>) -> Result<(), String> {
        let mut is_incomplete = !edges.is_empty();
        if self.is_stand_in(task) {
            // The writers of its items are as much a part of its meaning as those of an input.
            edges.iter_mut().for_each(|edge| edge.has_file = !self.is_stand_in(edge.from));
        } else {
            is_incomplete |= self.follow_names(task, &mut edges)?;
            self.follow_files(task, &mut edges)?;
        }
        for edge in &mut edges {
            if let Some(unknown) = self.unknown.iter_mut().find(|unknown| unknown.stand_in == edge.from) {
                unknown.watchers.push(task);
                (*edge, is_incomplete) = (Edge::order(edge.from), true);
            }
        }
        self[task].is_incomplete = is_incomplete;
        self.merge_edges(task, edges)
    }

    /// Tells whether some names are not known yet.
    fn follow_names(&mut self, task: TaskIndex, edges: &mut Vec<Edge>) -> Result<bool, String> {
        let stated = |&from: &TaskIndex| Edge { is_stated: true, ..Edge::order(from) };
        let (pipeline, mut is_incomplete) = (self.pipeline.clone(), false);
        for template in &pipeline.tasks[self.position(task)].after {
            let names = match self.gather(task, template, Place::After)? {
                Gathered::Nothing => vec![self.name_for(task, template, None)],
                Gathered::From(gathers) => {
                    let items = gathers.iter().flat_map(|gather| gather.items(self.item(task)));
                    items.map(|item| self.name_for(task, template, Some(item))).collect()
                }
                Gathered::Later(tasks) => {
                    edges.extend(tasks.into_iter().map(Edge::order));
                    is_incomplete = true;
                    continue;
                }
            };
            for name in names {
                edges.extend(self.named(&name)?.iter().map(stated));
            }
        }
        let mut bytes = FxHashMap::<_, f64>::default();
        for edge in self.stated_edges.get(&task).cloned().unwrap_or_default() {
            let starts = self.edge_end(edge, true, Some(task)).map_err(|error| error.to_string())?;
            edges.extend(starts.iter().map(stated));
            for &from in starts.iter().filter(|_| pipeline.edges[edge].bytes > 0.0) {
                *bytes.entry((from, task)).or_default() += pipeline.edges[edge].bytes;
            }
        }
        self.stated_bytes.extend(bytes);
        Ok(is_incomplete)
    }

    fn follow_files(&mut self, task: TaskIndex, edges: &mut Vec<Edge>) -> Result<(), String> {
        let (mut outputs, mut ordered) = (Vec::new(), Vec::new());
        for at in self[task].inputs.clone() {
            let Input { files, role } = self.inputs[at as usize];
            let outline = match files {
                InputFiles::Path(path) => {
                    let file = self.reach(path, &mut outputs);
                    outputs.extend(self.folder_of_edited(task, file)?);
                    let is_folder = self.files.holds_outputs(file) || self.is_folder(file);
                    if is_folder && role != Role::Item {
                        outputs.extend(&self.view(files, Moment::default())?.outputs);
                    } else if is_folder {
                        let below = self.files.downwards(file).into_iter();
                        ordered.extend(below.filter(|&output| self.is_above(output, self.position(task))));
                    }
                    (!self.unknown.is_empty()).then(|| Outline::exact(self.files.name(file)))
                }
                InputFiles::Pattern(pattern) => {
                    let view = self.view(files, Moment::default())?;
                    outputs.extend(&view.outputs);
                    ordered.extend(&view.searched);
                    (!self.unknown.is_empty()).then(|| self.outline(&self.patterns[pattern as usize].clone()))
                }
            };
            edges.extend(outline.iter().flat_map(|outline| self.may_write(outline)).map(Edge::order));
        }
        // Whatever made its item known comes first, even if the command does not read that.
        if let Some(item) = self.item(task) {
            let (sheet, found) =
                (item.table.sheet.as_ref().map(|sheet| sheet.path), item.path().map(str::to_owned));
            if let Some(path) = sheet
                .or(found.map(|text| self.files.path(&text)))
                .filter(|_| self.family(task).stand_in.is_some())
            {
                self.reach(path, &mut ordered);
            }
        }
        for (&output, has_file) in
            outputs.iter().map(|it| (it, true)).chain(ordered.iter().map(|it| (it, false)))
        {
            let Some(declared) = self.files.declared(output) else { continue };
            let writers = self.second_writers.get(&output).into_iter().flatten().chain([&declared.writer]);
            edges.extend(writers.map(|&from| Edge { has_file, ..Edge::order(from) }));
        }
        self[task].reads_own_output = edges.iter().any(|edge| edge.from == task && edge.has_file);
        edges.retain(|edge| edge.from != task || edge.is_stated);
        self.note_temp_inputs(task, outputs);
        Ok(())
    }

    /// Another task's output folder, if `task` edits this input of its own in there. The file then has two writers.
    fn folder_of_edited(&mut self, task: TaskIndex, input: FileId) -> Result<Option<FileId>, String> {
        let is_edited = self.files.declared(input).is_some_and(|output| output.writer == task);
        let outer =
            self.files.parent(input).filter(|_| is_edited).and_then(|parent| self.files.covering(parent));
        let Some((folder, outer)) = outer.filter(|(_, outer)| outer.writer != task) else { return Ok(None) };
        let (path, writer) = (self.files.name(input), self.name(outer.writer));
        let cause = format!("it edits `{path}`, which lies in an output of `{writer}`; write to a new file");
        if self.is_version_2() {
            return Err(cause);
        }
        self.warnings.add("files with two writers", format!("task `{}`: {cause}", self.name(task)));
        Ok(Some(folder))
    }

    fn note_temp_inputs(&mut self, task: TaskIndex, mut outputs: Vec<FileId>) {
        outputs.retain(|&file| self.files.declared(file).is_some_and(|it| it.is_temp && it.writer != task));
        if !outputs.is_empty() {
            outputs.sort_unstable();
            outputs.dedup();
            outputs.iter().for_each(|&file| self.temp_readers.entry(file).or_default().push(task));
            self.temp_inputs.insert(task, outputs);
        }
    }

    /// Adds edges to those that a task has, one for each predecessor.
    fn merge_edges(&mut self, task: TaskIndex, mut edges: Vec<Edge>) -> Result<(), String> {
        let old = std::mem::take(&mut self[task].before);
        edges.extend(&old);
        edges.retain(|edge| self[edge.from].state != State::Expanded);
        edges.sort_unstable_by_key(|edge| edge.from);
        edges.dedup_by(|next, kept| {
            let is_same = next.from == kept.from;
            kept.has_file |= is_same && next.has_file;
            kept.is_stated |= is_same && next.is_stated;
            is_same
        });
        let is_new = |edge: &Edge| old.binary_search_by_key(&edge.from, |old| old.from).is_err();
        if !matches!(self[task].state, State::Unwanted | State::Waiting | State::Ready) {
            // It was let go first because the new tasks depend on it.
            if let Some(edge) = edges.iter().find(|edge| edge.is_firm() && is_new(edge)) {
                self.refuse_cycle(&[task, edge.from])?;
            }
            edges.retain(|edge| !is_new(edge));
        }
        for edge in edges.iter().filter(|edge| is_new(edge)) {
            self[edge.from].after.push(task);
            self.edge_count += 1;
        }
        edges.shrink_to_fit();
        self[task].before = edges;
        if self.edge_count > limits::EDGES { Err(TOO_MANY_EDGES.into()) } else { Ok(()) }
    }
}
