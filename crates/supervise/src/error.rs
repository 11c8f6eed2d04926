use std::io;

/// Why a command could not be started, or the supervisor cannot go on. A command that fails is an [`Exit`](crate::Exit).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A call to the operating system failed.
    #[error("cannot {action}: {}", describe(cause))]
    Io {
        /// What was being tried.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// No program can be given such a string.
    #[error("its command, folder or environment holds a NUL character")]
    Nul,
    /// Commands cannot be supervised on this operating system.
    #[error("running commands needs Linux")]
    Unsupported,
}

impl Error {
    #[cfg(unix)]
    pub(crate) fn io<E: Into<io::Error>>(action: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Io { action: action.into(), cause: cause.into() }
    }
}

/// Without the error's number.
pub(crate) fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).into()
}
