use std::io;

/// Why a map was refused, or ended early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command or the options are wrong.
    #[error("{0}")]
    Usage(String),
    /// A source of items cannot be read, or holds something that is no item.
    #[error("{name}: {cause}")]
    Input {
        /// The source's name.
        name: String,
        /// What is wrong, and where.
        cause: String,
    },
    /// The results cannot be written or held, or the record cannot be kept.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being tried.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The commands cannot be planned or started.
    #[error(transparent)]
    Runner(#[from] runner::Error),
    /// This is not Linux.
    #[error("`map` needs Linux")]
    Unsupported,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether the fault is in what was given, and not in carrying it out.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Usage(_) | Self::Input { .. } => true,
            Self::Runner(error) => error.is_bad_input(),
            Self::Io { .. } | Self::Unsupported => false,
        }
    }

    pub(crate) fn io(action: impl ToString) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.to_string(), cause }
    }

    pub(crate) fn input(name: &str, cause: impl ToString) -> Self {
        Self::Input { name: name.into(), cause: cause.to_string() }
    }

    /// For a temporary file, which the user can move with `TMPDIR`.
    pub(crate) fn temporary(cause: io::Error) -> Self {
        Self::Io { action: format!("use a temporary file in {}", std::env::temp_dir().display()), cause }
    }
}
