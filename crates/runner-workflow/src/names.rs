//! The tasks that a name stands for, in `after`, `edges` and targets.

use std::sync::Arc;

use ledger::files::{Files, NameIndex, normal};
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;

use crate::fill::Filler;
use crate::outline::Outline;
use crate::suggestion;
use crate::tasks::{STAND_IN_MARK, Tasks};
use crate::template::{Scope, Slot};

/// Indexes that most pipelines never need, each built on first use.
#[derive(Debug, Default)]
pub(crate) struct Names {
    /// Positions of entries, by name and by type.
    entries: Option<FxHashMap<String, Vec<usize>>>,
    /// The tasks' names, until more are added.
    tasks: Option<NameIndex>,
    /// What names of several tasks stand for, until more are added.
    groups: FxHashMap<String, Arc<[TaskIndex]>>,
}

/// A name as it was filled in.
pub(crate) struct Name {
    text: String,
    /// If its template has a `*`: as a pattern in which all else is plain text.
    pattern: Option<String>,
    /// Whether an item went into it, so that it cannot mean a whole entry.
    is_for_one_item: bool,
}

impl Name {
    pub fn filled(template: &str, filler: Filler<'_>) -> Self {
        let has_item = filler.own.is_some() || filler.gathered.is_some();
        let is_for_one_item = has_item && filler.scope.uses(template, Slot::needs_item);
        Self::new(template, is_for_one_item, |part| filler.fill(part).into())
    }

    fn new(template: &str, is_for_one_item: bool, fill: impl Fn(&str) -> String) -> Self {
        let literal = |part| glob::Pattern::escape(&fill(part));
        let pattern =
            template.contains('*').then(|| Vec::from_iter(template.split('*').map(literal)).join("*"));
        Self { text: fill(template), pattern, is_for_one_item }
    }

    /// Whether it would stand for tasks of this entry.
    fn may_mean(&self, spec: &TaskSpec) -> bool {
        let scope = Scope { fields: true, params: true, ..Scope::default() };
        let any = scope.fill(&glob::Pattern::escape(&spec.name), |_| Some("*".into())).replace("**", "*");
        let fits = |pattern: &str, name: &str| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(name));
        spec.type_name() == self.text
            || fits(&any, &self.text)
            || (spec.each().is_some() && fits(&format!("{any}[[]*"), &self.text))
            || self.pattern.as_ref().is_some_and(|pattern| fits(pattern, &spec.name))
    }
}

impl Names {
    pub fn tasks_added(&mut self) {
        self.tasks = None;
        self.groups.clear();
    }

    /// One task, every item of an entry, a type, or a pattern. A stand-in counts if its tasks may.
    /// The name of an entry that `when` has taken out stands for none.
    pub fn find(&mut self, tasks: &Tasks, name: &Name) -> Result<Arc<[TaskIndex]>, String> {
        if let Some(task) = tasks.names.get_index_of(&*name.text) {
            return Ok([TaskIndex::new(task)].into());
        }
        if name.is_for_one_item {
            return self.fitting(tasks, name).map(Arc::from);
        }
        if let Some(group) = self.groups.get(&name.text) {
            return Ok(group.clone());
        }
        let group: Arc<[_]> = match self.whole_entries(tasks, &name.text) {
            Some(group) => group.into(),
            None => self.fitting(tasks, name)?.into(),
        };
        self.groups.insert(name.text.clone(), group.clone());
        Ok(group)
    }

    fn whole_entries(&mut self, tasks: &Tasks, name: &str) -> Option<Vec<TaskIndex>> {
        let entries = self.entries.get_or_insert_with(|| {
            let mut entries = FxHashMap::<_, Vec<_>>::default();
            for (position, spec) in tasks.pipeline.tasks.iter().enumerate() {
                for key in spec.each().map(|_| &spec.name).into_iter().chain(&spec.task_type) {
                    entries.entry(key.clone()).or_default().push(position);
                }
            }
            entries
        });
        let positions = entries.get(name.strip_suffix("[{item}]").unwrap_or(name))?;
        Some(positions.iter().flat_map(|&position| tasks.entries[position].members()).collect())
    }

    fn fitting(&mut self, tasks: &Tasks, name: &Name) -> Result<Vec<TaskIndex>, String> {
        let outline = name.pattern.as_deref().map_or_else(|| Outline::exact(&name.text), Outline::of_pattern);
        let unknown = tasks.unknown.iter().filter(|unknown| unknown.name.may_touch(&outline));
        let mut found: Vec<_> = unknown.map(|unknown| unknown.stand_in).collect();
        if let Some(text) = &name.pattern {
            let pattern = glob::Pattern::new(text).map_err(|bad| format!("`{}`: {}", name.text, bad.msg))?;
            let index = self.tasks.get_or_insert_with(|| {
                let mut index = NameIndex::default();
                tasks.names.iter().for_each(|name| index.push(name));
                index
            });
            let fits =
                |&at: &usize| !index.name(at).starts_with(STAND_IN_MARK) && pattern.matches(index.name(at));
            found.extend(index.candidates(text).into_iter().filter(fits).map(TaskIndex::new));
        }
        if found.is_empty() && !tasks.pipeline.skipped.iter().any(|spec| name.may_mean(spec)) {
            let entries = tasks.pipeline.tasks.iter().map(|spec| &*spec.name);
            let known = entries.chain(tasks.tasks().map(|task| tasks.name(task)));
            return Err(format!("there is no task `{}`{}", name.text, suggestion(&name.text, known)));
        }
        Ok(found)
    }

    /// The tasks that a target stands for: a name as in `after`, or an output, or a file in one.
    pub fn target(
        &mut self,
        tasks: &Tasks,
        files: &mut Files,
        target: &str,
    ) -> Result<Vec<TaskIndex>, String> {
        let name = Name::new(target, false, str::to_owned);
        let is_skipped = || tasks.pipeline.skipped.iter().any(|spec| name.may_mean(spec));
        let unknown = match self.find(tasks, &name) {
            Ok(found) if !found.iter().all(|&task| tasks.is_stand_in(task)) => return Ok(found.to_vec()),
            Ok(found) if found.is_empty() && is_skipped() => {
                Err(format!("there is no task `{target}`, since its `when` does not hold"))
            }
            found => found.map(|stand_ins| stand_ins.to_vec()),
        };
        let file = files.find(&normal(target.into(), tasks.folder()));
        if let Some(output) = files.declared(file) {
            return Ok(vec![output.writer]);
        }
        let below = files.downwards(file).into_iter().filter_map(|file| files.declared(file));
        let around = files.covering(file).map(|(_, output)| output);
        let mut writers = Vec::from_iter(below.chain(around).map(|output| output.writer));
        writers.extend(tasks.may_write(&Outline::exact(files.name(file))));
        if writers.is_empty() || target.is_empty() {
            return unknown;
        }
        writers.extend(unknown.unwrap_or_default());
        Ok(writers)
    }
}
