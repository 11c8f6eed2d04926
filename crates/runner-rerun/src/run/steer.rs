//! What a user can ask of a run that is going on, short of [switching](super::switch) its tasks.

use ledger::state::record::Last;
use manifest::{Look, side_files};
use taskgraph::{TaskIndex, post_order};

use super::PipelineRun;
use crate::Reason;
use crate::error::{Error, Result};
use crate::judge::Verdict;
use crate::states::State;

/// The tasks that targets name and all that those need, in the file's order. With no targets, that is every task.
///
/// # Errors
/// A target is unknown.
pub fn needed_by(run: &mut PipelineRun, targets: &[String]) -> Result<Vec<TaskIndex>> {
    let workflow = &mut run.space.workflow;
    let mut is_needed = vec![targets.is_empty(); workflow.len()];
    let mut named = Vec::new();
    for target in targets {
        named.extend(workflow.target(target).map_err(Error::Invalid)?);
    }
    for task in post_order(named, |task| workflow.predecessors(task)) {
        is_needed[task.index()] = true;
    }
    Ok(workflow.in_file_order().filter(|task| is_needed[task.index()]).collect())
}

/// Calls off a task that has no attempt under way. Those that need it are abandoned.
pub fn cancel(run: &mut PipelineRun, task: TaskIndex) {
    let workflow = &run.space.workflow;
    // What is on record of it may yet prove it up to date.
    if run.space.entry(task).is_none() && !workflow.is_stand_in(task) {
        run.space.stored.set_last(workflow[task].key, Last::Cancelled);
    }
    run.states.set(workflow, task, State::Cancelled);
}

/// Gives a task that has failed or been cancelled another chance, and so too those that were abandoned for its sake.
pub fn revive(run: &mut PipelineRun, task: TaskIndex) {
    let workflow = &run.space.workflow;
    let mut tasks = vec![task];
    while let Some(task) = tasks.pop() {
        if run.states.of(task).is_lost() {
            run.states.set(workflow, task, State::Waiting);
        }
        if run.states.of(task).is_pending() {
            tasks
                .extend(workflow[task].after.iter().filter(|&&next| run.states.of(next) == State::Abandoned));
        }
    }
}

/// The first of these tasks that has run or is running, and whose result would not stand in a new run.
pub fn first_outdated(run: &mut PipelineRun, tasks: &[TaskIndex]) -> Option<(TaskIndex, Reason)> {
    run.space.workflow.files.tick();
    run.space.workflow.disk().viewer().forget_views();
    run.space.lists.forget_findings();
    tasks.iter().find_map(|&task| Some((task, why_outdated(run, task)?)))
}

fn why_outdated(run: &mut PipelineRun, task: TaskIndex) -> Option<Reason> {
    if let Some(attempt) = run.running.get(&task) {
        let space = &mut run.space;
        for member in attempt.look.inputs.files().chain(attempt.look.named.files.iter().copied()) {
            if let Some(file) = member.file
                && space.writer(file).is_none()
                && !side_files(space).contains(&file)
                && !space.workflow.files.stat(file).is_some_and(|now| now.is_like(member.stat))
            {
                return Some(Reason::Disturbed(space.workflow.files.text(member.path).into()));
            }
        }
        return None;
    }
    let is_done = |task| run.states.of(task).is_done();
    if !is_done(task) || !run.space.workflow.predecessors(task).all(is_done) {
        return None;
    }
    let look = Look::to_judge(&mut run.space, task).ok();
    match run.judge().verdict(task, look.as_ref()) {
        Verdict::Due(reason) => Some(reason),
        Verdict::UpToDate => None,
    }
}

/// The variables that a task's command names, and that count.
pub fn variables(run: &mut PipelineRun, task: TaskIndex) -> Vec<Box<str>> {
    let look = Look::take(&mut run.space, task).unwrap_or_default();
    look.named.variables.into_iter().map(|fact| fact.name).collect()
}

/// Refuses a task with an input that is missing, and that no task makes.
///
/// # Errors
/// It has one.
pub fn check_inputs(run: &mut PipelineRun, task: TaskIndex) -> Result<()> {
    match run.space.workflow.disk().inputs(task).unmade_input() {
        Some(path) => Err(Error::Task {
            task: run.space.workflow.name(task).into(),
            cause: run.space.missing_input(path),
        }),
        None => Ok(()),
    }
}
