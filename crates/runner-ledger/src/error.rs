use std::io;
use std::path::{Path, PathBuf};

/// Why stored state could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another run holds the folder.
    #[error("another run{} is using {}; wait for it or stop it",
        pid.map(|pid| format!(" (process {pid})")).unwrap_or_default(), folder.display())]
    Busy {
        /// The state folder.
        folder: PathBuf,
        /// The other run's process id, if it could be read.
        pid: Option<u32>,
    },
    /// The file system does not take the lock that keeps other runs out.
    #[error("cannot lock {}: {cause}; if no other run uses this folder, give --no-lock", path.display())]
    NoLocks {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// A later release wrote the file.
    #[error("{} has version {version}, and this hetsched reads up to {known}; upgrade it", path.display())]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u64,
        /// The latest that can be read.
        known: u64,
    },
    /// A file or folder cannot be found or read.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being tried.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// The stored state cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn state(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write { path: path.into(), cause }
    }

    pub(crate) fn newer(path: &Path, version: u64, known: u64) -> Self {
        Self::Newer { path: path.into(), version, known }
    }

    pub(crate) fn file(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: format!("{verb} {}", path.display()), cause }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
