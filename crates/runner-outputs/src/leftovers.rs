//! Files that a first run would not have: outputs of what is gone, and strays in output folders.

use ledger::files::{FileId, Made, Origin};
use manifest::is_index;
use taskgraph::TaskIndex;
use workflow::Workflow;

use super::{Disposal, Found, survey};

fn why(workflow: &Workflow, reader: TaskIndex, file: FileId) -> String {
    let files = &workflow.files;
    if files.made(file).is_none() && files.covering(file).is_none() && is_index(files.name(file)) {
        return "the file that it is an index of has changed".into();
    }
    let reader = workflow.name(reader);
    format!("no task makes it, and `{reader}` would read it; name it in `inputs` to keep it")
}

/// Takes away the files that a task would read though a first run would not have them.
pub fn evict(
    workflow: &mut Workflow,
    disposal: &mut Disposal,
    reader: TaskIndex,
    leftovers: Vec<FileId>,
) -> Result<(), String> {
    // Contents come after their folder, and must go first.
    for file in leftovers.into_iter().rev() {
        let Some(stat) = workflow.files.stat_again(file) else { continue };
        if !stat.is_folder() {
            let why = why(workflow, reader, file);
            disposal.set_aside(&mut workflow.files, file, &why)?;
        } else if !disposal.delete_folder(&mut workflow.files, file) {
            continue;
        }
        workflow.files.update_made(file, None);
        if workflow.files.covering(file).is_none() {
            disposal.prune_above(&mut workflow.files, file);
        }
    }
    Ok(())
}

/// Tells the user what [`evict`] would do.
pub fn preview_eviction(
    workflow: &mut Workflow,
    disposal: &mut Disposal,
    reader: TaskIndex,
    leftovers: &[FileId],
) {
    for &file in leftovers {
        if workflow.files.stat(file).is_some_and(|stat| !stat.is_folder()) {
            disposal.foretell(workflow.files.name(file), &why(workflow, reader, file));
        }
    }
}

/// Notes in the ledger which of this pipeline's files are leftovers, for the folder's other pipelines.
pub fn mark_leftovers(workflow: &mut Workflow, pipeline: u64) {
    for file in workflow.files.all() {
        let Some(&made) = workflow.files.made(file).filter(|made| made.maker.pipeline == pipeline) else {
            continue;
        };
        let is_left_over =
            workflow.files.declared(file).is_none() && workflow.disk().leftovers().is_leftover(file);
        if is_left_over != made.is_left_over {
            workflow.files.update_made(file, Some(Made { is_left_over, ..made }));
        }
    }
}

/// Notes the files that appeared in a task's folders `since` this run began, so that the next does not take them for strays.
pub fn note_files_beside(workflow: &mut Workflow, task: TaskIndex, since: u64) {
    for at in 0..workflow.outputs(task).len() {
        let output = workflow.outputs(task)[at].path;
        let root = workflow.files.file(output);
        let made = workflow.files.made(root);
        if !made.is_some_and(|made| made.stamp.stat.is_folder() && made.origin == Origin::Created) {
            continue;
        }
        let maker = workflow.maker(task);
        let files = &mut workflow.files;
        for Found { path, file, seen } in survey(files, output) {
            if files.made(file).is_none() && seen.changed >= since && !seen.stat.is_folder() {
                files.set_made(path, Some(Made::unfinished(maker, Origin::Beside, seen.stat)));
            }
        }
    }
}
