use std::fs::File;

use host::Host;
use taskgraph::Machine;

use super::{Backend, Bind, Error};

/// The backend for this machine.
///
/// # Errors
/// Always: it needs Linux.
pub fn local(_: &Host, _: &Machine, _: Bind, _: Option<&File>) -> Result<Box<dyn Backend>, Error> {
    Err(Error::Unsupported)
}

/// A backend with one device, whose commands see the GPUs that this process was given.
///
/// # Errors
/// Always: it needs Linux.
pub fn passing_gpus(_: &Host) -> Result<Box<dyn Backend>, Error> {
    Err(Error::Unsupported)
}
