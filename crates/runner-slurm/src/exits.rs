//! From what a pool reports of an attempt to what the run is told.

use std::time::{Duration, Instant};

use backend::{Ended, Exit};
use taskgraph::TaskIndex;

use crate::pool::Outcome;
use crate::records::{TaskExit, TaskResult, now};
use crate::request::JobRequest;
use crate::setbacks::CutOff;

/// `judge` says what it means for the task that Slurm has ended its job, which had this `request`.
pub(crate) fn ended(
    task: TaskIndex,
    outcome: Outcome,
    request: &JobRequest,
    states_memory: bool,
    judge: impl FnOnce(CutOff<'_>) -> Exit,
) -> Ended {
    let exit = match outcome {
        Outcome::Ran { began, result } => return ran(task, began, result),
        Outcome::CutOff { ending, job, mebibytes } => {
            judge(CutOff { ending: &ending, id: &job, request, mebibytes, states_memory })
        }
        // It may have been claimed just as its job was cancelled for another's sake.
        Outcome::Stopped => Exit::Displaced("its Slurm job was cancelled".into()),
        Outcome::Refused(why) => Exit::Error(why),
        Outcome::NeverBegan => Exit::Withdrawn,
    };
    Ended::new(task, exit)
}

fn ran(task: TaskIndex, began: f64, result: TaskResult) -> Ended {
    let exit = match result.exit {
        TaskExit::Code(code) => Exit::Code(code),
        TaskExit::Signal(number) => Exit::Signal(number),
        TaskExit::TimedOut => Exit::TimedOut,
        TaskExit::OutOfMemory | TaskExit::Preempted => unreachable!("the pool reports it as cut off"),
        TaskExit::Error(cause) => Exit::Error(cause),
    };
    let end = instant(result.ended_at.unwrap_or(began + result.seconds));
    let length = Duration::try_from_secs_f64(result.seconds).unwrap_or_default();
    let start = end.checked_sub(length).unwrap_or(end);
    Ended {
        peak_memory: result.peak_memory,
        cpu_seconds: result.cpu_seconds,
        ran: Some(start..end),
        accesses: result.accesses.map(|accesses| *accesses),
        ..Ended::new(task, exit)
    }
}

/// A time on a node's clock, which may be a little ahead of ours.
pub(crate) fn instant(time: f64) -> Instant {
    let present = Instant::now();
    let age = Duration::try_from_secs_f64(now() - time).unwrap_or_default();
    present.checked_sub(age).unwrap_or(present)
}
