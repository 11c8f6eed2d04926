//! What went wrong in a run: the tasks that failed, and those that never started.

use formats::write::chart::Legend;
use runner::{Ending, Error};
use taskgraph::{Span, Status};

use crate::attempts::Attempts;
use crate::list::{Listed, TaskLink};
use crate::text::count;
use crate::units::seconds;

const LISTED_FAILURES: usize = 20;
const LISTED_NOT_RUN: usize = 200;

pub struct Failed<'a> {
    pub link: TaskLink<'a>,
    pub cause: &'a str,
    /// Its device, its time and its number among the attempts.
    pub circumstances: String,
    pub log: Option<String>,
}

/// Why a task did not run. They are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    /// The error that ended the run is about it.
    Error,
    Blocked,
    Cancelled,
    RunEnded,
}

impl Why {
    pub fn words(&self) -> &'static str {
        match self {
            Self::Error => "the error above is its own",
            Self::Blocked => "needs",
            Self::Cancelled => "it was cancelled",
            Self::RunEnded => "the run ended first",
        }
    }
}

pub struct NotRun<'a> {
    pub link: TaskLink<'a>,
    pub why: Why,
    /// The task that blocked it, directly or through others.
    pub needs: Option<TaskLink<'a>>,
}

pub struct Outcome<'a> {
    /// What ended the run early, if that was not a command.
    pub error: Option<String>,
    /// How many tasks did not succeed, and how many attempts were repeated; empty if none.
    pub counts: String,
    /// In the order that they failed.
    pub failed: Listed<Failed<'a>>,
    pub not_run: Listed<NotRun<'a>>,
    pub is_finished: bool,
}

impl<'a> Outcome<'a> {
    pub fn new(run: &'a Attempts<'a>, ended: &'a runner::Outcome, legend: &Legend<'_>) -> Self {
        let mut failed: Vec<_> = run.ended(Status::Failed).collect();
        failed.sort_by(|a, b| a.end.total_cmp(&b.end));
        let describe = |span: &Span| Failed {
            link: TaskLink::new(run.problem(), legend, span.task),
            cause: run.failure(span.task).map_or("no cause was recorded", |failure| &failure.cause),
            circumstances: circumstances(run, span),
            log: run.failure(span.task).and_then(|failure| Some(failure.log.as_ref()?.display().to_string())),
        };
        let not_run = not_run(run, ended, legend);
        let uncancelled = not_run.iter().filter(|task| task.why != Why::Cancelled).count();
        let unfinished = [
            (failed.len(), "failed"),
            (run.ended(Status::Cancelled).count(), run.cancelled_as),
            (uncancelled, "not run"),
        ];
        Self {
            error: ended.error.as_ref().map(ToString::to_string),
            counts: counts(run, &unfinished),
            failed: Listed::new(failed.into_iter().map(describe), LISTED_FAILURES),
            not_run: Listed::new(not_run.into_iter(), LISTED_NOT_RUN),
            is_finished: ended.ending == Ending::Succeeded && unfinished.iter().all(|&(tasks, _)| tasks == 0),
        }
    }
}

fn not_run<'a>(run: &'a Attempts<'a>, ended: &'a runner::Outcome, legend: &Legend<'_>) -> Vec<NotRun<'a>> {
    let problem = run.problem();
    let link = |task| TaskLink::new(problem, legend, task);
    let culprit = match &ended.error {
        Some(Error::Task { task, .. }) => Some(task.as_str()),
        _ => None,
    };
    // A signal stops all tasks alike, so none of them blocked another.
    let cancelled = run.ended(Status::Cancelled).filter(|_| ended.ending != Ending::Interrupted);
    let blockers = run.ended(Status::Failed).chain(cancelled).map(|span| span.task);
    let mut blocked_by = vec![None; problem.task_count()];
    for task in blockers.chain(culprit.and_then(|name| problem.task_id(name))) {
        blocked_by[task.index()] = Some(task);
    }
    for &task in problem.topological_order() {
        let inherited = problem.predecessors(task).find_map(|(input, _)| blocked_by[input.index()]);
        blocked_by[task.index()] = blocked_by[task.index()].or(inherited);
    }

    let mut tasks = Vec::new();
    let mut add = |link: TaskLink<'a>, why, needs| {
        let (why, needs) = if culprit == Some(link.name) { (Why::Error, None) } else { (why, needs) };
        tasks.push(NotRun { link, why, needs });
    };
    for span in run.ended(Status::NotRun) {
        let needs = blocked_by[span.task.index()].map(link);
        add(link(span.task), if needs.is_some() { Why::Blocked } else { Why::RunEnded }, needs);
    }
    for span in run.ended(Status::Cancelled).filter(|span| !span.ran()) {
        add(link(span.task), Why::Cancelled, None);
    }
    for &position in &ended.unplanned {
        let name = &*ended.tasks[position].name;
        add(TaskLink { task: None, name, shown: legend.without_prefix(name) }, Why::RunEnded, None);
    }
    tasks.sort_by_key(|task| task.why);
    tasks
}

fn counts(run: &Attempts<'_>, unfinished: &[(usize, &str)]) -> String {
    let tasks = unfinished.iter().filter(|&&(tasks, _)| tasks > 0);
    let tasks = tasks.map(|&(tasks, words)| format!("{} {words}", count(tasks, "task")));
    let repeated = run.problem().tasks().filter(|&task| run.is_earlier(task)).count();
    let repeated = (repeated > 0).then(|| format!("{} retried", count(repeated, "failed attempt")));
    tasks.chain(repeated).collect::<Vec<_>>().join(", ")
}

fn circumstances(run: &Attempts<'_>, span: &Span) -> String {
    let (device, time) = (run.problem().machine()[span.device].name(), seconds(span.end - span.start));
    match run.number(span.task) {
        1 => format!("on {device}, after {time}"),
        last => format!("on {device}, after {time}, in the last of {last} attempts"),
    }
}
