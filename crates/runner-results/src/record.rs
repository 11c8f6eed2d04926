//! Making rows during a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;

use ledger::files::Digest;
use ledger::state::manifest::{Content, Fact};
use ledger::state::record::{Success, key};
use manifest::{Listed, Workspace};
use rerun::PipelineRun;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::Value;
use taskgraph::{TaskIndex, post_order};
use workflow::{MetricsFile, Output, Workflow};

use crate::metrics::Metrics;
use crate::secrets::{without_secret, without_secrets};
use crate::store::{self, Disturbance, Line, Sources, Stored};

/// Enough to tell the versions of one file apart.
const HASH_DIGITS: usize = 8;
/// What stands for a task's command among its sources.
const COMMAND: &str = "command";

/// Adds the rows of one run to a pipeline's results.
#[derive(Debug, Default)]
pub struct Recorder {
    /// The labels of the rows that are stored, by their marks; and the ids of their sources.
    marks: FxHashMap<u64, u64>,
    stored_sources: FxHashSet<u64>,
    /// The marks of those that are stored as disturbed.
    disturbed: FxHashSet<u64>,
    /// The sources in each list of a manifest, if it has any.
    lists: FxHashMap<Digest, Option<u64>>,
    /// By the key of a task and the serial number of its success.
    lineages: FxHashMap<(u64, u64), Rc<Lineage>>,
    commit: Option<String>,
    unwritten: Vec<u8>,
}

/// What went into a result, in its own task and in all before it.
#[derive(Debug, Default)]
struct Lineage {
    params: BTreeSet<(String, String)>,
    sources: BTreeSet<u64>,
    /// A file that changed while one of the tasks before it ran.
    disturbed_by: Option<Box<str>>,
}

#[derive(Deserialize)]
struct Mark {
    mark: u64,
    #[serde(default)]
    labels: u64,
}

#[derive(Deserialize)]
struct Id {
    id: u64,
}

impl Recorder {
    /// `None` for a pipeline with no `metrics`.
    pub fn new(run: &PipelineRun) -> Option<Self> {
        run.workflow().pipeline.tasks.iter().find(|spec| !spec.extras().metrics.is_empty())?;
        let mut recorder = Self::default();
        // If it cannot be read it cannot be written either, and the user hears of that.
        for line in store::read::<Mark, Id>(&run.stored().layout.results).unwrap_or_default() {
            recorder.marks.extend(line.row.map(|row| (row.mark, row.labels)));
            recorder.disturbed.extend(line.disturbance.map(|disturbance| disturbance.mark));
            recorder.stored_sources.extend(line.sources.map(|sources| sources.id));
        }
        if !run.open_tasks().is_empty() {
            recorder.commit = commit(run.workflow().folder());
        }
        Some(recorder)
    }

    /// Stores a row for each of these tasks that is done, has `metrics` and lacks one with today's labels. `seconds` gives the time
    /// of those that have just run. Call it before temporary files are deleted. It also notes which rows were disturbed.
    pub fn record(
        &mut self,
        run: &mut PipelineRun,
        tasks: &[TaskIndex],
        seconds: impl Fn(TaskIndex) -> Option<f64>,
    ) {
        for &task in tasks {
            if run.workflow().spec(task).extras().metrics.is_empty() {
                continue;
            }
            let Some(success) = run.workspace().success(task) else { continue };
            let is_done = run.state(task).is_done();
            if let Some(file) = &success.disturbed_by {
                let (mark, _) = mark_and_files(run, task, &success);
                if (is_done || self.marks.contains_key(&mark)) && self.disturbed.insert(mark) {
                    let disturbance = Some(Disturbance { mark, file: file.to_string() });
                    Line { disturbance, ..Line::EMPTY }.encode(&mut self.unwritten);
                }
            }
            if is_done && let Some(row) = self.row(run, task, &success, seconds(task)) {
                Line { row: Some(row), ..Line::EMPTY }.encode(&mut self.unwritten);
            }
        }
        let path = &run.stored().layout.results;
        if !self.unwritten.is_empty()
            && let Err(error) = store::append(path, &std::mem::take(&mut self.unwritten))
        {
            let text =
                format!("cannot write {}: {error}; the next run adds the rows that it lacks", path.display());
            run.workflow_mut().warnings.add("troubles with the table of results", text);
        }
    }

    fn row(
        &mut self,
        run: &mut PipelineRun,
        task: TaskIndex,
        success: &Success,
        seconds: Option<f64>,
    ) -> Option<Stored> {
        let (mark, files) = mark_and_files(run, task, success);
        let lineage = self.lineage(run.workspace(), task);
        let workflow = run.workflow_mut();
        let params = without_secrets(lineage.params.iter().cloned());
        let item = without_secrets(workflow.item(task).map(|item| item.fields()).unwrap_or_default());
        // A result stays up to date when a cell changes that no command uses, or a value that changes no file.
        let labels =
            key(&serde_json::json!([params, item, lineage.sources, lineage.disturbed_by]).to_string());
        if self.marks.insert(mark, labels) == Some(labels) {
            return None;
        }
        let mut metrics = read_metrics(workflow, task, &files)?;
        let figures = serde_json::to_vec(&metrics.values).expect("every key is text");
        let id = blake3::hash(&[success.manifest.encode(), figures].concat()).to_hex()[..32].into();
        for (name, value) in &mut metrics.values {
            // A number, such as `loss_per_token`, is no secret.
            if let Value::String(text) = value {
                *text = without_secret(name, text);
            }
        }
        if let Some(file) = &lineage.disturbed_by {
            metrics.faults.push(format!("{file} changed while a task before it ran"));
        }
        let error = (!metrics.faults.is_empty()).then(|| metrics.faults.join("; "));
        let cache_key = run.cache_key(task).map(|key| blake3::Hash::from(key).to_hex().to_string());

        let workflow = run.workflow_mut();
        let outputs = workflow.outputs(task).to_vec();
        let lasting = outputs.iter().filter(|output| output.is_required() && !output.is_temp);
        let lasting = Vec::from_iter(lasting.map(|output| workflow.files.file(output.path)));
        let spelt = |output: &Output| workflow.files.text(output.path).to_owned();
        let spec = workflow.spec(task);
        Some(Stored {
            id,
            mark,
            labels,
            serial: success.serial,
            execution: success.execution,
            task: workflow.name(task).into(),
            groups: [&spec.name].into_iter().chain(&spec.task_type).cloned().collect(),
            params,
            item,
            metrics: metrics.values,
            error,
            sources: lineage.sources.iter().copied().collect(),
            seconds,
            commit: seconds.and(self.commit.clone()),
            cache_key,
            outputs: outputs.iter().map(spelt).collect(),
            temps: outputs.iter().filter(|output| output.is_temp).map(spelt).collect(),
            lasting: lasting.into_iter().map(|file| workflow.files.name(file).into()).collect(),
        })
    }

    fn lineage(&mut self, space: &mut Workspace, task: TaskIndex) -> Rc<Lineage> {
        let id = |space: &Workspace, task| {
            (space.workflow[task].key, space.success(task).map_or(0, |it| it.serial))
        };
        let is_new = |&before: &TaskIndex| !self.lineages.contains_key(&id(space, before));
        for next in post_order([task], |task| space.workflow.predecessors(task).filter(is_new)) {
            let mut lineage = Lineage::default();
            lineage.params.extend(space.workflow.params_used(next));
            lineage.sources.extend(self.own_sources(space, next));
            for before in space.workflow.predecessors(next) {
                let earlier = &self.lineages[&id(space, before)];
                lineage.params.extend(earlier.params.iter().cloned());
                lineage.sources.extend(&earlier.sources);
                if lineage.disturbed_by.is_none() {
                    let own = space.success(before).and_then(|success| success.disturbed_by.clone());
                    lineage.disturbed_by = own.or_else(|| earlier.disturbed_by.clone());
                }
            }
            if next == task {
                lineage.sources.extend(self.add_sources(command(space, task, COMMAND.into())));
                return Rc::new(lineage);
            }
            let name = format!("{COMMAND} of {}", space.workflow.spec(next).name);
            lineage.sources.extend(self.add_sources(command(space, next, name)));
            self.lineages.insert(id(space, next), Rc::new(lineage));
        }
        unreachable!("the walk ends with the task that it began with")
    }

    fn own_sources(&mut self, space: &mut Workspace, task: TaskIndex) -> Vec<u64> {
        let Some(success) = space.success(task) else { return Vec::new() };
        let mut ids = Vec::from_iter(self.add_sources(sources(space, &success.manifest.inputs)));
        for digest in success.manifest.reads.lists() {
            if !self.lists.contains_key(digest) {
                let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
                let id = self.add_sources(sources(space, &facts));
                self.lists.insert(*digest, id);
            }
            ids.extend(self.lists[digest]);
        }
        ids
    }

    fn add_sources(&mut self, files: BTreeMap<String, String>) -> Option<u64> {
        if files.is_empty() {
            return None;
        }
        let id = key(&format!("{files:?}"));
        if self.stored_sources.insert(id) {
            Line { sources: Some(Sources { id, files }), ..Line::EMPTY }.encode(&mut self.unwritten);
        }
        Some(id)
    }
}

/// `None` if one of the files was temporary, and is gone.
fn read_metrics(workflow: &mut Workflow, task: TaskIndex, files: &[MetricsFile]) -> Option<Metrics> {
    let mut metrics = Metrics::default();
    for MetricsFile { path, label, .. } in files {
        let file = workflow.files.find(path);
        if workflow.files.is_absent_temp(file) {
            return None;
        }
        let is_optional =
            workflow.outputs(task).iter().any(|it| it.is_optional && workflow.files.text(it.path) == path);
        if !is_optional || workflow.files.stat(file).is_some() {
            metrics.add_file(path, label, &workflow.files.location(path));
        }
    }
    Some(metrics)
}

/// The mark of a success's row, and its files of metrics.
fn mark_and_files(run: &mut PipelineRun, task: TaskIndex, success: &Success) -> (u64, Vec<MetricsFile>) {
    let workflow = run.workflow_mut();
    let files = workflow.commands().metrics(task);
    let paths = Vec::from_iter(files.iter().map(|file| &file.path));
    (key(&format!("{} {} {paths:?}", success.serial, workflow.name(task))), files)
}

fn short(hash: Digest) -> String {
    blake3::Hash::from(hash).to_hex()[..HASH_DIGITS].into()
}

/// The facts that are the user's doing: files and folders that no task makes, and variables.
fn sources(space: &mut Workspace, facts: &[Fact]) -> BTreeMap<String, String> {
    let mut sources = BTreeMap::new();
    let listed = Listed::among(facts);
    for fact in facts {
        match fact.content {
            Content::Variable(Some(hash)) => _ = sources.insert(format!("${}", fact.name), short(hash)),
            Content::Bytes { hash, .. } | Content::Files(hash) if is_source(space, &fact.name) => {
                sources.insert(fact.name.to_string(), short(hash));
            }
            Content::Name if !listed.hold(&fact.name) && is_source(space, &fact.name) => {
                sources.insert(fact.name.to_string(), "present".into());
            }
            Content::Absent if is_source(space, &fact.name) => {
                sources.insert(fact.name.to_string(), "absent".into());
            }
            _ => {}
        }
    }
    sources
}

fn is_source(space: &mut Workspace, name: &str) -> bool {
    let file = space.workflow.files.find(name);
    !space.workflow.files.overlaps_outputs(file) && !ledger::files::has_wildcard(name)
}

/// A task's command as the file has it, before any value is filled in.
fn command(space: &Workspace, task: TaskIndex, name: String) -> BTreeMap<String, String> {
    let spec = space.workflow.spec(task);
    let words = spec.run.iter().map(|(_, command)| match command {
        pipeline::Command::Shell(line) => std::slice::from_ref(line),
        pipeline::Command::Args(args) => args,
    });
    let text =
        serde_json::json!([Vec::from_iter(words), spec.env, spec.extras().prefix, spec.cwd]).to_string();
    [(name, short(blake3::hash(text.as_bytes()).into()))].into()
}

/// The commit that the folder has checked out, if it is in a git work tree.
fn commit(folder: &Path) -> Option<String> {
    let mut git = Command::new("git");
    let printed =
        git.args(["rev-parse", "--verify", "HEAD"]).current_dir(folder).stdin(Stdio::null()).output().ok()?;
    printed.status.success().then(|| String::from_utf8_lossy(&printed.stdout).trim().into())
}
