//! Reading this machine's cards as a run goes, and telling whose memory is whose.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::meter::{Meter, Process};
use super::policy::Reading;
use super::processes;
use host::Gpu;

/// Seconds between two readings of the cards.
const INTERVAL: f64 = 0.1;
/// On a server where readings are slow, they take at most one part in this many of the run's time.
const RESTRAINT: f64 = 10.0;
/// The start of the name of MPS's server, which holds a card on behalf of any process that comes.
const MPS_SERVER: &str = "nvidia-cuda-mps";

/// A reading, and the processes on the card that are no task's; or why there is none.
pub(super) type Observation = Result<(Reading, Vec<Process>), String>;

#[derive(Debug)]
pub(super) struct Monitor {
    meter: Meter,
    due: f64,
}

impl Monitor {
    pub fn new(meter: Meter) -> Self {
        Self { meter, due: f64::NEG_INFINITY }
    }

    pub fn is_due(&self, now: f64) -> bool {
        now >= self.due
    }

    /// Makes the next reading due at once.
    pub fn expire(&mut self) {
        self.due = f64::NEG_INFINITY;
    }

    /// Reads each card. `tasks` are the running ones, by the ids of their first processes.
    pub fn read(&mut self, gpus: &[Gpu], tasks: &FxHashMap<u32, usize>, now: f64) -> Vec<Observation> {
        let start = Instant::now();
        let read = |gpu| self.meter.read(gpu).map(|(reading, listed)| attribute(reading, listed, tasks));
        let observations = gpus.iter().map(read).collect();
        self.due = now + INTERVAL.max(start.elapsed().as_secs_f64() * RESTRAINT);
        observations
    }
}

/// Ties a card's processes to the tasks that they descend from, and returns the rest.
fn attribute(
    mut reading: Reading,
    listed: Vec<Process>,
    tasks: &FxHashMap<u32, usize>,
) -> (Reading, Vec<Process>) {
    let mut others = Vec::new();
    for process in listed {
        match processes::lineage(process.pid).into_iter().find_map(|id| tasks.get(&id)) {
            Some(&task) => reading.by_task.extend(process.bytes.map(|bytes| (task, bytes))),
            None => others.push(process),
        }
    }
    // A process whose name cannot be seen from here may be MPS's server, or a task under another id.
    let keeps_others_off = |process: &Process| {
        process.computes && processes::name(process.pid).is_some_and(|name| !name.starts_with(MPS_SERVER))
    };
    reading.is_taken = reading.takes_one_process && others.iter().any(keeps_others_off);
    (reading, others)
}
