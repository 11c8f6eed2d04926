use std::io;

/// Why a pipeline could not be read or run. A command that fails is not an error: see the run's outcome.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A task's description is wrong.
    #[error("task `{task}`: {cause}")]
    Task {
        /// The task's name.
        task: String,
        /// What is wrong, and the cure.
        cause: String,
    },
    /// The pipeline as a whole, or what was asked of it, is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A file changed while a command read it, so the outputs may belong to no version of it.
    #[error(
        "`{file}` changed while `{task}` ran, so run again; a file that a command edits belongs in its `outputs`, \
         and one that does not matter in `ignore`"
    )]
    Disturbed {
        /// The name of the first such task.
        task: String,
        /// The file's path.
        file: String,
    },
    /// The stored state cannot be opened, read or written.
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    /// A call to the operating system failed.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being tried.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// The machine that was asked for cannot be had.
    #[error(transparent)]
    Machine(#[from] host::Error),
    /// No device can run a task.
    #[error(transparent)]
    Unfit(taskgraph::Error),
    /// The planner found no plan.
    #[error(transparent)]
    NoPlan(#[from] taskgraph::NoPlan),
    /// The place where commands start cannot be reached or used.
    #[error(transparent)]
    Backend(#[from] backend::Error),
}

impl From<workflow::Error> for Error {
    fn from(error: workflow::Error) -> Self {
        match error {
            workflow::Error::Task { task, cause } => Self::Task { task, cause },
            workflow::Error::Invalid(text) => Self::Invalid(text),
        }
    }
}

impl From<rerun::Error> for Error {
    fn from(error: rerun::Error) -> Self {
        match error {
            rerun::Error::Workflow(error) => error.into(),
            rerun::Error::Overrides(error) => error.into(),
            rerun::Error::Ledger(error) => error.into(),
            rerun::Error::Task { task, cause } => Self::Task { task, cause },
            rerun::Error::Invalid(text) => Self::Invalid(text),
        }
    }
}

impl From<pipeline::Error> for Error {
    fn from(error: pipeline::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl Error {
    /// Whether what was asked is wrong or cannot be had, as against having been tried and failed.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Ledger(ledger::Error::Write { .. }) | Self::NoPlan(_) | Self::Disturbed { .. })
    }

    /// Whether another process holds the folder.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Ledger(ledger::Error::Busy { .. }))
    }

    pub(crate) fn task(task: &str, cause: impl Into<String>) -> Self {
        Self::Task { task: task.into(), cause: cause.into() }
    }

    pub(crate) fn io(action: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.into(), cause }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
