//! What a run and its jobs tell each other. A field that was added after version 1 has a default.

use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use backend::{Accesses, Order};
use serde::{Deserialize, Serialize};

/// The hidden subcommand that calls [`serve`](crate::serve).
pub const SUBCOMMAND: &str = "slurm-job";

/// Seconds since 1970.
pub(crate) fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// A job of a pool: an element of one of its submissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JobKey {
    pub submission: u32,
    pub element: u32,
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.submission, self.element)
    }
}

/// What a run needs to know of a task once it is queued.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub name: String,
    pub task_type: String,
    pub expected_seconds: Option<f64>,
    /// What the run must know to take it over.
    pub receipt: String,
}

/// One attempt at a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Task {
    pub summary: Summary,
    #[serde(flatten)]
    pub order: Order,
    pub timeout: Option<f64>,
    /// The seconds between asking it to end and killing it.
    pub grace: f64,
    /// The outputs that held nothing when it was queued. It must not begin if one does now.
    #[serde(default)]
    pub vacant: Vec<PathBuf>,
}

/// One call of `sbatch`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Submission {
    /// Its jobs' name, which no others have.
    pub name: String,
    pub jobs: u32,
    /// For how many seconds each job takes tasks. It always takes one.
    pub window: f64,
    pub at: f64,
    /// Their time limit.
    #[serde(default)]
    pub minutes: u64,
    /// Whether a job that cannot see its own cgroup is to end after a failure, so that Slurm tells
    /// whether the kernel killed one of the command's processes for memory.
    #[serde(default)]
    pub doubts_failures: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    /// Written before `sbatch` is called. Submissions are numbered in this order.
    Submitting(Submission),
    /// The end of the task at this offset is in the journal.
    Settled(u64),
}

/// What the run wants of a job, in case `scancel` does not reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum JobOrder {
    Work,
    /// End, and give the command its grace time.
    Stop,
    /// End at once: the task is about to start elsewhere.
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// The job has started, with this id and so much memory.
    Arrived {
        at: f64,
        id: String,
        mebibytes: Option<u64>,
    },
    Began {
        task: u64,
        at: f64,
    },
    /// The job has claimed the task, and found a file in its way.
    GaveBack {
        task: u64,
    },
    Ended {
        task: u64,
        result: TaskResult,
    },
    /// The job is ending, and none of its tasks' processes is left. If it has begun a task and not
    /// ended it, it was stopped.
    Left,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskResult {
    pub exit: TaskExit,
    /// Without the time for which its job was suspended.
    pub seconds: f64,
    #[serde(default)]
    pub ended_at: Option<f64>,
    pub peak_memory: Option<f64>,
    #[serde(default)]
    pub cpu_seconds: Option<f64>,
    #[serde(default)]
    pub accesses: Option<Box<Accesses>>,
    /// See [`Submission::doubts_failures`].
    #[serde(default)]
    pub is_doubted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskExit {
    Code(i32),
    Signal(i32),
    TimedOut,
    OutOfMemory,
    /// Its job is being preempted, and Slurm has signalled its steps.
    Preempted,
    Error(String),
}

impl TaskExit {
    /// Whether this signal ended it, or the last command of its shell.
    pub fn is_by_signal(&self, number: i32) -> bool {
        *self == Self::Signal(number) || *self == Self::Code(128 + number)
    }
}

impl TaskResult {
    /// One with no measurements.
    pub fn new(exit: TaskExit) -> Self {
        Self {
            exit,
            seconds: 0.0,
            ended_at: None,
            peak_memory: None,
            cpu_seconds: None,
            accesses: None,
            is_doubted: false,
        }
    }

    /// Whether it may have been killed for the job's memory. Slurm tells only when the job has ended.
    pub fn may_be_for_memory(&self) -> bool {
        const SIGKILL: i32 = 9;
        self.is_doubted || self.exit.is_by_signal(SIGKILL)
    }
}
