//! Before a command starts: old outputs get out of its way.

use std::{fs, io};

use ledger::files::{FileId, Kind, Made, Origin, Stat, mode, split};
use ledger::state::ledger::Claim;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::{Output, Workflow};

use super::ownership::{is_anothers, is_edited_in_place, is_users_input};
use super::survey::parts;
use super::transaction::{Moved, OldEntry};
use super::{Destination, Disposal, Facts, Found, Occasion, Transaction, destination, edits, evict, survey};
use manifest::Workspace;
use manifest::has_sources;

/// What is to stay where it is, besides what is not the task's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clearing<'a> {
    /// Whether the task's `keep` files belong to today's manifest.
    pub is_resuming: bool,
    /// For a restore: the files that have the right bytes already.
    pub adopted: Option<&'a FxHashSet<FileId>>,
}

/// Clears the way for an attempt. What is done is noted in `transaction` as it goes, so that it can be rolled
/// back if a later step fails.
pub fn prepare(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    clearing: Clearing<'_>,
    transaction: &mut Transaction,
) -> Result<(), String> {
    transaction.since = space.stored.began;
    space.workflow.declare_again(task)?;
    for output in space.workflow.outputs(task).to_vec() {
        let workflow = &mut space.workflow;
        let root = workflow.files.file(output.path);
        let found = survey(&mut workflow.files, output.path);
        transaction.looked_at.insert(root);
        transaction.stayed.extend(found.iter().map(|found| (found.file, found.seen)));
        if is_edited(workflow, task, root, &found) {
            transaction.edited.insert(root);
            edits::refuse_half_edited(&workflow.files, &found)?;
            edits::begin(space, disposal, task, output, &found, transaction);
            continue;
        }
        let claim = Claim {
            path: workflow.files.name(root).to_owned(),
            before: found.first().map(|found| found.seen.stat),
            aside: None,
            is_copy: false,
            since: transaction.since,
        };
        space.stored.claim(workflow.maker(task), claim);
        let mut parts = parts_to_move(&mut space.workflow, task, output, &found, clearing);
        while let Some(part) = parts.pop() {
            match move_part(space, disposal, task, output, &part, transaction) {
                // A mount point cannot be moved, but what is in it can.
                Err(_) if part[0].seen.stat.is_folder() => {
                    parts.extend(self::parts(&space.workflow.files, &part[1..], &FxHashSet::default()));
                }
                moved => moved?,
            }
        }
    }
    make_folders(space, disposal, task)
}

/// Tells the user of the old outputs that an attempt is sure to set aside.
pub fn preview_preparation(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    clearing: Clearing<'_>,
) {
    let mut has_sources_left = None;
    for output in space.workflow.outputs(task).to_vec() {
        let root = space.workflow.files.file(output.path);
        let found = survey(&mut space.workflow.files, output.path);
        if is_edited(&mut space.workflow, task, root, &found) {
            if let Err(cause) = edits::refuse_half_edited(&space.workflow.files, &found) {
                let text = format!("task `{}` would fail: {cause}", space.workflow.name(task));
                disposal.warnings.add("files that are half edited", text);
            }
            continue;
        }
        let parts = parts_to_move(&mut space.workflow, task, output, &found, clearing);
        for &entry in parts.iter().flatten().filter(|entry| !entry.seen.stat.is_folder()) {
            let is_tasks = old_entry(space, task, "", entry).is_tasks;
            let has_sources = *has_sources_left.get_or_insert_with(|| {
                space.success(task).is_some_and(|it| has_sources(space, &it.manifest))
            });
            let facts = Facts { is_tasks, has_sources };
            let name = space.workflow.name(task);
            if output.is_kept {
                disposal.foretell(space.workflow.files.name(entry.file), &why_not_resumed(name));
            } else if destination(Occasion::Replaced, facts) == Destination::SetAside {
                disposal.foretell(space.workflow.files.name(entry.file), &facts.why(name));
            }
        }
    }
}

fn why_not_resumed(task: &str) -> String {
    format!("`{task}` starts afresh, and must not resume from it")
}

fn is_edited(workflow: &mut Workflow, task: TaskIndex, output: FileId, found: &[Found]) -> bool {
    let is_users =
        found.first().is_some_and(|&old| !old.seen.stat.is_folder() && is_users_input(workflow, task, old));
    is_users || is_edited_in_place(workflow, task, output)
}

/// An old output, but for the parts of a folder that are not the task's.
fn parts_to_move(
    workflow: &mut Workflow,
    task: TaskIndex,
    output: Output,
    found: &[Found],
    clearing: Clearing<'_>,
) -> Vec<Vec<Found>> {
    let Some(root) = found.first() else { return Vec::new() };
    if output.is_kept && clearing.is_resuming {
        return Vec::new();
    }
    let mut staying = FxHashSet::default();
    // The folder keeps its mode, and a host that has it in its cache of a network file system still finds it.
    if output.is_folder && root.seen.stat.is_folder() {
        staying.insert(root.file);
    }
    let named = if workflow[task].reads_own_output {
        workflow.disk().inputs(task).named_inputs()
    } else {
        Vec::new()
    };
    let named = FxHashSet::from_iter(named);
    for &entry in found {
        if entry.seen.stat.kind == Kind::Special
            || clearing.adopted.is_some_and(|adopted| adopted.contains(&entry.file))
            || workflow.files.holds_outputs(entry.file)
            || named.contains(&entry.file)
            || is_anothers(workflow, task, entry.file)
            || is_users_input(workflow, task, entry)
        {
            staying.extend(workflow.files.upwards(entry.file));
        }
    }
    parts(&workflow.files, found, &staying)
}

fn old_entry(space: &mut Workspace, task: TaskIndex, top: &str, found: Found) -> OldEntry {
    let serial = space.success(task).map(|success| success.serial);
    let key = space.workflow[task].key;
    let files = &mut space.workflow.files;
    let mut stat = found.seen.stat;
    let was_as_made = files.is_as_made(found.file, stat);
    let made = files.made(found.file).filter(|made| made.maker.task == key && Some(made.success) == serial);
    let is_tasks =
        was_as_made && made.is_some_and(|made| matches!(made.origin, Origin::Created | Origin::Appeared));
    if stat.is_folder() {
        stat.mode = fs::metadata(files.location(files.name(found.file))).map_or(0o777, |found| mode(&found));
    }
    let hash = if was_as_made { files.made(found.file).and_then(|made| made.stamp.hash) } else { None };
    OldEntry { below: files.name(found.file)[top.len()..].to_owned(), stat, hash, was_as_made, is_tasks }
}

fn move_part(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    output: Output,
    part: &[Found],
    transaction: &mut Transaction,
) -> Result<(), String> {
    let top = part[0].file;
    if output.is_kept {
        let why = why_not_resumed(space.workflow.name(task));
        disposal.set_aside(&mut space.workflow.files, top, &why)?;
    } else {
        let path = space.workflow.files.name(top).to_owned();
        let contents = Vec::from_iter(part.iter().map(|&found| old_entry(space, task, &path, found)));
        let is_precious = contents.iter().any(|old| !old.is_tasks && !old.stat.is_folder());
        let maker = space.workflow.maker(task);
        let stored = &mut space.stored;
        let aside = disposal.move_out(&mut space.workflow.files, top, &mut |files, aside| {
            let aside = Some(aside.into());
            let since = transaction.since;
            stored.claim(maker, Claim { path: path.clone(), before: None, aside, is_copy: false, since });
            // What cannot be made again must be found again even after a power cut.
            let written = if is_precious { stored.sync(files) } else { stored.flush(files) };
            written.map_err(io::Error::other)
        })?;
        let has_links = contents.iter().any(|old| old.stat.kind == Kind::Link);
        if has_links {
            space.workflow.files.links_changed();
        }
        transaction.moved.push(Moved { path, aside, contents, has_links });
    }
    for entry in part {
        transaction.stayed.remove(&entry.file);
    }
    Ok(())
}

/// Makes the folders that a task's outputs go into, and the outputs that were written with a final `/`.
/// Those that lie in no output are recorded, so that they can go when their task has.
fn make_folders(space: &mut Workspace, disposal: &mut Disposal, task: TaskIndex) -> Result<(), String> {
    let maker = space.workflow.maker(task);
    for output in space.workflow.outputs(task).to_vec() {
        let files = &space.workflow.files;
        let text = files.text(output.path);
        let folder = files.location(if output.is_folder { text } else { split(text).0 });
        if folder.is_dir() {
            continue;
        }
        if let Some(in_the_way) =
            folder.ancestors().find(|above| above.is_file()).and_then(|file| file.to_str())
        {
            let path = space.workflow.path(in_the_way);
            let file = space.workflow.files.file(path);
            if space.workflow.files.made(file).is_some_and(|made| made.maker == maker) {
                evict(&mut space.workflow, disposal, task, vec![file])?;
            }
        }
        let new = Vec::from_iter(folder.ancestors().take_while(|folder| Stat::at(folder).is_none()));
        fs::create_dir_all(&folder)
            .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        for (text, stat) in new.into_iter().filter_map(|folder| folder.to_str().zip(Stat::at(folder))) {
            let path = space.workflow.path(text);
            let files = &mut space.workflow.files;
            let file = files.file(path);
            if files.covering(file).is_none() {
                files.set_made(path, Some(Made::unfinished(maker, Origin::Created, stat)));
            }
        }
    }
    Ok(())
}
