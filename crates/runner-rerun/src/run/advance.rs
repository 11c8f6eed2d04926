//! Which tasks are wanted, and taking those that are ready in turn.

use ledger::files::FileId;
use taskgraph::TaskIndex;
use workflow::Progress;

use super::PipelineRun;
use super::decide::{decide, is_sure_to_run};
use crate::Reason;
use crate::attempts::kept_manifest;
use crate::error::Result;
use crate::migrate_journal::Migration;
use crate::states::{State, States};
use crate::temps::{makers_needed, note_reader_reopened};
use manifest::Workspace;
use manifest::{Traced, folders_listed, outputs_read};

impl Progress for States {
    fn is_done(&self, task: TaskIndex) -> bool {
        self.of(task).is_done()
    }

    fn is_released(&self, task: TaskIndex) -> bool {
        !matches!(self.of(task), State::Unwanted | State::Waiting | State::Ready)
    }
}

/// Wants what the targets name, which may be among the new tasks from `first` on.
pub(super) fn want_from(run: &mut PipelineRun, first: usize) -> Result<()> {
    let tasks = run.targets.named(&mut run.space.workflow, first)?;
    want(run, tasks);
    Ok(())
}

/// Wants tasks, and all that they need.
fn want(run: &mut PipelineRun, mut tasks: Vec<TaskIndex>) {
    let workflow = &mut run.space.workflow;
    let mut outputs = Vec::new();
    tasks.reverse();
    while let Some(task) = tasks.pop() {
        if run.states.of(task) == State::Unwanted {
            run.states.set(workflow, task, State::Waiting);
            tasks.extend(workflow.predecessors(task));
            outputs.extend(workflow.outputs(task).iter().map(|output| output.path));
        }
    }
    let files = &mut workflow.files;
    let mut outputs = Vec::from_iter(outputs.into_iter().map(|path| files.file(path)));
    outputs.retain(|&file| files.made(file).is_some());
    files.stat_all(outputs);
}

/// Wants the predecessors of tasks that have new edges, and works out afresh what those wait for.
fn follow_new_edges(run: &mut PipelineRun, mut tasks: Vec<TaskIndex>) {
    tasks.retain(|&task| run.states.of(task).is_open());
    want(run, tasks.iter().flat_map(|&task| run.space.workflow.predecessors(task)).collect());
    for task in tasks {
        let state = run.states.of(task);
        let is_held_up =
            || run.space.workflow.predecessors(task).any(|before| !run.states.of(before).is_done());
        if state == State::Waiting || (state.is_pending() && is_held_up()) {
            run.states.set(&run.space.workflow, task, State::Waiting);
        }
    }
}

/// The outputs that went into a task's last success, or into its `keep` files, without its saying so.
pub(super) fn recorded_outputs_read(space: &mut Workspace, task: TaskIndex) -> Vec<FileId> {
    let success = space.success(task);
    let kept = if space.has_kept(task) { kept_manifest(space, task) } else { None };
    let is_traced = space.workflow.spec(task).is_traced();
    let reads = success.as_ref().map(|success| &success.manifest.reads);
    let all_reads = reads.into_iter().chain(kept.as_ref().map(|manifest| &manifest.reads));
    let traced = all_reads.filter(|_| is_traced).flat_map(|reads| &reads.traced);
    let mut outputs = Vec::new();
    for digest in reads.and_then(|reads| reads.named.as_ref()).into_iter().chain(traced) {
        outputs.extend(outputs_read(space, digest).iter());
        for &folder in folders_listed(space, digest).iter() {
            if !space.ignores_path(task, space.workflow.files.text(folder)) {
                outputs.extend(Traced::outputs_in(space, task, folder));
            }
        }
    }
    outputs.retain(|&output| !space.ignores_path(task, space.workflow.files.name(output)));
    outputs
}

/// Gives the tasks from `first` on the edges that earlier runs have learned, so that the first plan has them.
pub(super) fn learn_recorded_edges(space: &mut Workspace, first: usize) {
    if space.stored.history.lists().next().is_none() {
        return;
    }
    for task in space.workflow.tasks().skip(first) {
        let outputs = recorded_outputs_read(space, task);
        space.workflow.learn_edges(task, &outputs);
    }
}

/// Makes a task follow the writers of some outputs, and gives those that it did not follow before.
pub(super) fn learn_edges(run: &mut PipelineRun, task: TaskIndex, outputs: &[FileId]) -> Vec<TaskIndex> {
    let writers = run.space.workflow.learn_edges(task, outputs);
    if !writers.is_empty() {
        follow_new_edges(run, vec![task]);
    }
    writers
}

/// Judges every task that is ready, and those that become so.
pub(super) fn advance(run: &mut PipelineRun) -> Result<()> {
    while run.states.has_ready() {
        // Makers of temporary files are called back last, or their other readers would have to wait for them.
        let mut due = Vec::new();
        while let Some(task) = run.states.pop_ready() {
            if run.space.workflow.is_stand_in(task) {
                expand(run, task, false)?;
            } else if run.space.workflow[task].is_incomplete {
                link_ready(run, task)?;
            } else {
                decide(run, task);
                due.extend((run.states.of(task) == State::Due).then_some(task));
            }
        }
        for task in due {
            call_back_makers(run, task);
        }
    }
    Ok(())
}

/// Links ready tasks whose inputs came from items, or through links, that were not known before.
pub(super) fn link_ready(run: &mut PipelineRun, first: TaskIndex) -> Result<()> {
    let workflow = &mut run.space.workflow;
    let is_incomplete = |&task: &TaskIndex| workflow[task].is_incomplete && !workflow.is_stand_in(task);
    let mut tasks = Vec::from_iter(run.states.ready().filter(is_incomplete).chain([first]));
    tasks.sort_unstable();
    tasks.dedup();
    let linked = workflow.link(tasks.clone(), &run.states)?;
    follow_new_edges(run, linked);
    for task in tasks {
        if run.states.of(task) == State::Ready {
            run.space.workflow[task].is_incomplete = false;
        }
    }
    if run.states.of(first) == State::Ready {
        run.states.set(&run.space.workflow, first, State::Ready);
    }
    Ok(())
}

/// Tells whether the stand-in is gone.
pub(super) fn expand(run: &mut PipelineRun, stand_in: TaskIndex, is_preview: bool) -> Result<bool> {
    let first = run.space.workflow.len();
    let Some(mut linked) = run.space.workflow.expand_stand_in(stand_in, is_preview, &run.states)? else {
        return Ok(false);
    };
    run.states.set(&run.space.workflow, stand_in, State::Expanded);
    run.space.lists.tasks_added();
    Migration::all(&mut run.space, &run.disposal, first);
    learn_recorded_edges(&mut run.space, first);
    want_from(run, first)?;
    linked.retain(|task| task.index() < first);
    follow_new_edges(run, linked);
    // The new tasks might have read any temporary file.
    let workflow = &mut run.space.workflow;
    if workflow.pipeline.tasks.iter().any(|spec| !spec.extras().temp.is_empty()) {
        for task in workflow.tasks().filter(|&task| run.states.of(task).is_done()) {
            run.temps.note_done(workflow, task);
        }
    }
    Ok(true)
}

pub(super) fn assume_last_items(run: &mut PipelineRun) -> Result<()> {
    let mut has_progressed = true;
    while std::mem::take(&mut has_progressed) {
        for stand_in in run.space.workflow.stand_ins() {
            let workflow = &run.space.workflow;
            if !workflow.predecessors(stand_in).any(|before| workflow.is_stand_in(before)) {
                has_progressed |= expand(run, stand_in, true)?;
                advance(run)?;
            }
        }
    }
    Ok(())
}

/// Has the makers of a task's absent temporary inputs run again before it.
fn call_back_makers(run: &mut PipelineRun, reader: TaskIndex) {
    for maker in makers_needed(&mut run.space, reader) {
        if run.states.of(maker).is_done() && run.temps.call_back(maker) {
            let reason = Reason::TempNeededBy(run.space.workflow.name(reader).into());
            run.states.set_reason(maker, reason);
            reopen(run, maker);
        }
    }
}

/// Has a task that was done judged again.
pub(super) fn reopen(run: &mut PipelineRun, task: TaskIndex) {
    note_reader_reopened(&mut run.space.workflow, task);
    run.states.set(&run.space.workflow, task, State::Waiting);
}

/// Calls makers back for the waiting tasks that are sure to run, so that they need not wait their turn. In a run
/// that changes nothing, every waiting task is taken to run.
pub(super) fn call_back_early(run: &mut PipelineRun) -> Result<()> {
    let is_preview = !run.space.stored.is_writable();
    let mut readers = Vec::from_iter(run.space.workflow.temp_inputs.keys().copied());
    readers.sort_unstable();
    let mut left = usize::MAX;
    while readers.len() < left {
        left = readers.len();
        for reader in std::mem::take(&mut readers) {
            if run.states.of(reader) == State::Waiting && (is_preview || is_sure_to_run(run, reader)) {
                call_back_makers(run, reader);
            } else {
                readers.push(reader);
            }
        }
        advance(run)?;
    }
    Ok(())
}
