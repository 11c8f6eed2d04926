//! The machine as `hetsched queue` shows it.

use std::io;
use std::path::PathBuf;

use serde::Serialize;

use super::meter::Meter;
use super::processes;
use super::queue::{Folder, QueuedRun};
use host::Gpu;

/// The queue's folder cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the queue in {}: {cause}", folder.display())]
pub struct QueueError {
    folder: PathBuf,
    cause: io::Error,
}

/// The cards, and the runs that use them or wait for them.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// The visible cards, then any others that a run has booked.
    pub cards: Vec<CardState>,
    /// The runs, in order of arrival.
    pub runs: Vec<QueuedRun>,
    /// Why a card could not be measured.
    #[serde(skip)]
    pub warning: Option<String>,
}

/// A card at this moment.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CardState {
    /// What bookings know it by.
    pub card: String,
    /// Its name as a device, such as `gpu0`, if this process can see it.
    pub device: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// Its bytes.
    pub memory: Option<u64>,
    /// Those in use.
    pub used: Option<u64>,
    /// The share of the last moments in which it ran a kernel.
    pub busy: Option<f64>,
    /// The processes on it that no run in the queue has started.
    pub other_processes: Vec<OtherProcess>,
}

/// A process on a card that hetsched has not booked.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OtherProcess {
    /// Its id, as NVML gives it.
    pub pid: u32,
    /// Its program, if it can be seen from here.
    pub name: Option<String>,
    /// The bytes of the card that it holds.
    pub used: Option<u64>,
}

impl Overview {
    /// Reads the queue, and measures these cards.
    ///
    /// # Errors
    /// The queue's folder cannot be read.
    pub fn of(gpus: &[Gpu]) -> Result<Self, QueueError> {
        let folder = Folder::from_env();
        let runs = read_runs(&folder).map_err(|cause| QueueError { folder: folder.path().into(), cause })?;
        let mut overview = Self { runs, ..Self::default() };
        let meter = Meter::open();
        for (at, gpu) in gpus.iter().enumerate() {
            let device = Some(format!("gpu{at}"));
            let model = Some(gpu.name.clone());
            let mut card =
                CardState { card: gpu.identity(), device, model, memory: gpu.memory, ..Default::default() };
            match meter.as_ref().map_err(String::clone).and_then(|meter| meter.read(gpu)) {
                Ok((reading, listed)) => {
                    card.memory = Some(reading.memory);
                    card.used = Some(reading.used);
                    card.busy = reading.busy;
                    let is_ours = |pid| {
                        processes::lineage(pid)
                            .iter()
                            .any(|&id| overview.runs.iter().any(|run| run.pid == id))
                    };
                    card.other_processes = (listed.into_iter().filter(|process| !is_ours(process.pid)))
                        .map(|process| OtherProcess {
                            pid: process.pid,
                            name: processes::name(process.pid),
                            used: process.bytes,
                        })
                        .collect();
                }
                Err(why) => _ = overview.warning.get_or_insert(why),
            }
            overview.cards.push(card);
        }
        for held in overview.runs.iter().flat_map(|run| &run.tasks).flat_map(|task| &task.cards) {
            if overview.cards.iter().all(|card| card.card != held.card) {
                overview.cards.push(CardState { card: held.card.clone(), ..CardState::default() });
            }
        }
        Ok(overview)
    }
}

fn read_runs(folder: &Folder) -> io::Result<Vec<QueuedRun>> {
    if !folder.path().exists() {
        return Ok(Vec::new());
    }
    folder.check_owner()?;
    let locked = folder.lock()?.ok_or_else(|| io::Error::other("a suspended run holds its lock"))?;
    Ok(folder.runs(&locked)?.into_iter().map(|(_, run)| run).collect())
}
