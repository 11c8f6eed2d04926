use topo::{CpuSet, PciAddress};

/// Why CPUs could not be chosen or bound.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// Some of the CPUs are outside the process's mask, or the kernel left them out.
    #[error("cannot bind to CPUs {requested}; the allowed CPUs are {allowed}")]
    NotAllowed { requested: CpuSet, allowed: CpuSet },
    /// The set is empty.
    #[error("cannot bind to no CPUs at all; the allowed CPUs are {allowed}")]
    Empty { allowed: CpuSet },
    /// A list has fewer CPUs than there are workers.
    #[error("{workers} workers need a CPU each, but the list has only {cpus}")]
    TooFewCpus { workers: usize, cpus: usize },
    /// A policy names a GPU that the machine lacks.
    #[error("the machine has no GPU at {0}")]
    UnknownGpu(PciAddress),
    /// Text names no [`Policy`](crate::Policy).
    #[error(
        "unknown policy `{0}`; choose from compact, spread, cores, fastest, fastest-only, gpu:PCI_ADDRESS"
    )]
    UnknownPolicy(String),
    /// The thread has already ended.
    #[error("the thread has ended, so it has no binding")]
    ThreadEnded,
    /// The system refused a call for another reason.
    #[error("cannot {action}")]
    Os { action: &'static str, source: std::io::Error },
    /// This operating system has no such call.
    #[error("binding to CPUs and memory needs Linux")]
    Unsupported,
}
