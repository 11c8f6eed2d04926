/// Why a pipeline cannot be fanned out.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A task's description is wrong.
    #[error("task `{task}`: {cause}")]
    Task {
        /// The task's name.
        task: String,
        /// What is wrong, and the cure.
        cause: String,
    },
    /// The pipeline as a whole is wrong.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn task(task: &str, cause: impl Into<String>) -> Self {
        Self::Task { task: task.into(), cause: cause.into() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
