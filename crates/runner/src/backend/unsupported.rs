use std::fs::File;

use taskgraph::Machine;

use super::{Backend, Bind};
use crate::error::{Error, Result};
use crate::machine::Host;

/// The backend for this machine.
///
/// # Errors
/// Always: it needs Linux.
pub fn local(_: &Host, _: &Machine, _: Bind, _: Option<&File>) -> Result<Box<dyn Backend>> {
    Err(Error::Unsupported)
}

pub(crate) fn passing_gpus(_: &Host) -> Result<Box<dyn Backend>> {
    Err(Error::Unsupported)
}
