//! The lines of JSON that pass to and from `bridge.py`. Both ends are in one binary, so they have no version.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Numbers the assignments of a run, so that late word of one attempt is never taken for the next.
pub(super) type AssignmentId = u64;

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request<'a> {
    Start {
        id: AssignmentId,
        worker: &'a str,
        resources: BTreeMap<&'static str, f64>,
        /// If not, it gives its thread back to the worker once it has begun.
        holds_core: bool,
        priority: f64,
        command: Line<'a>,
        cwd: &'a Path,
        env: Vec<(&'a str, &'a str)>,
        log: &'a Path,
        attempt: u32,
    },
    /// Asks for a [`Reply::CardMemory`].
    ReadCards {},
    /// `how` is `withdraw`, `ask` or `kill`.
    Stop { id: AssignmentId, how: &'static str },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Line<'a> {
    Shell(&'a str),
    Args(&'a [String]),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    /// Every worker there is. This comes first, and again after each change.
    Workers(Vec<Worker>),
    /// A command has been running for `age` seconds. A short one only ends.
    Began { id: AssignmentId, age: f64 },
    Ended {
        id: AssignmentId,
        exit: Outcome,
        /// Its start and end, on its worker's own clock.
        ran: Option<[f64; 2]>,
        peak_memory: Option<f64>,
    },
    /// The memory of the cards that workers can read. It also comes before new workers are listed.
    CardMemory(Vec<CardMemory>),
    /// The bridge's last words.
    Failed(String),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Code(i32),
    Signal(i32),
    OutOfMemory,
    Error(String),
    Lost(String),
    Withdrawn,
}

/// A card's UUID, its bytes in use, and those that are free.
pub(super) type CardMemory = (String, f64, f64);

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Worker {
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
pub(super) struct Gpus {
    /// The worker's `CUDA_VISIBLE_DEVICES`.
    pub visible: Option<String>,
    /// Whether it has told CUDA to number cards as `nvidia-smi` does.
    pub in_bus_order: bool,
    /// The UUID and bytes of each card that its `nvidia-smi` lists.
    pub cards: Vec<(String, f64)>,
}
