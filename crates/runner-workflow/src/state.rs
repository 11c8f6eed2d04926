//! Where a task stands in a run.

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
