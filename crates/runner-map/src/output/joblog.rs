//! `--joblog`: a line for each command, in GNU parallel's columns.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use backend::Exit;
use runner::{Attempt, Cause};

use crate::error::{Error, Result};

const HEADER: &str = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

#[derive(Debug)]
pub(crate) struct Joblog {
    file: File,
    path: PathBuf,
}

impl Joblog {
    /// Whether an earlier map has written it.
    pub fn exists(path: &Path) -> bool {
        without_plus(path).metadata().is_ok_and(|found| !found.is_file() || found.len() > 0)
    }

    pub fn open(given: &Path, resumes: bool) -> Result<Self> {
        let path = without_plus(given);
        let adds = (resumes || path != given) && Self::exists(given);
        let file = if adds { File::options().append(true).open(path) } else { File::create(path) };
        let mut log = Self { file: file.map_err(|cause| failure(path, cause))?, path: path.into() };
        if !adds {
            log.write(HEADER)?;
        }
        Ok(log)
    }

    pub fn write(&mut self, line: &str) -> Result<()> {
        self.file.write_all(line.as_bytes()).map_err(|cause| failure(&self.path, cause))
    }
}

/// The line of an attempt that has just ended, with the bytes that it was sent and that it printed.
pub(crate) fn line(number: u64, attempt: &Attempt, [sent, received]: [u64; 2], command: &str) -> String {
    let seconds = attempt.end - attempt.start;
    let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() - seconds;
    let (status, signal) = match attempt.failure.as_ref().map(|failure| &failure.cause) {
        None => (0, 0),
        Some(Cause::Exit(Exit::Code(status))) => (*status, 0),
        Some(Cause::Exit(Exit::Signal(signal))) => (0, *signal),
        Some(Cause::Exit(Exit::OutOfMemory)) => (0, SIGKILL),
        Some(Cause::Timeout(_)) => (-1, SIGTERM),
        Some(_) => (-1, 0),
    };
    // As GNU parallel does, so that each command has one line.
    let command = command.replace('\n', "\0");
    format!("{number}\t:\t{start:.3}\t{seconds:10.3}\t{sent}\t{received}\t{status}\t{signal}\t{command}\n")
}

fn without_plus(path: &Path) -> &Path {
    let rest = path.as_os_str().as_bytes().strip_prefix(b"+");
    rest.map_or(path, |rest| std::ffi::OsStr::from_bytes(rest).as_ref())
}

fn failure(path: &Path, cause: io::Error) -> Error {
    Error::Io { action: format!("write the job log {}", path.display()), cause }
}
