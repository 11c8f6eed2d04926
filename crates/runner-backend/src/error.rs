use std::io;

/// Why a backend cannot go on. A command that fails is no error, but an [`Exit`](crate::Exit).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A call to the operating system failed.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being tried.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// A cluster cannot be reached or used. The text has the cause and the cure.
    #[error("{0}")]
    Cluster(String),
    /// Commands cannot be supervised.
    #[error(transparent)]
    Supervise(#[from] supervise::Error),
    /// Commands cannot be started on this operating system.
    #[error("running commands needs Linux")]
    Unsupported,
}

impl Error {
    /// For `map_err`: the failure of `action`, which reads on from "cannot".
    pub fn io(action: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.into(), cause }
    }

    /// For `map_err`: the failure to do `verb` to a file.
    pub fn file(verb: &str, path: &std::path::Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: format!("{verb} {}", path.display()), cause }
    }
}
