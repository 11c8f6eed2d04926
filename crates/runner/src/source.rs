//! Where the engine's tasks come from, and where their results go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use backend::{Command, Ended, Streams};
use taskgraph::{Placement, TaskIndex};

use crate::error::Result;
use crate::events::{Attempt, Event};
use crate::model::{Lesson, Model, Outline, TaskInfo};
use rerun::Reason;

/// A source of work. It knows its tasks, their files and their records. The engine knows when and where
/// they start, stops them, and decides whether a failed one is tried again.
///
/// Tasks may be added at any time. The index of a task that is over may serve a new one from the next
/// [`Source::advance`] on, so a source needs no more memory than its open tasks do. To start tasks in an
/// order or at a pace of its own, a source keeps them [waiting](Stage::Waiting) until their turn.
pub trait Source {
    /// What the engine must know of a task.
    fn task(&self, task: TaskIndex) -> TaskInfo<'_>;

    /// Why a task runs.
    fn reason(&self, _task: TaskIndex) -> Option<&Reason> {
        None
    }

    /// Where a task stands.
    fn stage(&self, task: TaskIndex) -> Stage;

    /// The tasks that are waiting, due or running. Of two that a plan finds alike, the earlier starts first.
    fn open_tasks(&self) -> Vec<TaskIndex>;

    /// The new tasks, and those whose stage has changed other than by their own attempts, since the last call.
    fn take_changed(&mut self) -> Vec<TaskIndex>;

    /// What a plan must know of `tasks` besides their [`TaskInfo`].
    fn outline(&mut self, tasks: &[TaskIndex], model: &Model) -> Outline;

    /// Begins each round: does what the user has asked meanwhile. Gives the running tasks that are to be cancelled.
    ///
    /// # Errors
    /// As for [`Source::advance`].
    fn steer(&mut self, _model: &Model, _round: Round) -> Result<Vec<TaskIndex>> {
        Ok(Vec::new())
    }

    /// Whether the run goes on after this task has failed, whatever its policy.
    fn may_fail(&self, _task: TaskIndex) -> bool {
        false
    }

    /// Follows [`Source::steer`]: takes in new tasks, and finds which are due.
    ///
    /// # Errors
    /// An error from this or any other method ends the run, once the running commands have ended.
    fn advance(&mut self, round: Round) -> Result<()>;

    /// What the source is waiting for.
    fn outlook(&self) -> Outlook;

    /// Makes a due task ready for an attempt, and running. [`Source::end`] follows unless this fails.
    ///
    /// # Errors
    /// The attempt cannot be recorded.
    fn begin(&mut self, task: TaskIndex, start: Start<'_>) -> Result<Prepared>;

    /// The absolute paths of the folders that hold the inputs of an attempt that has just begun on another machine.
    fn input_folders(&self, _task: TaskIndex) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Looks at what a command has done that the engine did not stop, whatever its exit.
    fn examine(&mut self, _ended: &Ended) -> Finding {
        Finding::Nothing
    }

    /// Takes the end of an attempt. The task is open again if the attempt has not run, or its failure is
    /// [retried](crate::Failure::retried). After a success, this gives what its time is to be learned under.
    fn end(&mut self, ended: &Ended, attempt: &Attempt) -> Option<Workload>;

    /// Stores what later runs should know.
    fn remember(&mut self, lesson: Lesson);

    /// Passes on warnings and output. It is called after each [`Source::end`], and before each wait.
    fn report(&mut self, observer: &mut dyn FnMut(Event<'_>));

    /// Takes a warning of which there may be many, under a topic such as "missing inputs".
    fn warn(&mut self, topic: &'static str, text: String);

    /// Writes its records before the engine waits.
    ///
    /// # Errors
    /// They cannot be written.
    fn flush(&mut self) -> Result<()>;

    /// Hears where the plan has a task that starts or is given up, and the seconds that it expects it to take.
    fn note_plan(&mut self, _task: TaskIndex, _planned: Placement, _predicted: f64) {}

    /// Itself, if its attempts may outlive the run in a batch system.
    fn as_batch(&mut self) -> Option<&mut dyn BatchSource> {
        None
    }
}

/// A source whose attempts a later run can take up.
pub trait BatchSource {
    /// What a later run must know to see an attempt to its end. The attempt has just begun on this kind of device.
    fn receipt(&mut self, task: TaskIndex, kind: &str) -> String;

    /// In place of [`Source::begin`], makes a due task running with an attempt that an earlier run began.
    fn adopt(&mut self, task: TaskIndex, receipt: &str, start: Start<'_>) -> Adopted;
}

/// Where a task stands, as far as the engine cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It may be due later, so it is planned.
    Waiting,
    /// It starts when there is room.
    Due,
    /// Between [`Source::begin`] and [`Source::end`].
    Running,
    /// It has turned out not to need a run, so the plan kept room in vain.
    Skipped,
    /// It needed a run, and will not get one.
    Abandoned,
    /// It has ended in any other way.
    Over,
}

/// How the engine stands when a round begins.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// Whether no more tasks will start, so that none need be found.
    pub is_halted: bool,
    /// Whether due tasks are waiting for room, so that finding more is not urgent.
    pub has_due: bool,
}

/// What a source is waiting for. The default is nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    /// Whether tasks may become due though nothing runs. Unless it is halted, the run waits for them.
    pub has_more: bool,
    /// Whether it is still recording attempts that have ended. Even a halted run waits for that.
    pub is_recording: bool,
    /// The longest that the next round may be put off. It never is by more than 50 ms.
    pub patience: Option<Duration>,
    /// Whether nothing is to start for now.
    pub is_paused: bool,
    /// Whether the source wants the run to end.
    pub halt: Option<Halt>,
}

/// How a run ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Halt {
    /// No more tasks start.
    Soon,
    /// Also, the running ones are asked to end, and killed after the grace time.
    Now,
}

/// What the engine has chosen for an attempt.
#[derive(Clone, Copy, Debug)]
pub struct Start<'a> {
    /// Counts from 1.
    pub attempt: u32,
    /// The kind of device.
    pub kind: &'a str,
    /// Its CPU cores; at least 1.
    pub cores: u32,
}

/// What an attempt is to do.
#[derive(Debug)]
pub enum Prepared {
    /// Run this.
    Command(Box<Launch>),
    /// Succeed at once: the task only gathers others.
    Nothing,
    /// Fail at once, for this reason.
    Refused(String),
}

/// A command with nothing left to fill in, and the files for what it prints.
#[derive(Debug)]
pub struct Launch {
    /// With its prefix and its shell, unless that is `/bin/sh`.
    pub command: Command,
    /// As the user wrote it, filled in.
    pub written: Command,
    /// Whether `written` may run without a shell if it has no shell syntax.
    pub may_skip_shell: bool,
    /// The absolute path of the folder to run in.
    pub cwd: PathBuf,
    /// Variables to set, over the engine's own.
    pub env: Vec<(String, String)>,
    /// The file for its standard output and error. The first attempt empties it, and later ones add to it.
    pub log: PathBuf,
    /// Where in `log` the attempt begins, if a failure's message should point there.
    pub log_offset: Option<u64>,
    /// In place of `log`, and only on this machine. They are closed as soon as the command has them.
    pub streams: Option<Streams>,
    /// The absolute paths of its outputs. Processes that are still at work on them are waited for.
    pub outputs: Vec<PathBuf>,
    /// The folders under which to report what it reads and writes. With none, it is not traced.
    pub trace: Vec<PathBuf>,
    /// Where to keep what it has read so far, in case its end is never reported.
    pub trace_file: Option<PathBuf>,
    /// The size of its input files.
    pub input_bytes: u64,
}

impl Launch {
    /// Its log and where in that it begins, unless it prints elsewhere.
    pub(crate) fn own_log(&self) -> Option<(&Path, u64)> {
        Some((&self.log, self.log_offset?))
    }

    /// The command as it would be typed into a shell.
    pub(crate) fn shown(&self) -> String {
        match &self.written {
            Command::Shell(line) => line.trim_end().into(),
            Command::Args(args) => Vec::from_iter(args.iter().map(|arg| shell::quote(arg))).join(" "),
        }
    }
}

/// What a source has against the end of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Its exit status decides.
    Nothing,
    /// It exited with 0, but this output does not exist.
    OutputMissing(String),
    /// Its end says nothing, since it read a file that was yet to be made. It counts as not run.
    Void,
}

/// An attempt that an earlier run began.
#[derive(Debug)]
pub struct Adopted {
    /// The kind of device that it is on.
    pub kind: String,
    /// What it is taken to run.
    pub launch: Option<Box<Launch>>,
    /// Whether its result would still be right. If not, it is stopped, and the task starts afresh.
    pub is_current: bool,
}

/// What a successful attempt had to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// A hash of its command. When that changes, the task's earlier times are forgotten.
    pub command: u32,
    /// The size of its input files.
    pub input_bytes: u64,
    /// The size of its output files.
    pub output_bytes: u64,
}
