//! A call's arguments in one word, so that every message says exactly which call it belongs to.

use std::fmt;

use crate::{Element, Op, element, op};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Barrier = 1,
    Broadcast,
    Reduce,
    Allreduce,
    Allgather,
    SharedBuffer,
    BroadcastShared,
    ReduceShared,
    AllreduceShared,
    AllgatherShared,
    Gather,
    Scatter,
    AllgatherUneven,
    ReduceScatter,
    Alltoall,
    AlltoallUneven,
    Split,
    StartAllreduce,
    Wait,
    Send,
    Receive,
}

/// How each kind is described. Zero is an unknown call.
const KINDS: [&str; Kind::Receive as usize + 1] = [
    "something else",
    "barrier",
    "broadcast of {len} {type} with root {rank}",
    "reduce of {len} {type} by {op} with root {rank}",
    "allreduce of {len} {type} by {op}",
    "allgather of {len} {type}",
    "shared_buffer of {len} {type}",
    "broadcast_shared of {len} {type} with root {rank}",
    "reduce_shared of {len} {type} by {op} with root {rank}",
    "allreduce_shared of {len} {type} by {op}",
    "allgather_shared of {len} {type}",
    "gather of up to {len} {type} a rank with root {rank}",
    "scatter of up to {len} {type} a rank with root {rank}",
    "allgather_uneven of up to {len} {type} a rank",
    "reduce_scatter of up to {len} {type} a rank by {op}",
    "alltoall of {len} {type} a rank",
    "alltoall_uneven of {type}",
    "split",
    "start_allreduce of {len} {type} by {op}",
    "wait for an allreduce",
    "send of {len} {type} to rank {rank}",
    "receive of {len} {type} from rank {rank}",
];

/// From the low end: kind and operation (7 bits), element (4), root or peer (10), length (43).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature(pub(crate) u64);

/// The first field is the kind times this, plus the operation.
const OPS: usize = op::NAMES.len();
const ELEMENT: u32 = 7;
const ROOT: u32 = 11;
const LEN: u32 = 21;

const _: () = assert!(KINDS.len() * OPS <= 1 << ELEMENT);

impl Signature {
    pub(crate) const BARRIER: Self = Self::bare(Kind::Barrier);
    /// About 8.8 trillion elements.
    pub(crate) const MAX_LEN: u64 = u64::MAX >> LEN;

    /// That of a call without elements.
    #[inline]
    pub(crate) const fn bare(kind: Kind) -> Self {
        Self(kind as u64 * OPS as u64)
    }

    #[inline]
    pub(crate) fn new<T: Element>(kind: Kind, len: usize) -> Self {
        Self(Self::bare(kind).0 | u64::from(T::CODE) << ELEMENT | (len as u64) << LEN)
    }

    #[inline]
    pub(crate) fn op<T: Element, O: Op<T>>(self) -> Self {
        Self(self.0 + u64::from(O::CODE))
    }

    #[inline]
    pub(crate) fn root(self, root: usize) -> Self {
        Self(self.0 | (root as u64) << ROOT)
    }

    pub(crate) fn len(self) -> u64 {
        self.0 >> LEN
    }

    fn field(self, from: u32, to: u32) -> usize {
        (self.0 >> from & ((1 << (to - from)) - 1)) as usize
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind_and_op = self.field(0, ELEMENT);
        let text = KINDS[kind_and_op / OPS]
            .replace("{len}", &self.len().to_string())
            .replace("{type}", element::NAMES[self.field(ELEMENT, ROOT)])
            .replace("{op}", op::NAMES[kind_and_op % OPS])
            .replace("{rank}", &self.field(ROOT, LEN).to_string());
        f.write_str(&text)
    }
}
