//! One user's runs in a folder, as others find them.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use ledger::state::FOLDER;
use ledger::state::layout::Layout;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::lines::Reader;
use crate::messages::{Report, Values};
use crate::os;

/// That of all the files of a run's folder.
pub(crate) const VERSION: u32 = 1;

/// Where this user's runs of a folder's pipelines are found. It knows one of those pipelines as its own.
#[derive(Clone, Debug)]
pub struct Desk {
    pub(crate) layout: Layout,
    folder: PathBuf,
}

/// Who a run is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub(crate) version: u32,
    /// The name of its pipeline file.
    pub file: String,
    /// Only for people: it means nothing on another host, or later.
    pub process: u32,
    /// Where it runs.
    pub host: String,
    /// Whether it has left its terminal.
    pub is_detached: bool,
}

/// How far a run has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// It is being checked.
    Starting,
    /// It waits for its turn.
    Waiting,
    /// The run with this id has its tasks.
    Joined(String),
    /// It holds the folder, and answers calls.
    Running,
    /// It has ended. Only a detached run's report has more than the status.
    Ended(Report),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Line {
    About(About),
    Phase(Phase),
    Values(Values),
}

/// A run as it was at one moment.
#[derive(Clone, Debug)]
pub struct Run {
    /// Ids sort by the time at which runs began.
    pub id: String,
    /// Who it is.
    pub about: About,
    /// Whether its process was there.
    pub is_live: bool,
    /// What its tasks come from: its own values, or those of the last run that it has taken in.
    pub values: Values,
    pub(crate) folder: PathBuf,
    /// Oldest first.
    phases: Vec<Phase>,
}

impl Desk {
    /// That of a pipeline file's folder. It reads and writes nothing.
    pub fn of(file: &Path) -> Self {
        let state = file.with_file_name(FOLDER);
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        Self { folder: state.join(format!("runs-{}", os::user())), layout: Layout::new(state, &name) }
    }

    /// The name of its own pipeline file.
    pub fn file(&self) -> &str {
        &self.layout.name
    }

    /// Makes the folder for a new run, and gives its id.
    ///
    /// # Errors
    /// The folder cannot be made.
    pub fn reserve(&self) -> Result<String> {
        fs::create_dir_all(&self.layout.folder).map_err(Error::at(&self.layout.folder))?;
        os::make_private(&self.folder).map_err(Error::at(&self.folder))?;
        let id = new_id();
        let calls = self.folder_of(&id).join("calls");
        fs::create_dir_all(&calls).map_err(Error::at(&calls))?;
        Ok(id)
    }

    pub(crate) fn folder_of(&self, id: &str) -> PathBuf {
        self.folder.join(id)
    }

    /// The file for what a detached run prints.
    pub fn log_of(&self, id: &str) -> PathBuf {
        self.folder_of(id).join("log")
    }

    /// Removes all trace of a run that is over.
    pub fn forget(&self, id: &str) {
        // What stays is tried again after the next run.
        let _ = fs::remove_dir_all(self.folder_of(id));
    }

    /// The runs of all the folder's pipelines, oldest first.
    pub fn runs(&self) -> Vec<Run> {
        if !os::is_own(&self.folder) {
            return Vec::new();
        }
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut runs = Vec::from_iter(entries.filter_map(|entry| self.run(entry.file_name().to_str()?)));
        runs.sort_by(|a, b| a.id.cmp(&b.id));
        runs
    }

    /// Those of its own pipeline.
    pub fn own_runs(&self) -> Vec<Run> {
        let mut runs = self.runs();
        runs.retain(|run| run.about.file == self.file());
        runs
    }

    /// Those of them whose processes are there.
    pub fn live_runs(&self) -> Vec<Run> {
        let mut runs = self.own_runs();
        runs.retain(|run| run.is_live);
        runs
    }

    /// `None` until the run has said who it is.
    pub fn run(&self, id: &str) -> Option<Run> {
        let folder = self.folder_of(id);
        // NFS remembers that a file was absent until its folder is opened.
        fs::read_dir(&folder).ok()?;
        // A run locks `alive` before it writes `state`, and unlocks it after. So one reading of `state` before the
        // look at the lock, and one after, never take a run for killed that is starting or has ended.
        let mut state = Reader::new(folder.join("state"));
        let mut lines = state.read::<Line>().into_iter();
        let Line::About(about) = lines.next()? else { return None };
        if about.version != VERSION {
            return None;
        }
        let is_live = os::is_held(&folder.join("alive"));
        let mut run =
            Run { id: id.into(), about, is_live, values: Values::default(), folder, phases: Vec::new() };
        for line in lines.chain(state.read()) {
            match line {
                Line::Phase(phase) => run.phases.push(phase),
                Line::Values(values) => run.values = values,
                Line::About(_) => {}
            }
        }
        Some(run)
    }

    /// Who holds the folder, if anyone does, for when that is none of the desk's runs.
    pub(crate) fn stranger(&self) -> Option<String> {
        let name = |(process, _)| format!("process {process}");
        self.layout.is_locked().then(|| self.layout.holder().map_or("another process".into(), name))
    }
}

/// A name that no other process or host will choose.
pub(crate) fn new_id() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{:020}-{}", now.as_nanos(), std::process::id())
}

impl Run {
    /// How far it had come.
    pub fn phase(&self) -> &Phase {
        self.phases.last().unwrap_or(&Phase::Starting)
    }

    /// Its last phase but for its end. A run that was refused never got past starting.
    pub fn last_activity(&self) -> &Phase {
        self.phases.iter().rfind(|phase| !matches!(phase, Phase::Ended(_))).unwrap_or(&Phase::Starting)
    }

    /// How it ended, unless it has not, or was killed.
    pub fn report(&self) -> Option<&Report> {
        if let Phase::Ended(report) = self.phase() { Some(report) } else { None }
    }

    pub(crate) fn is_killed_at_work(&self) -> bool {
        !self.is_live && *self.phase() == Phase::Running
    }

    /// Whether it held the folder.
    pub fn is_running(&self) -> bool {
        self.is_live && *self.phase() == Phase::Running
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let About { file, process, host, .. } = &self.about;
        write!(f, "the run of {file} (process {process} on {host})")
    }
}
