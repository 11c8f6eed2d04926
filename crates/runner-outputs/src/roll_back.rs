//! After an attempt that did not succeed: what it wrote gets out of the way, and the old outputs come back.

use ledger::files::{FileId, Files, Kind, Made, Origin, Stamp, Stat};
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Workflow;

use super::ownership::is_users_input;
use super::survey::parts;
use super::transaction::Moved;
use super::{Destination, Disposal, Facts, Found, Occasion, Transaction, destination, edits, survey};
use manifest::Workspace;

/// With `has_sources`, what the attempt wrote could be made again.
pub fn roll_back(
    space: &mut Workspace,
    disposal: &mut Disposal,
    task: TaskIndex,
    transaction: Transaction,
    has_sources: bool,
) {
    let workflow = &mut space.workflow;
    let mut failures = Vec::new();
    for output in workflow.outputs(task).to_vec() {
        let root = workflow.files.file(output.path);
        if !transaction.looked_at.contains(&root) {
            continue;
        }
        let found = survey(&mut workflow.files, output.path);
        if transaction.edited.contains(&root) {
            if !output.is_kept {
                note_spoilt(workflow, task, &edits::spoilt(&workflow.files, &found, &transaction));
            }
            continue;
        }
        let stays = |entry: &Found| output.is_kept || transaction.stayed.contains_key(&entry.file);
        let mut staying = FxHashSet::default();
        for entry in found.iter().filter(|entry| stays(entry) || workflow.files.holds_outputs(entry.file)) {
            staying.extend(workflow.files.upwards(entry.file));
        }
        for part in parts(&workflow.files, &found, &staying) {
            failures
                .extend(remove_part(workflow, disposal, task, root, &part, &transaction, has_sources).err());
        }
        for &entry in found.iter().filter(|entry| stays(entry) && !transaction.is_untouched(**entry)) {
            distrust(workflow, task, entry, &transaction);
        }
    }

    let maker = workflow.maker(task);
    let files = &mut workflow.files;
    let mut is_all_back = true;
    for copy in &transaction.copies {
        let file = files.find(&copy.path);
        let before = transaction.stayed.get(&file).map(|seen| seen.stat);
        if files.stat_again(file) == before {
            disposal.delete_spare(files, &copy.aside);
        } else if let Err(cause) = disposal.bring_back(files, &copy.path, &copy.aside) {
            failures.push(cause);
            for found in survey(files, file.shortest_path()) {
                edits::mark_half_edited(files, maker, found);
            }
            is_all_back = false;
        }
    }
    for moved in &transaction.moved {
        if let Err(cause) = bring_back(files, disposal, moved) {
            failures.push(cause);
            is_all_back = false;
        }
    }
    for cause in failures {
        disposal.warnings.add("files that could not be put right", cause);
    }
    // Otherwise the next run tries again.
    if is_all_back {
        space.stored.release(maker);
    }
}

fn note_spoilt(workflow: &mut Workflow, task: TaskIndex, spoilt: &[Found]) {
    let Some(first) = spoilt.first() else { return };
    let (name, path) = (workflow.name(task), workflow.files.name(first.file));
    let text = format!("task `{name}` has left `{path}` half edited, and no copy of it could be kept");
    workflow.warnings.add("files that are half edited", text);
    let maker = workflow.maker(task);
    for &found in spoilt {
        edits::mark_half_edited(&mut workflow.files, maker, found);
    }
}

/// Takes away something that was not there before the attempt.
fn remove_part(
    workflow: &mut Workflow,
    disposal: &mut Disposal,
    task: TaskIndex,
    output: FileId,
    part: &[Found],
    transaction: &Transaction,
    has_sources: bool,
) -> Result<(), String> {
    let top = part[0];
    let name = workflow.name(task);
    let why = if transaction.has_not_begun {
        format!("it was saved while `{name}` waited to start")
    } else {
        format!("it is from an attempt of `{name}` that did not succeed")
    };
    let files = &mut workflow.files;
    if part.iter().all(|entry| entry.seen.stat.is_folder()) {
        for entry in part.iter().rev() {
            disposal.delete_folder(files, entry.file);
        }
        return Ok(());
    }
    let is_file_output = top.file == output && !top.seen.stat.is_folder();
    let occasion = if is_file_output { Occasion::Failed } else { Occasion::Other };
    if destination(occasion, Facts { is_tasks: transaction.is_new(top), has_sources }) == Destination::Cache {
        if top.seen.stat.kind == Kind::Link {
            return disposal.delete_file(files, top.file, top.seen.stat);
        }
        if disposal.cache.keep(&files.top().join(files.name(top.file)), files.text(top.path), None).is_ok() {
            files.stat_again(top.file);
            return Ok(());
        }
    }
    disposal.set_aside(files, top.file, &why)
}

/// Notes that the attempt has written to a file that stays.
fn distrust(workflow: &mut Workflow, task: TaskIndex, found: Found, transaction: &Transaction) {
    let before = transaction.stayed.get(&found.file);
    let was_tasks = workflow.files.made(found.file).is_some_and(|made| {
        matches!(made.origin, Origin::Created | Origin::Appeared | Origin::Partial)
            && before.is_some_and(|before| made.stamp.stat == before.stat)
    });
    let is_own = was_tasks || transaction.is_new(found);
    if is_own || !is_users_input(workflow, task, found) {
        let origin = if is_own { Origin::Partial } else { Origin::Doubtful };
        let made = Made::unfinished(workflow.maker(task), origin, found.seen.stat);
        workflow.files.set_made(found.path, Some(made));
    }
}

fn bring_back(files: &mut Files, disposal: &mut Disposal, moved: &Moved) -> Result<(), String> {
    disposal.bring_back(files, &moved.path, &moved.aside)?;
    if moved.has_links {
        files.links_changed();
    }
    // Renaming a file has changed its attributes, but not those of the files in a folder.
    let file = files.find(&moved.path);
    if let Some(old) = moved.contents.first().filter(|old| old.was_as_made && !old.stat.is_folder())
        && let Some(stat) = files.stat_again(file).filter(|stat: &Stat| stat.is_like(old.stat))
        && let Some(&made) = files.made(file)
    {
        let stamp = old.hash.map_or(Stamp::unread(stat), |hash| files.stamp_after_rename(stat, hash));
        files.update_made(file, Some(Made { stamp, ..made }));
    }
    Ok(())
}
