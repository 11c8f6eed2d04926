//! From the table of tasks to a run's outcome.

use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Graph, Machine, Plan, Problem, Status, TaskId};

use super::engine::Record;
use super::guide::Guide;
use super::options::Options;
use super::outcome::{Details, Ending, Outcome, Picture, TaskResult};
use super::work::Work;
use crate::error::{Error, Result};
use crate::model::{Model, hints};
use crate::state::runs::{self, PastRun};
use crate::workflow::{State, TaskIndex};
use dispatch::rehearsed;

/// What is kept of a run's first plan.
#[derive(Debug)]
pub(super) struct FirstPlan {
    algorithm: String,
    lower_bound: f64,
    makespan: f64,
    informed: bool,
}

impl FirstPlan {
    pub fn of(guide: &Guide) -> Self {
        let plan = &guide.dispatcher.plan;
        Self {
            algorithm: plan.algorithm().into(),
            lower_bound: plan.lower_bound(),
            makespan: plan.makespan(),
            informed: guide.informed,
        }
    }
}

impl Work {
    /// What the plan says of a task, which starts on `device` if that is given.
    pub(super) fn details(
        &mut self,
        guide: &Guide,
        task: TaskIndex,
        device: Option<DeviceId>,
    ) -> Option<Details> {
        let id = self.workflow[task].planned?;
        let planned = guide.placement(id);
        let predicted = device.and_then(|device| guide.dispatcher.problem.cost(id, device));
        Some(Details {
            reason: self.workflow[task].reason.as_deref().cloned().or_else(|| self.expected_reason(task)),
            task_type: self.workflow.task_type(task).into(),
            planned,
            predicted: predicted.unwrap_or(planned.end - planned.start),
            attempts: Vec::new(),
            log: None,
        })
    }

    pub(super) fn into_outcome(
        mut self,
        options: &Options<'_>,
        planned: Option<(FirstPlan, Model)>,
        mut record: Record,
    ) -> Result<Outcome> {
        let ending = match record.interrupted {
            true => Ending::Interrupted,
            false if record.error.is_none() && (options.dry_run || self.is_complete()) => Ending::Succeeded,
            false => Ending::Failed,
        };
        let order: Vec<_> = self.workflow.in_file_order().collect();
        let picture = options.picture.as_ref().map(|picture| {
            let tasks: Vec<_> =
                order.iter().copied().filter(|task| record.details.contains_key(task)).collect();
            self.picture(&tasks, &record, planned.as_ref(), picture.with_commands)
        });
        let picture = picture.transpose()?;
        let (mut names, is_map) = (self.workflow.take_names(), self.workflow.is_map());
        let result = |task: TaskIndex| {
            let (mut details, name) =
                (record.details.remove(&task), std::mem::take(&mut names[task.index()]));
            if let Some(details) = details.as_mut().filter(|details| !details.attempts.is_empty() && !is_map)
            {
                details.log = Some(self.store.layout.log(&name));
            }
            let status = match self.workflow[task].state {
                State::UpToDate => Status::UpToDate,
                State::Succeeded => Status::Succeeded,
                _ => details.as_ref().map_or(Status::NotRun, Details::status),
            };
            TaskResult { name, status, details: details.map(Box::new) }
        };
        let tasks = order.into_iter().map(result).collect();
        let mut outcome = Outcome {
            error: record.error,
            replans: record.replans,
            sbatch_lines: record.sbatch_lines,
            picture,
            ..Outcome::new(tasks, ending)
        };
        if let Some((first, model)) = planned {
            (outcome.algorithm, outcome.machine) = (Some(first.algorithm), model.machine().clone());
            (outcome.lower_bound, outcome.predicted_makespan, outcome.informed) =
                (first.lower_bound, first.makespan, first.informed);
            if !options.dry_run && !is_map {
                // The results stand without their line in the list of runs.
                let _ = runs::append(&self.store.layout.runs, &self.past_run(options, &outcome));
            }
        }
        // Freeing a large table piece by piece takes a while, and nobody need wait for that.
        drop(std::thread::Builder::new().spawn(move || drop(self)));
        Ok(outcome)
    }

    fn past_run(&self, options: &Options<'_>, outcome: &Outcome) -> PastRun {
        PastRun {
            version: runs::VERSION,
            began: std::time::Duration::from_nanos(self.store.began).as_secs(),
            seconds: outcome.makespan(),
            ending: outcome.ending,
            succeeded: outcome.having(Status::Succeeded),
            failed: outcome.having(Status::Failed),
            up_to_date: outcome.having(Status::UpToDate),
            targets: options.selection.targets.clone(),
            params: self.workflow.pipeline.params.leaves().into_iter().collect(),
        }
    }

    fn picture(
        &mut self,
        tasks: &[TaskIndex],
        Record { details, replans, .. }: &Record,
        planned: Option<&(FirstPlan, Model)>,
        with_commands: bool,
    ) -> Result<Picture> {
        let invalid = |error: taskgraph::Error| Error::Invalid(error.to_string());
        let Some((first, model)) = planned else {
            let problem = Problem::new(Graph::new(), Machine::identical(1)).map_err(invalid)?;
            return Ok(Picture { problem, plan: Plan::new("", Vec::new()), commands: Vec::new() });
        };
        let (mut graph, _) = model.graph(&mut self.workflow, tasks, &FxHashMap::default());
        for (id, Details { planned, predicted, attempts, .. }) in
            (0..).map(TaskId::new).zip(tasks.iter().map(|task| &details[task]))
        {
            let mut task = graph.edit(id);
            task.cost_on(model.machine()[planned.device].name(), planned.end - planned.start);
            attempts.first().map(|attempt| task.cost_on(model.machine()[attempt.device].name(), *predicted));
        }
        let problem = Problem::new(graph, model.machine().clone()).map_err(invalid)?;
        let plan = Plan::new(&first.algorithm, tasks.iter().map(|task| details[task].planned).collect());
        let plan = match replans {
            0 => plan.with_lower_bound(first.lower_bound),
            // Places from several plans overlap, and the first one's bound rests on other costs.
            _ => rehearsed(&problem, plan, &[], &hints(&self.workflow, tasks)),
        };
        Ok(Picture {
            problem,
            plan,
            commands: if with_commands { self.workflow.spelled_out(tasks)?.tasks } else { Vec::new() },
        })
    }
}
