//! A success in version 1 of the journal, which has one hash and no paths.

use std::fs::{self, Metadata};
use std::path::Path;

use ledger::files::{Kind, Stat, join, nanoseconds};
use ledger::state::FOLDER;
use ledger::state::old::FirstSuccess;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::Workflow;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::second::is_cut_short;
use crate::Reason;
use manifest::Workspace;
use outputs::adopt;

/// A summary of some files. A folder counts as the files below it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Summary {
    hash: u64,
    bytes: u64,
    /// The latest change.
    time: u64,
}

/// Folders that have been walked.
pub(super) type Folders = FxHashMap<String, Summary>;

impl Summary {
    fn of(top: &Path, path: &str, if_folder: impl FnOnce() -> Self) -> Option<Self> {
        let metadata = fs::metadata(top.join(path)).ok()?;
        Some(if metadata.is_dir() { if_folder() } else { Self::of_file(path, &metadata) })
    }

    fn of_folder(top: &Path, path: &str, skip: impl Fn(&str) -> bool) -> Self {
        let name = |entry: &walkdir::DirEntry| {
            let below = entry.path().strip_prefix(top.join(path)).unwrap_or(entry.path());
            join(path, &below.to_string_lossy())
        };
        let entries = walkdir::WalkDir::new(top.join(path)).min_depth(1).into_iter();
        let entries = entries.filter_entry(|entry| entry.file_name() != FOLDER && !skip(&name(entry)));
        let of_entry = |entry: walkdir::DirEntry| {
            Some(Self::of_file(&name(&entry), &fs::metadata(entry.path()).ok().filter(Metadata::is_file)?))
        };
        entries.flatten().filter_map(of_entry).fold(Self::default(), Self::and)
    }

    fn of_file(path: &str, metadata: &Metadata) -> Self {
        let bytes = metadata.len();
        let time = nanoseconds(metadata.modified());
        let hash = xxh3_64_with_seed(path.as_bytes(), xxh3_64_with_seed(&bytes.to_le_bytes(), time));
        Self { hash, bytes, time }
    }

    fn and(self, other: Self) -> Self {
        Self {
            hash: self.hash.wrapping_add(other.hash),
            bytes: self.bytes.saturating_add(other.bytes),
            time: self.time.max(other.time),
        }
    }
}

/// Records the outputs of a success that still holds, and gives how many files they are. They may hold what
/// several runs appended, so they are never deleted.
pub(super) fn migrate(
    space: &mut Workspace,
    task: TaskIndex,
    old: FirstSuccess,
    folders: &mut Folders,
) -> Result<u32, Reason> {
    check_outputs(&mut space.workflow, task, old)?;
    if input_hash(&mut space.workflow, task, folders) != Some(old.inputs) {
        return Err(Reason::InputsChanged);
    }
    Ok(adopt(space, task, old.serial)?.files)
}

fn check_outputs(workflow: &mut Workflow, task: TaskIndex, old: FirstSuccess) -> Result<(), Reason> {
    let mut all = Summary::default();
    for output in workflow.outputs(task).to_vec() {
        let file = workflow.files.file(output.path);
        let top = workflow.folder();
        let path = workflow.files.text(output.path);
        if workflow
            .files
            .made(file)
            .is_some_and(|made| !made.stamp.stat.is_folder() && made.success > old.serial)
        {
            return Err(Reason::OutputNotOwn(path.into()));
        }
        match Summary::of(top, path, || Summary::of_folder(top, path, |_| false)) {
            Some(found) => all = all.and(found),
            None if output.is_listed => return Err(Reason::OutputMissing(path.into())),
            None => {}
        }
    }
    let stat = |size, time| Stat { size, time, ..Stat::bare(Kind::File) };
    match workflow.listed_outputs(task).next() {
        Some(path) if is_cut_short(stat(old.output_bytes, old.output_time), stat(all.bytes, all.time)) => {
            Err(Reason::OutputChanged(path.into()))
        }
        _ => Ok(()),
    }
}

fn input_hash(workflow: &mut Workflow, task: TaskIndex, folders: &mut Folders) -> Option<u64> {
    let top = &workflow.folder().to_owned();
    let own = Vec::from_iter(workflow.listed_outputs(task).map(String::from));
    let is_own = |path: &str| own.iter().any(|output| output == path);
    let inputs =
        Vec::from_iter(workflow.spelt_inputs(task).map(|(text, is_pattern)| (text.to_owned(), is_pattern)));
    let files = &mut workflow.files;
    let mut paths = Vec::new();
    for (text, is_pattern) in inputs {
        let mut found = if !is_pattern {
            vec![text]
        } else if text.ends_with("**") {
            // A final `**` then gave the folders.
            let found = files.folders(&text, files.now()).ok()?.paths.into_iter();
            found.filter(|path| path != "." && top.join(path).is_dir()).collect()
        } else {
            files.matches(&text, files.now()).ok()?.paths
        };
        found.sort_unstable();
        paths.extend(found.into_iter().filter(|path| !is_pattern || !is_own(path)));
    }
    let mut hash = 0;
    for path in &paths {
        hash = xxh3_64_with_seed(path.as_bytes(), hash);
        if is_own(path) {
            continue;
        }
        let walk = || Summary::of_folder(top, path, is_own);
        let writes_there = path == "." || own.iter().any(|output| Path::new(output).starts_with(path));
        let shared = || if writes_there { walk() } else { *folders.entry(path.clone()).or_insert_with(walk) };
        hash = hash.wrapping_add(Summary::of(top, path, shared)?.hash);
    }
    let item = workflow.unlisted_item(task).map(str::to_owned).filter(|item| {
        let file = workflow.files.find(item);
        workflow.files.declared(file).is_none_or(|output| output.writer < task)
    });
    let item = item.and_then(|item| Summary::of(top, &item, Summary::default));
    Some(hash.wrapping_add(item.unwrap_or_default().hash))
}
