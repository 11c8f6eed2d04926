//! What the engine asks of a place where commands start.

use std::fmt::Debug;

use backend::{Backend, BatchTask};
use gpu_share::Setting;
use taskgraph::{Plan, Problem};

use crate::error::Result;
use crate::model::Target;

/// A machine or a cluster that has been looked at or connected to.
pub trait Site: Debug {
    /// The machine to plan for.
    fn target(&self) -> Target;

    /// Where its cards are, if tasks must pass a gate to start.
    fn gate(&self, _uses_gpus: bool) -> Option<Setting> {
        None
    }

    /// For a dry run: the commands with which it would ask for room for these tasks, if it has to ask.
    fn preview(&self, _tasks: &mut dyn Iterator<Item = BatchTask<'_>>) -> Vec<String> {
        Vec::new()
    }

    /// Whether its commands go on when this process ends, so that only Ctrl-C need stop them.
    fn outlives_run(&self) -> bool {
        false
    }

    /// Gets ready to start the commands of a run that begins with this plan. Signal handlers are installed by now.
    ///
    /// # Errors
    /// Commands cannot be started there.
    fn into_backend(self: Box<Self>, problem: &Problem, plan: &Plan) -> Result<Box<dyn Backend>>;
}
