//! What a pool tells the run.

use crate::ending::Ending;
use crate::records::{Summary, TaskResult};

#[derive(Debug)]
pub(crate) enum Update {
    Began {
        name: String,
        at: f64,
    },
    Ended(Over),
    /// A job has started after so many seconds in the queue.
    Waited(f64),
    /// Something that the user should hear, once for each topic.
    Notice {
        topic: String,
        text: String,
    },
}

/// An attempt that is over.
#[derive(Debug)]
pub(crate) struct Over {
    pub task: Summary,
    /// Its place in the pool's folder, if it got there.
    pub offset: Option<u64>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// Its command began at this time, and came to an end.
    Ran {
        began: f64,
        result: TaskResult,
    },
    /// Slurm ended its job, which had this id and memory.
    CutOff {
        ending: Ending,
        job: String,
        mebibytes: Option<u64>,
    },
    /// The run had its job cancelled.
    Stopped,
    /// No job can be had for it.
    Refused(String),
    NeverBegan,
}
