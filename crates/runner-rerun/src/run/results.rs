//! Recording a task's new result, and what follows from it for other tasks.

use std::hash::{Hash, Hasher};

use ledger::files::PathId;
use ledger::state::record::Success;
use taskgraph::TaskIndex;
use workflow::Workflow;
use xxhash_rust::xxh3::Xxh3Default;

use super::PipelineRun;
use super::advance::reopen;
use crate::attempts::Aftermath;
use crate::judge::count_followed;
use crate::restore;
use crate::states::{State, States};
use manifest::{Hashes, Workspace};
use outputs::{Written, files_of_success};

/// A success that is recorded once its files' hashes are there. Its cores are free meanwhile.
#[derive(Debug)]
pub(super) struct Hashing {
    pub task: TaskIndex,
    pub serial: u64,
    pub execution: u64,
    pub seconds: f64,
    pub aftermath: Aftermath,
    pub written: Written,
    /// The [`outputs_signature`] from before the attempt.
    pub before: Option<u128>,
    /// Whether the task is then judged again.
    pub is_rejudged: bool,
}

/// Records the successes whose hashes are all there.
pub(super) fn record_hashed(run: &mut PipelineRun) {
    let files = &mut run.space.workflow.files;
    files.collect_hashes();
    let is_hashed = |hashing: &mut Hashing| {
        let awaited = &mut hashing.written.being_hashed;
        while awaited.pop_if(|file| !files.is_being_hashed(*file)).is_some() {}
        awaited.is_empty()
    };
    for hashing in Vec::from_iter(run.hashing.extract_if(.., is_hashed)) {
        record(run, hashing);
        release_held(run);
    }
}

fn record(run: &mut PipelineRun, hashing: Hashing) {
    let Hashing { task, serial, mut execution, aftermath, .. } = hashing;
    let space = &mut run.space;
    let look = &aftermath.look;
    let manifest =
        look.manifest(space, task, &aftermath.traced, &aftermath.written, Hashes::of(space.hashes(task)));
    if space.workflow.spec(task).run.is_empty() {
        // A task that only gathers others stands for their runs.
        let gathered = [&restore::key(space, task, look)[..], &manifest.encode()].concat();
        execution = xxhash_rust::xxh3::xxh3_64(&gathered);
    }
    let success = Success {
        serial,
        execution,
        files: hashing.written.files,
        followed: count_followed(space, task),
        disturbed_by: aftermath.disturbed_by.map(|path| space.workflow.files.text(path).into()),
        manifest,
    };
    restore::withdraw_partial_results(space, &run.disposal, &success.manifest);
    let key = space.workflow[task].key;
    let is_unconfirmed = aftermath.is_deferred && success.disturbed_by.is_none();
    if is_unconfirmed {
        run.deferred.announce(space, key);
    }
    let success = space.note_success(task, success);
    if can_stand_for_a_run(space, task, &success, &aftermath) {
        match restore::entry(space, task, look, &success, hashing.seconds as f32) {
            Some(entry) if is_unconfirmed => run.deferred.hold(key, entry),
            Some(entry) => run.disposal.cache.record(entry),
            None => {}
        }
    } else if restore::uses_cache(space, task) && run.uncached.insert(space.workflow.position(task)) {
        warn_of_not_caching(&mut space.workflow, task, &aftermath);
    }
    settle_anew(run, task, State::Succeeded, &hashing.written.links, hashing.before);
    if hashing.is_rejudged {
        reopen(run, task);
    }
}

/// Whether putting a result's outputs back is as good as running its command: the trace has seen all that it read,
/// and nothing else that it made. With `cache = true` or `trace = false` the user answers for that.
fn can_stand_for_a_run(space: &Workspace, task: TaskIndex, success: &Success, aftermath: &Aftermath) -> bool {
    let spec = space.workflow.spec(task);
    let is_vouched_for = spec.extras().cache == Some(true) || !spec.is_traced();
    is_vouched_for || (success.manifest.reads.is_complete && aftermath.unlisted_result.is_none())
}

fn warn_of_not_caching(workflow: &mut Workflow, task: TaskIndex, aftermath: &Aftermath) {
    let name = workflow.name(task);
    let text = if let Some(program) = &aftermath.unseen {
        format!(
            "`{name}` ran `{}`, which cannot be traced, so its result is not cached; \
             list what that reads in `deps`, and set `cache = true`",
            program.display()
        )
    } else if let Some(file) = aftermath.unlisted_result {
        let path = workflow.files.name(file);
        format!(
            "`{name}` also wrote `{path}`, so its result is not cached; list that in `outputs` or `ignore`"
        )
    } else {
        return;
    };
    workflow.warnings.add("entries whose results are not cached", text);
}

/// Changes with the content of a task's outputs. It is `None` while no task has relied on them in this run.
pub(super) fn outputs_signature(run: &mut PipelineRun, task: TaskIndex) -> Option<u128> {
    let workflow = &mut run.space.workflow;
    if !workflow[task].after.iter().any(|&next| run.states.of(next).is_done()) {
        return None;
    }
    let key = workflow[task].key;
    let mut hasher = Xxh3Default::new();
    for output in workflow.outputs(task).to_vec() {
        let files = &mut workflow.files;
        let root = files.file(output.path);
        for file in files_of_success(files, root, |made| made.maker.task == key) {
            let Some(stamp) = files.made(file).map(|made| made.stamp) else { continue };
            let signature =
                if stamp.hash.is_some() { stamp.stat.is_executable().into() } else { stamp.stat.signature() };
            (file, stamp.hash, signature).hash(&mut hasher);
        }
    }
    // Those that only follow it go by this.
    hasher.write_u64(run.space.success(task).map_or(0, |success| success.serial));
    Some(hasher.digest128())
}

/// Ends a task that has new outputs, among them these `links`. `before` is their earlier [`outputs_signature`].
pub(super) fn settle_anew(
    run: &mut PipelineRun,
    task: TaskIndex,
    state: State,
    links: &[PathId],
    before: Option<u128>,
) {
    let has_changed = before.is_some() && before != outputs_signature(run, task);
    let workflow = &mut run.space.workflow;
    workflow[task].ready_since = workflow.files.tick();
    for &link in links {
        run.temps.note_link(workflow, task, link);
        note_link(&run.states, workflow, task, link);
    }
    run.targets.note_success(task);
    run.temps.note_made(task, has_changed);
    run.temps.note_done(workflow, task);
    run.states.set(workflow, task, state);
    if !has_changed {
        return;
    }
    // A temporary file has come back with other bytes, say. All that was done after it is judged again.
    let mut changed = vec![task];
    while let Some(task) = changed.pop() {
        for next in run.space.workflow[task].after.clone() {
            if matches!(run.states.of(next), State::UpToDate | State::Succeeded | State::Restored) {
                reopen(run, next);
                changed.push(next);
            }
        }
    }
}

/// A task has made a link. If that leads to outputs yet to come, its successors may have to wait for those.
fn note_link(states: &States, workflow: &mut Workflow, task: TaskIndex, link: PathId) {
    let files = &mut workflow.files;
    let target = files.follow(link, &mut Vec::new());
    let below = if files.holds_outputs(target) { files.downwards(target) } else { Vec::new() };
    let writers = files.upwards(target).chain(below).filter_map(|file| Some(files.declared(file)?.writer));
    if writers.into_iter().any(|writer| writer != task && !states.of(writer).is_done()) {
        for next in workflow[task].after.clone() {
            workflow[next].is_incomplete = true;
        }
    }
}

/// Notes that an attempt is over, for which a task may have been held.
pub(super) fn release_held(run: &mut PipelineRun) {
    for task in std::mem::take(&mut run.held) {
        if run.states.of(task) == State::Ready {
            run.states.set(&run.space.workflow, task, State::Ready);
        }
    }
}
