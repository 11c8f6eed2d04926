//! What a backend is given.

use std::fs::File;
use std::path::{Path, PathBuf};

pub use pipeline::Command;
use taskgraph::{DeviceId, Needs, TaskIndex};

use crate::BatchTask;

/// One attempt at a task.
#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    /// The task. It has one assignment at a time.
    pub task: TaskIndex,
    /// What to run, with nothing left to fill in.
    pub command: &'a Command,
    /// The line that `command` gives to the default shell. If it has no shell syntax, its words may be run as they are.
    pub line: Option<&'a str>,
    /// The absolute path of the folder to run in.
    pub cwd: &'a Path,
    /// Variables to set. Of two with one name, the later holds.
    pub env: &'a [(String, String)],
    /// The absolute path of the file for its standard output and error. Its folder exists.
    pub log: &'a Path,
    /// In place of the log, which is then not opened. Only this machine's backend is given any.
    pub streams: Option<&'a Streams>,
    /// The absolute paths of its outputs. Processes that are still at work on them are waited for.
    pub outputs: &'a [PathBuf],
    /// For a remote backend: the absolute paths of the folders that hold its inputs.
    pub input_folders: &'a [PathBuf],
    /// The folders under which to report what it reads and writes. With none, it is not traced.
    pub trace: &'a [PathBuf],
    /// Where to keep what it has read so far, in case its end is never reported.
    pub trace_file: Option<&'a Path>,
    /// Counts from 1. The first attempt empties the log, and later ones add to it.
    pub attempt: u32,
    /// The device that has room for it. On a remote backend it may have to wait there for a core.
    pub device: DeviceId,
    /// All the GPUs that it holds, if the run has chosen them; the first is `device`.
    pub cards: &'a [DeviceId],
    /// What it holds there.
    pub needs: Needs,
    /// Its share of CPU cores: on its device, or on the host of its GPU.
    pub cpu_cores: u32,
    /// When the plan has it start, in seconds of the run.
    pub planned_start: f64,
    /// For a [`BatchBackend`](crate::BatchBackend), and no other.
    pub batch: Option<&'a BatchTask<'a>>,
}

/// Open files or pipes for a command.
#[derive(Debug)]
pub struct Streams {
    /// Its standard input, which is otherwise empty.
    pub input: Option<File>,
    /// Its standard output.
    pub output: File,
    /// Its standard error.
    pub errors: File,
}
