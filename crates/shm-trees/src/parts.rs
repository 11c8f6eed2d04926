//! How a slice is divided among the ranks.

use std::ops::Range;

use smallvec::SmallVec;

/// A part of a slice for each rank, one after another, in bytes.
#[derive(Debug)]
pub(crate) struct Parts {
    /// Where each part ends. Equal parts need no list.
    ends: SmallVec<[usize; 8]>,
    pub(crate) longest: usize,
    /// Ranks compare this to learn that they divide alike.
    pub(crate) digest: u64,
}

impl Parts {
    #[inline]
    pub(crate) fn even(bytes: usize) -> Self {
        Self { ends: SmallVec::new(), longest: bytes, digest: 0 }
    }

    /// Parts of so many elements, of `element` bytes each. `None` if no slice can be that long.
    #[inline(always)]
    pub(crate) fn uneven(counts: &[usize], element: usize) -> Option<Self> {
        let mut parts = Self { ends: SmallVec::with_capacity(counts.len()), longest: 0, digest: 0 };
        let mut end = 0_usize;
        for &count in counts {
            let bytes = count.checked_mul(element)?;
            end = end.checked_add(bytes)?;
            parts.ends.push(end);
            parts.longest = parts.longest.max(bytes);
            parts.digest = mix(parts.digest ^ count as u64);
        }
        Some(parts)
    }

    #[inline]
    pub(crate) fn of(&self, rank: usize) -> Range<usize> {
        match rank {
            _ if self.ends.is_empty() => rank * self.longest..(rank + 1) * self.longest,
            0 => 0..self.ends[0],
            _ => self.ends[rank - 1]..self.ends[rank],
        }
    }

    /// What one round moves of a rank's part. `round` counts from the start of every part.
    #[inline]
    pub(crate) fn piece(&self, rank: usize, round: &Range<usize>) -> Range<usize> {
        let part = self.of(rank);
        let piece = within(round, part.len());
        part.start + piece.start..part.start + piece.end
    }
}

/// The part of `round` that lies in `0..len`.
#[inline]
pub(crate) fn within(round: &Range<usize>, len: usize) -> Range<usize> {
    round.start.min(len)..round.end.min(len)
}

/// A one-to-one scrambling, so lists that differ in one count never have the same digest.
#[inline]
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 32).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (word ^ word >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}
