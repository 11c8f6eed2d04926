//! Places where a command can start.
//!
//! A backend starts, stops and awaits commands, and nothing else. Order, resources, retries,
//! timeouts, state and learning are the run's, and are the same on every backend.

#[cfg(target_os = "linux")]
mod local;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod local;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

pub use formats::pipeline::Command;
use formats::pipeline::TaskSpec;
use taskgraph::{DeviceId, Machine, Needs};

pub use self::local::local;
pub(crate) use self::local::passing_gpus;
use crate::error::Result;
use crate::gpu::policy::Reading;
use crate::workflow::TaskIndex;

/// One attempt at a task.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Assignment<'a> {
    /// The task. It has one assignment at a time.
    pub task: TaskIndex,
    /// What to run, with nothing left to fill in.
    pub command: &'a Command,
    /// The line that `command` gives to the version's own shell. If it has no shell syntax, its words may be run as they are.
    pub line: Option<&'a str>,
    /// The absolute path of the folder to run in.
    pub cwd: &'a Path,
    /// Variables to set. Of two with one name, the later holds.
    pub env: &'a [(String, String)],
    /// The absolute path of the file for its standard output and error. Its folder exists.
    pub log: &'a Path,
    /// A file for its standard error, if that is to be apart. Only `map` asks, and only on this machine.
    pub errors: Option<&'a Path>,
    /// Counts from 1. The first attempt empties the log, and later ones add to it.
    pub attempt: u32,
    /// The device that has room for it. On a remote backend it may have to wait there for a core.
    pub device: DeviceId,
    /// All the GPUs that it holds, if the run has chosen them; the first is `device`.
    pub cards: &'a [DeviceId],
    /// What it holds there.
    pub needs: Needs,
    /// Its share of CPU cores: on its device, or on the host of its GPU.
    pub cpu_cores: u32,
    /// When the plan has it start, in seconds of the run.
    pub planned_start: f64,
    /// For a backend that [has a queue](Backend::has_queue).
    pub briefing: Option<&'a Briefing<'a>>,
}

/// What a batch system must know of a task, to ask for its share and to put it in line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Briefing<'a> {
    /// Its name, by which a later run knows it too.
    pub name: &'a str,
    /// The name under which it shares learned costs.
    pub task_type: &'a str,
    /// What the file says of it.
    pub spec: &'a TaskSpec,
    /// The kind of device that the plan has chosen.
    pub kind: &'a str,
    /// Its share of CPU cores.
    pub cpu_cores: u32,
    /// How many GPUs it holds.
    pub gpus: u32,
    /// Its time there, if that was measured or stated.
    pub expected_seconds: Option<f64>,
    /// The most bytes of RAM that it, or else a task of its type, has been seen to need.
    pub learned_bytes: Option<f64>,
    /// The seconds of the longest chain of work that it begins.
    pub urgency: f64,
    /// What [`Backend::adopt`] is to give a later run.
    pub receipt: String,
}

/// How an assignment ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::OutOfMemory => write!(f, "killed by the kernel for lack of memory"),
            #[cfg(unix)]
            Self::Signal(number) if nix::sys::signal::Signal::try_from(*number).is_ok() => {
                let name = nix::sys::signal::Signal::try_from(*number).map_or("", |signal| signal.as_str());
                write!(f, "killed by signal {number} ({name})")
            }
            Self::Signal(number) => write!(f, "killed by signal {number}"),
            Self::Error(cause) | Self::Lost(cause) | Self::Displaced(cause) => f.write_str(cause),
            Self::TimedOut => f.write_str("it timed out"),
            Self::Withdrawn => f.write_str("it never began"),
        }
    }
}

/// An assignment that is over, with every process it started.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ended {
    /// The assignment's task.
    pub task: TaskIndex,
    /// How its command ended.
    pub exit: Exit,
    /// The most bytes of RAM it held, if that could be measured.
    pub peak_memory: Option<f64>,
    /// When its command really ran, if that was not from its start until now.
    pub ran: Option<Range<Instant>>,
}

impl Ended {
    /// An assignment with no measurements.
    pub fn new(task: TaskIndex, exit: Exit) -> Self {
        Self { task, exit, peak_memory: None, ran: None }
    }
}

/// How firmly to stop an assignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Ask its processes to end.
    Ask,
    /// End them now.
    Kill,
}

/// Starts, stops and awaits commands. Dropping it must leave no command running.
pub trait Backend {
    /// Starts an assignment. [`Backend::wait`] later reports it once, even if it could not start.
    fn start(&mut self, assignment: Assignment<'_>);

    /// Stops an assignment that [`Backend::wait`] has not yet reported.
    fn stop(&mut self, task: TaskIndex, how: Stop);

    /// Waits for assignments to end, at most for `timeout`. It may return early with none.
    ///
    /// # Errors
    /// The backend itself has failed. The run ends, and its running tasks count as unfinished.
    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>>;

    /// The id of a running command's first process, if that is on this machine.
    fn first_process(&self, _task: TaskIndex) -> Option<u32> {
        None
    }

    /// The readings of its cards that have come since the last call, if they are not on this machine.
    fn read_cards(&mut self) -> Vec<(DeviceId, Reading)> {
        Vec::new()
    }

    /// Suspends every running command, or lets them go on. Commands elsewhere just go on.
    fn suspend(&mut self, _is_suspended: bool) {}

    /// Whether assignments travel to their devices, and wait there until a core is free. The run then sends
    /// short ones ahead, and starts an assignment's clock only at [`News::Began`].
    fn is_remote(&self) -> bool {
        false
    }

    /// Whether assignments wait in a batch system's queue, and go on if the run is killed. Such a
    /// backend is given a [`Briefing`], and enforces timeouts itself.
    fn has_queue(&self) -> bool {
        false
    }

    /// Takes up an attempt at the task that an earlier run left, as if it had just been started, and
    /// gives the receipt that it came with.
    fn adopt(&mut self, _task: TaskIndex, _briefing: &Briefing<'_>) -> Option<String> {
        None
    }

    /// Ends an assignment as [`Exit::Withdrawn`], unless it has begun.
    fn withdraw(&mut self, _task: TaskIndex) {}

    /// What else has happened during [`Backend::wait`].
    fn news(&mut self) -> Vec<News> {
        Vec::new()
    }
}

/// What a remote backend reports besides the ends of assignments.
#[derive(Debug)]
#[non_exhaustive]
pub enum News {
    /// An assignment's command is running. A short one may end without this.
    Began {
        /// The assignment's task.
        task: TaskIndex,
        /// Since when.
        at: Instant,
    },
    /// Devices have come or gone. One that has gone takes no more, but may still end what it has begun.
    Devices {
        /// Every device there has been, each under its old id.
        machine: Machine,
        /// Those that are gone.
        absent: Vec<DeviceId>,
    },
    /// The seconds that an assignment now waits in the queue, for each kind of device.
    QueueWaits(Vec<(String, f64)>),
    /// Something that the user should hear.
    Warning(String),
}

/// Whether commands on this machine are bound to CPUs of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bind {
    /// Each gets as many CPUs as it asked for.
    Core,
    /// A GPU's commands share the CPUs near it, and others may run anywhere.
    Near,
    /// All may run anywhere.
    None,
}
