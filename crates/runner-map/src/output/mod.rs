//! The way of what commands print: from their pipes, through the spool, to the sinks.

mod capture;
pub(crate) mod joblog;
mod json;
mod printer;
mod pump;
mod writer;

pub(crate) use self::capture::Capture;
pub(crate) use self::joblog::Joblog;
pub(crate) use self::json::{JsonDocument, JsonItem};
pub(crate) use self::printer::Printer;
pub(crate) use self::pump::{Pump, Token};
pub(crate) use self::writer::{Finished, Live, Message, Writer};
