use runner::{Event, Signals};

use crate::error::{Error, Result};
use crate::{Map, Outcome, Sinks};

pub(crate) fn run(_: &Map, _: Sinks, _: &Signals, _: &mut dyn FnMut(Event<'_>)) -> Result<Outcome> {
    Err(Error::Unsupported)
}

pub(crate) fn list(_: &Map, _: Sinks, _: &mut dyn FnMut(&str)) -> Result<()> {
    Err(Error::Unsupported)
}
