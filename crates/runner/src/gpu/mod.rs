//! What a pipeline says of GPUs, and what its runs have stored of them.

mod planning;
mod stored;

pub(crate) use self::planning::{Cards, want};
pub(crate) use self::stored::Gate;
pub use self::stored::{GpuHistory, StoredProfiles};

/// Times in company are learned as if on a device of this kind, apart from those alone.
pub(crate) const SHARED_GPU: &str = "gpu shared";
