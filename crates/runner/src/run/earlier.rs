//! Which of the attempts that an earlier run left in a batch system may go on.

use std::path::Path;

use ledger::state::{Access, StateLoader};
use pipeline::Pipeline;
use rerun::{PipelineRun, Selection, Setup, State};
use rustc_hash::{FxHashMap, FxHashSet};
use slurm::EarlierJobs;

use crate::error::Result;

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
