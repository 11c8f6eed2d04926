//! A row of the table of tasks.

use std::ops::Range;

use taskgraph::TaskId;
pub use taskgraph::TaskIndex;

use crate::Reason;
use ledger::files::{Moment, PathId};

/// Where a task stands in this run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No target needs it. Every task begins here.
    Unwanted,
    /// A target needs it, and one of its predecessors is not done. A task that was up to date comes
    /// back here if a due task needs its temporary files, and so do its successors that were due.
    Waiting,
    /// Its last predecessor is done, and it is about to be judged.
    Ready,
    /// It was judged, and must run. It comes back here to be retried.
    Due,
    /// The backend has it.
    Running,
    /// Its command has succeeded, and its files are being hashed.
    Hashing,
    /// It was judged, and need not run.
    UpToDate,
    /// Its success is recorded.
    Succeeded,
    /// `--touch` found no outputs to record, and went on without it.
    Passed,
    /// It stood for items that were not known, and now they are tasks of their own.
    Expanded,
    /// Its last attempt failed.
    Failed,
    /// A signal ended it.
    Stopped,
    /// It follows one that failed.
    Abandoned,
}

impl State {
    /// Whether its successors may go on.
    pub fn is_done(self) -> bool {
        matches!(self, Self::UpToDate | Self::Succeeded | Self::Passed | Self::Expanded)
    }

    /// Whether it runs, or may yet.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Ready | Self::Due | Self::Running)
    }
}

#[derive(Debug)]
pub struct Task {
    pub family: u32,
    /// The hash by which stored state knows it.
    pub key: u64,
    pub outputs: Range<u32>,
    pub inputs: Range<u32>,
    pub before: Vec<Edge>,
    pub after: Vec<TaskIndex>,
    /// Whether one of its inputs is, holds or lies in one of its outputs.
    pub reads_own_output: bool,
    /// Whether its inputs or predecessors depend on items or links that were not known when it was linked.
    pub is_incomplete: bool,
    pub state: State,
    /// While it waits, how many of its predecessors are not done.
    pub unmet: u32,
    /// When the last command that it depends on ended.
    pub ready_since: Moment,
    /// Why it runs, once that is known.
    pub reason: Option<Box<Reason>>,
    /// Its id in the current plan's problem.
    pub planned: Option<TaskId>,
}

/// That a task follows another. With neither flag, the edge only keeps them in order, and gives way
/// if it would close a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: TaskIndex,
    /// It reads what the other writes.
    pub has_file: bool,
    /// `after` or `edges` says so.
    pub is_stated: bool,
}

impl Edge {
    pub fn order(from: TaskIndex) -> Self {
        Self { from, has_file: false, is_stated: false }
    }

    pub fn is_firm(self) -> bool {
        self.has_file || self.is_stated
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub path: PathId,
    /// Whether it is in `outputs`, and not only in `temp` or `keep`.
    pub is_listed: bool,
    pub is_temp: bool,
    pub is_kept: bool,
    /// Whether it was written with a final `/`.
    pub is_folder: bool,
}

impl Output {
    /// Whether a success must leave it.
    pub fn is_required(self) -> bool {
        self.is_listed || self.is_temp
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub files: InputFiles,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InputFiles {
    Path(PathId),
    /// A position in the workflow's patterns.
    Pattern(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// From this position in `inputs`.
    Listed(u32),
    /// From `deps`.
    Dep,
    /// The file that `each` found, which the command is given though `inputs` leaves it out.
    Item,
}
