//! Successes in a version 1 journal, which have one hash and no paths.
//!
//! Each is judged as the release that wrote it would. If it holds, it is recorded anew.

use std::fs::{self, Metadata};
use std::path::Path;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Reason;
use super::judge::is_cut_short;
use super::work::Work;
use crate::files::{Kind, Origin, Stat};
use crate::state::record::{Last, OldSuccess, Success};
use crate::workflow::TaskIndex;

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
            crate::files::join(path, &below.to_string_lossy())
        };
        let entries = walkdir::WalkDir::new(top.join(path)).min_depth(1).into_iter();
        let entries =
            entries.filter_entry(|entry| entry.file_name() != crate::state::FOLDER && !skip(&name(entry)));
        let of_entry = |entry: walkdir::DirEntry| {
            Some(Self::of_file(&name(&entry), &fs::metadata(entry.path()).ok().filter(Metadata::is_file)?))
        };
        entries.flatten().filter_map(of_entry).fold(Self::default(), Self::and)
    }

    fn of_file(path: &str, metadata: &Metadata) -> Self {
        let (bytes, time) = (metadata.len(), crate::files::nanoseconds(metadata.modified()));
        Self {
            hash: xxh3_64_with_seed(path.as_bytes(), xxh3_64_with_seed(&bytes.to_le_bytes(), time)),
            bytes,
            time,
        }
    }

    fn and(self, other: Self) -> Self {
        let (hash, bytes) = (self.hash.wrapping_add(other.hash), self.bytes.saturating_add(other.bytes));
        Self { hash, bytes, time: self.time.max(other.time) }
    }
}

impl Work {
    /// Judges the old records of the tasks from `first` on, wanted or not, before any command changes their files.
    pub(super) fn take_over_old_records(&mut self, first: usize) {
        if !self.store.history.has_old_successes {
            return;
        }
        let mut folders = Folders::default();
        for task in self.workflow.tasks().skip(first) {
            let entry = self.store.history.entry(self.workflow[task].key);
            if let Some((Last::OldSucceeded(old), command)) = entry.map(|entry| (entry.last, entry.command))
                && command == self.workflow.fingerprint(task)
                && !self.workflow[task].is_incomplete
                && self.judge_old(task, old, &mut folders).is_ok()
            {
                // One that fails here is judged when its turn comes.
                let _ = self.record_anew(task, old);
            }
        }
    }

    pub(super) fn take_over(&mut self, task: TaskIndex, old: OldSuccess) -> Result<Success, Reason> {
        self.judge_old(task, old, &mut Folders::default())?;
        self.record_anew(task, old)
    }

    fn record_anew(&mut self, task: TaskIndex, old: OldSuccess) -> Result<Success, Reason> {
        // A file that was edited since holds the user's work, and so may any in a folder.
        let origin = |is_whole_output: bool, stat: Stat| match is_whole_output && stat.time <= old.output_time
        {
            true => Origin::Created,
            false => Origin::Adopted,
        };
        self.adopt(task, old.serial, origin)
    }

    fn judge_old(&mut self, task: TaskIndex, old: OldSuccess, folders: &mut Folders) -> Result<(), Reason> {
        let top = self.workflow.folder().to_owned();
        let mut outputs = Summary::default();
        for output in self.workflow.outputs(task).to_vec() {
            let file = self.workflow.files.file(output.path);
            let (files, path) = (&self.workflow.files, self.workflow.files.text(output.path));
            if files.made(file).is_some_and(|made| !made.stamp.stat.is_folder() && made.success > old.serial)
            {
                return Err(Reason::OutputNotOwn(path.into()));
            }
            let found = Summary::of(&top, path, || Summary::of_folder(&top, path, |_| false));
            outputs = outputs.and(
                found
                    .or((!output.is_listed).then(Summary::default))
                    .ok_or_else(|| Reason::OutputMissing(path.into()))?,
            );
        }
        let stat = |size, time| Stat { kind: Kind::File, size, time };
        if is_cut_short(stat(old.output_bytes, old.output_time), stat(outputs.bytes, outputs.time)) {
            return Err(Reason::OutputCutShort);
        }
        match self.old_input_hash(task, &top, folders) {
            Some(hash) if hash == old.inputs => Ok(()),
            _ => Err(Reason::InputsChanged),
        }
    }

    fn old_input_hash(&mut self, task: TaskIndex, top: &Path, folders: &mut Folders) -> Option<u64> {
        let own: Vec<String> = self.workflow.listed_outputs(task).map(Into::into).collect();
        let is_own = |path: &str| own.iter().any(|output| output == path);
        let inputs: Vec<_> = self
            .workflow
            .spelt_inputs(task)
            .map(|(text, is_pattern)| (text.to_owned(), is_pattern))
            .collect();
        let (files, mut paths) = (&mut self.workflow.files, Vec::new());
        for (text, is_pattern) in inputs {
            let mut found = match is_pattern {
                false => vec![text],
                // A final `**` then gave the folders.
                true if text.ends_with("**") => {
                    let found = files.folders(&text, files.now()).ok()?.paths.into_iter();
                    found.filter(|path| path != "." && top.join(path).is_dir()).collect()
                }
                true => files.matches(&text, files.now()).ok()?.paths,
            };
            found.sort_unstable();
            paths.extend(found.into_iter().filter(|path| !is_pattern || !is_own(path)));
        }
        let mut hash = 0;
        for path in &paths {
            hash = xxh3_64_with_seed(path.as_bytes(), hash);
            let walk = || Summary::of_folder(top, path, is_own);
            let writes_there = path == "." || own.iter().any(|output| Path::new(output).starts_with(path));
            if !is_own(path) {
                let shared =
                    || if writes_there { walk() } else { *folders.entry(path.clone()).or_insert_with(walk) };
                hash = hash.wrapping_add(Summary::of(top, path, shared)?.hash);
            }
        }
        let item = self.workflow.unlisted_item(task).map(str::to_owned).filter(|item| {
            let file = self.workflow.files.find(item);
            self.workflow.files.declared(file).is_none_or(|output| output.writer < task)
        });
        let item = item.and_then(|item| Summary::of(top, &item, Summary::default));
        Some(hash.wrapping_add(item.unwrap_or_default().hash))
    }
}
