use std::path::PathBuf;

use crate::{CpuSet, Launcher};

/// Why a machine, or a part of one, could not be read or described.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// Text is not a list of CPUs.
    #[error("`{text}` is not a CPU list such as `0-3,8`: {reason}")]
    CpuList { text: String, reason: String },
    /// Text is not a PCI address.
    #[error("`{0}` is not a PCI address such as `0000:34:00.0`")]
    PciAddress(String),
    /// Text names no [`Split`](crate::Split).
    #[error("cannot split CPUs by `{0}`; choose from none, numa, kind")]
    Split(String),
    /// A file could not be read.
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    /// An XML document is broken, or does not describe a machine.
    #[error("{origin}, line {line}: {reason}")]
    Xml { origin: String, line: usize, reason: String },
    /// A description fits no machine.
    #[error("impossible machine: {0}")]
    Impossible(String),
    /// CPUs were asked for that the machine lacks, or that the process may not use.
    #[error("cannot use CPUs {refused}; the allowed CPUs are {allowed}")]
    NotAllowed { refused: CpuSet, allowed: CpuSet },
    /// A launcher's variable has a value that makes no sense.
    #[error("{variable} is `{value}`, but it must be {expected}")]
    Rank { variable: &'static str, value: String, expected: String },
    /// The hwloc library failed.
    #[error("hwloc cannot describe this machine: {0}")]
    Hwloc(String),
    /// A launcher's job cannot be told from others.
    #[error("cannot tell this job from others: {launcher} did not set {missing}")]
    Job { launcher: Launcher, missing: &'static str },
}
