//! Going on with other tasks in the middle of a run.
//!
//! More rows change the gathers of tasks that are there, so the pipeline is fanned out anew, and not added to.
//! The run is then replayed on the new tasks: one that is the same as before, and whose predecessors are done, gets
//! its former state. All others are judged when their turn comes, as in any run.

use std::sync::Arc;

use ledger::files::Moment;
use pipeline::{Overrides, Pipeline};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::{Shelved, Workflow};

use super::PipelineRun;
use super::advance::{expand, learn_recorded_edges, link_ready, want_from};
use crate::error::Error;
use crate::migrate_journal::Migration;
use crate::shape::{Shape, Shapes};
use crate::states::{State, States};
use crate::targets::{Selection, Targets};
use crate::temps::{Temps, note_reader_reopened};

/// Why a run stays with the tasks that it has.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The other pipeline or a target is wrong.
    #[error(transparent)]
    Wrong(#[from] Error),
    /// It lacks a task that the run wants.
    #[error("`{0}` is gone")]
    Gone(String),
    /// It has changed such a task, other than by giving it more to gather.
    #[error("`{0}` has changed")]
    Changed(String),
    /// It may have done either, which cannot be told until some items are known.
    #[error("`{0}` may have changed, as some items are not known yet")]
    Unsure(String),
    /// It has changed a task whose command is running. That may be tried again later.
    #[error("`{0}` is running, and would gather other tasks")]
    UnderWay(String),
}

/// What a run is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Wishes<'a> {
    /// By the user who began it.
    pub own: &'a Selection,
    /// The keys of the tasks that the pipeline had then.
    pub own_tasks: &'a FxHashSet<u64>,
    /// The targets of each run that has joined it.
    pub joined: &'a [&'a [String]],
}

/// Goes on with a pipeline that has more tasks, and gives the former ones. Tasks get other indices, and none is judged.
///
/// # Errors
/// Nothing has changed then.
pub fn extend(
    run: &mut PipelineRun,
    mut pipeline: Pipeline,
    overrides: &Overrides,
    wishes: Wishes<'_>,
) -> Result<Shelved, Refusal> {
    overrides.apply(&mut pipeline, run.space.workflow.folder()).map_err(Error::Overrides)?;
    let former = Former::of(run);
    run.space.workflow.files.tick();
    let mut shelved = run.space.workflow.replace(pipeline).map_err(Error::Workflow)?;
    switch(run, &mut shelved, &former, wishes, |workflow| former.is_within(workflow))?;
    Ok(shelved)
}

/// Goes back to the tasks that [`extend`] gave.
///
/// # Errors
/// Nothing has changed then.
pub fn go_back(run: &mut PipelineRun, shelved: &mut Shelved, wishes: Wishes<'_>) -> Result<(), Refusal> {
    let former = Former::of(run);
    run.space.workflow.exchange(shelved);
    switch(run, shelved, &former, wishes, |_| Ok(()))
}

/// The wanted tasks as they were before a switch.
struct Former {
    pipeline: Arc<Pipeline>,
    tasks: Vec<FormerTask>,
    /// Positions in `tasks`.
    by_key: FxHashMap<u64, usize>,
}

struct FormerTask {
    index: TaskIndex,
    /// That of its entry in the file.
    position: usize,
    is_stand_in: bool,
    key: u64,
    name: String,
    state: State,
    shape: Shape,
    ready_since: Moment,
}

impl Former {
    fn of(run: &mut PipelineRun) -> Self {
        let workflow = &mut run.space.workflow;
        let mut shapes = Shapes::default();
        let mut tasks = Vec::new();
        for index in Vec::from_iter(workflow.in_file_order()) {
            let state = run.states.of(index);
            if state != State::Unwanted {
                let shape = shapes.of(workflow, index);
                let name = workflow.name(index).into();
                let row = &workflow[index];
                tasks.push(FormerTask {
                    index,
                    position: workflow.position(index),
                    is_stand_in: workflow.is_stand_in(index),
                    key: row.key,
                    name,
                    state,
                    shape,
                    ready_since: row.ready_since,
                });
            }
        }
        let by_key = tasks.iter().enumerate().map(|(at, task)| (task.key, at)).collect();
        Self { pipeline: workflow.pipeline.clone(), tasks, by_key }
    }

    fn get(&self, key: u64) -> Option<&FormerTask> {
        self.by_key.get(&key).map(|&at| &self.tasks[at])
    }

    /// Checks that a workflow has all these tasks, or will once its items are known. Where items are not known,
    /// tasks cannot be compared, so all that they are made from must be the same.
    fn is_within(&self, workflow: &mut Workflow) -> Result<(), Refusal> {
        let indices = indices(workflow);
        let pipeline = workflow.pipeline.clone();
        let has_same_values =
            pipeline.params == self.pipeline.params && pipeline.items == self.pipeline.items;
        let stand_ins = workflow.stand_ins();
        let mut shapes = Shapes::default();
        for task in &self.tasks {
            let entry = &self.pipeline.tasks[task.position];
            let now = match indices.get(&task.key) {
                Some(&now) => {
                    let shape = shapes.of(workflow, now);
                    if !task.is_stand_in && !task.shape.is_incomplete && !shape.is_incomplete {
                        if shape.extends(&task.shape) {
                            continue;
                        }
                        return Err(Refusal::Changed(task.name.clone()));
                    }
                    now
                }
                None => {
                    let stand_in = stand_ins.iter().find(|&&it| workflow.spec(it).name == entry.name);
                    *stand_in.ok_or_else(|| Refusal::Gone(task.name.clone()))?
                }
            };
            if !has_same_values || pipeline.tasks[workflow.position(now)] != *entry {
                return Err(Refusal::Unsure(task.name.clone()));
            }
        }
        Ok(())
    }
}

fn indices(workflow: &Workflow) -> FxHashMap<u64, TaskIndex> {
    workflow.tasks().map(|task| (workflow[task].key, task)).collect()
}

/// The workflow has its new tasks. If the run cannot go on with those, it gets the `shelved` ones back.
fn switch(
    run: &mut PipelineRun,
    shelved: &mut Shelved,
    former: &Former,
    wishes: Wishes<'_>,
    check: impl FnOnce(&mut Workflow) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let targets = Targets::joined(wishes.own, wishes.own_tasks, wishes.joined);
    let targets = std::mem::replace(&mut run.targets, targets);
    let states: States = std::mem::take(&mut run.states);
    let temps: Temps = std::mem::take(&mut run.temps);
    let switched = replay(run, former)
        .map_err(Refusal::Wrong)
        .and_then(|()| check(&mut run.space.workflow))
        .and_then(|()| resume_attempts(run, former));
    if switched.is_ok() {
        renumber(run, former, &temps);
        run.states.watch();
    } else {
        run.space.workflow.exchange(shelved);
        run.space.tasks_replaced().expect("these tasks were taken before");
        run.targets = targets;
        run.states = states;
        run.temps = temps;
    }
    switched
}

/// Wants the new tasks, and takes them as far as the former ones had come. It moves no file.
fn replay(run: &mut PipelineRun, former: &Former) -> Result<(), Error> {
    run.space.tasks_replaced()?;
    run.space.workflow.files.tick();
    Migration::all(&mut run.space, &run.disposal, 0);
    learn_recorded_edges(&mut run.space, 0);
    for task in run.space.workflow.tasks() {
        note_reader_reopened(&mut run.space.workflow, task);
        if run.space.workflow.is_replaced(task) {
            run.states.set(&run.space.workflow, task, State::Expanded);
        }
    }
    want_from(run, 0)?;
    let mut shapes = Shapes::default();
    let mut to_judge = Vec::new();
    while let Some(task) = run.states.pop_ready() {
        let workflow = &mut run.space.workflow;
        let was = former.get(workflow[task].key);
        if workflow.is_stand_in(task) && was.is_some_and(|was| was.state == State::Cancelled) {
            to_judge.push(task);
        } else if workflow.is_stand_in(task) {
            expand(run, task, false)?;
        } else if workflow[task].is_incomplete {
            link_ready(run, task)?;
        } else if let Some(was) =
            was.filter(|was| was.state.is_done() && was.shape == shapes.of(workflow, task))
        {
            workflow[task].ready_since = was.ready_since;
            run.targets.note_success(task);
            run.temps.note_done(workflow, task);
            run.states.set(workflow, task, was.state);
        } else {
            to_judge.push(task);
        }
    }
    for task in to_judge {
        if run.states.of(task) == State::Ready {
            run.states.set(&run.space.workflow, task, State::Ready);
        }
    }
    Ok(())
}

/// Gives the tasks that are under way, or have failed or been cancelled, their states.
fn resume_attempts(run: &mut PipelineRun, former: &Former) -> Result<(), Refusal> {
    let workflow = &mut run.space.workflow;
    let indices = indices(workflow);
    let mut shapes = Shapes::default();
    for was in former.tasks.iter().filter(|was| was.state.is_under_way()) {
        let now = indices.get(&was.key).filter(|&&now| shapes.of(workflow, now) == was.shape);
        let &now = now.ok_or_else(|| Refusal::UnderWay(was.name.clone()))?;
        run.states.set(workflow, now, was.state);
    }
    for was in former.tasks.iter().filter(|was| was.state.is_lost() && was.state != State::Abandoned) {
        if let Some(&now) = indices.get(&was.key)
            && run.states.of(now) != State::Unwanted
        {
            workflow[now].ready_since = was.ready_since;
            run.states.set(workflow, now, was.state);
        }
    }
    Ok(())
}

fn renumber(run: &mut PipelineRun, former: &Former, temps: &Temps) {
    let indices = indices(&run.space.workflow);
    let moves = former.tasks.iter().filter_map(|was| Some((was.index, *indices.get(&was.key)?)));
    let moves = FxHashMap::from_iter(moves);
    let now = |task: TaskIndex| moves.get(&task).copied();
    run.running = run.running.drain().map(|(task, attempt)| (moves[&task], attempt)).collect();
    for hashing in &mut run.hashing {
        hashing.task = moves[&hashing.task];
    }
    run.tried = run.tried.drain().filter_map(now).collect();
    run.restored = run.restored.iter().filter_map(|&task| now(task)).collect();
    run.held.clear();
    run.waits.clear();
    run.temps.inherit(temps, now, &run.states);
}
