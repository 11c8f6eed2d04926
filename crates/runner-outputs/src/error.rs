/// Why outputs could not be put in order.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The stored state cannot be written.
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    /// A target is unknown, or a file cannot be moved or deleted.
    #[error("{0}")]
    Invalid(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
