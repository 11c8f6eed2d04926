//! What a task's `keep` files were made from, and whether it may go on from them.
//!
//! The journal has that once an attempt's end is known. Until then the supervisor saves the attempt's trace, in a
//! file that is named after the time at which it began.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ledger::files::{Digest, Kind};
use ledger::state::manifest::{List, Manifest};
use ledger::state::record::{Entry, Last};
use manifest::{Hashes, Leniency, Look, Traced, Workspace, difference, list_of_written, written_by};
use outputs::files_of_success;
use read_tracer::Accesses;
use taskgraph::TaskIndex;
use workflow::Member;

use super::Trace;
use super::doubts::Doubts;

/// Has the version of the format.
const ENDING: &str = ".v1.json";

/// Where to save the trace of an attempt that `began` at this time, if it has `keep` files.
pub(super) fn trace_file(space: &Workspace, task: TaskIndex, began: u64) -> Option<PathBuf> {
    if !space.has_kept(task) || !space.workflow.spec(task).is_traced() {
        return None;
    }
    let folder = space.stored.layout.saved_traces(space.workflow.name(task));
    fs::create_dir_all(&folder).ok()?;
    Some(folder.join(format!("{began}{ENDING}")))
}

fn saved_traces(folder: &Path) -> Vec<(u64, Accesses)> {
    let load = |entry: fs::DirEntry| {
        let began = entry.file_name().to_str()?.strip_suffix(ENDING)?.parse().ok()?;
        Some((began, serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?))
    };
    fresh::folder(folder);
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(load).collect()
}

/// The manifest of the files that a task's attempts have left, with the traces of those whose end nobody has seen.
pub(crate) fn kept_manifest(space: &mut Workspace, task: TaskIndex) -> Option<Arc<Manifest>> {
    let mut manifest = space.stored.history.kept_for(space.workflow[task].key)?.clone();
    if space.entry(task).is_none_or(|entry| entry.last == Last::Succeeded) {
        return Some(manifest);
    }
    for (began, accesses) in saved_traces(&space.stored.layout.saved_traces(space.workflow.name(task))) {
        let trace = Trace::new(space, Some(&accesses), began);
        let mut written = written_by(space, &manifest);
        written.extend(trace.written.iter().filter(|&&file| space.writer(file).is_none()));
        space.lists.note_written(&written);
        // In a copy of the project, the trace tells of the original's files.
        let is_copy = accesses.read.iter().any(|path| !path.starts_with(&space.project.roots()[0]));
        let reads = &mut Arc::make_mut(&mut manifest).reads;
        reads.written = list_of_written(space, &written, &[], Hashes::Spare);
        reads.named = reads.named.map(|named| without_logs(space, named, &trace));
        for list in reads_of(space, task, &trace, began, is_copy).lists(space, Hashes::Spare) {
            if !reads.traced.contains(&list) {
                reads.traced.push(list);
            }
        }
    }
    Some(manifest)
}

/// The files that a command names were listed before it began, with those that it has then written and not read.
fn without_logs(space: &mut Workspace, named: Digest, trace: &Trace) -> Digest {
    let Some(facts) = space.lists.facts(&space.stored, &named) else { return named };
    let files = &mut space.workflow.files;
    let mut facts = facts.to_vec();
    facts.retain(|fact| {
        let path = files.path(&fact.name);
        trace.read.contains(&path) || !trace.written.contains(&files.follow(path, &mut Vec::new()))
    });
    space.lists.add(List::new(facts))
}

/// Nothing is known of the files' bytes back then, so any that has been touched since is doubtful.
fn reads_of(space: &mut Workspace, task: TaskIndex, trace: &Trace, began: u64, is_copy: bool) -> Traced {
    let mut doubts = Doubts::new(space, task, trace, began);
    let mut traced = Traced::default();
    traced.missed.clone_from(&trace.missed);
    for &path in &trace.read {
        let files = &mut space.workflow.files;
        let file = files.follow(path, &mut Vec::new());
        if trace.written.contains(&file) {
            continue;
        }
        if trace.has_removed(files, file) {
            traced.missed.push(path);
            continue;
        }
        let found = files.stat_or_temp(file).map(|stat| Member { path, file: Some(file), stat });
        if found.is_some_and(|member| member.stat.kind != Kind::File) {
            continue;
        }
        match found.filter(|member| member.stat.changed < began || trace.retouched.contains(&file)) {
            Some(member) if !is_copy && !doubts.of_read(space, path, file, found) => {
                traced.files.push(member)
            }
            _ => traced.doubtful.push(path),
        }
    }
    for &path in &trace.present {
        let file = space.workflow.files.file(path);
        let is_consumed = trace.has_removed(&space.workflow.files, file);
        if is_consumed { traced.missed.push(path) } else { traced.present.push(path) }
    }
    let read = traced.files.iter().map(|member| member.path).collect();
    for &folder in &trace.listed {
        let mut names = Traced::names_in(space, task, folder, &read);
        names.retain(|&name| !doubts.is_late(&mut space.workflow.files, name));
        traced.add_folder(folder, names);
    }
    traced
}

/// Whether the `keep` files that a task has belong to today's manifest.
pub(crate) fn is_resuming(space: &mut Workspace, task: TaskIndex, look: &Look) -> bool {
    if !space.has_kept(task) {
        return false;
    }
    // A parameter in a name makes another task. And if the journal has lost a task, nothing tells what it made them from.
    let own = space.workflow.maker(task);
    let entry = space.entry(task);
    let is_forgotten = entry.is_none_or(|entry| entry == Entry { last: Last::Cancelled, ..Entry::NEW });
    for output in space.workflow.outputs(task).to_vec().into_iter().filter(|output| output.is_kept) {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        let others = files_of_success(files, root, |made| {
            made.maker.pipeline == own.pipeline && (made.maker.task != own.task || is_forgotten)
        });
        if others.into_iter().any(|file| files.stat(file).is_some_and(|stat| !stat.is_folder())) {
            return false;
        }
    }
    let Some(manifest) = kept_manifest(space, task) else {
        // They are the user's, or an earlier release knew them by the command alone.
        return entry.is_none_or(|entry| [0, space.workflow.fingerprint(task)].contains(&entry.command));
    };
    let is_unfinished =
        entry.is_some_and(|it| matches!(it.last, Last::Started | Last::Failed | Last::Cancelled));
    let leniency = if is_unfinished { Leniency::Flags } else { Leniency::Location };
    let Some(reason) = difference(space, task, look, &manifest, leniency) else { return true };
    // It is due for being unfinished, so nothing else would name the cause.
    if is_unfinished && *manifest != Manifest::default() {
        let text = format!("`{}` does not resume: {reason}", space.workflow.name(task));
        space.workflow.warnings.add("tasks that do not resume", text);
    }
    false
}
