//! WfCommons' WfFormat, versions 1.0 to 1.5.

mod schema;

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskId;

use self::schema::{ExecutedTask, InlineFile, InlineTask, Instance, Specification, SpecifiedTask, Workflow};
use super::dependencies::Dependencies;
use super::files::Files;
use super::repairs::Repairs;
use crate::Document;
use crate::draft::Draft;
use crate::error::{Fault, Quoted};
use crate::values::Text;

const NEWEST_MINOR_VERSION: u32 = 5;

pub(crate) fn read(text: &str) -> Result<Document, Fault> {
    let Instance { schema_version, wms, workflow } = serde_json::from_str(text)?;
    let is_nextflow = wms.and_then(|wms| wms.name).is_some_and(|name| name.eq_ignore_ascii_case("nextflow"));
    let mut reader = Reader { is_nextflow, ..Reader::default() };
    if let Some(version) = schema_version {
        reader.check_version(&version)?;
    }
    match workflow {
        Workflow { specification: Some(specification), execution, .. } => {
            reader
                .specified(specification, execution.map(|execution| execution.tasks).unwrap_or_default())?;
        }
        Workflow { tasks: Some(tasks), .. } => reader.inline(tasks)?,
        _ => return Err(Fault::new("`workflow` has none of `specification`, `tasks` and `jobs`")),
    }
    reader.finish(text.len())
}

#[derive(Default)]
struct Reader<'a> {
    draft: Draft,
    files: Files<'a>,
    repairs: Repairs,
    /// Its traces list the parents of a process, among them those that never ran.
    is_nextflow: bool,
    /// Each task's `parents` and `children`.
    relatives: Vec<Relatives<'a>>,
    /// Up to version 1.4, the tasks that share a name.
    namesakes: FxHashMap<Text<'a>, Vec<TaskId>>,
    /// Up to version 1.4, the task with each `id`.
    ids: FxHashMap<Text<'a>, TaskId>,
}

struct Relatives<'a> {
    parents: Box<[Text<'a>]>,
    children: Box<[Text<'a>]>,
}

impl<'a> Reader<'a> {
    fn check_version(&mut self, version: &str) -> Result<(), Fault> {
        let known = format!("versions 1.0 to 1.{NEWEST_MINOR_VERSION}");
        let mut parts = version.trim().split('.').map(str::parse::<u32>);
        match (parts.next(), parts.next().unwrap_or(Ok(0))) {
            (Some(Ok(1)), Ok(..=NEWEST_MINOR_VERSION)) => {}
            (Some(Ok(1)), Ok(minor)) => {
                self.repairs.remark(format!("WfFormat 1.{minor} is read like {known}"))
            }
            _ => {
                return Err(Fault::at(
                    version,
                    format!("`schemaVersion` is {}; {known} can be read", Quoted(version)),
                ));
            }
        }
        Ok(())
    }

    fn inline(&mut self, tasks: Vec<InlineTask<'a>>) -> Result<(), Fault> {
        let mut seen = FxHashSet::default();
        let repeated = tasks.iter().filter(|task| !seen.insert(&task.name));
        self.namesakes = repeated.map(|task| (task.name.clone(), Vec::new())).collect();
        for task in tasks {
            let namesakes = self.namesakes.get_mut(&task.name);
            let name = match (&namesakes, &task.id) {
                // As WfCommons names them from version 1.5 on.
                (Some(_), Some(id)) => Cow::Owned(format!("{}_{}", &*task.name, &**id)),
                _ => Cow::Borrowed(&*task.name),
            };
            if self.draft.known(&name).is_some() {
                return Err(Fault::at(&task.name, format!("two tasks are called {}", Quoted(&name))));
            }
            let runtime =
                self.repairs.runtime(task.runtime_in_seconds.or(task.runtime).map(f64::from), &name);
            let added = self.draft.task(&name, runtime, task.category.as_deref().or(Some(&task.name)))?;
            namesakes.into_iter().for_each(|namesakes| namesakes.push(added));
            self.ids.extend(task.id.map(|id| (id, added)));
            self.relatives.push(Relatives { parents: task.parents, children: task.children });
            task.files.into_iter().for_each(|file| self.inline_file(file));
            self.files.end_task();
        }
        Ok(())
    }

    fn inline_file(&mut self, InlineFile { name, path, link, size, size_in_bytes }: InlineFile<'a>) {
        if size_in_bytes.is_none() && size.is_some() {
            self.repairs
                .remark("file sizes are read as bytes, as in published traces, though the schema says KB");
        }
        let file = self.files.id(match path.filter(|folder| !folder.is_empty()) {
            Some(folder) => format!("{}/{}", folder.trim_end_matches('/'), &*name).into(),
            None => name.0.clone(),
        });
        if link.eq_ignore_ascii_case("input") {
            self.files.reads(file);
        } else if link.eq_ignore_ascii_case("output") {
            self.files.writes(file, self.repairs.size(size_in_bytes.or(size).map(f64::from), &name));
        } else {
            self.repairs.count("files that are neither input nor output are ignored", &name);
        }
    }

    fn specified(
        &mut self,
        specification: Specification<'a>,
        runs: Vec<ExecutedTask<'a>>,
    ) -> Result<(), Fault> {
        let runtimes = self.runtimes(&specification.tasks, runs);
        let mut sizes = Vec::with_capacity(specification.files.len());
        for file in specification.files {
            if self.files.id(file.id.0.clone()) == sizes.len() {
                sizes.push(file.size_in_bytes.map(f64::from));
            } else {
                self.repairs.count("files listed twice keep their first size", &file.id);
            }
        }
        for (task, runtime) in specification.tasks.into_iter().zip(runtimes) {
            self.draft.task(&task.id, runtime, task.name.as_deref())?;
            self.relatives.push(Relatives { parents: task.parents, children: task.children });
            for name in task.input_files {
                let id = self.files.id(name.0);
                self.files.reads(id);
            }
            for name in task.output_files {
                let id = self.files.id(name.0.clone());
                self.files.writes(id, self.repairs.size(sizes.get(id).copied().flatten(), &name));
            }
            self.files.end_task();
        }
        Ok(())
    }

    fn runtimes(&mut self, tasks: &[SpecifiedTask<'a>], runs: Vec<ExecutedTask<'a>>) -> Vec<f64> {
        let mut by_id = FxHashMap::with_capacity_and_hasher(runs.len(), Default::default());
        for run in &runs {
            if by_id.insert(&*run.id, run.runtime_in_seconds).is_some() {
                self.repairs.count("tasks executed twice keep their last runtime", &run.id);
            }
        }
        let runtime = |id: &str| by_id.get(id).copied().flatten().map(f64::from);
        tasks.iter().map(|task| self.repairs.runtime(runtime(&task.id), &task.id)).collect()
    }

    fn finish(mut self, bytes: usize) -> Result<Document, Fault> {
        self.repairs.check_for_runtimes(&mut self.draft);
        let mut dependencies = Dependencies::new(bytes);
        let unclear = self.list_parents(&mut dependencies)?;
        dependencies.follow_writers(&self.files)?;
        self.follow_namesakes(unclear, &mut dependencies)?;
        if dependencies.is_empty() {
            self.follow_children(&mut dependencies)?;
        }
        dependencies.add_to(&mut self.draft, &self.files, &mut self.repairs)?;
        Ok(self.draft.finish(None, self.repairs.summary()))
    }

    /// The one task with this name or, failing that, this id.
    fn task(&self, name: &Text<'a>) -> Option<TaskId> {
        self.draft.known(name).or_else(|| self.ids.get(name).copied())
    }

    /// Lists the edges from `parents`, and returns each child with a parent's name that several tasks have.
    fn list_parents(&mut self, dependencies: &mut Dependencies) -> Result<Vec<(TaskId, Text<'a>)>, Fault> {
        let mut unclear = Vec::new();
        for (child, relatives) in self.files.tasks().zip(&self.relatives) {
            for name in &relatives.parents {
                match self.task(name) {
                    _ if self.namesakes.contains_key(name) => unclear.push((child, name.clone())),
                    Some(parent) => dependencies.list(parent, child),
                    None if self.is_nextflow => {
                        self.repairs.count("parents that never ran are ignored", name)
                    }
                    None => return Err(self.draft.unknown(name, "`parents`")),
                }
            }
        }
        Ok(unclear)
    }

    /// A shared name means the tasks that pass the child a file or, if none does, all that have it.
    fn follow_namesakes(
        &self,
        unclear: Vec<(TaskId, Text<'a>)>,
        dependencies: &mut Dependencies,
    ) -> Result<(), Fault> {
        let named =
            self.namesakes.iter().flat_map(|(name, tasks)| tasks.iter().map(move |&task| (task, name)));
        let shared_name: FxHashMap<_, _> = named.collect();
        let settled: FxHashSet<_> = dependencies
            .implied()
            .filter_map(|(parent, child)| Some((child, *shared_name.get(&parent)?)))
            .collect();
        for (child, name) in unclear.iter().filter(|(child, name)| !settled.contains(&(*child, name))) {
            self.namesakes[name].iter().try_for_each(|&parent| dependencies.imply(parent, *child))?;
        }
        Ok(())
    }

    /// For a file that orders its tasks by `children` alone. Names that no task has are ignored.
    fn follow_children(&self, dependencies: &mut Dependencies) -> Result<(), Fault> {
        for (parent, relatives) in self.files.tasks().zip(&self.relatives) {
            for name in &relatives.children {
                let one = self.task(name);
                let children = self.namesakes.get(name).map_or(one.as_slice(), Vec::as_slice);
                children.iter().try_for_each(|&child| dependencies.imply(parent, child))?;
            }
        }
        Ok(())
    }
}
