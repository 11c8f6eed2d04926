//! What a source of work tells the model.

use ledger::state::record::{Measurement, Overrun};
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::TaskId;

/// What a plan must know of a task.
#[derive(Clone, Copy, Debug)]
pub struct TaskInfo<'a> {
    /// No other open task has it.
    pub name: &'a str,
    /// The name under which it shares learned costs.
    pub task_type: &'a str,
    /// The hash under which its own measurements are stored.
    pub key: u64,
    /// Its kinds of device, needs, costs, retries and timeout. The engine takes no command from it.
    pub spec: &'a TaskSpec,
    /// Its last measurement, from a source that has too many to give the model at the start.
    pub last: Option<Measurement>,
}

/// What a plan must know of a list of tasks as a whole. An id is a position in that list.
#[derive(Debug, Default)]
pub struct Outline {
    /// The size of each task's inputs, as far as it is known. It may be empty.
    pub input_bytes: Vec<Option<f64>>,
    /// Which task waits for which, and for how many bytes: `(before, after, bytes)`.
    pub edges: Vec<(TaskId, TaskId, f64)>,
    /// The units that there are of each named resource.
    pub resources: Vec<(String, u32)>,
    /// The tasks that read temporary files, each with how many of those are made or being made.
    pub temp_readers: FxHashMap<TaskId, usize>,
    /// Whether tasks start in the list's order, whatever their costs.
    pub keeps_order: bool,
    /// The tasks that each stand for any number of items.
    pub stand_ins: Vec<TaskId>,
    /// Whether ranges of cores are to stay as the tasks state them, whatever has been learned.
    pub is_as_stated: bool,
}

/// Something that a run has found out, and later ones should know.
#[derive(Clone, Copy, Debug)]
pub enum Lesson {
    /// What a success took.
    Measured(Measurement),
    /// A task was killed for lack of memory.
    OutOfMemory {
        /// Its [key](TaskInfo::key).
        task: u64,
        /// What it is to book from now on.
        bytes: u64,
    },
    /// The task with this key, whose cores the plan chooses, has passed its timeout.
    TimedOut(u64, Overrun),
}
