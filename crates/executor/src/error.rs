//! The ways that building an executor or running a graph can fail.

use std::any::Any;
use std::fmt;

use taskgraph::TaskId;

/// Any error that a task may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an executor could not be built, or a run did not finish.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Tasks returned errors or panicked. There is at least one, and they are in the order added.
    /// The first is the [`source`](std::error::Error::source).
    Failed(Vec<Failure>),

    /// The run was cancelled before it ended. Any of its tasks may have run, or all.
    Cancelled,

    /// The graph cannot run, here or at all. No task has started.
    Graph(String),

    /// The executor's settings do not fit this machine, or the system refused them.
    Setup(BoxError),
}

impl Error {
    pub(crate) fn about(task: &str, problem: impl fmt::Display) -> Self {
        Self::Graph(format!("task `{task}` {problem}"))
    }

    pub(crate) fn setup(problem: impl Into<BoxError>) -> Self {
        Self::Setup(problem.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(failures) => {
                f.write_str(&failures.iter().map(Failure::to_string).collect::<Vec<_>>().join("; "))
            }
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::Graph(problem) => f.write_str(problem),
            Self::Setup(problem) => write!(f, "cannot set up the executor: {problem}"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Failed(failures) => Some(failures.first()?),
            Self::Setup(problem) => Some(&**problem),
            Self::Cancelled | Self::Graph(_) => None,
        }
    }
}

/// One task's error or panic.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The task.
    pub task: TaskId,
    /// Its name, or else its index and where it was added.
    pub name: String,
    /// What went wrong.
    pub cause: Cause,
}

/// How a task failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Cause {
    /// It returned this error.
    Error(BoxError),
    /// It panicked with this message.
    Panic(String),
}

impl Cause {
    pub(crate) fn of_panic(payload: Box<dyn Any + Send>) -> Self {
        if let Some(message) = payload.downcast_ref::<&str>() {
            return Self::Panic((*message).to_owned());
        }
        Self::Panic(payload.downcast::<String>().map_or_else(
            |other| {
                // Its destructor may panic too, and a worker must not unwind.
                let dropped = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(other)));
                std::mem::forget(dropped);
                "a value that is not text".to_owned()
            },
            |message| *message,
        ))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Error(error) => write!(f, "task `{}` failed: {error}", self.name),
            Cause::Panic(message) => write!(f, "task `{}` panicked: {message}", self.name),
        }
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.cause {
            Cause::Error(error) => Some(&**error),
            Cause::Panic(_) => None,
        }
    }
}
