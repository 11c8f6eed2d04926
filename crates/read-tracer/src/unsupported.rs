//! Systems on which nothing can be traced.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use crate::{Accesses, Error};

/// Traces commands. There is none on this system.
#[derive(Clone, Debug)]
pub enum Tracer {}

/// The trace of one command. There is none on this system.
#[derive(Debug)]
pub enum Trace {}

#[allow(missing_docs, reason = "they are documented for Linux")]
impl Tracer {
    pub fn new(_: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    pub fn trace(&self) -> Result<Trace, Error> {
        match *self {}
    }
}

#[allow(missing_docs, reason = "they are documented for Linux")]
impl Trace {
    pub fn attach(&mut self, _: &mut Command) {
        match *self {}
    }

    pub fn variables(
        &mut self,
        _: &OsStr,
        _: &Path,
        _: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<(&'static str, OsString)> {
        match *self {}
    }

    pub fn progress(&self) -> u64 {
        match *self {}
    }

    pub fn so_far(&self) -> Accesses {
        match *self {}
    }

    pub fn finish(self) -> Accesses {
        match self {}
    }
}
