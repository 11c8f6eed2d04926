//! Where each task stands.

use std::path::PathBuf;

use rerun::{PipelineRun, Reason, Selection, State};
use serde::Serialize;
use slurm::{Stage, survey};
use taskgraph::TaskIndex;

use crate::error::Result;

/// Where a task stands between runs, or during one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// A run would skip it.
    UpToDate,
    /// A run would start it, or might.
    Due,
    /// A run has started it.
    Running,
    /// Its last attempt failed.
    Failed,
    /// The user has cancelled it.
    Cancelled,
}

/// One line of `status`.
#[derive(Debug)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The task's name.
    pub name: String,
    /// Where it stands.
    pub standing: Standing,
    /// Why it is not up to date.
    pub reason: Option<Reason>,
    /// Whether a run would restore it from the cache, and not start it.
    pub would_restore: bool,
    /// Its log, if it runs or has failed.
    pub log: Option<PathBuf>,
}

pub(super) fn statuses(work: &mut PipelineRun, targets: &[String]) -> Result<Vec<TaskStatus>> {
    let is_running = work.stored().layout.is_running();
    // Judging pretends to restore a temporary file that is being made again, which would end its attempt.
    let underway = work.stored().history.underway.clone();
    work.judge_first(&Selection { targets: targets.into(), ..Selection::default() }, false)?;
    let wanted: Vec<_> =
        work.workflow().in_file_order().filter(|&task| work.state(task) != State::Unwanted).collect();
    let stages = survey(&work.stored().layout.folder, &work.stored().layout.name, !is_running);
    let status = |task: TaskIndex| {
        let is_underway = is_running && underway.contains(&work.workflow()[task].key);
        // A run holds back the tasks for which it has no jobs yet.
        let held = (is_underway && !stages.is_empty()).then_some(Stage::Queued);
        let stage = stages.get(work.workflow().name(task)).copied().or(held);
        let standing = match work.state(task) {
            State::UpToDate if !is_underway => Standing::UpToDate,
            _ if stage == Some(Stage::Queued) => Standing::Due,
            _ if is_underway || stage == Some(Stage::Running) => Standing::Running,
            _ if stage == Some(Stage::Failed) => Standing::Failed,
            _ if work.has_failed(task) => Standing::Failed,
            _ if work.was_cancelled(task) => Standing::Cancelled,
            _ => Standing::Due,
        };
        let reason = match stage {
            Some(Stage::Queued) => Some(Reason::Queued),
            Some(Stage::Succeeded | Stage::Failed) => Some(Reason::NotAdopted),
            _ => work.reason(task).cloned().or_else(|| work.expected_reason(task)),
        };
        let name = work.workflow().name(task).to_owned();
        let log =
            matches!(standing, Standing::Running | Standing::Failed).then(|| work.stored().layout.log(&name));
        TaskStatus {
            name,
            standing,
            would_restore: standing == Standing::Due && work.state(task) == State::Restored,
            reason: reason.filter(|_| matches!(standing, Standing::Due | Standing::Failed)),
            log,
        }
    };
    Ok(wanted.into_iter().map(status).collect())
}
