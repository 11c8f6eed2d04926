use crate::limit::LARGEST;

/// Why streams could not be taken, forked or joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cap on a pool's size is not usable.
    #[error("{setting} is `{value}`; it must be a whole number from 1 to {LARGEST}")]
    #[non_exhaustive]
    BadLimit {
        /// Where the value came from.
        setting: &'static str,
        /// The value, as given.
        value: String,
    },
    /// The driver failed.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Driver {
        /// What was being done.
        action: &'static str,
        /// The back end's error: with cudarc, a `DriverError`.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn during<E: std::error::Error + Send + Sync + 'static>(
        action: &'static str,
    ) -> impl FnOnce(E) -> Self {
        move |source| Self::Driver { action, source: crate::printable(Box::new(source)) }
    }
}
