//! From an assignment to a supervised command: the same on this machine, on Slurm's nodes and on Dask's workers.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use read_tracer::Tracer;
use serde::{Deserialize, Serialize};

use crate::{Assignment, Command, Exit, Streams};

/// What the machine that runs an assignment must know of it. Slurm's stored state holds these fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Order {
    command: Line,
    /// The line that `command` gives to a shell, if its words may be run without one.
    plain_line: Option<String>,
    cwd: PathBuf,
    /// Variables to set. Of two with one name, the later holds.
    pub env: Vec<(String, String)>,
    /// The file for its standard output and error.
    pub log: PathBuf,
    /// Counts from 1.
    pub attempt: u32,
    #[serde(default)]
    outputs: Vec<PathBuf>,
    #[serde(default)]
    input_folders: Vec<PathBuf>,
    #[serde(default)]
    trace: Vec<PathBuf>,
    #[serde(default)]
    trace_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Shell(String),
    Args(Vec<String>),
}

impl Default for Line {
    fn default() -> Self {
        Self::Shell(String::new())
    }
}

impl From<&Assignment<'_>> for Order {
    fn from(assignment: &Assignment<'_>) -> Self {
        Self {
            command: match assignment.command.clone() {
                Command::Shell(line) => Line::Shell(line),
                Command::Args(args) => Line::Args(args),
            },
            plain_line: assignment.line.map(Into::into),
            cwd: assignment.cwd.into(),
            env: assignment.env.into(),
            log: assignment.log.into(),
            attempt: assignment.attempt,
            outputs: assignment.outputs.into(),
            input_folders: assignment.input_folders.into(),
            trace: assignment.trace.into(),
            trace_file: assignment.trace_file.map(Into::into),
        }
    }
}

/// A tracer for each list of roots that has been asked for. Where there can be none, commands run untraced.
#[derive(Debug, Default)]
pub struct Tracers(Vec<(Vec<PathBuf>, Option<Tracer>)>);

impl Tracers {
    fn of(&mut self, roots: Vec<PathBuf>) -> Option<&Tracer> {
        if roots.is_empty() {
            return None;
        }
        let position = self.0.iter().position(|(known, _)| *known == roots).unwrap_or_else(|| {
            let tracer = Tracer::new(&roots).ok();
            self.0.push((roots, tracer));
            self.0.len() - 1
        });
        self.0[position].1.as_ref()
    }
}

impl Order {
    /// Lets this machine see what others have done to the command's files. Without this, it could read an input
    /// that has since been replaced, or write into a folder that has been moved away.
    pub fn refresh_view(&self) {
        fresh::expire();
        // An output may be a folder too.
        let folders = self.outputs.iter().chain(&self.input_folders).chain([&self.cwd]);
        let records = [&self.log].into_iter().chain(&self.trace_file).filter_map(|file| file.parent());
        folders.map(PathBuf::as_path).chain(records).for_each(fresh::folder);
    }

    /// The absolute paths of its outputs.
    pub fn outputs(&self) -> &[PathBuf] {
        &self.outputs
    }

    /// Whether its command has this text.
    pub fn mentions(&self, text: &str) -> bool {
        match &self.command {
            Line::Shell(line) => line.contains(text),
            Line::Args(args) => args.iter().any(|arg| arg.contains(text)),
        }
    }

    /// The command to start. It has the log, unless it is given `streams`. It is killed only when the caller
    /// says so, or after a grace that the caller sets.
    ///
    /// # Errors
    /// The cause, if a file that it needs cannot be written.
    pub fn into_command<'a>(
        self,
        streams: Option<&'a Streams>,
        tracers: &mut Tracers,
    ) -> Result<supervise::Command<'a>, String> {
        let mut command = match &self.command {
            Line::Args(args) => {
                let (program, args) = args.split_first().ok_or("its command is an empty list")?;
                supervise::Command::new(program).args(args)
            }
            Line::Shell(line) if line.len() > shell::LONGEST_ARGUMENT => {
                let script = self.log.with_extension("sh");
                write_script(&script, line).map_err(cannot_write(&script))?;
                supervise::Command::new("/bin/sh").args([script])
            }
            Line::Shell(line) => supervise::Command::new("/bin/sh").args(["-c", line]),
        };
        if let Some(line) = &self.plain_line {
            command = command.runs_line(line);
        }
        command = match streams {
            Some(Streams { input, output, errors }) => command
                .stdin(input.as_ref().map_or(supervise::Stream::Null, supervise::Stream::File))
                .stdout(supervise::Stream::File(output))
                .stderr(supervise::Stream::File(errors)),
            None => command.log(open_log(&self.log, self.attempt).map_err(cannot_write(&self.log))?),
        };
        command = command.env("PWD", &self.cwd).current_dir(self.cwd);
        for (name, value) in self.env {
            command = command.env(name, value);
        }
        if let Some(Ok(trace)) = tracers.of(self.trace).map(Tracer::trace) {
            command = command.trace(trace);
        }
        if let Some(file) = self.trace_file {
            command = command.save_trace(file);
        }
        Ok(command.outputs(self.outputs).grace(std::time::Duration::MAX))
    }
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |cause| format!("cannot write {}: {cause}", path.display())
}

/// The first attempt empties it, and later ones add to it.
fn open_log(path: &Path, attempt: u32) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(attempt == 1);
    // The standard library does not let a file be both emptied and appended to.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_APPEND);
    options.open(path)
}

/// For its owner only, since the line holds the values of parameters.
fn write_script(path: &Path, line: &str) -> io::Result<()> {
    let _ = fs::remove_file(path);
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)?.write_all(line.as_bytes())
}

impl From<supervise::Exit> for Exit {
    fn from(exit: supervise::Exit) -> Self {
        match exit {
            supervise::Exit::Code(code) => Self::Code(code),
            supervise::Exit::Signal(number) => Self::Signal(number),
            supervise::Exit::OutOfMemory => Self::OutOfMemory,
            supervise::Exit::TimedOut => Self::TimedOut,
            supervise::Exit::Failed(cause) => Self::Error(cause),
        }
    }
}
