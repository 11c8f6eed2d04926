//! What becomes of a task whose predecessors are done: it is up to date, restored, touched or due.

use ledger::state::record::Success;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Edge;

use super::PipelineRun;
use super::advance::{learn_edges, recorded_outputs_read};
use super::results::{outputs_signature, settle_anew};
use super::waits;
use crate::Reason;
use crate::attempts::{check_patterns, is_resuming, leftovers};
use crate::judge::{Verdict, count_followed, follows_reruns};
use crate::migrate_journal::Migration;
use crate::restore::{self, uses_cache};
use crate::states::State;
use manifest::{Hashes, Look, Traced, written_by};
use outputs::{Clearing, adopt, preview_eviction, preview_preparation};

/// Moves a ready task on. It waits again if it turns out to read the outputs of tasks that are not done.
pub(super) fn decide(run: &mut PipelineRun, task: TaskIndex) {
    note_predecessors(run, task);
    let look = Look::to_judge(&mut run.space, task).ok();
    let mut outputs = recorded_outputs_read(&mut run.space, task);
    if let Some(look) = &look {
        outputs.extend(look.named.outputs(&mut run.space, task));
    }
    if !learn_edges(run, task, &outputs).is_empty() {
        // It is looked at again after its new predecessors, even if they are done.
        run.states.set(&run.space.workflow, task, State::Waiting);
        return;
    }
    if waits::wait(run, task, |run| waits::request_for_judge(run, task, look.as_ref())) {
        return;
    }
    let is_retry = run.tried.contains(&task);
    if !is_retry && !is_due(run, task, look.as_ref()) {
        run.states.set(&run.space.workflow, task, State::UpToDate);
        run.temps.note_done(&mut run.space.workflow, task);
        return;
    }
    if run.is_touching {
        return touch(run, task);
    }
    if run.space.workflow[task].after.iter().any(|&next| run.states.of(next).is_under_way()) {
        run.held.push(task);
        return;
    }
    let is_settled =
        !is_retry && may_restore(run, task) && look.is_some_and(|look| try_to_restore(run, task, &look));
    if !is_settled {
        run.states.set(&run.space.workflow, task, State::Due);
    }
}

fn note_predecessors(run: &mut PipelineRun, task: TaskIndex) {
    let workflow = &mut run.space.workflow;
    for at in 0..workflow[task].before.len() {
        let before = workflow[task].before[at].from;
        workflow[task].ready_since = workflow[task].ready_since.max(workflow[before].ready_since);
        if run.states.of(before).is_lost() {
            workflow.disk().leave_out_outputs_of(before);
        }
    }
}

/// Notes why, if it is.
fn is_due(run: &mut PipelineRun, task: TaskIndex, look: Option<&Look>) -> bool {
    let migrated = Migration::default().one(&mut run.space, &run.disposal, task);
    let verdict = match migrated {
        Err(reason) if run.targets.forcing(task).is_none() => Verdict::Due(reason),
        _ => run.judge().verdict(task, look),
    };
    match verdict {
        Verdict::Due(reason) => {
            run.temps.remade.remove(&task);
            run.states.set_reason(task, reason);
            true
        }
        Verdict::UpToDate => run.temps.remade.contains(&task),
    }
}

fn may_restore(run: &PipelineRun, task: TaskIndex) -> bool {
    uses_cache(&run.space, task)
        && run.targets.forcing(task).is_none()
        && run.space.entry(task).is_none_or(|entry| !entry.is_forced)
        && !run.adopted.contains(&run.space.workflow[task].key)
}

/// Tells whether the task has moved on: it is restored, or waits for hashes, or for the writer of a file that a result
/// was made from.
fn try_to_restore(run: &mut PipelineRun, task: TaskIndex, look: &Look) -> bool {
    let mut matches = restore::look_up(&mut run.space, &run.disposal, task, look);
    let request = |run: &mut PipelineRun| {
        matches.iter().flat_map(|found| found.request_hashes(&mut run.space)).collect()
    };
    if waits::wait(run, task, request) {
        return true;
    }
    if !matches.is_empty() {
        let inputs = look.inputs.facts(&mut run.space, Hashes::Await);
        matches.retain(|found| found.has_inputs(&inputs));
    }
    if matches.is_empty() {
        return false;
    }
    let is_remade = run.temps.remade.contains(&task);
    let standing = if is_remade { run.space.success(task).map(|success| success.serial) } else { None };
    let mut needed = FxHashSet::default();
    for output in run.space.workflow.outputs(task).to_vec().into_iter().filter(|output| output.is_temp) {
        let disk = run.space.workflow.disk();
        let file = disk.files.file(output.path);
        // It may be a sheet, which must be read before its readers are known.
        if is_remade || run.targets.has_file(file) || (!output.is_folder && disk.may_yet_be_read(file)) {
            needed.insert(file);
        }
    }
    let before = outputs_signature(run, task);
    for found in matches {
        let outputs = found.outputs_read(&mut run.space);
        if !learn_edges(run, task, &outputs).is_empty() {
            run.states.set(&run.space.workflow, task, State::Waiting);
            return true;
        }
        let is_needed = |file| needed.contains(&file);
        if let Some(restored) =
            found.restore(&mut run.space, &mut run.disposal, task, look, standing, is_needed)
        {
            let success = Success {
                serial: restored.serial,
                execution: restored.execution,
                files: restored.written.files,
                followed: count_followed(&run.space, task),
                disturbed_by: None,
                manifest: restored.manifest,
            };
            run.space.note_success(task, success);
            run.restored.push(task);
            settle_anew(run, task, State::Restored, &restored.written.links, before);
            return true;
        }
    }
    false
}

/// `--touch`: a due task counts as done if its outputs are there.
fn touch(run: &mut PipelineRun, task: TaskIndex) {
    let space = &mut run.space;
    let serial = space.stored.next_serial();
    let adopted =
        if space.workflow.always_runs(task) { Err(Reason::NoOutputs) } else { adopt(space, task, serial) };
    let look = |written| Ok((written, Look::take(space, task).map_err(|_| Reason::InputsChanged)?));
    let (written, look) = match adopted.and_then(look) {
        Ok(found) => found,
        Err(reason) => {
            let text = format!("task `{}` stays due: {reason}", space.workflow.name(task));
            space.workflow.warnings.add("tasks that stay due", text);
            return settle_anew(run, task, State::Passed, &[], None);
        }
    };
    for &file in &written.being_hashed {
        space.workflow.files.await_hash(file);
    }
    // The user vouches for the result, but the task still reads what it read.
    let last = space.success(task);
    let traced = last.as_ref().map(|last| Traced::again(space, task, &last.manifest)).unwrap_or_default();
    let besides = last.as_ref().map(|last| written_by(space, &last.manifest)).unwrap_or_default();
    let manifest = look.manifest(space, task, &traced, &besides, Hashes::of(space.hashes(task)));
    let followed = count_followed(space, task);
    space.note_success(
        task,
        Success { serial, execution: serial, files: written.files, followed, disturbed_by: None, manifest },
    );
    settle_anew(run, task, State::Succeeded, &written.links, None);
}

/// Whether a waiting task will run, whatever its predecessors write.
pub(super) fn is_sure_to_run(run: &mut PipelineRun, task: TaskIndex) -> bool {
    let brings_change = |edge: &Edge| {
        let is_new = edge.has_file && run.space.entry(edge.from).is_none();
        matches!(run.states.of(edge.from), State::Due | State::Running)
            && !run.temps.remade.contains(&edge.from)
            && (is_new || follows_reruns(edge))
    };
    run.temps.remade.contains(&task)
        || run.space.workflow[task].before.iter().any(brings_change)
        || (!may_restore(run, task) && run.judge().own_reason(task).is_some())
}

pub(super) fn expected_reason(run: &mut PipelineRun, task: TaskIndex) -> Option<Reason> {
    let workflow = &run.space.workflow;
    let mut open = workflow[task].before.iter().filter(|edge| !run.states.of(edge.from).is_done());
    let certain = open.clone().find(|edge| follows_reruns(edge));
    let name = workflow.name(certain.or(open.next())?.from).to_owned();
    if workflow.is_stand_in(task) {
        return Some(Reason::ItemsUnknown(name));
    }
    let inherited = if certain.is_some() { Reason::After(name) } else { Reason::PerhapsAfter(name) };
    Some(run.judge().own_reason(task).unwrap_or(inherited))
}

/// Warns of what an open task's attempt would: patterns that match nothing, and files that would be set aside.
pub(super) fn preview(run: &mut PipelineRun, task: TaskIndex) {
    if run.space.workflow.is_stand_in(task) {
        return;
    }
    let Ok(look) = Look::take(&mut run.space, task) else { return };
    let leftovers = leftovers(&mut run.space, task, &look);
    preview_eviction(&mut run.space.workflow, &mut run.disposal, task, &leftovers);
    let is_due = run.states.of(task) == State::Due;
    if is_due && let Err(cause) = check_patterns(&mut run.space.workflow, task, &look) {
        let text = format!("task `{}` would fail: {cause}", run.space.workflow.name(task));
        run.space.workflow.warnings.add("doubtful inputs", text);
    }
    if is_due || run.judge().own_reason(task).is_some() {
        let is_resuming = run.targets.forcing(task).is_none() && is_resuming(&mut run.space, task, &look);
        preview_preparation(&mut run.space, &mut run.disposal, task, Clearing { is_resuming, adopted: None });
    }
}
