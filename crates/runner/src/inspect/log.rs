//! Finding what an attempt printed.

use std::path::PathBuf;

use ledger::state::journal::History;
use ledger::state::layout::{Layout, kept_log, kept_log_count};
use ledger::state::record::{Last, key};
use rerun::PipelineRun;
use slurm::{Stage, survey};
use workflow::suggestion;

use crate::error::{Error, Result};

/// Where the output of one attempt is.
#[derive(Debug)]
#[non_exhaustive]
pub struct Log {
    /// The file.
    pub path: PathBuf,
    /// Where in it the attempt begins. It goes on to the end.
    pub offset: u64,
    /// The attempt's number. Those that did not succeed are kept over all runs, and the last comes after them.
    pub attempt: usize,
    /// How many there are.
    pub attempts: usize,
    /// For the last attempt: where to ask whether it still runs.
    source: Option<(Layout, u64)>,
}

impl Log {
    /// Whether the attempt is still running.
    pub fn is_growing(&self) -> bool {
        self.source.as_ref().is_some_and(|(layout, task)| {
            if layout.is_running() {
                return History::read(&layout.journal).is_ok_and(|history| history.underway.contains(task));
            }
            let stages = survey(&layout.folder, &layout.name, false);
            stages.iter().any(|(name, stage)| key(name) == *task && *stage == Stage::Running)
        })
    }
}

pub(super) fn find(work: &mut PipelineRun, task: &str, attempt: Option<usize>) -> Result<Log> {
    let name = one_task(work, task)?;
    let (layout, key) = (&work.stored().layout, key(&name));
    let (path, entry) = (layout.log(&name), work.stored().history.entry(key));
    let is_starting = entry.is_some_and(|entry| entry.last == Last::Started) && layout.is_running();
    let attempts = kept_log_count(&path) + usize::from(path.exists() || is_starting);
    match attempt.unwrap_or(attempts) {
        _ if attempts == 0 => {
            Err(Error::task(&name, "it has no log, as its command has not run under this name and file"))
        }
        last if last == attempts => {
            let (offset, source) = (entry.map_or(0, |entry| entry.log_offset), Some((layout.clone(), key)));
            Ok(Log { path, offset, attempt: last, attempts, source })
        }
        attempt if (1..attempts).contains(&attempt) => {
            Ok(Log { path: kept_log(&path, attempt), offset: 0, attempt, attempts, source: None })
        }
        attempt => Err(Error::task(&name, format!("there is no attempt {attempt}; the last is {attempts}"))),
    }
}

/// The name of the one task that a target stands for. One that has a log need not be in the file any more.
fn one_task(work: &mut PipelineRun, target: &str) -> Result<String> {
    if work.stored().layout.log(target).exists() {
        return Ok(target.into());
    }
    work.assume_last_items()?;
    let workflow = work.workflow_mut();
    match workflow.target(target).map_err(Error::Invalid)?[..] {
        [task] => Ok(workflow.name(task).into()),
        ref tasks => {
            let hint = suggestion(target, tasks.iter().map(|&task| workflow.name(task)));
            Err(Error::Invalid(format!("`{target}` stands for {} tasks; name one{hint}", tasks.len())))
        }
    }
}
