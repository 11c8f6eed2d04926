//! The outcome of selecting, with its reasons.

use std::fmt;

use crate::{Capability, Notice};

/// How a device was chosen, or why it was not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Chosen: it is in the explicit list.
    Listed,
    /// Chosen: it has this score, and its backend the highest sum.
    Scored(i64),
    /// Chosen: it is a GPU of the backend that has the most.
    Gpu,
    /// Chosen: no GPU is eligible.
    Fallback,
    /// It is not in the explicit list.
    NotListed,
    /// It lacks these required capabilities.
    Lacks(Vec<Capability>),
    /// It has this negative score.
    Excluded(i64),
    /// It is not a GPU, and one is eligible.
    NotGpu,
    /// It is eligible, but this other backend won.
    OtherBackend(String),
    /// It went to another process on the host.
    OtherProcess,
    /// It only imitates a GPU, and was not asked for.
    Software,
}

impl Verdict {
    /// Whether the device is this process's to use.
    pub fn is_chosen(&self) -> bool {
        matches!(self, Self::Listed | Self::Scored(_) | Self::Gpu | Self::Fallback)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listed => write!(f, "chosen from the list"),
            Self::Scored(score) => write!(f, "chosen with a score of {score}"),
            Self::Gpu => write!(f, "chosen automatically, as a GPU"),
            Self::Fallback => write!(f, "chosen automatically, as no GPU is eligible"),
            Self::NotListed => write!(f, "not in the list"),
            Self::Lacks(capabilities) => write!(f, "lacks {}", Capability::list(capabilities)),
            Self::Excluded(score) => write!(f, "excluded by a score of {score}"),
            Self::NotGpu => write!(f, "not a GPU, and there are GPUs"),
            Self::Software => write!(f, "is a software adapter, which is used only on request"),
            Self::OtherBackend(winner) => write!(f, "passed over for the devices of backend {winner}"),
            Self::OtherProcess => write!(f, "in another process's share"),
        }
    }
}

/// The devices that a process gets: at least one, all of one backend unless [any will do](crate::Selector::any_backend).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    chosen: Vec<usize>,
    verdicts: Vec<Verdict>,
    notices: Vec<Notice>,
}

impl Selection {
    pub(crate) fn new(chosen: Vec<usize>, verdicts: Vec<Verdict>) -> Self {
        Self { chosen, verdicts, notices: Vec::new() }
    }

    /// The positions of the chosen devices, in the order of the explicit list if there was one.
    pub fn chosen(&self) -> &[usize] {
        &self.chosen
    }

    /// A verdict for each device that was offered.
    pub fn verdicts(&self) -> &[Verdict] {
        &self.verdicts
    }

    /// Warnings and advice for the user.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Keeps the share of process `rank`, which is below `processes`.
    pub(crate) fn share(mut self, rank: usize, processes: usize) -> Self {
        let devices = self.chosen.len();
        let (each, extra) = (devices / processes, devices % processes);
        let (first, count) = match each {
            0 => (rank % devices, 1),
            _ => (rank * each + rank.min(extra), each + usize::from(rank < extra)),
        };
        if devices < processes {
            self.notices.push(Notice::SharedDevices { devices, processes });
        }
        if devices > 1 && processes > 1 {
            self.notices.push(Notice::OneProcessIsEnough { devices });
        }
        let own = self.chosen.drain(first..first + count).collect();
        for other in std::mem::replace(&mut self.chosen, own) {
            self.verdicts[other] = Verdict::OtherProcess;
        }
        self
    }
}
