//! Putting other tasks in place of a workflow's while it is being run. The table of files stays, so what is known
//! of a running command's files stays true.

use std::sync::Arc;

use ledger::files::Files;
use pipeline::Pipeline;

use crate::error::Result;
use crate::{InputFiles, Role, Workflow, prepared};

/// The tasks that a workflow had. Their paths are ids in its table of files.
#[derive(Debug)]
pub struct Shelved(Box<Workflow>);

impl Workflow {
    /// Fans out another pipeline in place of this one. After an error, nothing has changed.
    pub fn replace(&mut self, pipeline: Pipeline) -> Result<Shelved> {
        let mut former = Shelved(Box::new(self.start_over(prepared(pipeline)?)));
        let fanned_out = self.fan_out();
        // What has been said once is not said again.
        let news = std::mem::replace(&mut self.warnings, std::mem::take(&mut former.0.warnings)).take();
        if let Err(error) = fanned_out {
            self.exchange(&mut former);
            return Err(error);
        }
        for text in news {
            self.warnings.add("warnings about added tasks", text);
        }
        Ok(former)
    }

    /// Exchanges its tasks for some that it had before.
    pub fn exchange(&mut self, shelved: &mut Shelved) {
        self.swap_tasks(&mut shelved.0);
        std::mem::swap(&mut self.warnings, &mut shelved.0.warnings);
        self.views.known.clear();
        self.views.failed.clear();
        for task in self.tasks() {
            // They were declared before. One that a new link has made another's fails when its task starts.
            let _ = self.declare_again(task);
            let own_path = self.table.item(task).and_then(|item| item.path());
            for input in self.table.inputs_of(task).iter().filter(|input| input.role != Role::Item) {
                if let InputFiles::Path(path) = input.files
                    && own_path != Some(self.files.text(path))
                {
                    let file = self.files.file(path);
                    self.files.mark_named(file);
                }
            }
        }
    }

    /// Leaves it with this pipeline and no tasks, and gives all that it had but the files.
    pub(crate) fn start_over(&mut self, pipeline: Arc<Pipeline>) -> Self {
        let mut other = Self::empty(pipeline, Files::new(self.folder().into()), self.origin);
        self.swap_tasks(&mut other);
        other
    }

    fn swap_tasks(&mut self, other: &mut Self) {
        std::mem::swap(self, other);
        std::mem::swap(&mut self.files, &mut other.files);
        self.files.forget_declarations();
        self.files.forget_names();
    }
}
