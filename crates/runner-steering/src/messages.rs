//! What is asked of a run, and what it answers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ledger::state::record::key;
use serde::{Deserialize, Serialize};
use taskgraph::Status;

/// What a command asks of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Send [updates](Answer::Update) for as long as it goes on.
    Watch,
    /// Stop these targets, or with none everything.
    Cancel(Vec<String>),
    /// Stop those of these targets that it has. The others are another run's.
    CancelIfKnown(Vec<String>),
    /// Take in the tasks of a second run.
    Join(Box<Join>),
}

/// What a run's command line puts over its pipeline file's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// `--params`, as absolute paths.
    pub params_files: Vec<PathBuf>,
    /// `--set`.
    pub params: Vec<(String, String)>,
    /// `--resource`.
    pub resources: Vec<(String, u32)>,
}

/// A second run, as far as the first must know it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The name of its pipeline file.
    pub file: String,
    /// Its targets.
    pub targets: Vec<String>,
    /// What it puts over that file's values.
    pub values: Values,
    /// `--keep-going`.
    pub keep_going: bool,
    /// The cluster that it names, as a person would.
    pub cluster: Option<String>,
    /// The shared cache that it names.
    pub cache: Option<PathBuf>,
    /// Its [`variable_hashes`].
    pub variables: BTreeMap<String, u64>,
    /// Its [`umask`](crate::umask).
    pub umask: String,
    /// An option of its that needs a run of its own.
    pub own_option: Option<String>,
    /// The task whose command has started it, and waits for it.
    pub inside: Option<String>,
}

/// This process's environment, with hashes in place of the values.
pub fn variable_hashes() -> BTreeMap<String, u64> {
    let variables = std::env::vars_os();
    variables.map(|(name, value)| (name.to_string_lossy().into(), key(&value.to_string_lossy()))).collect()
}

/// What a run answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// Something has happened.
    Update(Update),
    /// The request is wrong, for this reason.
    Wrong(String),
    /// These tasks are cancelled, and their commands have ended.
    Cancelled(Vec<String>),
    /// It waits its turn, and will not start those targets when that comes.
    CancelNoted,
    /// It has taken in so many tasks. Updates follow, and then a report, unless it declines after all.
    Joined(usize),
    /// These tasks are cancelled now, and are to stay so if the second run has to go on alone.
    CancelledSoFar(Vec<String>),
    /// It may yet take them in, but not while this holds.
    Later(String),
    /// The second run must see to its targets itself, for this reason.
    Declined(String),
    /// How the second run's targets have ended.
    Report(Report),
}

/// The end of a run, as its command prints it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The exit status.
    pub status: u8,
    /// For a person.
    pub text: String,
    /// With `--json`.
    pub json: String,
}

/// Something that a live view shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Update {
    /// An attempt waits in a batch system's queue.
    Queued(String),
    /// An attempt has begun.
    Started {
        /// The task's name.
        task: String,
        /// The device's name.
        device: String,
        /// Why it runs.
        reason: Option<String>,
        /// Its log, and where in that it begins.
        log: Option<(String, u64)>,
        /// How many seconds ago it began.
        age: f64,
    },
    /// An attempt is over.
    Ended {
        /// The task's name.
        task: String,
        /// The device's name.
        device: String,
        /// How long it took.
        seconds: f64,
        /// How it ended.
        status: Status,
        /// Why it failed, if it did.
        failure: Option<Failure>,
    },
    /// A task has got its outputs from the cache.
    Restored {
        /// Its name.
        task: String,
        /// Why it was due.
        reason: Option<String>,
    },
    /// Something that the user should hear.
    Warning(String),
    /// What has come of a request.
    Notice(String),
    /// How far the run has come.
    Counts(Counts),
}

impl Update {
    /// The task that it is about, if any.
    pub fn task(&self) -> Option<&str> {
        match self {
            Self::Queued(task)
            | Self::Started { task, .. }
            | Self::Ended { task, .. }
            | Self::Restored { task, .. } => Some(task),
            Self::Warning(_) | Self::Notice(_) | Self::Counts(_) => None,
        }
    }
}

/// What went wrong in an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The cause.
    pub cause: String,
    /// The command as it would be typed.
    pub command: Option<String>,
    /// Its log, and where in that the attempt begins.
    pub log: Option<(String, u64)>,
    /// Whether another attempt follows.
    pub retried: bool,
    /// Whether it shared its card.
    pub had_shared: bool,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Tasks that have succeeded.
    pub done: usize,
    /// Those that have failed for good.
    pub failed: usize,
    /// Those that have run or are expected to.
    pub total: usize,
    /// The seconds that the rest should take, unless that would be a guess.
    pub time_left: Option<f64>,
}
