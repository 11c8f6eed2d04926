/// Why a run cannot begin or go on. A command that fails is no error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The pipeline is wrong.
    #[error(transparent)]
    Workflow(#[from] workflow::Error),
    /// A value that was given in place of the file's is wrong.
    #[error(transparent)]
    Overrides(#[from] pipeline::Error),
    /// The stored state cannot be opened, read or written.
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    /// A task's description is wrong, or it cannot run.
    #[error("task `{task}`: {cause}")]
    Task {
        /// The task's name.
        task: String,
        /// What is wrong, and the cure.
        cause: String,
    },
    /// What was asked is wrong, or a file cannot be moved.
    #[error("{0}")]
    Invalid(String),
}

impl From<outputs::Error> for Error {
    fn from(error: outputs::Error) -> Self {
        match error {
            outputs::Error::Ledger(error) => Self::Ledger(error),
            outputs::Error::Invalid(text) => Self::Invalid(text),
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
