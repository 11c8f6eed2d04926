//! What a run inside a task knows of that task.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::processes;
use host::{GpuChoice, Host};

/// Holds an [`EnclosingTask`] as JSON. Set to nothing, it says that there is none.
pub(super) const BOOKING_VARIABLE: &str = "HETSCHED_BOOKING";

/// What a task has booked, for runs inside it to share out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct EnclosingTask {
    /// The folder in which those runs take turns.
    pub queue: PathBuf,
    pub cores: u32,
    /// Bytes of RAM; 0 if it has booked none.
    pub memory: u64,
    /// The identities of its cards.
    pub cards: Vec<String>,
    /// Bytes of each, if it has any.
    pub gpu_memory: Option<u64>,
}

impl EnclosingTask {
    /// The task that this process is part of. A program between the two, such as `tox`, may have cleared
    /// the environment. The run would then wait for ever for its own task, so its ancestors are asked too.
    pub fn find() -> Option<Self> {
        let text = std::env::var(BOOKING_VARIABLE).ok();
        serde_json::from_str(&text.or_else(|| processes::variable_of_ancestor(BOOKING_VARIABLE))?).ok()
    }
}

/// The cards of the task that this run is inside, if the run sees others as well.
pub fn cards_of_enclosing_task(host: &Host) -> Option<GpuChoice> {
    if host.gpus().len() < 2 {
        return None;
    }
    let task = EnclosingTask::find()?;
    let own = host.gpus().iter().filter(|gpu| task.cards.contains(&gpu.identity()));
    let ids = Vec::from_iter(own.map(|gpu| gpu.id.clone()));
    if ids.is_empty() || ids.len() == host.gpus().len() {
        return None;
    }
    Some(GpuChoice::List(ids))
}

/// The cores and bytes of RAM that runs with `--share` divide among them: all that this process may use,
/// whatever part of it the run keeps to, or what the enclosing task has booked.
pub(super) fn shared_capacity(task: Option<&EnclosingTask>) -> (u32, u64) {
    let machine = topo::Topology::discover().ok();
    let cores = machine.as_ref().map_or(u32::MAX, |machine| machine.parallelism() as u32);
    let memory = machine.and_then(|machine| machine.memory()).unwrap_or(u64::MAX);
    match task {
        None => (cores, memory),
        Some(task) if task.memory == 0 => (task.cores, memory),
        Some(task) => (task.cores, task.memory),
    }
}
