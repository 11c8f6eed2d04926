//! Fan-out: one task for each item of an entry, or a stand-in until its items are known.

mod add;

use std::borrow::Cow;
use std::sync::Arc;

use ledger::files::{has_wildcard, normal};
use pipeline::Items;
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;

use self::add::Adder;
use crate::error::{Error, Result};
use crate::fill::{Filler, Place, gathering, read, written};
use crate::items::{ItemSet, Kind, OnDisk, has_fields};
use crate::outline::Outline;
use crate::tasks::{Entry, STAND_IN_MARK, Tasks, Unknown};
use crate::template::{Scope, Slot};
use crate::{Workflow, check};

/// What an `each` finds on disk may be made by an entry further down. That shows only once all
/// are fanned out, and then they are fanned out again with that knowledge.
pub(crate) fn all(workflow: &mut Workflow) -> Result<()> {
    let pipeline = workflow.pipeline.clone();
    let mut deferred = FxHashSet::default();
    loop {
        let mut expander = Expander::new(workflow);
        let mut failures = FxHashMap::default();
        for position in 0..pipeline.tasks.len() {
            if let Some(cause) = expander.expand(position, deferred.contains(&position))? {
                failures.insert(position, cause);
            }
        }
        let known = (deferred.len(), expander.workflow.sets.products.len());
        let mut waits = Vec::new();
        for (position, spec) in pipeline.tasks.iter().enumerate() {
            let Some(items) = spec.each() else { continue };
            let wrong = |cause| Error::task(&spec.name, cause);
            let writers = expander.workflow.loader().writers(items, position).map_err(wrong)?;
            let is_known = expander.workflow.entries[position].items.is_some();
            if is_known && !writers.is_empty() {
                deferred.insert(position);
            } else if is_known {
                expander.note_products(position, items).map_err(wrong)?;
            } else {
                waits.push((position, writers));
            }
        }
        if known == (deferred.len(), workflow.sets.products.len()) {
            let mut hopeless = never_known(workflow, waits).into_iter();
            return match hopeless.find_map(|position| failures.remove_entry(&position)) {
                Some((position, cause)) => Err(Error::task(&pipeline.tasks[position].name, cause)),
                None => Ok(()),
            };
        }
        let first_try = workflow.start_over(pipeline.clone());
        workflow.sets.products = first_try.sets.products;
    }
}

/// The entries whose items no task will make, since they wait for nothing or only for each other.
/// `waits` has the position of each that is not known, with the tasks that may write its source.
fn never_known(tasks: &Tasks, mut waits: Vec<(usize, Vec<TaskIndex>)>) -> Vec<usize> {
    loop {
        let positions = Vec::from_iter(waits.iter().map(|(position, _)| *position));
        waits
            .retain(|(_, writers)| writers.iter().all(|&writer| positions.contains(&tasks.position(writer))));
        if waits.len() == positions.len() {
            return positions;
        }
    }
}

/// Finds the items of entries.
pub(crate) struct Expander<'a> {
    workflow: &'a mut Workflow,
}

impl<'a> Expander<'a> {
    pub fn new(workflow: &'a mut Workflow) -> Self {
        Self { workflow }
    }

    fn adder(&mut self) -> Adder<'_> {
        let Workflow { table, files, warnings, .. } = self.workflow;
        Adder { tasks: table, files, warnings }
    }

    /// Adds the next entry. If its items cannot be found, gives the cause: a task below may yet make them.
    fn expand(&mut self, position: usize, is_deferred: bool) -> Result<Option<String>> {
        let pipeline = self.workflow.pipeline.clone();
        let spec = &pipeline.tasks[position];
        let wrong = |cause| Error::task(&spec.name, cause);
        let scope = Scope { fields: self.workflow.has_fields, ..Scope::default() };
        self.workflow.entries.push(Entry {
            has_fields: spec.each().is_some_and(|items| has_fields(&pipeline, items)),
            reads_fields: scope.fields
                && gathering(spec).any(|(text, _)| scope.fields(text).next().is_some()),
            ..Entry::default()
        });
        let sources =
            spec.each().map(|items| self.workflow.loader().on_disk(items)).transpose().map_err(wrong)?;
        check::entry(&self.workflow.table, position, &mut self.workflow.warnings).map_err(wrong)?;
        let Some((items, sources)) = spec.each().zip(sources) else {
            return self.adder().add_tasks(position, None).map(|()| None);
        };
        if is_deferred || !self.workflow.loader().writers(items, position).map_err(wrong)?.is_empty() {
            return self.add_stand_in(position, items, &sources).map(|()| None);
        }
        let cause = match (self.find_items(position, items), sources.first()) {
            (Ok(set), Some(OnDisk::Pattern(pattern)))
                if set.unfiltered.is_empty() && items.filter.is_empty() =>
            {
                self.nothing_found(pattern)
            }
            (Ok(set), _) => return self.adder().add_tasks(position, Some(set)).map(|()| None),
            (Err(cause), Some(_)) => cause,
            (Err(cause), None) => return Err(wrong(cause)),
        };
        self.workflow.sets.forget();
        self.add_stand_in(position, items, &sources)?;
        Ok(Some(cause))
    }

    fn nothing_found(&mut self, pattern: &str) -> String {
        let files = &mut self.workflow.files;
        let mut cause = format!("`each` finds no file like `{pattern}` in {}", files.top().display());
        if let Some(path) = files.matches(pattern, files.now()).unwrap_or_default().paths.first() {
            cause += &format!(", but for those such as `{path}` that no task above it makes now");
        }
        cause
    }

    /// An entry's items as the disk has them now, without any that its own tasks would write.
    fn find_items(&mut self, position: usize, items: &Items) -> Result<Arc<ItemSet>, String> {
        let set = self.workflow.loader().load(items, position)?;
        if !set.are_paths() {
            return Ok(set);
        }
        let mut disk = self.workflow.disk();
        let pipeline = &*disk.tasks.pipeline;
        let filler =
            Filler { scope: disk.tasks.scope(position, Place::Written), ..Filler::of_params(pipeline) };
        let mut own = FxHashSet::default();
        for item in set.iter() {
            for output in written(&pipeline.tasks[position]) {
                let path = disk.path(&Filler { own: Some(item), ..filler }.fill(output));
                let output = disk.files.file(path);
                if output != disk.files.find(item.label()) {
                    own.insert(output);
                }
            }
        }
        let rows = set.rows.filter(|row| !own.contains(&disk.files.find(row.first_label())));
        if rows.len() == set.len() {
            return Ok(set);
        }
        ItemSet::new(rows, set.unfiltered.clone(), &[], set.kind).map(Arc::new)
    }

    /// Notes the items of an entry that turn out to be made by an entry below it.
    fn note_products(&mut self, position: usize, items: &Items) -> Result<(), String> {
        let mut loader = self.workflow.loader();
        let tasks = loader.disk.tasks;
        let sources = loader.on_disk(items)?;
        let (Some(OnDisk::Pattern(pattern)), Some(set)) = (sources.first(), &tasks.entries[position].items)
        else {
            return Ok(());
        };
        if set.kind != Kind::Paths {
            return Ok(());
        }
        for path in set.rows.rows().map(|row| row.first_label()) {
            let file = loader.disk.files.find(path);
            let maker = loader.disk.files.covering(file).map(|(_, output)| tasks.position(output.writer));
            if let Some(maker) = maker.filter(|&maker| maker >= position)
                && loader.is_no_item(path, position, pattern)
            {
                loader.sets.products.insert(file, maker);
            }
        }
        Ok(())
    }

    fn add_stand_in(&mut self, position: usize, items: &Items, sources: &[OnDisk]) -> Result<()> {
        let pipeline = self.workflow.pipeline.clone();
        let spec = &pipeline.tasks[position];
        let wrong = |cause| Error::task(&spec.name, cause);
        let stand_in = self.adder().push_task(position, &format!("{STAND_IN_MARK}{}", spec.name))?;
        self.workflow.entries[position].stand_in = Some(stand_in);
        if let Some(set) = self.workflow.loader().fields_of_match(items).map_err(wrong)? {
            check::fields(self.workflow, position, &set).map_err(wrong)?;
        }
        let any_item = match sources {
            [OnDisk::Pattern(pattern)] if items.by.is_empty() && items.joins.is_empty() => pattern.as_str(),
            _ => "*",
        };
        let mut disk = self.workflow.disk();
        let tasks = disk.tasks;
        let widened = |template: &str, place| {
            let filler = tasks.filler(stand_in, place);
            let any = |slot| if slot == Slot::Item { any_item } else { "*" };
            let filled =
                filler.scope.fill(template, |slot| Some(Cow::from(filler.value(slot).unwrap_or(any(slot)))));
            normal(filled, tasks.folder()).into_owned()
        };
        let writes = written(spec).map(|text| disk.outline(&widened(text, Place::Written))).collect();
        let mut reads = Vec::from_iter(read(spec).map(|text| disk.outline(&widened(text, Place::Read))));
        reads.extend(sources.iter().map(|source| disk.outline(source.text())));
        let mut name = widened(&spec.name, Place::Name);
        if !has_wildcard(&name) {
            name.push('*');
        }
        let name = Outline::of_pattern(&name);
        self.workflow.unknown.push(Unknown {
            stand_in,
            name,
            reads,
            writes,
            watchers: Vec::new(),
            edges: Vec::new(),
        });
        Ok(())
    }

    /// Adds a stand-in's tasks, and gives what waited for them. With `is_preview`, it stays if the disk has no items.
    pub fn replace(&mut self, stand_in: TaskIndex, is_preview: bool) -> Result<Option<Unknown>> {
        let pipeline = self.workflow.pipeline.clone();
        let position = self.workflow.position(stand_in);
        let at = self.workflow.unknown.iter().position(|unknown| unknown.stand_in == stand_in);
        let Some((at, items)) = at.zip(pipeline.tasks[position].each()) else { return Ok(None) };
        let set = self.find_items(position, items);
        if is_preview && !set.as_ref().is_ok_and(|set| set.len() > 0) {
            self.workflow.sets.forget();
            return Ok(None);
        }
        let set = set.map_err(|cause| Error::task(self.workflow.name(stand_in), cause))?;
        let unknown = self.workflow.unknown.remove(at);
        self.workflow.has_old_items |= is_preview;
        self.adder().add_tasks(position, Some(set))?;
        Ok(Some(unknown))
    }

    pub fn declare_again(&mut self, task: TaskIndex) -> Result<(), String> {
        self.adder().declare_again(task)
    }
}
