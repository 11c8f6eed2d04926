//! Systems on which ranks can be placed, but not started.

use std::process::Command;
use std::time::Duration;

use super::{Ending, Error};

pub(super) fn run(_: Vec<Command>, _: Duration) -> Result<Ending, Error> {
    Err(Error::Unsupported)
}

pub(super) fn exec(_: Command) -> Error {
    Error::Unsupported
}
