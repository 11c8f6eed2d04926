//! Backends whose assignments wait in a queue, and go on if the run is killed.

use pipeline::TaskSpec;
use taskgraph::TaskIndex;

use crate::Backend;

/// A batch system. Each of its assignments has a [`BatchTask`], and it enforces their timeouts itself.
pub trait BatchBackend: Backend {
    /// Takes up an attempt at the task that an earlier run left, as if it had just been started, and
    /// gives the receipt that it came with.
    fn adopt(&mut self, task: TaskIndex, described: &BatchTask<'_>) -> Option<String>;
}

/// What a batch system must know of a task, to ask for its share and to put it in line.
#[derive(Clone, Debug)]
pub struct BatchTask<'a> {
    /// Its name, by which a later run knows it too.
    pub name: &'a str,
    /// The name under which it shares learned costs.
    pub task_type: &'a str,
    /// What the file says of it.
    pub spec: &'a TaskSpec,
    /// The kind of device that the plan has chosen.
    pub kind: &'a str,
    /// Its share of CPU cores.
    pub cpu_cores: u32,
    /// How many GPUs it holds.
    pub gpus: u32,
    /// Its time there, if that was measured or stated.
    pub expected_seconds: Option<f64>,
    /// The bytes of RAM that the file gives it there.
    pub stated_bytes: Option<f64>,
    /// The most bytes of RAM that it, or else a task of its type, has been seen to need.
    pub learned_bytes: Option<f64>,
    /// The seconds of the longest chain of work that it begins.
    pub urgency: f64,
    /// What [`BatchBackend::adopt`] is to give a later run.
    pub receipt: String,
}
