//! `clean`: removing what tasks made.

use super::{delete, prune_above};
use crate::error::{Error, Result};
use crate::files::Origin;
use crate::run::work::Work;

/// What `clean` did, or would do. Paths are relative to the pipeline's folder where they lie in it.
#[derive(Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// Files that tasks made, and that nobody changed.
    pub removed: Vec<String>,
    /// Outputs that stay, because they hold what no task is known to have made.
    pub kept: Vec<String>,
}

impl Work {
    /// Removes the outputs of the targets, or with none those of every task that this pipeline has had.
    pub(crate) fn clean(&mut self, targets: &[String]) -> Result<Cleaned> {
        let mut tasks = rustc_hash::FxHashSet::default();
        for target in targets {
            let found = self.workflow.target(target).map_err(Error::Invalid)?;
            tasks.extend(found.into_iter().map(|task| self.workflow[task].key));
        }
        let (files, mut cleaned) = (&mut self.workflow.files, Cleaned::default());
        let is_chosen = |made: &crate::files::Made| {
            made.maker.pipeline == self.store.layout.pipeline
                && (targets.is_empty() || tasks.contains(&made.maker.task))
                && !matches!(made.origin, Origin::Edited | Origin::Beside)
        };
        let mut chosen: Vec<_> =
            files.all().filter(|&file| files.made(file).is_some_and(is_chosen)).collect();
        // A folder goes after its contents.
        chosen.sort_unstable_by(|&a, &b| files.name(b).cmp(files.name(a)));
        for file in chosen {
            // A leftover that a task now names as an input has become a source.
            let is_source = files.is_named_source(file) && files.covering(file).is_none();
            match files.stat_again(file) {
                Some(stat) if stat.is_folder() => {
                    let is_gone = !is_source && self.store.is_writable() && delete(files, file, stat).is_ok();
                    if !is_gone {
                        continue;
                    }
                }
                Some(stat) if !is_source && files.is_disposable(file, stat) => {
                    if self.store.is_writable() {
                        delete(files, file, stat).map_err(Error::Invalid)?;
                    }
                    cleaned.removed.push(files.name(file).into());
                }
                Some(_) => {
                    cleaned.kept.push(files.name(file).into());
                    continue;
                }
                None => {}
            }
            files.update_made(file, None);
            if self.store.is_writable() {
                prune_above(files, file);
            }
        }
        cleaned.removed.reverse();
        cleaned.kept.reverse();
        Ok(cleaned)
    }
}
