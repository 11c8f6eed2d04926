//! Systems on which ranks can be placed, but not started.

use std::process::Command;
use std::time::Duration;

use crate::{Ending, Error};

pub(crate) fn run(_: Vec<Command>, _: Duration) -> Result<Ending, Error> {
    Err(Error::Unsupported)
}

pub(crate) fn exec(_: Command) -> Error {
    Error::Unsupported
}
