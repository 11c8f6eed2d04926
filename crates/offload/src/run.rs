//! What feeders need of the CPU side of a run.

use std::ops::Range;
use std::time::{Duration, Instant};

use handles::{HandleId, Handles};
use pool::Cause;
use pool::raw::Hold;
use taskgraph::TaskId;

/// It differs between all the runs of a process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RunId(pub u64);

/// Which of a run's last versions go home with it.
#[derive(Clone, Copy)]
pub enum Downloads {
    Ordinary,
    /// Only those that the next run needs on a CPU, and this handle, which the loop tests.
    InLoop(HandleId),
}

/// GPUs are numbered as in the run's [`Plan`](crate::Plan).
pub trait Run: Sync {
    fn handles(&self) -> &Handles;

    fn name(&self, task: TaskId) -> String;

    fn type_name(&self, task: TaskId) -> &str;

    fn expected_seconds(&self, task: TaskId, gpu: usize) -> f32;

    /// Whether launches keep their planned order.
    fn is_strict(&self) -> bool;

    fn is_tracing(&self) -> bool;

    /// Whether the task's time would be learned from.
    fn wants_time_of(&self, task: TaskId) -> bool;

    /// Whether a task has failed or the run was cancelled.
    fn is_stopping(&self) -> bool;

    /// Whether a thread that has waited this long for a GPU should go on polling without rest.
    fn may_poll(&self, waited: Duration) -> bool;

    /// Tells of a task that has succeeded, and of the seconds that it counts for, if its time can be believed.
    fn measured(&self, task: TaskId, gpu: usize, span: Range<Instant>, seconds: Option<f64>);

    /// A stretch was launched as a capture.
    fn note_replay(&self);

    fn failed(&self, task: TaskId, gpu: usize, cause: Cause);

    /// Releases the edges from a task that has ended to tasks on CPUs. The caller has a hold.
    fn start_cpu_successors(&self, task: TaskId);

    /// Tells those who keep a stopping run's tasks waiting to give them up.
    fn wind_down(&self);

    /// # Safety
    ///
    /// The caller has a hold already.
    unsafe fn hold(&self) -> Hold;

    fn release(&self, hold: Hold);
}
