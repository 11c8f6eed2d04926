//! Adding an entry's rows to the table: each task with its name, its needs and its outputs.

use std::sync::Arc;

use ledger::files::{Declared, FileId, Files, Moment, normal};
use ledger::state::record::key;
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;

use crate::error::{Error, Result};
use crate::fill::{Filler, Place, is_optional, without_escapes, written};
use crate::items::{Item, ItemSet, Kind, check_size};
use crate::tasks::{STAND_IN_MARK, Tasks};
use crate::template::Slot;
use crate::{Output, Task, Warnings, check};

pub(super) struct Adder<'a> {
    pub tasks: &'a mut Tasks,
    pub files: &'a mut Files,
    pub warnings: &'a mut Warnings,
}

impl Adder<'_> {
    /// Adds a task for each item, or one if the entry has no `each`.
    pub fn add_tasks(&mut self, position: usize, set: Option<Arc<ItemSet>>) -> Result<()> {
        let pipeline = self.tasks.pipeline.clone();
        let spec = &pipeline.tasks[position];
        let first = self.tasks.len() as u32;
        let count = set.as_ref().map_or(1, |set| set.len());
        if let Some(set) = &set {
            let wrong = |cause| Error::task(&spec.name, cause);
            check_size(count as u128, first.into()).map_err(wrong)?;
            check::fields(self.tasks, position, set).map_err(wrong)?;
            // Entries that divide rows between them may well leave one of them none.
            let shares_outputs = || {
                let mut others = pipeline.tasks.iter().enumerate().filter(|(at, _)| *at != position);
                others.any(|(_, other)| written(other).any(|path| written(spec).any(|own| own == path)))
            };
            if count == 0 && set.kind != Kind::Values && !shares_outputs() {
                self.warnings
                    .add("tasks without items", format!("task `{}`: `each` gives no items", spec.name));
            }
        }
        self.tasks.entries[position].items.clone_from(&set);
        self.tasks.entries[position].tasks = first..first + count as u32;
        let scope = self.tasks.scope(position, Place::Name);
        let is_named_by_item = scope.uses(&spec.name, Slot::needs_item);
        let mut filled_specs = FxHashMap::default();
        for index in 0..count {
            let own = set.as_deref().map(|set| Item { set, index });
            let filler = Filler { scope, own, ..Filler::of_params(&pipeline) };
            let mut name = filler.fill(&spec.name);
            if let Some(item) = own
                && !is_named_by_item
            {
                name = format!("{name}[{}]", item.row().label()).into();
            }
            let task = self.push_task(position, &name)?;
            let wrong = |cause| Error::task(&name, cause);
            self.fill_needs(task, spec, filler, &mut filled_specs).map_err(wrong)?;
            let filler = Filler { scope: self.tasks.scope(position, Place::Written), ..filler };
            self.add_outputs(task, spec, filler).map_err(wrong)?;
        }
        Ok(())
    }

    pub fn push_task(&mut self, position: usize, name: &str) -> Result<TaskIndex> {
        let task = TaskIndex::new(self.tasks.len());
        let (earlier, is_new) = self.tasks.names.insert_full(name.into());
        if !is_new {
            let cause = self.why_named_alike(TaskIndex::new(earlier), position);
            // The entry must stay in step with the tasks, in case the run goes on to its end.
            self.tasks.entries[position].tasks.end = task.index() as u32;
            return Err(Error::task(name.trim_start_matches(STAND_IN_MARK), cause));
        }
        self.tasks.rows.push(Task {
            entry: position as u32,
            key: key(name),
            outputs: 0..0,
            inputs: 0..0,
            before: Vec::new(),
            after: Vec::new(),
            reads_own_output: false,
            is_incomplete: false,
            ready_since: Moment::default(),
        });
        Ok(task)
    }

    /// Why the next task of the entry at `position` has the name of an earlier one.
    fn why_named_alike(&self, earlier: TaskIndex, position: usize) -> String {
        let entry = &self.tasks.entries[position];
        let next = entry
            .items
            .as_deref()
            .map(|set| Item { set, index: self.tasks.len() - entry.tasks.start as usize });
        match self.tasks.item(earlier).zip(next) {
            Some((a, b)) if entry.has_fields && self.tasks.position(earlier) == position => format!(
                "{} and {} both give this name; use fields in it that tell them apart",
                a.row().place(),
                b.row().place()
            ),
            Some((a, b)) if a.label() != b.label() => {
                format!("items `{}` and `{}` both give this name; use {{item}} in it", a.label(), b.label())
            }
            _ => "two tasks have this name".into(),
        }
    }

    /// `known` has the entry as it was filled in for earlier tasks, by the values that went into it.
    fn fill_needs(
        &mut self,
        task: TaskIndex,
        spec: &TaskSpec,
        filler: Filler<'_>,
        known: &mut FxHashMap<Vec<String>, Arc<TaskSpec>>,
    ) -> Result<(), String> {
        let needs = &spec.extras().open_needs;
        if needs.is_empty() {
            return Ok(());
        }
        let values = Vec::from_iter(needs.iter().map(|open| filler.fill(&open.template).into_owned()));
        if !known.contains_key(&values) {
            let mut filled = spec.clone();
            // A long list of items is not to be copied for each task. That it has an `each` is all that is asked.
            if let Some(items) = &mut filled.extras_mut().items {
                *items = pipeline::Source::Tables(Vec::new()).into();
            }
            for (open, value) in needs.iter().zip(&values) {
                let place = filler.own.map(|item| format!(", in {}", item.row().place())).unwrap_or_default();
                filled.fill_need(open, value).map_err(|cause| cause + &place)?;
            }
            check::resources(&self.tasks.pipeline, &filled)?;
            known.insert(values.clone(), filled.into());
        }
        self.tasks.filled_specs.insert(task, known[&values].clone());
        Ok(())
    }

    fn add_outputs(&mut self, task: TaskIndex, spec: &TaskSpec, filler: Filler<'_>) -> Result<(), String> {
        let first = self.tasks.outputs.len();
        let temps = spec.outputs.len()..spec.outputs.len() + spec.extras().temp.len();
        for (position, template) in written(spec).enumerate() {
            let is_optional = is_optional(spec, template);
            let template = without_escapes(template);
            if !filler.gives_path(&template, is_optional)? {
                continue;
            }
            let text = filler.fill(&template);
            if text.is_empty() {
                return Err(format!("its output `{template}` is an empty path"));
            }
            let is_folder = text.ends_with('/');
            let path = self.files.path(&normal(text, self.tasks.folder()));
            if is_folder {
                self.files.lead_through_link(path);
            }
            let file = self.files.file(path);
            let outputs = &mut self.tasks.outputs;
            let known = self
                .files
                .declared(file)
                .and_then(|_| outputs[first..].iter().position(|it| it.path == path));
            let at = known.map_or(outputs.len(), |known| first + known);
            if known.is_none() {
                let is_listed = position < temps.start;
                outputs.push(Output {
                    path,
                    is_listed,
                    is_implied: is_listed && position >= temps.start - spec.extras().implied_outputs,
                    is_temp: false,
                    is_kept: false,
                    is_optional,
                    is_folder,
                });
            }
            outputs[at].is_temp |= temps.contains(&position);
            outputs[at].is_kept |= position >= temps.end;
            self.declare(task, file, self.tasks.outputs[at])?;
        }
        self.tasks[task].outputs = first as u32..self.tasks.outputs.len() as u32;
        Ok(())
    }

    fn declare(&mut self, task: TaskIndex, file: FileId, output: Output) -> Result<(), String> {
        let Output { path, is_temp, is_kept, is_folder, .. } = output;
        if is_temp && is_kept {
            return Err(format!("`{}` is in both `temp` and `keep`", self.files.text(path)));
        }
        if let Some(other) = self.files.declared(file).filter(|other| other.writer != task) {
            let in_sheet =
                |task| self.tasks.item(task).filter(|item| matches!(item.set.kind, Kind::Sheet(_)));
            let rows = in_sheet(other.writer).zip(in_sheet(task));
            let rows = rows
                .map(|(a, b)| format!(" ({} and {})", a.row().place(), b.row().place()))
                .unwrap_or_default();
            let writer = self.tasks.name(other.writer);
            return Err(format!(
                "its output `{}` is also written by `{writer}`{rows}",
                self.files.text(path)
            ));
        }
        if let Some(own) = self.tasks.origin.file.map(|own| self.files.file(own))
            && self.files.upwards(own).skip(1).any(|folder| folder == file)
        {
            let text = self.files.text(path);
            return Err(format!("its output `{text}` holds the pipeline file; write to a folder of its own"));
        }
        self.files.declare(file, Declared { writer: task, path, is_temp, is_kept, is_folder });
        Ok(())
    }

    pub fn declare_again(&mut self, task: TaskIndex) -> Result<(), String> {
        for output in self.tasks.outputs(task).to_vec() {
            let file = self.files.file(output.path);
            if self.files.declared(file).is_none() {
                self.declare(task, file, output)?;
            }
        }
        Ok(())
    }
}
