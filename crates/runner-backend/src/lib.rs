#![doc = include_str!("../README.md")]

mod assignment;
mod batch;
mod ended;
mod error;
mod local;
mod order;

use std::time::{Duration, Instant};

pub use read_tracer::Accesses;
pub use supervise::Stop;
use taskgraph::{DeviceId, Machine, TaskIndex};

pub use self::assignment::{Assignment, Command, Streams};
pub use self::batch::{BatchBackend, BatchTask};
pub use self::ended::{Ended, Exit};
pub use self::error::Error;
pub use self::local::local;
pub use self::order::{Order, Tracers};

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
    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error>;

    /// What else has happened during [`Backend::wait`].
    fn news(&mut self) -> Vec<News> {
        Vec::new()
    }

    /// The id of a running command's first process, if that is on this machine.
    fn first_process(&self, _task: TaskIndex) -> Option<u32> {
        None
    }

    /// The readings of its cards that have come since the last call, if they are not on this machine.
    fn read_cards(&mut self) -> Vec<CardMemory> {
        Vec::new()
    }

    /// Suspends every running command, or lets them go on. Commands elsewhere just go on.
    fn suspend(&mut self, _is_suspended: bool) {}

    /// Whether assignments travel to their devices, and wait there until a core is free. The run then sends
    /// short ones ahead, and starts an assignment's clock only at [`News::Began`].
    fn is_remote(&self) -> bool {
        false
    }

    /// Ends an assignment as [`Exit::Withdrawn`], unless it has begun.
    fn withdraw(&mut self, _task: TaskIndex) {}

    /// Itself, if it is a batch system.
    fn as_batch(&mut self) -> Option<&mut dyn BatchBackend> {
        None
    }
}

/// What a backend reports besides the ends of assignments.
#[derive(Debug)]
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
    /// CPUs or memory of this machine have come or gone. It has the same devices, of other sizes.
    Resized(Machine),
    /// The seconds that an assignment now waits in the queue, for each kind of device.
    QueueWaits(Vec<(String, f64)>),
    /// Something that the user should hear.
    Warning(String),
}

/// The memory of a remote card at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CardMemory {
    /// The card.
    pub device: DeviceId,
    /// The bytes that programs can have.
    pub total: u64,
    /// Those that are in use, by anyone.
    pub used: u64,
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
