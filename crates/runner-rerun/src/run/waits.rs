//! Ready tasks that wait while threads read their large files. Meanwhile the run starts, stops and records others.

use ledger::files::FileId;
use manifest::{Look, is_awaited, request_hashes_for};
use outputs::files_of_success;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;

use super::PipelineRun;
use crate::states::State;

/// Before it is judged, and before it is restored. A file that cannot be read must not hold it up for ever.
const MOST_WAITS: u32 = 2;

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// Before any command may run, a wait holds up nothing.
    pub is_allowed: bool,
    tasks: Vec<(TaskIndex, Vec<FileId>)>,
    counts: FxHashMap<u64, u32>,
}

impl Waits {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// For when all ready tasks are to be judged anew.
    pub fn clear(&mut self) {
        self.tasks.clear();
    }
}

/// Has a ready task wait for the files that `request` says are being read. Tells whether it does.
pub(super) fn wait(
    run: &mut PipelineRun,
    task: TaskIndex,
    request: impl FnOnce(&mut PipelineRun) -> Vec<FileId>,
) -> bool {
    if !run.waits.is_allowed || !run.space.hashes(task) {
        return false;
    }
    let awaited = request(run);
    if awaited.is_empty() {
        return false;
    }
    let count = run.waits.counts.entry(run.space.workflow[task].key).or_default();
    *count += 1;
    if *count <= MOST_WAITS {
        run.waits.tasks.push((task, awaited));
    }
    *count <= MOST_WAITS
}

/// Requests the hashes that it takes to compare a task's last success with the disk.
pub(super) fn request_for_judge(run: &mut PipelineRun, task: TaskIndex, look: Option<&Look>) -> Vec<FileId> {
    let Some(success) = run.space.success(task) else { return Vec::new() };
    let may_stand = run.targets.forcing(task).is_none()
        && look.is_some_and(|look| look.recipe == success.manifest.recipe);
    let mut awaited =
        if may_stand { request_hashes_for(&mut run.space, &success.manifest) } else { Vec::new() };
    // Its outputs are read even if it is due, to tell where they may go.
    for output in run.space.workflow.outputs(task).to_vec() {
        let files = &mut run.space.workflow.files;
        let root = files.file(output.path);
        for file in files_of_success(files, root, |made| made.stamp.hash.is_some()) {
            let size = files.made(file).map_or(0, |made| made.stamp.stat.size);
            if is_awaited(files, file, size) {
                awaited.push(file);
            }
        }
    }
    awaited
}

/// Has the tasks judged whose hashes are there.
pub(super) fn release(run: &mut PipelineRun) {
    let workflow = &run.space.workflow;
    let is_read = |(_, awaited): &mut (TaskIndex, Vec<FileId>)| {
        while awaited.pop_if(|file| !workflow.files.is_being_hashed(*file)).is_some() {}
        awaited.is_empty()
    };
    for (task, _) in run.waits.tasks.extract_if(.., is_read) {
        if run.states.of(task) == State::Ready {
            run.states.set(workflow, task, State::Ready);
        }
    }
}
