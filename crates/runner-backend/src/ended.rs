//! What a backend gives back.

use std::fmt;
use std::ops::Range;
use std::time::Instant;

use read_tracer::Accesses;
use taskgraph::TaskIndex;

/// How an assignment ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// It was killed by this signal.
    Signal(i32),
    /// The kernel killed it, or one of its processes, for lack of memory.
    OutOfMemory,
    /// It could not be started, or was lost, for this reason.
    Error(String),
    /// The place where it ran has gone, through no known fault of its own.
    Lost(String),
    /// The batch system ended it, and it is to go again at no cost to its retries.
    Displaced(String),
    /// The backend stopped it for its timeout.
    TimedOut,
    /// It was stopped or taken back before it began.
    Withdrawn,
}

impl Exit {
    /// The status that a shell would give, if the command ran.
    pub fn code(&self) -> Option<i32> {
        const SIGNALLED: i32 = 128;
        const SIGKILL: i32 = 9;
        match *self {
            Self::Code(code) => Some(code),
            Self::Signal(number) => Some(SIGNALLED + number),
            Self::OutOfMemory => Some(SIGNALLED + SIGKILL),
            _ => None,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => supervise::Exit::Code(*code).fmt(f),
            Self::Signal(number) => supervise::Exit::Signal(*number).fmt(f),
            Self::OutOfMemory => supervise::Exit::OutOfMemory.fmt(f),
            Self::Error(cause) | Self::Lost(cause) | Self::Displaced(cause) => f.write_str(cause),
            Self::TimedOut => supervise::Exit::TimedOut.fmt(f),
            Self::Withdrawn => f.write_str("it never began"),
        }
    }
}

/// An assignment that is over, with every process it started.
#[derive(Clone, Debug, PartialEq)]
pub struct Ended {
    /// The assignment's task.
    pub task: TaskIndex,
    /// How its command ended.
    pub exit: Exit,
    /// The most bytes of RAM it held, if that could be measured.
    pub peak_memory: Option<f64>,
    /// The seconds that its processes spent on CPUs, if that could be measured.
    pub cpu_seconds: Option<f64>,
    /// When its command really ran, if that was not from its start until now.
    pub ran: Option<Range<Instant>>,
    /// What it read and wrote, if it was to be traced and its machine can.
    pub accesses: Option<Accesses>,
}

impl Ended {
    /// An assignment with no measurements.
    pub fn new(task: TaskIndex, exit: Exit) -> Self {
        Self { task, exit, peak_memory: None, cpu_seconds: None, ran: None, accesses: None }
    }
}
