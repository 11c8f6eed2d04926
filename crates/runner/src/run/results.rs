//! From the table of tasks to a run's outcome.

use dispatch::rehearsed;
use ledger::state::runs::{self, PastRun};
use rerun::{PipelineRun, State};
use rustc_hash::FxHashMap;
use taskgraph::{CPU, Graph, Machine, Placement, Plan, Problem, Status, TaskId, TaskIndex};

use super::outline::outline;
use super::source::{PipelineSource, task_info};
use crate::engine::Summary;
use crate::error::{Error, Result};
use crate::model::{Outline, hold_place_to_wait};
use crate::options::Options;
use crate::outcome::{Details, Ending, Outcome, Picture, TaskResult};

/// There is no `summary` if nothing had to be planned. `is_complete` tells whether the targets are done, or would be.
pub(super) fn outcome(
    source: PipelineSource,
    options: &Options<'_>,
    summary: Option<Summary>,
    is_complete: bool,
) -> Result<Outcome> {
    let PipelineSource { mut work, mut details, .. } = source;
    let order = Vec::from_iter(work.workflow().in_file_order());
    let picture = match (&options.picture, &summary) {
        (None, _) => None,
        (Some(_), None) => Some(empty_picture()?),
        (Some(wanted), Some(summary)) => {
            let tasks = Vec::from_iter(order.iter().copied().filter(|task| details.contains_key(task)));
            Some(picture(&mut work, &tasks, &details, summary, wanted.with_commands)?)
        }
    };
    let is_unplanned = |task: TaskIndex| {
        let is_wanted = match work.state(task) {
            // An error among an entry's new tasks comes before any of them is wanted.
            State::Unwanted => options.selection.targets.is_empty(),
            state => state.is_open() || state == State::Abandoned,
        };
        is_wanted && !details.contains_key(&task)
    };
    let mut unplanned = Vec::new();
    if !is_complete {
        unplanned.extend((0..order.len()).filter(|&position| is_unplanned(order[position])));
    }
    let mut names = work.workflow_mut().take_names();
    let result = |task: TaskIndex| {
        task_result(&work, task, std::mem::take(&mut names[task.index()]), details.remove(&task))
    };
    let tasks = order.into_iter().map(result).collect();
    let was_planned = summary.is_some();
    let mut outcome = match summary {
        Some(summary) => summary.into_outcome(tasks, is_complete),
        None => Outcome::new(tasks, if is_complete { Ending::Succeeded } else { Ending::Failed }),
    };
    outcome.unplanned = unplanned;
    outcome.picture = picture;
    outcome.set_aside = work.set_aside().into();
    if !options.dry_run && (was_planned || outcome.having(Status::Restored) > 0) {
        // The results stand without their line in the list of runs.
        let _ = runs::append(&work.stored().layout.runs, &past_run(&work, options, &outcome));
    }
    // Freeing a large table piece by piece takes a while, and nobody need wait for that.
    drop(std::thread::Builder::new().spawn(move || drop(work)));
    Ok(outcome)
}

/// What has become of a task so far.
pub fn task_result(
    work: &PipelineRun,
    task: TaskIndex,
    name: Box<str>,
    mut details: Option<Details>,
) -> TaskResult {
    if let Some(details) = &mut details
        && !details.attempts.is_empty()
    {
        details.log = Some(work.stored().layout.log(&name));
    }
    let last = details.as_ref().map_or(Status::NotRun, Details::status);
    let status = match work.state(task) {
        State::Restored => Status::Restored,
        // One that has run is judged again when tasks are added before it.
        State::UpToDate if last != Status::Succeeded => Status::UpToDate,
        State::Succeeded => Status::Succeeded,
        State::Cancelled => Status::Cancelled,
        State::Abandoned if last == Status::Succeeded => Status::NotRun,
        _ => last,
    };
    let restored_for =
        if status == Status::Restored { work.reason(task).cloned().map(Box::new) } else { None };
    TaskResult { name, status, details: details.map(Box::new), restored_for }
}

fn past_run(work: &PipelineRun, options: &Options<'_>, outcome: &Outcome) -> PastRun {
    PastRun {
        version: runs::VERSION,
        began: std::time::Duration::from_nanos(work.stored().began).as_secs(),
        seconds: outcome.makespan(),
        ending: outcome.ending,
        succeeded: outcome.having(Status::Succeeded),
        failed: outcome.having(Status::Failed),
        up_to_date: outcome.having(Status::UpToDate),
        restored: outcome.having(Status::Restored),
        targets: options.selection.targets.clone(),
        params: work.workflow().pipeline.params.leaves().into_iter().collect(),
    }
}

fn invalid(error: taskgraph::Error) -> Error {
    Error::Invalid(error.to_string())
}

fn empty_picture() -> Result<Picture> {
    let problem = Problem::new(Graph::new(), Machine::identical(1)).map_err(invalid)?;
    Ok(Picture { problem, plan: Plan::new("", Vec::new()), commands: Vec::new() })
}

fn picture(
    work: &mut PipelineRun,
    tasks: &[TaskIndex],
    details: &FxHashMap<TaskIndex, Details>,
    summary: &Summary,
    with_commands: bool,
) -> Result<Picture> {
    let Summary { model, first_plan, .. } = summary;
    let outline = Outline { is_as_stated: true, ..outline(work, tasks, model) };
    let info = |task| task_info(work.workflow(), task);
    let (mut graph, ..) = model.graph(tasks, info, &outline, &FxHashMap::default());
    let mut placements = Vec::new();
    for (id, task) in (0..).map(TaskId::new).zip(tasks) {
        let Details { planned, predicted, attempts, .. } = &details[task];
        placements.push(Placement::new(planned.device, planned.start, planned.end));
        let has_range = info(*task).spec.extras().core_range.is_some();
        let last =
            attempts.last().map_or((planned.device, planned.cores()), |last| (last.device, last.cores));
        if let (device, Some(cores)) = last
            && has_range
            && model.machine()[device].kind() == CPU
        {
            graph.edit(id).cores(cores);
            if cores == 0 {
                hold_place_to_wait(&mut graph, id, &model.machine()[device]);
            }
        }
        let mut task = graph.edit(id);
        task.cost_on(model.machine()[planned.device].name(), planned.end - planned.start);
        if let Some(first) = attempts.first() {
            task.cost_on(model.machine()[first.device].name(), *predicted);
        }
    }
    let problem = Problem::new(graph, model.machine().clone()).map_err(invalid)?;
    let plan = Plan::new(&first_plan.algorithm, placements);
    let plan = match summary.replans {
        0 => plan.with_lower_bound(first_plan.lower_bound),
        // Places from several plans overlap, and the first one's bound rests on other costs.
        _ => rehearsed(&problem, plan),
    };
    let commands = if with_commands { work.workflow_mut().spelled_out(tasks)?.tasks } else { Vec::new() };
    Ok(Picture { problem, plan, commands })
}
