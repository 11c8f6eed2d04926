//! Fan-out: one task per item, with its name and outputs.

use std::borrow::Cow;
use std::sync::Arc;

use pipeline::{Items, TaskSpec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{read, without_escapes, written};
use super::items::{Item, ItemSet, Table, check_size};
use super::names::STAND_IN_MARK;
use super::outline::Outline;
use super::sources::{OnDisk, each_of, has_fields};
use super::{Family, Output, Place, Slot, State, Task, TaskIndex, Unknown, Workflow};
use crate::error::{Error, Result};
use ledger::files::{Declared, FileId, Moment, has_wildcard, normal};
use ledger::state::record::key;

impl Workflow {
    /// What an `each` finds on disk may be made by an entry further down. That shows only once all
    /// are fanned out, and then they are fanned out again with that knowledge.
    pub fn expand_all(mut self) -> Result<Self> {
        let (pipeline, mut deferred) = (self.pipeline.clone(), FxHashSet::default());
        loop {
            let mut failures = FxHashMap::default();
            for (position, spec) in pipeline.tasks.iter().enumerate() {
                failures.extend(
                    self.expand(position, spec, deferred.contains(&position))?.map(|why| (position, why)),
                );
            }
            let known = (deferred.len(), self.lookups.products.len());
            let mut first_failure = None;
            for position in (0..pipeline.tasks.len()).filter(|&at| super::fans_out(&pipeline.tasks[at])) {
                let wrong = |cause| Error::task(&pipeline.tasks[position].name, cause);
                let Some(items) = each_of(&pipeline, position) else { continue };
                let is_written = !self.writers_of_items(&items, position).map_err(wrong)?.is_empty();
                match (is_written, self.families[position].items.is_some()) {
                    (true, true) => _ = deferred.insert(position),
                    (false, true) => self.note_products(position, &items).map_err(wrong)?,
                    (false, false) => first_failure = first_failure.or(failures.remove(&position).map(wrong)),
                    (true, false) => {}
                }
            }
            if known == (deferred.len(), self.lookups.products.len()) {
                return first_failure.map_or(Ok(self), Err);
            }
            let products = std::mem::take(&mut self.lookups.products);
            self.files.forget_declarations();
            self = Self::empty(self.pipeline, self.files, self.origin);
            self.lookups.products = products;
        }
    }

    /// Adds an entry's family. If its items cannot be found, gives the cause: a task below may yet make them.
    fn expand(&mut self, position: usize, spec: &TaskSpec, is_deferred: bool) -> Result<Option<String>> {
        let (pipeline, wrong) = (self.pipeline.clone(), |cause| Error::task(&spec.name, cause));
        let each = each_of(&pipeline, position);
        let has_fields =
            self.origin.map.unwrap_or(each.as_ref().is_some_and(|items| has_fields(&pipeline, items)));
        let family = Family { spec: position as u32, has_fields, items: None, tasks: 0..0, stand_in: None };
        self.check_spec(&family, spec).map_err(wrong)?;
        self.families.push(family);
        let Some(items) = each else { return self.add_tasks(position, None).map(|()| None) };
        if is_deferred || !self.writers_of_items(&items, position).map_err(wrong)?.is_empty() {
            return self.add_stand_in(position, &items).map(|()| None);
        }
        let on_disk = self.on_disk(&items).map_err(wrong)?;
        match (self.find_items(position, &items), on_disk) {
            (Ok(set), Some(OnDisk::Pattern(pattern))) if set.rows.len() == 0 && items.filter.is_empty() => {
                let cause = self.nothing_found(&pattern);
                self.add_stand_in(position, &items).map(|()| Some(cause))
            }
            (Ok(set), _) => self.add_tasks(position, Some(set)).map(|()| None),
            (Err(cause), Some(_)) => self.add_stand_in(position, &items).map(|()| Some(cause)),
            (Err(cause), None) => Err(wrong(cause)),
        }
    }

    fn nothing_found(&mut self, pattern: &str) -> String {
        let products = self.files.matches(pattern, self.files.now()).unwrap_or_default().paths;
        let but = products
            .first()
            .map(|path| format!(", but for those such as `{path}` that no task above it makes now"));
        format!(
            "`each` finds no file like `{pattern}` in {}{}",
            self.folder().display(),
            but.unwrap_or_default()
        )
    }

    /// A family's items as the disk has them now, without any that its own tasks would write.
    fn find_items(&mut self, family: usize, items: &Items) -> Result<ItemSet, String> {
        let set = self.load(items, family)?;
        if !set.items.are_paths {
            return Ok(set);
        }
        let (pipeline, scope) = (self.pipeline.clone(), self.scope(&self.families[family], Place::Written));
        let mut own = FxHashSet::default();
        for (item, output) in
            set.items.items().flat_map(|it| written(&pipeline.tasks[family]).map(move |o| (it, o)))
        {
            let output = scope.fill(output, |slot| self.early_value(slot, [Some(item), None]).map(Cow::from));
            let (path, found) = (self.path(&output), self.files.find(item.label()));
            own.extend(Some(self.files.file(path)).filter(|&output| output != found));
        }
        Ok(ItemSet::whole(Arc::new(set.items.retain(|item| !own.contains(&self.files.find(item.label()))))))
    }

    /// Notes the items of a family that turn out to be made by an entry below it.
    fn note_products(&mut self, position: usize, items: &Items) -> Result<(), String> {
        let (Some(OnDisk::Pattern(pattern)), Some(set)) =
            (self.on_disk(items)?, self.families[position].items.clone())
        else {
            return Ok(());
        };
        for path in set.rows.items().filter_map(Item::path) {
            let file = self.files.find(path);
            let maker = self.files.covering(file).map(|(_, output)| self.position(output.writer));
            if let Some(maker) = maker.filter(|&maker| maker >= position)
                && self.is_no_item(path, position, &pattern)
            {
                self.lookups.products.insert(file, maker);
            }
        }
        Ok(())
    }

    fn add_stand_in(&mut self, family: usize, items: &Items) -> Result<()> {
        let pipeline = self.pipeline.clone();
        let spec = &pipeline.tasks[family];
        let stand_in = self.push_task(family, &format!("{STAND_IN_MARK}{}", spec.name))?;
        self.families[family].stand_in = Some(stand_in);
        let wrong = |cause| Error::task(&spec.name, cause);
        if let Some(set) = self.fields_of_match(items).map_err(wrong)? {
            self.check_fields(&self.families[family], &set.items).map_err(wrong)?;
        }
        let source = self.on_disk(items).map_err(wrong)?;
        let (source, item) = match &source {
            Some(OnDisk::Pattern(pattern)) if items.by.is_empty() => (pattern.as_str(), pattern.as_str()),
            Some(OnDisk::Pattern(path) | OnDisk::Sheet(path)) => (path.as_str(), "*"),
            None => ("*", "*"),
        };
        let widened = |workflow: &Self, template: &str, place| -> String {
            let value = |slot| {
                workflow.early_value(slot, [None; 2]).or(Some(if slot == Slot::Item { item } else { "*" }))
            };
            let filled = workflow
                .scope(&workflow.families[family], place)
                .fill(template, |slot| value(slot).map(Cow::from));
            normal(filled, workflow.folder()).into()
        };
        let mut outlines = |templates: Vec<&String>, place| -> Vec<Outline> {
            let patterns: Vec<_> =
                templates.into_iter().map(|template| widened(self, template, place)).collect();
            patterns.iter().map(|pattern| self.outline(pattern)).collect()
        };
        let (mut reads, writes) =
            (outlines(read(spec).collect(), Place::Read), outlines(written(spec).collect(), Place::Written));
        reads.push(self.outline(source));
        let mut name = widened(self, &spec.name, Place::Name);
        name.extend((!has_wildcard(&name)).then_some('*'));
        let (name, watchers, edges) = (Outline::of_pattern(&name), Vec::new(), Vec::new());
        self.unknown.push(Unknown { stand_in, name, reads, writes, watchers, edges });
        Ok(())
    }

    /// Puts tasks in place of a stand-in, and gives those whose predecessors are new. With
    /// `is_preview`, the disk has the last known items, and if it has none the stand-in stays.
    pub fn expand_stand_in(
        &mut self,
        stand_in: TaskIndex,
        is_preview: bool,
    ) -> Result<Option<Vec<TaskIndex>>> {
        let (pipeline, family) = (self.pipeline.clone(), self.position(stand_in));
        let Some(at) = self.unknown.iter().position(|unknown| unknown.stand_in == stand_in) else {
            return Ok(None);
        };
        let Some(items) = each_of(&pipeline, family) else { return Ok(None) };
        let set = match self.find_items(family, &items) {
            Ok(set) if is_preview && set.items.len() == 0 => return Ok(None),
            Err(_) if is_preview => return Ok(None),
            set => set.map_err(|cause| Error::task(self.name(stand_in), cause))?,
        };
        let (unknown, first) = (self.unknown.remove(at), self.len());
        self[stand_in].state = State::Expanded;
        self.add_tasks(family, Some(set))?;
        self.link_later(first, unknown.watchers, &unknown.edges).map(Some)
    }

    /// Adds items to the first entry, and gives their tasks.
    pub fn feed(&mut self, table: Table) -> Result<Vec<TaskIndex>> {
        let (has_fields, first) = (self.families[0].has_fields, self.len());
        self.families.push(Family { spec: 0, has_fields, items: None, tasks: 0..0, stand_in: None });
        self.add_tasks(self.families.len() - 1, Some(ItemSet::whole(Arc::new(table))))?;
        self.link_later(first, Vec::new(), &[])
    }

    fn add_tasks(&mut self, family: usize, set: Option<ItemSet>) -> Result<()> {
        let pipeline = self.pipeline.clone();
        let spec = &pipeline.tasks[self.families[family].spec as usize];
        let (set, first) = (set.map(Arc::new), self.len() as u32);
        let count = set.as_ref().map_or(1, |set| set.items.len());
        if let Some(set) = &set {
            // The first family of `map` is empty, and has no fields yet.
            let has_fields = count > 0 || !self.is_map();
            (check_size(count as u128, first.into()))
                .and_then(|()| {
                    if has_fields { self.check_fields(&self.families[family], &set.items) } else { Ok(()) }
                })
                .map_err(|cause| Error::task(&spec.name, cause))?;
            if count == 0 && (self.families[family].has_fields && !self.is_map() || set.items.are_paths) {
                self.warnings
                    .add("tasks without items", format!("task `{}`: `each` gives no items", spec.name));
            }
        }
        (self.families[family].items, self.families[family].tasks) =
            (set.clone(), first..first + count as u32);
        let scope = self.scope(&self.families[family], Place::Name);
        let is_named_by_item = scope.uses(&spec.name, Slot::needs_item);
        for row in 0..count {
            let item = set.as_ref().map(|set| Item { table: &set.items, row });
            let name = scope.fill(&spec.name, |slot| self.early_value(slot, [item, None]).map(Cow::from));
            let name = match item {
                Some(item) if self.origin.map.is_some() => self.unused_name(item.label()).into(),
                Some(item) if !is_named_by_item => format!("{name}[{}]", item.label()).into(),
                _ => name,
            };
            let task = self.push_task(family, &name)?;
            self.add_outputs(task, spec).map_err(|cause| Error::task(&name, cause))?;
        }
        Ok(())
    }

    fn push_task(&mut self, family: usize, name: &str) -> Result<TaskIndex> {
        let task = TaskIndex::new(self.len());
        let (position, is_new) = self.names.insert_full(name.into());
        self.tasks.push(Task {
            family: family as u32,
            key: key(name) ^ self.origin.salt,
            outputs: 0..0,
            inputs: 0..0,
            before: Vec::new(),
            after: Vec::new(),
            reads_own_output: false,
            is_incomplete: false,
            state: State::Unwanted,
            unmet: 0,
            ready_since: Moment::default(),
            reason: None,
            planned: None,
        });
        if is_new {
            return Ok(task);
        }
        let earlier = TaskIndex::new(position);
        let cause = match (self.item(earlier), self.item(task)) {
            (Some(a), Some(b)) if !b.table.fields.is_empty() && self[earlier].family == self[task].family => {
                format!(
                    "{} and {} both give this name; use fields in it that tell them apart",
                    a.place(),
                    b.place()
                )
            }
            (Some(a), Some(b)) if a.label() != b.label() => {
                format!("items `{}` and `{}` both give this name; use {{item}} in it", a.label(), b.label())
            }
            _ => "two tasks have this name".into(),
        };
        // The names must stay in step with the tasks, in case the run goes on to its end.
        self.tasks.pop();
        self.families[family].tasks.end = task.index() as u32;
        Err(Error::task(name.trim_start_matches(STAND_IN_MARK), cause))
    }

    fn add_outputs(&mut self, task: TaskIndex, spec: &TaskSpec) -> Result<(), String> {
        let (first, temps) =
            (self.outputs.len(), spec.outputs.len()..spec.outputs.len() + spec.extras().temp.len());
        for (position, template) in written(spec).enumerate() {
            let template = match has_wildcard(template) {
                true => without_escapes(template).unwrap_or_default().into(),
                false => Cow::from(template),
            };
            let text = self.fill(task, &template, Place::Written);
            if text.is_empty() {
                return Err(format!("its output `{template}` is an empty path"));
            }
            let (path, is_folder) = (self.path(&text), text.ends_with('/'));
            let file = self.files.file(path);
            // Version 1 lists a file twice if it is spelt in two ways.
            let is_listed = position < temps.start;
            let is_same = |output: &Output| output.path == path;
            let known =
                self.files.declared(file).and_then(|_| self.outputs[first..].iter().position(is_same));
            let at = first + known.unwrap_or(self.outputs.len() - first);
            if known.is_none() {
                self.outputs.push(Output { path, is_listed, is_temp: false, is_kept: false, is_folder });
            }
            self.outputs[at].is_temp |= temps.contains(&position);
            self.outputs[at].is_kept |= position >= temps.end;
            self.declare(task, file, self.outputs[at])?;
        }
        self[task].outputs = first as u32..self.outputs.len() as u32;
        Ok(())
    }

    fn declare(&mut self, task: TaskIndex, file: FileId, output: Output) -> Result<(), String> {
        let Output { path, is_temp, is_kept, is_folder, .. } = output;
        if is_temp && is_kept {
            return Err(format!("`{}` is in both `temp` and `keep`", self.files.text(path)));
        }
        if let Some(other) = self.files.declared(file).filter(|other| other.writer != task) {
            let place = |task| self.item(task).filter(|item| item.table.sheet.is_some()).map(Item::place);
            let rows = place(other.writer).zip(place(task)).map(|(a, b)| format!(" ({a} and {b})"));
            let (text, writer) = (self.files.text(path), self.name(other.writer));
            let cause =
                format!("its output `{text}` is also written by `{writer}`{}", rows.unwrap_or_default());
            if self.is_version_2() || other.path == path {
                return Err(cause);
            }
            let warning =
                format!("task `{}`: {cause}, as `{}`", self.name(task), self.files.text(other.path));
            self.warnings.add("files with two writers", warning);
            self.second_writers.entry(file).or_default().push(task);
            return Ok(());
        }
        if let Some(own) = self.origin.file.filter(|_| self.is_version_2()).map(|own| self.files.file(own))
            && self.files.upwards(own).skip(1).any(|folder| folder == file)
        {
            return Err(format!(
                "its output `{}` holds the pipeline file; write to a folder of its own",
                self.files.text(path)
            ));
        }
        self.files.declare(file, Declared { writer: task, path, is_temp, is_kept, is_folder });
        Ok(())
    }

    /// Declares a task's outputs where their paths lead now, which a new link may have changed.
    pub fn declare_again(&mut self, task: TaskIndex) -> Result<(), String> {
        for output in self.outputs(task).to_vec() {
            let file = self.files.file(output.path);
            if self.files.declared(file).is_none() {
                self.declare(task, file, output)?;
            }
        }
        Ok(())
    }

    /// The tasks that stand for items which are not known yet.
    pub fn stand_ins(&self) -> Vec<TaskIndex> {
        self.unknown.iter().map(|unknown| unknown.stand_in).collect()
    }

    /// Whether a task whose items are not known yet may read a file.
    pub fn may_yet_be_read(&self, file: FileId) -> bool {
        let mut reads = self.unknown.iter().flat_map(|unknown| &unknown.reads).peekable();
        reads.peek().is_some() && reads.any(|read| read.may_touch(&Outline::exact(self.files.name(file))))
    }
}
