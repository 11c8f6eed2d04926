//! Which of the attempts that an earlier run left in a batch system may go on, and stopping the others.

use std::path::Path;

use ledger::state::record::key;
use ledger::state::{Access, StateLoader};
use pipeline::Pipeline;
use rerun::{PipelineRun, Selection, Setup, State};
use rustc_hash::{FxHashMap, FxHashSet};
use slurm::{EarlierJobs, Stage, survey};

use crate::error::{Error, Result};
use crate::sites::earlier_jobs;

/// Stops the attempts whose tasks have gone or changed, before any other task can use their paths.
///
/// Judging moves files, so this judges a copy of the run that only reads. The attempts of tasks that
/// `selection` does not want are left to a later run.
pub(super) fn stop_outdated(
    earlier: &mut EarlierJobs,
    pipeline: Pipeline,
    file: &Path,
    setup: Setup<'_>,
    selection: &Selection,
) -> Result<()> {
    let mut receipts = FxHashMap::from_iter(earlier.attempts());
    if receipts.is_empty() {
        return Ok(());
    }
    let setup = Setup { access: Access::Read, ..setup };
    let mut preview =
        PipelineRun::open(pipeline, StateLoader::of(file), setup, |_| Result::<_>::Ok(FxHashSet::default()))?;
    preview.judge_first(selection, false)?;
    preview.check_inputs()?;
    for task in Vec::from_iter(preview.workflow().in_file_order()) {
        let Some(&receipt) = receipts.get(preview.workflow().name(task)) else { continue };
        let may_go_on = match preview.state(task) {
            State::Unwanted => true,
            State::Due => preview.take_up(task, receipt, 1).is_current,
            _ => false,
        };
        if may_go_on {
            receipts.remove(preview.workflow().name(task));
        }
    }
    let outdated = receipts.into_keys().map(String::from).collect();
    Ok(earlier.disown(&outdated)?)
}

/// Stops the tasks of a pipeline file that Slurm's jobs still have, though no run does, and gives their names. Their
/// old outputs come back. The results of those that have ended are left to the next run.
///
/// # Errors
/// There are such tasks, and `targets` asks for only some, or their jobs do not end.
pub fn cancel_left_jobs(file: &Path, targets: &[String], warn: &dyn Fn(&str)) -> Result<Vec<String>> {
    let (stored, _) = StateLoader::of(file).open(Access::Read)?;
    let stages = survey(&stored.layout.folder, &stored.layout.name, true).into_iter();
    let open = stages.filter(|(_, stage)| matches!(stage, Stage::Queued | Stage::Running));
    let mut names = Vec::from_iter(open.map(|(name, _)| name));
    if names.is_empty() {
        return Ok(names);
    }
    if !targets.is_empty() {
        let cure = "adopt them with `run --slurm --detach` first, or give no target to cancel them all";
        return Err(Error::Invalid(format!(
            "the run is gone, and Slurm's jobs still have its tasks; {cure}"
        )));
    }
    let (stored, files) = StateLoader::of(file).open(Access::Locked)?;
    let mut earlier = earlier_jobs(&stored, true)?;
    earlier.disown(&names.iter().cloned().collect())?;
    let adoptable = earlier.attempts().map(|(name, _)| key(name)).collect();
    for text in rerun::recover(stored, files, &adoptable)? {
        warn(&text);
    }
    names.sort();
    Ok(names)
}
