//! The end of an attempt, and of the run.

use ledger::files::Moment;
use ledger::state::manifest::Manifest;
use ledger::state::record::Last;
use taskgraph::TaskIndex;

use super::PipelineRun;
use super::advance::learn_edges;
use super::results::{Hashing, outputs_signature, release_held};
use crate::attempts::{Attempt, End, Finding, Setback, Trace, missing_output, review};
use crate::states::State;
use crate::temps::makers_needed;
use manifest::{Hashes, Inputs, Part, is_obsolete, may_have_obsolete_files, points_into_project};
use outputs::{Evidence, commit, evict, mark_leftovers, note_files_beside, roll_back};

/// After a longer attempt, looking at all that it read costs next to nothing.
const QUICK_SECONDS: f64 = 10.0;
/// How far the clock of a batch job's node may be from ours, in nanoseconds.
const CLOCK_SLACK: u64 = 50_000_000;

pub(super) fn examine(run: &mut PipelineRun, task: TaskIndex, end: End<'_>, has_ended_well: bool) -> Finding {
    run.space.workflow.files.tick();
    let missing = if has_ended_well { missing_output(&run.space.workflow, task) } else { None };
    let attempt = &run.running[&task];
    let began = attempt.moment;
    let delete = |module: &_| run.disposal.delete_cached_module(module);
    let is_stale =
        end.accesses.is_some_and(|it| run.space.project.discard_stale_modules(it, attempt.began, delete));
    let trace = Trace::new(&mut run.space, end.accesses, attempt.began);
    let has_read_obsolete = evict_obsolete(run, task, &trace, began);
    let outputs = trace.outputs(&mut run.space, task);
    let known_temps = run.space.workflow.temp_inputs.get(&task).map(Vec::len);
    let mut writers = learn_edges(run, task, &outputs);
    if !trace.listed.is_empty() {
        // What a listing gathers depends on whom the task follows.
        let outputs = trace.outputs(&mut run.space, task);
        writers.extend(learn_edges(run, task, &outputs));
    }
    let lacked_temp = run.space.workflow.temp_inputs.get(&task).map(Vec::len) != known_temps
        && !makers_needed(&mut run.space, task).is_empty();
    let has_written_since = |writer: &TaskIndex| {
        let state = run.states.of(*writer);
        let has_written = matches!(state, State::Succeeded | State::Restored | State::Failed);
        state.is_under_way() || (has_written && run.space.workflow[*writer].ready_since > began)
    };
    let is_early = writers.iter().any(|&writer| !run.states.of(writer).is_done());
    // A result that was made before the writer began stands if the writer leaves the same bytes.
    let has_raced = has_read_obsolete
        || is_stale
        || lacked_temp
        || writers.iter().any(has_written_since)
        || (is_early && (!has_ended_well || missing.is_some()));
    if let Some(attempt) = run.running.get_mut(&task) {
        attempt.trace = Some(trace);
        attempt.is_early = is_early;
    }
    if has_raced { Finding::Raced } else { missing.map_or(Finding::Nothing, Finding::OutputMissing) }
}

/// Sets aside the obsolete files that an attempt has found, and tells whether there were any. Another attempt's end
/// may have done so since this one `began`.
fn evict_obsolete(run: &mut PipelineRun, task: TaskIndex, trace: &Trace, began: Moment) -> bool {
    if run.evicted.is_empty() && !may_have_obsolete_files(&mut run.space) {
        return false;
    }
    let mut has_found_one = false;
    for &path in trace.read.iter().chain(&trace.present) {
        let file = run.space.workflow.files.file(path);
        let is_named = || run.running[&task].look.named.files.iter().any(|member| member.path == path);
        if is_obsolete(&mut run.space, task, path)
            && !is_named()
            && evict(&mut run.space.workflow, &mut run.disposal, task, vec![file]).is_ok()
        {
            run.evicted.insert(file, run.space.workflow.files.tick());
        }
        has_found_one |= run.evicted.get(&file).is_some_and(|&at| at > began);
    }
    has_found_one
}

fn take_attempt(run: &mut PipelineRun, task: TaskIndex, end: End<'_>) -> Attempt {
    let mut attempt = run.running.remove(&task).expect("it has begun");
    if attempt.trace.is_none() {
        run.space.workflow.files.tick();
        attempt.trace = Some(Trace::new(&mut run.space, end.accesses, attempt.began));
    }
    attempt
}

pub(super) fn succeed(run: &mut PipelineRun, task: TaskIndex, end: End<'_>, seconds: f64) -> (u64, u64) {
    let mut attempt = take_attempt(run, task, end);
    let before = outputs_signature(run, task);
    let space = &mut run.space;
    // A temporary file may be gone before the run ends, and so too late for a shared cache.
    let has_temp = space.workflow.outputs(task).iter().any(|output| output.is_temp);
    // Only a look of its own can show that the command itself disturbs its files.
    let was_disturbed = space.success(task).is_some_and(|success| success.disturbed_by.is_some());
    let may_defer = seconds < QUICK_SECONDS && !attempt.is_adopted && !has_temp && !was_disturbed;
    let mut aftermath = review(space, task, &mut attempt, may_defer.then_some(&mut run.deferred));

    let standing = if run.temps.remade.contains(&task) { space.success(task) } else { None };
    let serial = standing.as_ref().map_or_else(|| space.stored.next_serial(), |success| success.serial);
    let ended = if attempt.is_adopted { end.at } else { None };
    let clock = space.workflow.files.clock() + CLOCK_SLACK;
    let evidence = Evidence {
        proven: attempt.trace.as_ref().map(|trace| &trace.written),
        has_lost_source: aftermath.has_lost_source,
        ended_at: ended.map(|at| clock.saturating_sub(at.elapsed().as_nanos() as u64)),
        restored: None,
    };
    let mut written = commit(space, &mut run.disposal, task, serial, attempt.transaction, evidence);
    aftermath.traced.has_location = points_into_project(space, task, &written.links);
    aftermath.disturbed_by = aftermath.disturbed_by.or(written.edited_since);
    space.workflow[task].ready_since = space.workflow.files.tick();

    // Without a trace, the folder that a task works in counts as the task has left it.
    if !aftermath.traced.is_complete
        && aftermath.look.inputs.groups().any(|group| group.is_item)
        && let Ok(later) = Inputs::take(space, task, &aftermath.written)
    {
        for (part, later) in aftermath.look.inputs.parts.iter_mut().zip(later.parts) {
            if matches!(part, Part::Group(group) if group.is_item) {
                *part = later;
            }
        }
    }
    if space.hashes(task) {
        let files = &mut space.workflow.files;
        let traced = aftermath.traced.files.iter().chain(&aftermath.traced.rewritten);
        let unstated = aftermath.look.named.files.iter().chain(traced).copied();
        for member in aftermath.look.inputs.unhashed().chain(unstated) {
            if let Some(file) = member.file
                && member.stat.size >= ledger::files::SMALL
                && !files.is_absent_temp(file)
                && files.request_hash(file, member.stat).is_none()
            {
                written.being_hashed.push(file);
            }
        }
    }
    let bytes = (aftermath.look.inputs.bytes, written.bytes);
    // A job that an earlier run left is trusted only if all that it read has held still.
    let is_rejudged = attempt.is_early || (attempt.is_adopted && aftermath.disturbed_by.is_some());
    let execution = standing.map_or(serial, |success| success.execution);
    run.tried.remove(&task);
    run.adopted.remove(&space.workflow[task].key);
    run.states.set(&space.workflow, task, State::Hashing);
    run.hashing.push(Hashing { task, serial, execution, seconds, aftermath, written, before, is_rejudged });
    bytes
}

pub(super) fn set_back(run: &mut PipelineRun, task: TaskIndex, end: End<'_>, setback: Setback) {
    let is_examined = run.running[&task].trace.is_some();
    let mut attempt = take_attempt(run, task, end);
    // Another task's output counts only behind an edge, and it may have gone into a checkpoint.
    if !is_examined
        && run.space.has_kept(task)
        && let Some(trace) = &attempt.trace
    {
        let outputs = trace.outputs(&mut run.space, task);
        learn_edges(run, task, &outputs);
    }
    let space = &mut run.space;
    let aftermath = review(space, task, &mut attempt, None);
    if space.has_kept(task) && !attempt.transaction.is_empty() {
        let hashes = Hashes::of(space.hashes(task));
        let manifest = match aftermath.disturbed_by {
            None if !attempt.is_adopted || !matches!(setback, Setback::Withdrawn) => {
                aftermath.look.manifest(space, task, &aftermath.traced, &aftermath.written, hashes)
            }
            // They were made from what no manifest describes.
            _ => Default::default(),
        };
        space.note_kept_for(task, manifest);
        if end.accesses.is_some() {
            space.forget_saved_traces(task);
        }
    } else if !aftermath.written.is_empty() && aftermath.traced.is_complete {
        // The next attempt may build on what this one has left, and needs only the names of what went into that.
        let manifest =
            aftermath.look.manifest(space, task, &aftermath.traced, &aftermath.written, Hashes::Spare);
        space.note_kept_for(task, Manifest { reads: manifest.reads, ..Manifest::default() });
    }
    // What a job left with no run watching, the user may have edited since.
    let is_replaceable =
        !aftermath.has_lost_source && !attempt.is_adopted && !matches!(setback, Setback::Cancelled);
    attempt.transaction.has_not_begun = !end.has_begun;
    roll_back(space, &mut run.disposal, task, attempt.transaction, is_replaceable);
    run.tried.insert(task);
    space.workflow[task].ready_since = space.workflow.files.tick();
    match setback {
        Setback::Failed { .. } => space.stored.set_last(space.workflow[task].key, Last::Failed),
        Setback::Cancelled => space.stored.set_last(space.workflow[task].key, Last::Cancelled),
        Setback::Withdrawn | Setback::Stopped => {}
    }
    let state = match setback {
        Setback::Withdrawn | Setback::Failed { is_retried: true } => State::Waiting,
        Setback::Failed { is_retried: false } => State::Failed,
        Setback::Stopped => State::Stopped,
        Setback::Cancelled => State::Cancelled,
    };
    run.states.set(&space.workflow, task, state);
    release_held(run);
}

pub(super) fn end_run(run: &mut PipelineRun, is_complete: bool, is_interrupted: bool) {
    for entry in std::mem::take(&mut run.deferred).confirm(&mut run.space) {
        run.disposal.cache.record(entry);
    }
    let space = &mut run.space;
    let has_run =
        space.workflow.tasks().any(|task| run.states.of(task) == State::Succeeded) || !run.tried.is_empty();
    for task in space.workflow.tasks() {
        let state = run.states.of(task);
        if has_run && state.is_done() && !space.workflow[task].after.is_empty() {
            note_files_beside(&mut space.workflow, task, space.stored.began);
        }
        // The success of a task without outputs counts only until its run is complete.
        if is_complete
            && !run.is_touching
            && matches!(state, State::UpToDate | State::Succeeded)
            && space.workflow.always_runs(task)
        {
            space.stored.set_last(space.workflow[task].key, Last::Due);
        }
    }
    mark_leftovers(&mut space.workflow, space.stored.layout.pipeline);
    run.disposal.cache.save();
    if !is_interrupted {
        run.disposal.cache.flush();
    }
    run.temps.release_unsteady(&mut space.workflow);
    run.delete_spent_temps();
    run.disposal.tidy(&run.space.workflow.files);
    if !is_interrupted {
        for text in run.disposal.cache.close() {
            run.disposal.warnings.add("troubles with the cache", text);
        }
    }
}
