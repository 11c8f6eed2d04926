//! Recording outputs whose making was not seen: for `--touch`, and for a success of the first release.

use ledger::files::{Kind, Made, Origin, PathId, Stamp, Stat};
use taskgraph::TaskIndex;

use super::commit::record;
use super::ownership::{is_anothers, is_edited_in_place, is_tasks, is_users_input};
use super::{Written, files_of_success, survey};
use manifest::Reason;
use manifest::Workspace;

/// Records the outputs that are there as those of the success `serial`.
///
/// # Errors
/// One is missing. Nothing has been recorded.
pub fn adopt(space: &mut Workspace, task: TaskIndex, serial: u64) -> Result<Written, Reason> {
    let workflow = &mut space.workflow;
    let mut records = Vec::new();
    for output in workflow.outputs(task).to_vec() {
        let root = workflow.files.file(output.path);
        let found = survey(&mut workflow.files, output.path);
        let is_edited = is_edited_in_place(workflow, task, root);
        if found.is_empty() && output.is_required() && !output.is_temp {
            return Err(Reason::OutputMissing(workflow.files.text(output.path).into()));
        }
        for found in found {
            let stat = found.seen.stat;
            let is_shared = found.file != root && (is_edited || workflow.files.holds_outputs(found.file));
            if is_shared || is_anothers(workflow, task, found.file) {
                continue;
            }
            let origin = if is_edited || is_users_input(workflow, task, found) {
                Origin::Edited
            } else if is_tasks(&mut workflow.files, found.file, stat) {
                Origin::Created
            } else {
                Origin::Adopted
            };
            let stamp = workflow.files.known_stamp(found.file, stat).copied();
            records.push((found, origin, stamp.unwrap_or(Stamp::unread(stat))));
        }
    }
    let absent = absent_temps(space, task, serial)?;
    let mut written = record(space, task, serial, &records);
    for (path, made) in absent {
        space.workflow.files.set_made(path, Some(made));
        written.files += u32::from(!made.stamp.stat.is_folder());
    }
    Ok(written)
}

/// The records of a task's absent temporary files, as those of a new success.
fn absent_temps(space: &mut Workspace, task: TaskIndex, serial: u64) -> Result<Vec<(PathId, Made)>, Reason> {
    let maker = space.workflow.maker(task);
    let mut records = Vec::new();
    for output in space.workflow.outputs(task).to_vec().into_iter().filter(|output| output.is_temp) {
        let files = &mut space.workflow.files;
        let root = files.file(output.path);
        if files.stat_or_temp(root).is_none() && output.is_required() {
            // Nothing says what a folder held, but a file that its readers name needs no more than a record.
            if output.is_folder || !files.is_named(root) {
                return Err(Reason::OutputMissing(files.text(output.path).into()));
            }
            let unseen = Made::unfinished(maker, Origin::Adopted, Stat { size: 1, ..Stat::bare(Kind::File) });
            records.push((output.path, Made { success: serial, ..unseen }));
        }
        for file in files_of_success(files, root, |_| true) {
            if files.is_absent_temp(file)
                && let Some((path, &made)) = files.made_as(file).zip(files.made(file))
            {
                records.push((path, Made { maker, success: serial, ..made }));
            }
        }
    }
    Ok(records)
}
