//! What the suite asks its ranks to measure, and what they answer.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Pingpong,
    Exchange,
    Gatherv,
    Scatterv,
    Allgatherv,
    ReduceScatter,
    Alltoall,
    Alltoallv,
    Iallreduce,
}

impl Collective {
    /// All that have a size.
    pub const SIZED: [Self; 12] = [
        Self::Bcast,
        Self::Reduce,
        Self::Allreduce,
        Self::Pingpong,
        Self::Exchange,
        Self::Gatherv,
        Self::Scatterv,
        Self::Allgatherv,
        Self::ReduceScatter,
        Self::Alltoall,
        Self::Alltoallv,
        Self::Iallreduce,
    ];

    pub fn name(self) -> String {
        match self {
            Self::ReduceScatter => "reduce-scatter".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub collective: Collective,
    pub bytes: usize,
    /// The root moves on with every call, so that no call can overlap the next.
    pub rotate: bool,
}

impl Case {
    pub fn new(prefix: &str, collective: Collective, bytes: usize) -> Self {
        let mut name = format!("{prefix}{}", collective.name());
        if collective != Collective::Barrier {
            name += &format!("/{bytes}");
        }
        Self { name, collective, bytes, rotate: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub cases: Vec<Case>,
    /// The sides of the plates for the heat equation, whose times follow those of the cases.
    pub plates: Vec<usize>,
    /// How many random calls both then make, to compare their results.
    pub random_calls: usize,
    /// Rank r is bound to CPU r of these, wrapping round.
    pub cpus: Vec<u32>,
    /// The MPI to compare with. Without one, shared buffers are compared with ordinary slices.
    pub shim: Option<PathBuf>,
    pub rounds: usize,
    pub batch_seconds: f64,
}

/// Microseconds per call in each round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Times {
    pub ours: Vec<f64>,
    pub theirs: Vec<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// One for each case.
    pub times: Vec<Times>,
    /// The size of the group's segment, as mapped after the last case.
    pub segment_bytes: u64,
}
