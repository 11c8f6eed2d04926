//! What went wrong in a run: the tasks that failed, and those that never started.

use formats::write::chart::Legend;
use taskgraph::{Span, Status, TaskId};

use super::attempts::Attempts;
use crate::terminal::{count, seconds};

const LISTED_FAILURES: usize = 20;
const LISTED_NOT_RUN: usize = 200;

/// A task's name, as a link to it.
pub struct TaskLink<'a> {
    pub task: usize,
    pub name: &'a str,
    /// Without the prefix that all names share.
    pub shown: &'a str,
}

pub struct Failed<'a> {
    pub link: TaskLink<'a>,
    pub cause: &'a str,
    /// Its device, its time and its number among the attempts.
    pub circumstances: String,
    pub log: Option<String>,
}

pub struct NotRun<'a> {
    pub link: TaskLink<'a>,
    /// The failed task that it needs, directly or through others.
    pub needs: Option<TaskLink<'a>>,
}

/// The first items of a list that may be long.
pub struct Listed<T> {
    pub first: Vec<T>,
    pub more: usize,
}

pub struct Outcome<'a> {
    /// How many tasks did not succeed, and how many attempts were repeated; empty if none.
    pub counts: String,
    /// In the order that they failed.
    pub failed: Listed<Failed<'a>>,
    pub not_run: Listed<NotRun<'a>>,
    pub is_finished: bool,
}

impl<'a> Outcome<'a> {
    pub fn new(run: &'a Attempts<'a>, legend: &Legend<'_>) -> Self {
        let problem = run.problem();
        let link = |task: TaskId| {
            let name = problem.task_name(task);
            TaskLink { task: task.index(), name, shown: legend.without_prefix(name) }
        };
        let mut failed: Vec<_> = run.ended(Status::Failed).collect();
        failed.sort_by(|a, b| a.end.total_cmp(&b.end));
        let describe = |span: &Span| Failed {
            link: link(span.task),
            cause: run.failure(span.task).map_or("no cause was recorded", |failure| &failure.cause),
            circumstances: circumstances(run, span),
            log: run.failure(span.task).and_then(|failure| Some(failure.log.as_ref()?.display().to_string())),
        };

        let mut needs = vec![None; problem.task_count()];
        failed.iter().for_each(|span| needs[span.task.index()] = Some(span.task));
        for &task in problem.topological_order() {
            let inherited = problem.predecessors(task).find_map(|(input, _)| needs[input.index()]);
            needs[task.index()] = needs[task.index()].or(inherited);
        }
        let explain =
            |span: &Span| NotRun { link: link(span.task), needs: needs[span.task.index()].map(link) };

        Self {
            counts: counts(run),
            failed: listed(failed.iter().copied(), LISTED_FAILURES, describe),
            not_run: listed(run.ended(Status::NotRun), LISTED_NOT_RUN, explain),
            is_finished: UNFINISHED.iter().all(|&(status, _)| run.ended(status).next().is_none()),
        }
    }
}

const UNFINISHED: [(Status, &str); 3] =
    [(Status::Failed, "failed"), (Status::Cancelled, "stopped"), (Status::NotRun, "not run")];

fn counts(run: &Attempts<'_>) -> String {
    let tasks = UNFINISHED.into_iter().filter_map(|(status, words)| {
        let tasks = run.ended(status).count();
        (tasks > 0).then(|| format!("{} {words}", count(tasks, "task")))
    });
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

fn listed<'s, T>(
    mut spans: impl Iterator<Item = &'s Span>,
    most: usize,
    item: impl Fn(&Span) -> T,
) -> Listed<T> {
    Listed { first: spans.by_ref().take(most).map(item).collect(), more: spans.count() }
}
