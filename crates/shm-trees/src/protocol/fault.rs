//! The first thing that went wrong, kept where every rank finds it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Signature;
use super::layout::Memory;
use crate::Error;

/// The group has a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Broken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Died { rank: usize },
    Left { rank: usize },
    Aborted { rank: usize },
    Timeout { rank: usize, millis: u64 },
    Absent { rank: usize, millis: u64 },
    NoSpace { bytes: u64 },
    Mismatch { ranks: [usize; 2], calls: [Signature; 2] },
    Deadlock { ranks: [usize; 2], calls: [Signature; 2] },
    OtherBuffer { ranks: [usize; 2] },
    OtherCounts { ranks: [usize; 2] },
    Duplicate { rank: usize },
    OtherSize { rank: usize, size: usize },
}

impl Fault {
    /// What the others are told when `rank` meets `error`.
    pub(crate) fn caused_by(error: &Error, rank: usize) -> Self {
        match *error {
            Error::NoSpace { bytes, .. } => Self::NoSpace { bytes },
            _ => Self::Aborted { rank },
        }
    }

    /// Records the fault unless there already is one, and wakes every sleeper.
    ///
    /// Details that do not fit the fault word go in the status of `reporter`. `Duplicate` and
    /// `OtherSize` have none, so a caller that is no member can raise them.
    #[cold]
    pub(crate) fn raise(self, memory: &impl Memory, reporter: usize) -> Broken {
        let word = &memory.common().health.fault;
        if word.load(Relaxed) != 0 {
            return Broken;
        }
        let (kind, [a, b], evidence) = match self {
            Self::Died { rank } => (1, [rank, 0], None),
            Self::Left { rank } => (2, [rank, 0], None),
            Self::Aborted { rank } => (3, [rank, 0], None),
            Self::Timeout { rank, millis } => (4, [rank, 0], Some([millis, 0])),
            Self::Absent { rank, millis } => (5, [rank, 0], Some([millis, 0])),
            Self::NoSpace { bytes } => (6, [0, 0], Some([bytes, 0])),
            Self::Mismatch { ranks, calls } => (7, ranks, Some(calls.map(|call| call.0))),
            Self::OtherBuffer { ranks } => (8, ranks, None),
            Self::Duplicate { rank } => (9, [rank, 0], None),
            Self::OtherSize { rank, size } => (10, [rank, size], None),
            Self::Deadlock { ranks, calls } => (11, ranks, Some(calls.map(|call| call.0))),
            Self::OtherCounts { ranks } => (12, ranks, None),
        };
        for (index, value) in evidence.into_iter().flatten().enumerate() {
            memory.control(reporter).status.evidence[index].store(value, Relaxed);
        }
        let packed = [kind, a, b, reporter].into_iter().fold(0, |word, field| word << 16 | field as u64);
        let _ = word.compare_exchange(0, packed, Release, Relaxed);
        for rank in 0..memory.size() {
            memory.control(rank).wakeups.notify();
            memory.control(rank).mail_wakeups.notify();
        }
        Broken
    }

    pub(crate) fn of(memory: &impl Memory) -> Option<Self> {
        let word = memory.common().health.fault.load(Acquire);
        let [kind, rank, b, reporter] = [48, 32, 16, 0].map(|shift| usize::from((word >> shift) as u16));
        let evidence = |index: usize| memory.control(reporter).status.evidence[index].load(Relaxed);
        let calls = || [0, 1].map(|index| Signature(evidence(index)));
        Some(match kind {
            0 => return None,
            1 => Self::Died { rank },
            2 => Self::Left { rank },
            4 => Self::Timeout { rank, millis: evidence(0) },
            5 => Self::Absent { rank, millis: evidence(0) },
            6 => Self::NoSpace { bytes: evidence(0) },
            7 => Self::Mismatch { ranks: [rank, b], calls: calls() },
            8 => Self::OtherBuffer { ranks: [rank, b] },
            9 => Self::Duplicate { rank },
            10 => Self::OtherSize { rank, size: b },
            11 => Self::Deadlock { ranks: [rank, b], calls: calls() },
            12 => Self::OtherCounts { ranks: [rank, b] },
            _ => Self::Aborted { rank },
        })
    }
}
