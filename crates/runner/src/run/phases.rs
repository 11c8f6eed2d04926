//! What comes before a run's first command, and after its last.

use std::path::Path;

use super::work::Work;
use crate::error::{Error, Result};
use crate::options::Selection;
use crate::state::record::Last;
use crate::workflow::State;

impl Work {
    /// Judges all that can be before any command runs, and refuses what would go wrong later.
    pub(crate) fn judge_first(
        &mut self,
        selection: &Selection,
        is_touching: bool,
        is_dry: bool,
    ) -> Result<()> {
        self.is_touching = is_touching;
        self.select(selection)?;
        self.advance()?;
        if is_dry {
            self.assume_last_items()?;
        }
        self.call_back_early(is_dry)?;
        self.check_inputs()?;
        if is_dry {
            for task in self.open_tasks() {
                if self.workflow[task].state == State::Due
                    && let Ok(inputs) = self.workflow.disk().snapshot(task)
                {
                    self.workflow.warn_of_inputs(task, &inputs);
                }
            }
        }
        Ok(())
    }

    /// Refuses a file that the caller means to write, if the pipeline uses it.
    pub(crate) fn refuse_to_overwrite(&mut self, path: &Path) -> Result<()> {
        let absolute = std::path::absolute(path).map_err(Error::file("find", path))?;
        let spelt = self.workflow.path(&absolute.to_string_lossy());
        let target = self.workflow.files.follow(spelt, &mut Vec::new());
        if [self.workflow.files.file(spelt), target].into_iter().any(|file| self.workflow.disk().uses(file)) {
            return Err(Error::Invalid(format!(
                "will not overwrite {}, which the pipeline uses",
                path.display()
            )));
        }
        Ok(())
    }

    /// Whether every wanted task is done.
    pub(crate) fn is_complete(&self) -> bool {
        let mut states = self.workflow.tasks().map(|task| self.workflow[task].state);
        states.all(|state| state == State::Unwanted || state.is_done())
    }

    /// Tidies up, stores what is left to store, and lets other runs in.
    pub(crate) fn end(&mut self, is_complete: bool) -> Result<()> {
        if self.store.is_writable() {
            self.delete_spent_temps();
            self.set_aside.tidy(&self.workflow.files);
        }
        // The success of a task without outputs counts only until its run is complete.
        if is_complete && !self.is_touching {
            for task in self.workflow.tasks() {
                if matches!(self.workflow[task].state, State::UpToDate | State::Succeeded)
                    && self.workflow.always_runs(task)
                {
                    self.store.set_last(self.workflow[task].key, Last::Due);
                }
            }
        }
        self.workflow.warnings.sum_up();
        Ok(self.store.close(&mut self.workflow.files)?)
    }
}
