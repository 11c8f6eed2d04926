//! Systems on which nothing can be supervised.

use std::fs::File;
use std::process::ChildStdin;
use std::time::Duration;

use crate::{Command, Ended, Error, Exit, Id, Stop};

/// Starts, stops and awaits commands. There is none on this system.
#[derive(Debug)]
pub enum Supervisor {}

/// Ends a wait from another thread. There is none on this system.
#[derive(Clone, Debug)]
pub struct Waker(());

#[allow(missing_docs, reason = "they are documented for Linux")]
impl Supervisor {
    pub fn new() -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    pub fn holding(_: Option<&File>) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    pub fn start(&mut self, _: Command<'_>) -> Result<Id, Error> {
        match *self {}
    }

    pub fn start_unmanaged(&mut self, _: std::process::Command) -> Result<(Id, Option<ChildStdin>), Error> {
        match *self {}
    }

    pub fn wait(&mut self, _: Duration) -> Result<Vec<Ended>, Error> {
        match *self {}
    }

    pub fn take_notices(&mut self) -> Vec<(Id, String)> {
        match *self {}
    }

    pub fn is_idle(&self) -> bool {
        match *self {}
    }

    pub fn first_process(&self, _: Id) -> Option<u32> {
        match *self {}
    }

    pub fn first_exit(&self, _: Id) -> Option<&Exit> {
        match *self {}
    }

    pub fn stop(&mut self, _: Id, _: Stop) {}

    pub fn signal_all(&mut self, _: i32) {}

    pub fn suspend(&mut self, _: bool) {}

    pub fn release_all(&mut self) {}

    pub fn waker(&self) -> Waker {
        match *self {}
    }
}

#[allow(missing_docs, reason = "it is documented for Linux")]
impl Waker {
    pub fn wake(&self) {}
}
