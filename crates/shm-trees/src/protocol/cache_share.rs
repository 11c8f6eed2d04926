//! What a call does differently once its buffers no longer fit the last-level cache.

use super::layout::MODEL;

/// Below this, the system calls of one offer cost more than the copy that they save.
const SHORTEST_OFFER: usize = if MODEL { 200 } else { 256 << 10 };

/// The bytes of the last-level cache that one rank can count on. All ranks of a group have the same figure,
/// so they choose alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CacheShare(pub(crate) usize);

impl CacheShare {
    /// It also stands for an unknown cache. A larger one is slow, or shared with other virtual machines.
    pub(crate) const LARGEST: Self = Self(if MODEL { 0 } else { 16 << 20 });

    /// Whether the kernel should copy parts of `part` bytes, in a call with `buffers` bytes of input and output.
    #[inline]
    pub(crate) fn favours_one_copy(self, part: usize, buffers: usize) -> bool {
        part >= SHORTEST_OFFER && buffers >= self.0
    }

    /// Whether such buffers would push a whole ring out of the cache between laps.
    #[inline]
    pub(crate) fn favours_short_ring(self, buffers: usize) -> bool {
        buffers >= self.0 / 2
    }
}
