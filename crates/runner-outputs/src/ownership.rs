//! Whose a file in an output is.

use ledger::files::{FileId, Files, Made, Origin, Stat, split};
use ledger::state::record::key;
use taskgraph::TaskIndex;
use workflow::Workflow;

use super::Found;

/// Whether a task is known to have made this very file.
pub fn is_tasks(files: &mut Files, file: FileId, stat: Stat) -> bool {
    files.made(file).is_some_and(|made| made.origin == Origin::Created) && files.is_as_made(file, stat)
}

/// The same, or the file appeared while a task's command ran.
pub(crate) fn may_be_tasks(files: &mut Files, file: FileId, stat: Stat) -> bool {
    let origin = files.made(file).map(|made| made.origin);
    matches!(origin, Some(Origin::Created | Origin::Appeared | Origin::Partial))
        && files.is_as_made(file, stat)
}

/// The files and folders at and below an output that have such a record, each folder before its contents.
pub fn files_of_success(files: &Files, output: FileId, is_own: impl Fn(&Made) -> bool) -> Vec<FileId> {
    let mut below = files.downwards(output);
    below.retain(|&file| {
        files.made(file).is_some_and(&is_own) && files.covering(file).is_none_or(|(root, _)| root == output)
    });
    below
}

/// Whether an output is the task's own input or item, or the pipeline file.
pub fn is_edited_in_place(workflow: &mut Workflow, task: TaskIndex, output: FileId) -> bool {
    let name = split(workflow.files.name(output)).1;
    // Most items are no paths at all, and need not be looked for on disk.
    let item = workflow.item(task).filter(|item| item.label().contains(name) || item.path().is_some());
    let item = item.map(|item| item.label().to_owned()).map(|item| workflow.path(&item));
    let mut named = if workflow[task].reads_own_output {
        workflow.disk().inputs(task).named_inputs()
    } else {
        Vec::new()
    };
    for path in item.into_iter().chain(workflow.own_file()) {
        let target = workflow.files.follow(path, &mut named);
        named.push(target);
    }
    named.contains(&output)
}

/// Whether a file is one that the task reads through a folder, a pattern or a field, and that no task made.
pub(crate) fn is_users_input(workflow: &mut Workflow, task: TaskIndex, found: Found) -> bool {
    let is_field = workflow
        .item(task)
        .is_some_and(|item| item.cells().any(|cell| cell == workflow.files.text(found.path)));
    let is_read = is_field
        || (workflow[task].reads_own_output && workflow.disk().inputs(task).is_covered_by_inputs(found.file));
    let is_doubtful = workflow.files.made(found.file).is_some_and(|made| made.origin == Origin::Doubtful);
    is_read && !is_doubtful && !may_be_tasks(&mut workflow.files, found.file, found.seen.stat)
}

/// Whether a file in a task's folder is the output of another pipeline, or of a task whose item is not known yet.
/// What a killed attempt may have left is nobody's output.
pub(crate) fn is_anothers(workflow: &Workflow, task: TaskIndex, file: FileId) -> bool {
    let Some(made) = workflow.files.made(file) else { return false };
    let own = workflow.maker(task);
    let is_awaited = |stand_in| key(workflow.task_type(stand_in)) == made.maker.task_type;
    workflow.files.declared(file).is_none()
        && made.origin != Origin::Doubtful
        && (made.maker.pipeline != own.pipeline
            || (made.maker.task != own.task && workflow.stand_ins().into_iter().any(is_awaited)))
}
