//! The ways that building an executor or running a graph can fail.

use std::fmt;

use pool::{BoxError, Cause};
use taskgraph::TaskId;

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

    /// A [`Shared`](crate::Shared) buffer is in use elsewhere, and one of its users needs it alone. No task has started.
    InUse,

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

    pub(crate) fn of_fetch(error: offload::NotFetched) -> Self {
        Self::Graph(error.to_string())
    }

    pub(crate) fn of_pool(error: pool::Error) -> Self {
        match error {
            pool::Error::Failed(pool::Failure { stage, name, cause, .. }) => {
                Self::Failed(vec![Failure { task: TaskId::new(stage), name, cause }])
            }
            pool::Error::Cancelled => Self::Cancelled,
            pool::Error::Stream(problem) => Self::Graph(problem),
            pool::Error::Setup(problem) => Self::Setup(problem),
        }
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
            Self::InUse => f.write_str("a shared buffer is in use elsewhere, and whoever writes it or uses it on a GPU needs it alone"),
            Self::Setup(problem) => write!(f, "cannot set up the executor: {problem}"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Failed(failures) => Some(failures.first()?),
            Self::Setup(problem) => Some(&**problem),
            Self::Cancelled | Self::Graph(_) | Self::InUse => None,
        }
    }
}

/// One task's error or panic.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The task, or the stage of a stream.
    pub task: TaskId,
    /// Its name, or else its index and where it was added.
    pub name: String,
    /// What went wrong.
    pub cause: Cause,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task `{}` {}", self.name, self.cause)
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.error()
    }
}
