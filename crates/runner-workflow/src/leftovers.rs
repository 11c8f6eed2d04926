//! Files that a first run in a fresh folder would not meet.

use ledger::files::{Declared, FileId, Files, Made, Observed, Origin};

use crate::Tasks;
use crate::outline::Outline;

/// Tells such files from those that belong, by the tasks and the ledger.
#[derive(Clone, Copy, Debug)]
pub struct Leftovers<'a> {
    pub(crate) tasks: &'a Tasks,
    pub(crate) files: &'a Files,
}

impl Leftovers<'_> {
    /// Whether a task of this pipeline made a file that none of its tasks makes or names now.
    pub fn is_leftover(&self, file: FileId) -> bool {
        self.is_unclaimed(file)
            && self.tasks.may_write(&Outline::exact(self.files.name(file))).next().is_none()
    }

    /// The same, as far as the tasks that are known tell.
    pub fn is_unclaimed(&self, file: FileId) -> bool {
        let Some(made) = self.files.made(file) else { return false };
        let is_taken = |(output, declared): (FileId, Declared)| {
            let is_disowned =
                !declared.is_kept && made.origin == Origin::Partial && made.stamp.stat.is_folder();
            output == file || (self.tasks[declared.writer].key == made.maker.task && !is_disowned)
        };
        self.is_product(made)
            && !self.files.covering(file).is_some_and(is_taken)
            && !self.files.is_named(file)
            && !self.files.holds_outputs(file)
    }

    /// Whether a task of this pipeline made a file, and did not merely change or meet it.
    pub(crate) fn is_product(&self, made: &Made) -> bool {
        made.maker.pipeline == self.tasks.origin.pipeline
            && !matches!(made.origin, Origin::Edited | Origin::Beside)
    }

    /// Whether someone put a file into a task's output folder before this run. A command starts
    /// without such files, so its readers must not meet them either.
    pub fn is_stray(&self, file: FileId) -> bool {
        if self.files.made(file).is_some() || self.files.is_named(file) {
            return false;
        }
        let Some((output, declared)) = self.files.covering(file).filter(|&(output, _)| output != file) else {
            return false;
        };
        let is_whole = |made: &Made| made.origin == Origin::Created && made.success != 0;
        let is_old = |seen: Observed| seen.changed < self.tasks.origin.began && !seen.stat.is_folder();
        self.files.made(output).is_some_and(is_whole)
            && !declared.is_kept
            && Observed::at(&self.files.location(self.files.name(file))).is_some_and(is_old)
    }
}
