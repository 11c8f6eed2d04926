//! After a success: what the attempt wrote is recorded, and the old outputs go where they belong.

use std::fs;

use ledger::files::{Digest, FileId, Files, Kind, Made, Origin, PathId, Stamp, Stat, mode};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::{Output, Workflow};

use super::ownership::{is_anothers, is_users_input};
use super::transaction::{Moved, OldEntry};
use super::{Destination, Disposal, Facts, Found, Occasion, Transaction, destination, survey};
use manifest::Workspace;
use manifest::has_sources;

/// What is known of how the outputs came to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
    /// The files that the command was seen to write.
    pub proven: Option<&'a FxHashSet<FileId>>,
    /// Whether an input has gone during the attempt, so that an output may hold its only copy.
    pub has_lost_source: bool,
    /// When the command ended, if that was before this run. What has changed since is the user's.
    pub ended_at: Option<u64>,
    /// For a restore: the files of the result, each with its hash if it is a regular one.
    pub restored: Option<&'a FxHashMap<FileId, Option<Digest>>>,
}

/// What a success left.
#[derive(Debug, Default)]
pub struct Written {
    /// How many files.
    pub files: u32,
    /// Their size.
    pub bytes: u64,
    /// Those whose hashes are not there yet.
    pub being_hashed: Vec<FileId>,
    /// The links among them.
    pub links: Vec<PathId>,
    /// A file of the result that someone has changed since the command ended.
    pub edited_since: Option<PathId>,
}

/// Records what a successful attempt wrote, and lets go of the old outputs.
pub fn commit(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    serial: u64,
    transaction: Transaction,
    evidence: Evidence<'_>,
) -> Written {
    let old_files = old_files(&mut space.workflow.files, &transaction);
    let mut records = Vec::new();
    let mut edited_since = None;
    for output in space.workflow.outputs(task).to_vec() {
        for found in survey(&mut space.workflow.files, output.path) {
            let is_later = |time| evidence.ended_at.is_some_and(|ended| time > ended);
            if !found.seen.stat.is_folder()
                && is_later(found.seen.changed)
                && !transaction.is_untouched(found)
            {
                // An editor saves a new file in place of the old.
                let is_written = evidence.proven.is_some_and(|proven| proven.contains(&found.file));
                if is_written || found.path == output.path || !is_later(found.seen.born) {
                    edited_since = Some(found.path);
                }
                continue;
            }
            let is_written_again = old_files.get(&found.file).is_some_and(|old| old.is_tasks);
            let origin =
                origin(&mut space.workflow, task, output, found, &transaction, evidence, is_written_again);
            records.extend(origin.map(|origin| (found, origin)));
        }
    }
    disown_emptied_folders(&mut space.workflow, task, &transaction, &mut records);
    keep_modes(&space.workflow.files, &old_files, &records);

    let new = FxHashSet::from_iter(records.iter().map(|(found, _)| found.file));
    let is_written =
        |file| new.contains(&file) || evidence.restored.is_some_and(|all| all.contains_key(&file));
    let has_sources = !transaction.moved.is_empty()
        && space.success(task).is_some_and(|success| has_sources(space, &success.manifest));
    for moved in &transaction.moved {
        let_go(&mut space.workflow, disposal, task, moved, has_sources, is_written);
    }
    for copy in &transaction.copies {
        disposal.delete_spare(&space.workflow.files, &copy.aside);
    }

    let files = &mut space.workflow.files;
    let mut stamp = |(found, origin): (Found, Origin)| {
        let stat = found.seen.stat;
        let known = transaction.is_untouched(found).then(|| files.known_stamp(found.file, stat)).flatten();
        let stamp = match (known, evidence.restored.and_then(|all| *all.get(&found.file)?)) {
            (Some(&known), _) => known,
            (None, Some(hash)) => files.stamp_after_rename(stat, hash),
            (None, None) => Stamp::unread(stat),
        };
        files.forget_hash(found.file);
        (found, origin, stamp)
    };
    let records = Vec::from_iter(records.into_iter().map(&mut stamp));
    let written = record(space, task, serial, &records);
    space.stored.release(space.workflow.maker(task));
    Written { edited_since, ..written }
}

fn old_files<'a>(files: &mut Files, transaction: &'a Transaction) -> FxHashMap<FileId, &'a OldEntry> {
    let mut old_files = FxHashMap::default();
    for moved in &transaction.moved {
        // What was a folder may be a link by now, so no path is resolved below the top.
        let top = files.find(&moved.path);
        for old in &moved.contents {
            old_files.insert(old.below.split('/').fold(top, |folder, name| files.step(folder, name)), old);
        }
    }
    old_files
}

/// How a file that lies in an output came to be the task's; `None` if it is no part of the result.
fn origin(
    workflow: &mut Workflow,
    task: TaskIndex,
    output: Output,
    found: Found,
    transaction: &Transaction,
    evidence: Evidence<'_>,
    is_written_again: bool,
) -> Option<Origin> {
    let root = workflow.files.file(output.path);
    let is_root = found.file == root;
    let stat = found.seen.stat;
    let is_untouched = transaction.is_untouched(found);
    let old = workflow.files.made(found.file).copied();
    if !is_root && stat.is_folder() && workflow.files.holds_outputs(found.file) {
        return None;
    }
    if evidence.restored.is_some_and(|all| all.contains_key(&found.file)) {
        let was_unproven = is_untouched && old.is_some_and(|old| old.origin == Origin::Appeared);
        return Some(if was_unproven { Origin::Appeared } else { Origin::Created });
    }
    let old = old.filter(|old| old.maker.task == workflow[task].key && old.origin != Origin::Beside);
    if is_untouched && (is_anothers(workflow, task, found.file) || (old.is_none() && !is_root)) {
        return None;
    }
    if transaction.edited.contains(&root) {
        return Some(Origin::Edited);
    }
    if stat.is_folder() {
        return Some(Origin::Created);
    }
    // A `keep` file stays from one attempt to the next.
    let stayed = transaction.stayed.get(&found.file);
    let earlier =
        old.filter(|old| stayed.is_some_and(|before| old.stamp.stat == before.stat)).map(|old| old.origin);
    let is_proven = is_root
        || output.is_temp
        || is_written_again
        || earlier == Some(Origin::Created)
        || evidence.proven.is_some_and(|proven| proven.contains(&found.file));
    let is_tasks_work = transaction.is_new(found)
        || matches!(earlier, Some(Origin::Created | Origin::Appeared | Origin::Partial));
    if is_tasks_work && !evidence.has_lost_source {
        Some(if is_proven { Origin::Created } else { Origin::Appeared })
    } else if stayed.is_some() && is_users_input(workflow, task, found) {
        Some(Origin::Edited)
    } else {
        Some(Origin::Adopted)
    }
}

/// A folder in an output stays in place if other tasks have written there. If the task had files
/// in it and now has none, it would not have made that folder.
fn disown_emptied_folders(
    workflow: &mut Workflow,
    task: TaskIndex,
    transaction: &Transaction,
    records: &mut Vec<(Found, Origin)>,
) {
    let maker = workflow.maker(task);
    let files = &mut workflow.files;
    let has_stayed = |found: &Found| found.seen.stat.is_folder() && transaction.is_untouched(*found);
    if !records.iter().any(|(found, _)| has_stayed(found) && files.declared(found.file).is_none()) {
        return;
    }
    let moved = Vec::from_iter(transaction.moved.iter().map(|moved| files.find(&moved.path)));
    let emptied = FxHashSet::from_iter(moved.into_iter().flat_map(|file| files.upwards(file)));
    let written = records.iter().filter(|(found, _)| !has_stayed(found));
    let filled = FxHashSet::from_iter(written.flat_map(|(found, _)| files.upwards(found.file)));
    records.retain(|&(Found { path, file, seen }, _)| {
        let was_disowned = files.made(file).is_some_and(|made| made.origin == Origin::Partial);
        let is_inside =
            files.covering(file).is_some_and(|(output, declared)| output != file && !declared.is_kept);
        let is_disowned = is_inside && !filled.contains(&file) && (was_disowned || emptied.contains(&file));
        if is_disowned {
            files.set_made(path, Some(Made::unfinished(maker, Origin::Partial, seen.stat)));
        }
        !is_disowned
    });
}

/// Gives a folder that was made again its old mode. One inside an output only gets no more open than it was.
fn keep_modes(files: &Files, old_files: &FxHashMap<FileId, &OldEntry>, records: &[(Found, Origin)]) {
    for (found, _) in records.iter().filter(|(found, _)| found.seen.stat.is_folder()) {
        let Some(old) = old_files.get(&found.file).filter(|old| old.stat.is_folder()) else { continue };
        let location = files.location(files.name(found.file));
        let Ok(now) = fs::metadata(&location).map(|found| mode(&found)) else { continue };
        let is_output = files.declared(found.file).is_some();
        let wanted = if is_output { old.stat.mode } else { now & (old.stat.mode | 0o7700) };
        #[cfg(unix)]
        if wanted != now {
            let _ =
                fs::set_permissions(location, std::os::unix::fs::PermissionsExt::from_mode(wanted.into()));
        }
        #[cfg(not(unix))]
        let _ = wanted;
    }
}

/// Sends each file of an old output to its destination. It is in `set-aside/` already.
fn let_go(
    workflow: &mut Workflow,
    disposal: &mut Disposal,
    task: TaskIndex,
    moved: &Moved,
    has_sources: bool,
    is_written: impl Fn(FileId) -> bool,
) {
    let top = workflow.files.find(&moved.path);
    let mut is_told = false;
    for old in moved.contents.iter().filter(|old| !old.stat.is_folder()) {
        let files = &mut workflow.files;
        let file = old.below.split('/').fold(top, |folder, name| files.step(folder, name));
        let place = format!("{}{}", moved.aside, old.below);
        let location = files.location(&place);
        // Whoever had it open may have written to it since.
        let is_unchanged = Stat::at(&location).is_some_and(|stat| stat.is_like(old.stat));
        let facts = Facts { is_tasks: old.is_tasks && is_unchanged, has_sources };
        let occasion = if is_written(file) { Occasion::Replaced } else { Occasion::Other };
        let is_gone = match destination(occasion, facts) {
            Destination::SetAside => put_source_back(files, file, &location),
            _ if old.stat.kind == Kind::Link => {
                disposal.delete_spare(files, &place);
                true
            }
            _ => {
                let path = files.made_as(file).unwrap_or(file.shortest_path());
                disposal.cache.keep(&files.top().join(&place), files.text(path), old.hash).is_ok()
            }
        };
        if !is_gone {
            disposal.tell(workflow.files.name(file), &place, &facts.why(workflow.name(task)));
            is_told = true;
        }
    }
    if moved.contents.len() == 1 && !moved.contents[0].stat.is_folder() {
        return;
    }
    disposal.delete_empty_folders(&workflow.files, &moved.aside);
    if !is_told && Stat::at(&workflow.files.location(&moved.aside)).is_some() {
        disposal.tell(&moved.path, &moved.aside, &Facts::default().why(workflow.name(task)));
    }
}

/// A file that some task names as an input is a source, even in another's folder. Tells whether it is back.
fn put_source_back(files: &Files, file: FileId, from: &std::path::Path) -> bool {
    let home = files.location(files.name(file));
    files.is_named_source(file)
        && files.made(file).is_none()
        && Stat::at(&home).is_none()
        && home.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, &home)).is_ok()
}

/// Makes `records` all that is on record of a task's outputs, and has those hashed that have no hash.
pub(crate) fn record(
    space: &mut Workspace,
    task: TaskIndex,
    serial: u64,
    records: &[(Found, Origin, Stamp)],
) -> Written {
    let maker = space.workflow.maker(task);
    let is_hashed = space.hashes(task);
    let recorded = FxHashSet::from_iter(records.iter().map(|(found, ..)| found.file));
    for output in space.workflow.outputs(task).to_vec() {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        for file in super::files_of_success(files, root, |_| true) {
            if !recorded.contains(&file) && files.stat_again(file).is_none() {
                files.update_made(file, None);
            }
        }
    }
    let files = &mut space.workflow.files;
    let mut written = Written::default();
    for &(Found { path, file, .. }, origin, stamp) in records {
        let stat = stamp.stat;
        files.set_made(path, Some(Made { maker, success: serial, origin, stamp, is_left_over: false }));
        files.note_stat(file, Some(stat));
        if is_hashed && stamp.hash.is_none() {
            files.request_hash(file, stat);
            written.being_hashed.extend(files.is_being_hashed(file).then_some(file));
        }
        if stat.kind == Kind::Link {
            files.read_link(file);
            written.links.push(path);
        }
        written.files += u32::from(!stat.is_folder());
        written.bytes = written.bytes.saturating_add(stat.size);
    }
    if !written.links.is_empty() {
        files.links_changed();
    }
    written
}
