//! `clean`: taking away what tasks made.

use ledger::files::{FileId, Made, Origin, Stat};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Destination, Disposal, Facts, Occasion, SetAside, destination, is_tasks};
use crate::error::{Error, Result};
use manifest::Workspace;
use manifest::has_sources;

/// What `clean` did, or would do. Paths are relative to the pipeline's folder where they lie in it.
#[derive(Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// Files that were deleted: tasks made them, nobody changed them, and they can be made again.
    pub removed: Vec<String>,
    /// Outputs that were not deleted. They are set aside, but for those that have become sources.
    pub kept: Vec<String>,
    /// Those of `kept` that were set aside.
    #[serde(skip)]
    pub set_aside: Vec<SetAside>,
}

enum Step {
    /// Only its record is left.
    Forget,
    /// A leftover that a task now names as an input has become a source.
    Leave,
    Folder,
    File(Stat, Facts),
}

/// Takes away the outputs of the targets, or with none those of every task that this pipeline has had.
pub fn clean(space: &mut Workspace, disposal: &mut Disposal, targets: &[String]) -> Result<Cleaned> {
    let mut tasks = FxHashSet::default();
    for target in targets {
        let found = space.workflow.target(target).map_err(Error::Invalid)?;
        tasks.extend(found.into_iter().map(|task| space.workflow[task].key));
    }
    let is_chosen = |made: &Made| {
        made.maker.pipeline == space.stored.layout.pipeline
            && (targets.is_empty() || tasks.contains(&made.maker.task))
            && !matches!(made.origin, Origin::Edited | Origin::Beside)
    };
    let files = &space.workflow.files;
    let mut chosen = Vec::from_iter(files.all().filter(|&file| files.made(file).is_some_and(is_chosen)));
    // A folder goes after its contents.
    chosen.sort_unstable_by(|&a, &b| files.name(b).cmp(files.name(a)));
    // All is decided first, since one output is the source of the next.
    let mut sources = FxHashMap::default();
    let steps = Vec::from_iter(chosen.into_iter().map(|file| (file, step(space, file, &mut sources))));

    let mut cleaned = Cleaned::default();
    let told = disposal.set_aside.len();
    for (file, step) in steps {
        carry_out(space, disposal, file, step, &mut cleaned).map_err(Error::Invalid)?;
    }
    cleaned.removed.reverse();
    cleaned.kept.reverse();
    cleaned.set_aside = disposal.set_aside[told..].iter().rev().cloned().collect();
    Ok(cleaned)
}

/// `sources` tells, for each success that has been met, whether it has them.
fn step(space: &mut Workspace, file: FileId, sources: &mut FxHashMap<u64, bool>) -> Step {
    let files = &mut space.workflow.files;
    let Some((stat, &made)) = files.stat(file).zip(files.made(file)) else { return Step::Forget };
    if files.is_named_source(file) && files.covering(file).is_none() {
        return Step::Leave;
    }
    if stat.is_folder() {
        return Step::Folder;
    }
    let is_tasks = is_tasks(files, file, stat);
    let success =
        space.stored.history.success(made.maker.task).filter(|it| it.serial == made.success).cloned();
    let has_sources = success.is_some_and(|success| {
        *sources.entry(success.serial).or_insert_with(|| has_sources(space, &success.manifest))
    });
    Step::File(stat, Facts { is_tasks, has_sources })
}

fn carry_out(
    space: &mut Workspace,
    disposal: &mut Disposal,
    file: FileId,
    step: Step,
    cleaned: &mut Cleaned,
) -> Result<(), String> {
    let is_real = space.stored.is_writable();
    let files = &mut space.workflow.files;
    match step {
        Step::Forget => {}
        Step::Leave => {
            if files.stat(file).is_some_and(|stat| !stat.is_folder()) {
                cleaned.kept.push(files.name(file).into());
            }
            return Ok(());
        }
        Step::Folder => {
            if !is_real || !disposal.delete_folder(files, file) {
                return Ok(());
            }
        }
        Step::File(stat, facts) if destination(Occasion::Unwanted, facts) == Destination::Nowhere => {
            if is_real {
                disposal.delete_file(files, file, stat)?;
            }
            cleaned.removed.push(files.name(file).into());
        }
        Step::File(_, facts) => {
            let why = if facts.is_tasks {
                "it may not be possible to make it again"
            } else {
                "it may hold your work"
            };
            if is_real {
                disposal.set_aside(files, file, why)?;
            } else {
                disposal.foretell(files.name(file), why);
            }
            cleaned.kept.push(files.name(file).into());
        }
    }
    if is_real {
        files.update_made(file, None);
        disposal.prune_above(files, file);
    }
    Ok(())
}
