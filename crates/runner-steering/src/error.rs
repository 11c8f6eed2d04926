use std::io;
use std::path::{Path, PathBuf};

/// Why a run cannot be reached, or will not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no run to ask. The text says what is known of the last.
    #[error("{0}")]
    NoRun(String),
    /// The request is wrong.
    #[error("{0}")]
    Wrong(String),
    /// A file of the desk cannot be used.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
