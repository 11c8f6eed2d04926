//! What to start.

use std::ffi::{OsString, c_ulong};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use read_tracer::Trace;

/// Where a command's standard input, output or error leads.
#[derive(Clone, Copy, Debug, Default)]
pub enum Stream<'a> {
    /// Nowhere.
    #[default]
    Null,
    /// Where this process's own does.
    Inherit,
    /// To this file or pipe.
    File(&'a File),
}

/// A program with its arguments, and how to watch it.
#[derive(Debug)]
#[must_use]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "nothing can be started"))]
pub struct Command<'a> {
    /// The program comes first.
    pub(crate) words: Vec<OsString>,
    /// What to try before `words`, which start a shell that would run these.
    pub(crate) plain_words: Option<Vec<OsString>>,
    pub(crate) cwd: Option<PathBuf>,
    /// Each name is here once.
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) streams: [Stream<'a>; 3],
    pub(crate) log: Option<File>,
    pub(crate) cpu_mask: Option<Vec<c_ulong>>,
    pub(crate) timeout: Duration,
    pub(crate) grace: Duration,
    pub(crate) outputs: Vec<PathBuf>,
    pub(crate) trace: Option<Trace>,
    pub(crate) trace_file: Option<PathBuf>,
}

impl<'a> Command<'a> {
    /// A program, which is looked for on the command's own `PATH` unless it has a slash.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            words: vec![program.into()],
            plain_words: None,
            cwd: None,
            env: Vec::new(),
            streams: Default::default(),
            log: None,
            cpu_mask: None,
            timeout: Duration::MAX,
            grace: Duration::from_secs(5),
            outputs: Vec::new(),
            trace: None,
            trace_file: None,
        }
    }

    /// A line for `/bin/sh`.
    pub fn shell(line: &str) -> Self {
        Self::new("/bin/sh").args(["-c", line]).runs_line(line)
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.words.extend(args.into_iter().map(Into::into));
        self
    }

    /// Says that the program is a shell that only runs this line. If the line has no shell syntax, its words
    /// are run directly, which halves the cost of a short command.
    pub fn runs_line(mut self, line: &str) -> Self {
        let is_bash = self.words[0].as_encoded_bytes().ends_with(b"bash");
        self.plain_words = crate::plain::words(line, is_bash);
        self
    }

    /// Sets a variable, over this process's own and over an earlier call.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let name = name.into();
        self.env.retain(|(earlier, _)| *earlier != name);
        self.env.push((name, value.into()));
        self
    }

    /// Sets the folder to run in.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Sets its standard input.
    pub fn stdin(mut self, stream: Stream<'a>) -> Self {
        self.streams[0] = stream;
        self
    }

    /// Sets its standard output.
    pub fn stdout(mut self, stream: Stream<'a>) -> Self {
        self.streams[1] = stream;
        self
    }

    /// Sets its standard error.
    pub fn stderr(mut self, stream: Stream<'a>) -> Self {
        self.streams[2] = stream;
        self
    }

    /// Copies its standard output and error to this file, in place of any streams. If the file cannot be
    /// written, the command fails.
    pub fn log(mut self, file: File) -> Self {
        self.log = Some(file);
        self
    }

    /// Binds it to the CPUs with these numbers. If all of them have gone offline, it runs unbound.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        const BITS: usize = c_ulong::BITS as usize;
        let mut mask = Vec::new();
        for cpu in cpus {
            mask.resize(mask.len().max(cpu / BITS + 1), 0);
            mask[cpu / BITS] |= 1 << (cpu % BITS);
        }
        self.cpu_mask = Some(mask);
        self
    }

    /// Has it stopped once it has run for so long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the time between asking it to end and killing it, which is otherwise 5 s.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Names the files and folders that it is to write, so that processes still at work on them are waited for.
    pub fn outputs(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.outputs.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Has it traced.
    pub fn trace(mut self, trace: Trace) -> Self {
        self.trace = Some(trace);
        self
    }

    /// Has what its trace has seen so far kept in this file, as JSON, in case the supervisor is killed. The file
    /// lags by up to a quarter of a second, and by more for a command that opens very many files.
    pub fn save_trace(mut self, file: impl Into<PathBuf>) -> Self {
        self.trace_file = Some(file.into());
        self
    }
}
