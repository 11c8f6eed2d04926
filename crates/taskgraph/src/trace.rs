use serde::{Deserialize, Serialize};

use crate::version::Version1;
use crate::{DeviceId, TaskId};

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It ran to its end.
    Succeeded,
    /// It ran, and failed.
    Failed,
    /// It was stopped while it ran.
    Cancelled,
    /// Its results were already there.
    UpToDate,
    /// It never started.
    NotRun,
    /// Its results were taken from a cache.
    Restored,
}

/// What happened to one task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// The task.
    pub task: TaskId,
    /// Where it ran, or would have.
    pub device: DeviceId,
    /// Seconds from the start of the run.
    pub start: f64,
    /// Seconds from the start of the run.
    pub end: f64,
    /// How it ended.
    pub status: Status,
    /// The worker that ran it, where there are workers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    /// The most bytes it held, where that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<f64>,
    /// The cores that it was given, where it had a range of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
}

impl Span {
    /// A task that succeeded. Set the other fields afterwards.
    pub const fn new(task: TaskId, device: DeviceId, start: f64, end: f64) -> Self {
        Self {
            task,
            device,
            start,
            end,
            status: Status::Succeeded,
            worker: None,
            peak_memory: None,
            cores: None,
        }
    }

    /// Whether the task started, so that its times mean something.
    pub const fn ran(&self) -> bool {
        !matches!(self.status, Status::UpToDate | Status::NotRun | Status::Restored)
    }
}

/// What happened in a run. Collect it from [`Span`]s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    version: Version1,
    spans: Vec<Span>,
}

impl Trace {
    /// The spans, as they were collected.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// When the last task that ran ended.
    pub fn makespan(&self) -> f64 {
        self.spans.iter().filter(|span| span.ran()).map(|span| span.end).fold(0.0, f64::max)
    }
}

impl FromIterator<Span> for Trace {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        Self { version: Version1, spans: spans.into_iter().collect() }
    }
}
