//! What runs have learned of each type's use of a card: one JSON file beside the journal.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gpu_share::{Setting, Workload};
use pipeline::{Command, Pipeline};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use taskgraph::{GPU, Machine};

use gpu_share::policy::{Profile, Profiles};
use ledger::state::record::key;
use workflow::type_of;

const VERSION: u32 = 1;
/// What has been learned is stored at most this often, in seconds, and when the run ends.
const STORING_INTERVAL: f64 = 5.0;

#[derive(Default, Serialize, Deserialize)]
struct File {
    version: u32,
    profiles: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    task_type: u64,
    model: u64,
    /// A hash of the type's commands, with the parameters that they use.
    commands: u64,
    profile: Profile,
}

/// What has been measured on the card of one type of task, alone or in company.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct GpuHistory {
    /// The most bytes of a card that any held.
    pub peak_gpu_memory: Option<u64>,
    /// The mean share of their time in which the card was busy.
    pub gpu_busy: Option<f64>,
    /// The mean number of tasks that the card held meanwhile.
    pub tasks_per_gpu: f64,
}

/// What runs have learned of how a pipeline's tasks use cards, and the file that keeps it.
#[derive(Clone, Debug, Default)]
pub struct StoredProfiles {
    path: PathBuf,
    /// By type.
    commands: FxHashMap<u64, u64>,
    /// Whether any task wants several cards.
    has_wide_tasks: bool,
    pub(crate) profiles: Profiles,
}

impl StoredProfiles {
    /// What another command needed says little about this one, so it is left out. A file that cannot
    /// be read costs only the time to learn again.
    pub fn read(path: PathBuf, pipeline: &Pipeline) -> Self {
        let commands = commands(pipeline);
        let bytes = if commands.is_empty() { None } else { std::fs::read(&path).ok() };
        let file = bytes.and_then(|bytes| serde_json::from_slice::<File>(&bytes).ok());
        let entries = file.filter(|file| file.version == VERSION).unwrap_or_default().profiles.into_iter();
        let current = entries.filter(|entry| commands.get(&entry.task_type) == Some(&entry.commands));
        let profiles = current.map(|entry| ((entry.task_type, entry.model), entry.profile)).collect();
        let has_wide_tasks = pipeline.tasks.iter().any(|spec| spec.extras().gpus > 1);
        Self { path, commands, has_wide_tasks, profiles }
    }

    /// Whether any task has a command for GPUs.
    pub(crate) fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// Replaces the file at one stroke.
    fn write(&self, profiles: &Profiles) -> io::Result<()> {
        let entry = |(&(task_type, model), profile): (&(u64, u64), &Profile)| {
            Some(Entry {
                task_type,
                model,
                commands: *self.commands.get(&task_type)?,
                profile: profile.clone(),
            })
        };
        let file = File { version: VERSION, profiles: profiles.iter().filter_map(entry).collect() };
        let mut new = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
        new.write_all(&serde_json::to_vec(&file)?)?;
        Ok(new.persist(&self.path).map(drop)?)
    }

    pub(crate) fn history(&self, task_type: u64, is_shared: bool) -> Option<GpuHistory> {
        let profiles = self.profiles.range((task_type, 0)..=(task_type, u64::MAX));
        let usages =
            profiles.flat_map(|(_, profile)| profile.usages()).filter(|it| it.is_shared() == is_shared);
        let mean =
            |values: Vec<f64>| (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        Some(GpuHistory {
            peak_gpu_memory: usages.clone().filter_map(|usage| usage.peak).max(),
            gpu_busy: mean(usages.clone().filter_map(|usage| usage.busy).collect()),
            tasks_per_gpu: mean(usages.map(|usage| usage.level).collect())?,
        })
    }
}

/// A run's gate, whose learning is stored as it goes.
#[derive(Debug)]
pub(crate) struct Gate {
    pub cards: gpu_share::Gate,
    stored: StoredProfiles,
    stored_at: f64,
}

impl Gate {
    pub fn open(setting: Setting, machine: &Machine, stored: StoredProfiles) -> Self {
        let profiles = stored.profiles.clone();
        let workload =
            Workload { uses_gpus: stored.has_commands(), has_wide_tasks: stored.has_wide_tasks, profiles };
        Self { cards: gpu_share::Gate::open(setting, machine, workload), stored, stored_at: 0.0 }
    }

    /// Tells other runs what has changed, and gives what the user should hear.
    pub fn end_round(&mut self, now: f64) -> Vec<String> {
        if now >= self.stored_at + STORING_INTERVAL {
            self.stored_at = now;
            self.store();
        }
        self.cards.end_round()
    }

    fn store(&mut self) {
        if let Some(profiles) = self.cards.take_learned() {
            // A run's results stand without this.
            let _ = self.stored.write(profiles);
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.store();
    }
}

/// For each type that has commands for GPUs, a hash of them and of the parameters that they name.
fn commands(pipeline: &Pipeline) -> FxHashMap<u64, u64> {
    let mut hashes = FxHashMap::<u64, u64>::default();
    let params = pipeline.params.leaves();
    for spec in &pipeline.tasks {
        let mut text = match spec.run.iter().find(|(kind, _)| kind == GPU) {
            Some((_, Command::Shell(line))) => line.clone(),
            Some((_, Command::Args(words))) => words.join("\0"),
            None => continue,
        };
        spec.env.iter().for_each(|(name, value)| text.extend(["\0", name, "=", value]));
        for (name, value) in &params {
            text = text.replace(&format!("{{params.{name}}}"), value);
        }
        let hash = hashes.entry(key(type_of(spec))).or_default();
        *hash = hash.wrapping_add(key(&text));
    }
    hashes
}
