//! A set of ready tasks that yields the most critical first and never allocates.

use smallvec::{SmallVec, smallvec};

use super::Position;

/// A small set lies in one cache line with its queue's lock.
const INLINE_WORDS: usize = 3;
/// Unused words that keep larger sets, which are allocated one after another, out of each other's cache lines.
const PADDING_WORDS: usize = 16;

/// Positions in a schedule, as a bitmap and a summary of its non-zero words.
#[derive(Debug)]
pub struct ReadySet {
    /// The bitmap, and from `summary` on the summary.
    words: SmallVec<[u64; INLINE_WORDS]>,
    summary: u32,
    len: u32,
    first: Position,
}

impl ReadySet {
    pub fn new(positions: usize) -> Self {
        let summary = positions.div_ceil(64);
        let used = summary + summary.div_ceil(64);
        let words = smallvec![0; if used <= INLINE_WORDS { used } else { used + PADDING_WORDS }];
        Self { words, summary: summary as u32, len: 0, first: Position::NONE }
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// The least member, or `Position::NONE`.
    #[inline]
    pub fn first(&self) -> Position {
        self.first
    }

    #[inline]
    pub fn insert(&mut self, position: Position) {
        let word = position.0 as usize / 64;
        let (words, summary) = self.words.split_at_mut(self.summary as usize);
        words[word] |= 1 << (position.0 % 64);
        summary[word / 64] |= 1 << (word % 64);
        self.len += 1;
        self.first = self.first.min(position);
    }

    /// Removes a member.
    #[inline]
    pub fn remove(&mut self, position: Position) {
        let word = position.0 as usize / 64;
        let (words, summary) = self.words.split_at_mut(self.summary as usize);
        words[word] &= !(1 << (position.0 % 64));
        if words[word] == 0 {
            summary[word / 64] &= !(1 << (word % 64));
        }
        self.len -= 1;
        if self.len == 0 {
            self.first = Position::NONE;
        } else if position == self.first {
            self.first = self.after(position).unwrap_or(Position::NONE);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Position> {
        self.first.some().inspect(|&first| self.remove(first))
    }

    pub fn clear(&mut self) {
        while self.pop().is_some() {}
    }

    /// The members in increasing order.
    pub fn iter(&self) -> impl Iterator<Item = Position> {
        std::iter::successors(self.first.some(), |&position| self.after(position)).take(self.len as usize)
    }

    #[inline]
    fn after(&self, Position(position): Position) -> Option<Position> {
        let above = |bits: u64, index: usize| bits & (!1 << (index % 64));
        let mut word = position as usize / 64;
        let (bitmap, summary) = self.words.split_at(self.summary as usize);
        let mut bits = above(bitmap[word], position as usize);
        if bits == 0 {
            let mut group = word / 64;
            let mut words = above(summary[group], word);
            while words == 0 {
                group += 1;
                words = *summary.get(group)?;
            }
            word = group * 64 + words.trailing_zeros() as usize;
            bits = bitmap[word];
        }
        Some(Position(word as u32 * 64 + bits.trailing_zeros()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_like_an_ordered_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [1, 64, 65, 4096, 20_000] {
            let mut ours = ReadySet::new(size as usize);
            let mut oracle = BTreeSet::new();
            for _ in 0..2000 {
                let position = Position(rng.u32(..size));
                if rng.u8(..5) < 2 {
                    assert_eq!(ours.pop(), oracle.pop_first());
                } else if oracle.insert(position) {
                    ours.insert(position);
                } else {
                    oracle.remove(&position);
                    ours.remove(position);
                }
                assert_eq!(ours.len() as usize, oracle.len());
            }
            assert!(ours.iter().eq(oracle));
        }
    }
}
