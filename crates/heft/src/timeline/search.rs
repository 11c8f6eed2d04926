//! The search for the earliest gap.

use super::facts::Fact;
use super::{Load, Segment, Timeline, last_not_after};

/// A miss is a look into a subtree that turns out to have no gap. Each search earns a credit, and a miss costs
/// this many. A bounded search is exact while it has credit, so a lower price fills more gaps, and takes longer.
const MISS_PRICE: u64 = 3;
/// The credit to start with, which keeps problems of some tens of thousands of tasks exact.
pub(super) const FIRST_CREDIT: u64 = 30_000;
/// It then gives up on a leaf after this many misses with no task placed there, and on a branch after twice
/// as many for each level. With fewer, it also gives up on stretches that are still filling.
const MISSES_IN_A_ROW: u32 = 8;

/// How hard to look for a gap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GapSearch {
    /// Always finds the earliest. When tasks differ in both cores and memory, few facts rule out another
    /// search, and the work grows faster than the number of tasks.
    Exact,
    /// The same while that is cheap. When it is not, a subtree that many searches have looked into in vain is
    /// treated as full.
    Bounded,
}

/// A wish for `duration` seconds during which the load is within `limit`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wish {
    pub from: f64,
    pub duration: f64,
    pub limit: Load,
    /// The search gives up on windows that end later.
    pub deadline: f64,
}

/// A start, infinite if past the deadline; or why this subtree has none.
type Found = Result<f64, Fact>;

impl Timeline {
    /// The earliest start that grants the wish, or some time too late for its deadline.
    /// An idle device must be within the limit.
    #[inline]
    pub fn earliest(&mut self, wish: &Wish) -> f64 {
        if wish.from >= self.idle_from {
            return wish.from;
        }
        let found = if wish.from >= self.last_leaf_start {
            self.scan(self.last_leaf, self.root, wish)
        } else {
            self.credit += 1;
            self.search(self.root, self.height, wish)
        };
        found.unwrap_or(self.idle_from)
    }

    fn search(&mut self, branch: usize, height: u32, wish: &Wish) -> Found {
        let mut all = Fact::EMPTY;
        let first = last_not_after(&self.branches[branch], wish.from, |child| child.start);
        for at in first..self.branches[branch].len() {
            let child = &self.branches[branch][at];
            if child.start + wish.duration > wish.deadline {
                return Ok(f64::INFINITY);
            }
            if let Some(fact) = child.facts.ruling_out(wish.limit, wish.duration) {
                all.include(fact);
                continue;
            }
            let seen_whole = wish.from <= child.start;
            let node = self.enter(branch, at, height);
            let found =
                if height == 1 { self.scan(node, branch, wish) } else { self.search(node, height - 1, wish) };
            let Err(fact) = found else { return found };
            all.include(if seen_whole { self.note_miss(branch, at, height, fact) } else { fact });
        }
        Err(all)
    }

    /// Leaves a fact at a child that had no gap, and returns it.
    fn note_miss(&mut self, branch: usize, at: usize, height: u32, mut fact: Fact) -> Fact {
        let facts = &mut self.branches[branch][at].facts;
        if self.gap_search == GapSearch::Bounded {
            facts.misses += 1;
            if self.credit >= MISS_PRICE {
                self.credit -= MISS_PRICE;
            } else if facts.misses >= MISSES_IN_A_ROW << (height - 1) {
                fact = Fact::EMPTY;
            }
        }
        facts.learn(fact);
        fact
    }

    /// Looks for a window that starts in this leaf. The `parent` is not needed for the last leaf.
    fn scan(&mut self, leaf: usize, parent: usize, wish: &Wish) -> Found {
        let (segments, leaf_end) = (&self.leaves[leaf].segments, self.leaves[leaf].end);
        let mut fact = Fact::EMPTY;
        let mut rest = segments[last_not_after(segments, wish.from, |segment| segment.start)..].iter();
        let (start, end) = loop {
            let Some(opening) = rest.next() else { return Err(fact) };
            if !opening.load.within(wish.limit) {
                fact.blocked_by(opening.load, wish.limit);
                continue;
            }
            let start = if opening.start > wish.from { opening.start } else { wish.from };
            let end = start + wish.duration;
            if end > wish.deadline {
                return Ok(f64::INFINITY);
            }
            match rest.find(|segment| segment.start >= end || !segment.load.within(wish.limit)) {
                Some(blocker) if blocker.start < end => fact.window_ended(start, blocker, wish.limit),
                None if leaf_end < end => break (start, end),
                _ => return Ok(start),
            }
        };
        // The window runs on into later leaves, which mostly have the same parent.
        let in_parent = self.branches[parent].last().is_some_and(|last| end <= self.leaves[last.node].end);
        let (branch, height) = if in_parent { (parent, 1) } else { (self.root, self.height) };
        let Some(blocker) = self.first_blocker(branch, height, (leaf_end, end), wish.limit) else {
            return Ok(start);
        };
        fact.window_ended(start, &blocker, wish.limit);
        Err(fact)
    }

    /// The first segment above the limit, from the start of some leaf until a later time.
    fn first_blocker(&mut self, node: usize, height: u32, span: (f64, f64), limit: Load) -> Option<Segment> {
        if height == 0 {
            let mut in_span = self.leaves[node].segments.iter().take_while(|segment| segment.start < span.1);
            return in_span.find(|segment| !segment.load.within(limit)).copied();
        }
        for at in last_not_after(&self.branches[node], span.0, |child| child.start)..self.branches[node].len()
        {
            let child = &self.branches[node][at];
            if child.start >= span.1 {
                break;
            }
            // The last leaf changes without its ancestors' peaks being raised.
            if !child.peak.within(limit) || at + 1 == self.branches[node].len() {
                let child = self.enter(node, at, height);
                if let Some(blocker) = self.first_blocker(child, height - 1, span, limit) {
                    return Some(blocker);
                }
            }
        }
        None
    }
}
