//! A row of the table of tasks.

use std::ops::Range;

use taskgraph::TaskIndex;

use ledger::files::{Moment, PathId};

#[derive(Debug)]
pub struct Task {
    /// The position of its entry in the file.
    pub(crate) entry: u32,
    /// The hash by which stored state knows it.
    pub key: u64,
    pub(crate) outputs: Range<u32>,
    pub(crate) inputs: Range<u32>,
    pub before: Vec<Edge>,
    pub after: Vec<TaskIndex>,
    /// Whether one of its inputs is, holds or lies in one of its outputs.
    pub reads_own_output: bool,
    /// Whether its inputs or predecessors depend on items or links that were not known when it was linked.
    pub is_incomplete: bool,
    /// When the last command that it depends on ended.
    pub ready_since: Moment,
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
    /// Only optional inputs join the two, so the task can go on if the other fails.
    pub is_optional: bool,
}

impl Edge {
    pub fn order(from: TaskIndex) -> Self {
        Self { from, has_file: false, is_stated: false, is_optional: false }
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
    /// Whether only `metrics` has put it there, so that `{outputs}` leaves it out.
    pub is_implied: bool,
    pub is_temp: bool,
    pub is_kept: bool,
    pub is_optional: bool,
    /// Whether it was written with a final `/`.
    pub is_folder: bool,
}

impl Output {
    /// Whether a success must leave it.
    pub fn is_required(self) -> bool {
        (self.is_listed || self.is_temp) && !self.is_optional
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub files: InputFiles,
    pub role: Role,
    /// Whether it may be absent.
    pub is_optional: bool,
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
