//! The lines of JSON that pass to and from `bridge.py`, and between `worker.py` and [`serve`](crate::serve).

use std::collections::BTreeMap;
use std::path::PathBuf;

use backend::{Accesses, Order};
use serde::{Deserialize, Serialize};

/// The first line of `serve`. A worker's own hetsched is used only if it says the same, so the last number must
/// rise whenever a line below changes.
pub(crate) const GREETING: &str = concat!("hetsched ", env!("CARGO_PKG_VERSION"), ", protocol 1");

/// The first line to `bridge.py`.
#[derive(Debug, Serialize)]
pub(crate) struct Settings<'a> {
    pub bridge_source: &'static str,
    pub worker_source: &'static str,
    pub address: &'a str,
    pub subcommand: &'static str,
    pub greeting: &'static str,
    /// If commands are to be run.
    pub run: Option<ProgramPlaces>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ProgramPlaces {
    /// This program.
    pub program: PathBuf,
    /// Where a copy of it may go. The bridge deletes this folder.
    pub folder: PathBuf,
}

/// Numbers the assignments of a run, so that late word of one attempt is never taken for the next.
pub(crate) type AssignmentId = u64;

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BridgeRequest<'a> {
    Start {
        id: AssignmentId,
        worker: &'a str,
        resources: BTreeMap<&'static str, f64>,
        /// If not, it gives its thread back to the worker once it has begun.
        holds_core: bool,
        priority: f64,
        order: Box<Order>,
    },
    /// Asks for a [`Reply::CardMemory`].
    ReadCards {},
    Stop {
        id: AssignmentId,
        how: How,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum How {
    /// Only if it has not begun.
    Withdraw,
    Ask,
    Kill,
}

/// What `worker.py` passes on.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorkerRequest {
    Start { id: AssignmentId, order: Box<Order> },
    Stop { id: AssignmentId, how: How },
}

/// The end of an assignment.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub id: AssignmentId,
    pub exit: Outcome,
    /// For how long it ran.
    pub seconds: Option<f64>,
    /// When it ended, on its worker's own clock. `worker.py` adds this.
    pub at: Option<f64>,
    pub peak_memory: Option<u64>,
    pub cpu_seconds: Option<f64>,
    pub accesses: Option<Accesses>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    /// Every worker there is. This comes first, and again after each change.
    Workers(Vec<Worker>),
    /// A command has been running for `age` seconds. A short one only ends.
    Began {
        id: AssignmentId,
        age: f64,
    },
    Ended(Box<Report>),
    /// Something that the user should hear.
    Warning(String),
    /// The memory of the cards that workers can read. It also comes before new workers are listed.
    CardMemory(Vec<CardMemory>),
    /// The bridge's last words.
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Code(i32),
    Signal(i32),
    OutOfMemory,
    Error(String),
    Lost(String),
    Withdrawn,
}

/// A card's UUID, its bytes in use, and those that are free.
pub(crate) type CardMemory = (String, f64, f64);

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Worker {
    pub address: String,
    pub name: String,
    pub host: String,
    pub nthreads: u32,
    pub memory_limit: Option<f64>,
    pub resources: BTreeMap<String, f64>,
    pub gpus: Option<Gpus>,
    /// Whether it starts no tasks for now, as when it is short of memory.
    pub paused: bool,
    /// Why it cannot take commands.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Gpus {
    /// The worker's `CUDA_VISIBLE_DEVICES`.
    pub visible: Option<String>,
    /// Whether it has told CUDA to number cards as `nvidia-smi` does.
    pub in_bus_order: bool,
    /// The UUID and bytes of each card that its `nvidia-smi` lists.
    pub cards: Vec<(String, f64)>,
}
