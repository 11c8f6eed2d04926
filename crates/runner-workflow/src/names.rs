//! The tasks that a name stands for, in `after`, `edges` and targets.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::outline::Outline;
use super::{TaskIndex, Workflow, fans_out, suggestion};
use ledger::files::{FileId, NameIndex};

/// Sets a stand-in's name apart from those of real tasks.
pub const STAND_IN_MARK: char = '\0';

/// Indexes that most pipelines never need, each built on first use.
#[derive(Debug, Default)]
pub struct Lookups {
    /// Positions of entries, by name and by type.
    entries: Option<FxHashMap<String, Vec<usize>>>,
    /// The tasks' names, until more are added.
    names: Option<NameIndex>,
    /// What names of several tasks stand for, until more are added.
    groups: FxHashMap<String, Arc<[TaskIndex]>>,
    /// Files that a pattern found, each with the position of the entry further down that makes it.
    pub products: FxHashMap<FileId, usize>,
    /// How often `map` has met each item again.
    repeats: FxHashMap<String, usize>,
}

impl Lookups {
    pub fn tasks_added(&mut self) {
        self.names = None;
        self.groups.clear();
    }
}

/// A name as it was filled in.
pub struct Name {
    pub text: String,
    /// If its template has a `*`: as a pattern in which all else is plain text.
    pub pattern: Option<String>,
    /// Whether an item went into it, so that it cannot mean a whole entry.
    pub is_for_one_item: bool,
}

impl Name {
    pub fn new(template: &str, is_for_one_item: bool, fill: impl Fn(&str) -> String) -> Self {
        let literal = |part| glob::Pattern::escape(&fill(part));
        let pattern =
            template.contains('*').then(|| Vec::from_iter(template.split('*').map(literal)).join("*"));
        Self { text: fill(template), pattern, is_for_one_item }
    }
}

impl Workflow {
    /// One task, every item of an entry, a type, or a pattern. A stand-in counts if its tasks may.
    pub fn named(&mut self, name: &Name) -> Result<Arc<[TaskIndex]>, String> {
        if let Some(task) = self.names.get_index_of(&*name.text) {
            return Ok([TaskIndex::new(task)].into());
        }
        if let Some(group) = self.lookups.groups.get(&name.text).filter(|_| !name.is_for_one_item) {
            return Ok(group.clone());
        }
        let group = match self.whole_entries(&name.text).filter(|_| !name.is_for_one_item) {
            Some(group) => group,
            None => Some(self.fitting(name)?).filter(|tasks| !tasks.is_empty()).ok_or_else(|| {
                let entries = self.pipeline.tasks.iter().map(|spec| &*spec.name);
                let known = entries.chain(self.tasks().map(|task| self.name(task)));
                format!("there is no task `{}`{}", name.text, suggestion(&name.text, known))
            })?,
        };
        let group = Arc::<[_]>::from(group);
        self.lookups.groups.extend((!name.is_for_one_item).then(|| (name.text.clone(), group.clone())));
        Ok(group)
    }

    fn whole_entries(&mut self, name: &str) -> Option<Vec<TaskIndex>> {
        let entries = self.lookups.entries.get_or_insert_with(|| {
            let mut entries = FxHashMap::<_, Vec<_>>::default();
            for (position, spec) in self.pipeline.tasks.iter().enumerate() {
                for key in fans_out(spec).then_some(&spec.name).into_iter().chain(&spec.task_type) {
                    entries.entry(key.clone()).or_default().push(position);
                }
            }
            entries
        });
        let positions = entries.get(name.strip_suffix("[{item}]").unwrap_or(name))?.clone();
        Some(positions.into_iter().flat_map(|position| self.members(&self.families[position])).collect())
    }

    fn fitting(&mut self, name: &Name) -> Result<Vec<TaskIndex>, String> {
        let outline = name.pattern.as_deref().map_or_else(|| Outline::exact(&name.text), Outline::of_pattern);
        let unknown = self.unknown.iter().filter(|unknown| unknown.name.may_touch(&outline));
        let mut tasks: Vec<_> = unknown.map(|unknown| unknown.stand_in).collect();
        if let Some(text) = &name.pattern {
            let pattern = glob::Pattern::new(text).map_err(|bad| format!("`{}`: {}", name.text, bad.msg))?;
            let index = self.lookups.names.get_or_insert_with(|| {
                let mut index = NameIndex::default();
                self.names.iter().for_each(|name| index.push(name));
                index
            });
            let fits =
                |&at: &usize| !index.name(at).starts_with(STAND_IN_MARK) && pattern.matches(index.name(at));
            tasks.extend(index.candidates(text).into_iter().filter(fits).map(TaskIndex::new));
        }
        Ok(tasks)
    }

    /// The tasks that a target stands for: a name as in `after`, or an output, or a file in one.
    pub fn target(&mut self, target: &str) -> Result<Vec<TaskIndex>, String> {
        let name = Name::new(target, false, str::to_owned);
        let unknown = match self.named(&name) {
            Ok(tasks) if !tasks.iter().all(|&task| self.is_stand_in(task)) => return Ok(tasks.to_vec()),
            Ok(stand_ins) => Ok(stand_ins.to_vec()),
            Err(cause) => Err(cause),
        };
        let path = self.path(target);
        let file = self.files.file(path);
        if let Some(output) = self.files.declared(file) {
            return Ok(vec![output.writer]);
        }
        let below = self.files.downwards(file).into_iter().filter_map(|file| self.files.declared(file));
        let writers =
            below.chain(self.files.covering(file).map(|(_, output)| output)).map(|output| output.writer);
        let mut tasks: Vec<_> = writers.collect();
        tasks.extend(self.may_write(&Outline::exact(self.files.name(file))));
        match tasks.is_empty() || target.is_empty() {
            true => unknown,
            false => Ok(tasks.into_iter().chain(unknown.unwrap_or_default()).collect()),
        }
    }

    /// The stand-ins whose tasks may write one of these paths.
    pub fn may_write(&self, paths: &Outline) -> impl Iterator<Item = TaskIndex> {
        let may_write =
            |unknown: &&super::Unknown| unknown.writes.iter().any(|written| written.may_touch(paths));
        self.unknown.iter().filter(may_write).map(|unknown| unknown.stand_in)
    }

    /// A name for an item of `map`, which may come more than once.
    pub fn unused_name(&mut self, item: &str) -> String {
        let mut name = item.to_owned();
        while self.names.contains(name.as_str()) {
            let repeats = self.lookups.repeats.entry(item.into()).or_insert(1);
            *repeats += 1;
            name = format!("{item} ({repeats})");
        }
        name
    }
}
