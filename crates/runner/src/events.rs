//! What a run tells its caller while it goes on.

use std::fmt;
use std::path::{Path, PathBuf};

use taskgraph::{DeviceId, Status};

use backend::Exit;
use gpu_share::policy::Usage;
use rerun::Reason;

/// Why an attempt failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// The command did not end with status 0.
    Exit(Exit),
    /// It was stopped after this many seconds.
    Timeout(f64),
    /// It ended with status 0, but this output does not exist.
    OutputMissing(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit(exit) => exit.fmt(f),
            Self::Timeout(seconds) => write!(f, "timed out after {seconds} s"),
            Self::OutputMissing(path) => write!(f, "exit status 0, but it did not write its output `{path}`"),
        }
    }
}

/// What went wrong in an attempt.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// The cause.
    pub cause: Cause,
    /// The command's status as a shell would give it, if it ran.
    pub exit_code: Option<i32>,
    /// The command as it would be typed, if it got as far as having one.
    pub command: Option<String>,
    /// Its log, and where in that the attempt begins.
    pub log: Option<(PathBuf, u64)>,
    /// Whether another attempt follows.
    pub retried: bool,
    /// Whether it shared its card, so that the next attempt has one to itself and uses none of its retries.
    pub had_shared: bool,
}

/// One start of a task's command.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attempt {
    /// Where it ran.
    pub device: DeviceId,
    /// Seconds from the start of the run.
    pub start: f64,
    /// Seconds from the start of the run.
    pub end: f64,
    /// The seconds that it had run before `start`, if an earlier run began it.
    pub earlier: f64,
    /// How it ended. One that a backend gave back before it began has not run.
    pub status: Status,
    /// The cores that it held on its device. Those of an earlier run's attempt may not be known.
    pub cores: Option<u32>,
    /// The seconds that its processes spent on CPUs, where that was measured.
    pub cpu_seconds: Option<f64>,
    /// The most bytes of RAM it held, where that was measured.
    pub peak_memory: Option<f64>,
    /// What it did on its GPU, if it had one of this machine's.
    pub gpu: Option<Usage>,
    /// The cards that it held there.
    pub cards: Vec<DeviceId>,
    /// Why it failed, if it did.
    pub failure: Option<Failure>,
}

impl Attempt {
    pub(crate) fn new(device: DeviceId, start: f64, status: Status) -> Self {
        Self {
            device,
            start,
            end: start,
            earlier: 0.0,
            status,
            cores: None,
            cpu_seconds: None,
            peak_memory: None,
            gpu: None,
            cards: Vec::new(),
            failure: None,
        }
    }

    /// How long its command ran.
    pub fn seconds(&self) -> f64 {
        self.earlier + self.end - self.start
    }
}

/// Something that happened in a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An attempt has begun.
    Started {
        /// The task's name.
        task: &'a str,
        /// The device's name.
        device: &'a str,
        /// Why it runs. An emulated task has no reason.
        reason: Option<&'a Reason>,
        /// Its log, and where in that it begins.
        log: Option<(&'a Path, u64)>,
    },
    /// An attempt waits in a batch system's queue.
    Queued {
        /// The task's name.
        task: &'a str,
    },
    /// An attempt is over.
    Ended {
        /// The task's name.
        task: &'a str,
        /// The device's name.
        device: &'a str,
        /// How it went.
        attempt: &'a Attempt,
    },
    /// A task that was due has got its outputs from the cache.
    Restored {
        /// The task's name.
        task: &'a str,
        /// Why it was due.
        reason: Option<&'a Reason>,
    },
    /// Something that the user should hear.
    Warning(&'a str),
    /// What has come of another command's request.
    Notice(&'a str),
    /// The running commands have been asked to end.
    Stopping,
    /// The run is about to wait. This comes at least ten times a second.
    Waiting {
        /// Seconds that the rest should take, unless that would be a guess.
        time_left: Option<f64>,
        /// How many tasks have run or are expected to. It changes as they are found and judged.
        total: usize,
    },
}
