//! A run in which every attempt is a task, so that charts, chains and usage count them all.

use std::path::PathBuf;

use runner::{Ending, Outcome, TaskResult};
use taskgraph::{CPU, Error, Problem, Span, Status, TaskId, Trace};

/// An attempt that failed, or that was cut short and repeated.
#[derive(Clone, Debug)]
pub struct Failure {
    span: Span,
    pub cause: String,
    pub log: Option<PathBuf>,
    /// Whether another attempt at the task came after it.
    is_repeated: bool,
}

/// Each task's failures, oldest first.
fn failures(outcome: &Outcome) -> Vec<Failure> {
    let mut failures = Vec::new();
    for (task, (_, details)) in outcome.detailed().enumerate() {
        for (number, attempt) in (1..).zip(&details.attempts) {
            let mut span = Span::new(TaskId::new(task), attempt.device, attempt.start, attempt.end);
            (span.status, span.peak_memory) = (attempt.status, attempt.peak_memory);
            span.cores = attempt.cores;
            let is_repeated = number < details.attempts.len();
            let (cause, log) = match &attempt.failure {
                Some(failure) => {
                    (failure.cause.to_string(), failure.log.as_ref().map(|(log, _)| log.clone()))
                }
                None if is_repeated && span.ran() => ("it was cut short".into(), details.log.clone()),
                None => continue,
            };
            failures.push(Failure { span, cause, log, is_repeated });
        }
    }
    failures
}

/// The problem's tasks stand for their last attempts. Earlier attempts follow as tasks of their own.
pub struct Attempts<'a> {
    original: &'a Problem,
    /// `None` if no task was tried twice.
    extended: Option<Problem>,
    pub trace: Trace,
    /// For each task here, which attempt it is, from 1.
    numbers: Vec<u32>,
    /// For each task here, why it failed.
    failures: Vec<Option<Failure>>,
    /// For each task here, how it ended. Unlike the trace, this tells who was cancelled before it began.
    pub statuses: Vec<Status>,
    /// The word for [`Status::Cancelled`], as the terminal has it.
    pub cancelled_as: &'static str,
}

impl<'a> Attempts<'a> {
    /// `trace` has each task's last attempt.
    pub fn new(original: &'a Problem, trace: &Trace, ended: &Outcome) -> Result<Self, Error> {
        let status = |(task, span): ((&TaskResult, _), &Span)| match task.0.status {
            Status::Cancelled => Status::Cancelled,
            _ => span.status,
        };
        let mut statuses = Vec::from_iter(ended.detailed().zip(trace.spans()).map(status));
        let tasks = original.task_count();
        let (mut spans, mut numbers, mut by_task) =
            (trace.spans().to_vec(), vec![1; tasks], vec![None; tasks]);
        let (mut graph, mut previous) = (None, vec![None; tasks]);
        for failure in failures(ended) {
            let Span { task, device, .. } = failure.span;
            if !failure.is_repeated {
                by_task[task.index()] = Some(failure);
                continue;
            }
            let graph = graph.get_or_insert_with(|| original.to_graph());
            let mut name = format!("{} (attempt {})", original.task_name(task), numbers[task.index()]);
            while graph.task_id(&name).is_some() {
                name.push('′');
            }
            let (needs, device) = (original.needs(task, device), &original.machine()[device]);
            let mut builder = graph.task(name);
            builder.task_type(original.task_type(task)).cost_on(device.name(), 0.0).only_on([device.name()]);
            let cores = failure.span.cores.filter(|_| device.kind() == CPU).unwrap_or(needs.cores);
            builder.cores_on(device.kind(), cores).memory(needs.memory);
            for &(limit, units) in original.holdings(task) {
                builder.holds(original.resource_name(limit), units);
            }
            let attempt = builder.host_cores(needs.host_cores).host_memory(needs.host_memory).id();
            match previous[task.index()].replace(attempt) {
                Some(before) => graph.edge(before, attempt, 0.0),
                None => {
                    original.predecessors(task).for_each(|(input, bytes)| graph.edge(input, attempt, bytes))
                }
            }
            let mut span = failure.span;
            span.task = attempt;
            spans.push(span);
            statuses.push(span.status);
            by_task.push(Some(failure));
            numbers.push(numbers[task.index()]);
            numbers[task.index()] += 1;
        }
        let extended = graph.map(|mut graph| {
            let retried = original.tasks().zip(previous).filter_map(|(task, before)| Some((task, before?)));
            retried.for_each(|(task, before)| graph.edge(before, task, 0.0));
            Problem::new(graph, original.machine().clone())
        });
        Ok(Self {
            original,
            extended: extended.transpose()?,
            trace: spans.into_iter().collect(),
            numbers,
            failures: by_task,
            statuses,
            cancelled_as: if ended.ending == Ending::Interrupted { "stopped" } else { "cancelled" },
        })
    }

    pub fn problem(&self) -> &Problem {
        self.extended.as_ref().unwrap_or(self.original)
    }

    /// Whether another attempt at the same task came after this one.
    pub fn is_earlier(&self, task: TaskId) -> bool {
        task.index() >= self.original.task_count()
    }

    pub fn number(&self, task: TaskId) -> u32 {
        self.numbers[task.index()]
    }

    pub fn failure(&self, task: TaskId) -> Option<&Failure> {
        self.failures[task.index()].as_ref()
    }

    /// The last attempts that ended like this.
    pub fn ended(&self, status: Status) -> impl Iterator<Item = &Span> + Clone {
        let last = &self.trace.spans()[..self.original.task_count()];
        last.iter().filter(move |span| self.statuses[span.task.index()] == status)
    }
}
