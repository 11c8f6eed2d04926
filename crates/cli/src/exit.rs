//! Exit statuses.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// A task failed, a plan is invalid, or none was found.
pub const FAILED: u8 = 1;
/// Bad usage or input.
pub const BAD_INPUT: u8 = 2;
/// Stopped by a signal.
pub const INTERRUPTED: u8 = 130;

/// A command's status, or an error in what it was given.
pub type Outcome = anyhow::Result<ExitCode>;

/// The status of a run that has an outcome.
pub fn of_run(outcome: &runner::Outcome) -> u8 {
    match outcome.ending {
        runner::Ending::Succeeded => 0,
        runner::Ending::Failed => FAILED,
        runner::Ending::Interrupted => INTERRUPTED,
    }
}

/// The status of a command that has this error.
pub fn of_error(error: &anyhow::Error) -> u8 {
    let has_failed = error.downcast_ref::<runner::Error>().is_some_and(|error| !error.is_bad_input())
        || error.is::<taskgraph::NoPlan>()
        || matches!(error.downcast_ref(), Some(steering::Error::NoRun(_)));
    if has_failed { FAILED } else { BAD_INPUT }
}

/// Prints a command's error, if it has one, and gives the process's status.
pub fn status(outcome: Outcome) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        let io = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
        // A reader such as `head` has seen all it wants.
        if io.is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        of_error(&error).into()
    })
}
