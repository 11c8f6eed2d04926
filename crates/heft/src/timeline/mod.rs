//! One device's load over time, and the search for the earliest gap in it.
//!
//! The load is a step function, kept in a B-tree by time. A search that finds no gap in a subtree
//! leaves a [`Fact`] there, by which later searches skip it. Nothing is ever unreserved, so facts
//! need no upkeep, and one index serves every mix of cores, memory and duration.

mod facts;

use self::facts::{Fact, Facts};

const LEAF_SEGMENTS: usize = 32;
const BRANCH_CHILDREN: usize = 16;
const NO_LEAF: usize = usize::MAX;
/// A bounded search gives up on a leaf after this many misses in a row, and on a branch after twice as many
/// for each level. More would fill more gaps, and take longer in proportion.
const MISSES_ALLOWED: u32 = 8;

/// How hard to look for a gap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GapSearch {
    /// Always finds the earliest. When tasks differ in both cores and memory, few facts rule out another
    /// search, and the work grows faster than the number of tasks.
    Exact,
    /// Treats a subtree as full once many searches in a row have looked inside in vain.
    Bounded,
}

/// Cores and bytes in use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Load {
    pub cores: u32,
    pub memory: f64,
}

impl Load {
    #[inline]
    pub fn within(self, limit: Self) -> bool {
        (self.cores <= limit.cores) & (self.memory <= limit.memory)
    }
}

/// The load from `start` until the next segment. The last one is idle, and never ends.
#[derive(Clone, Copy, Debug)]
struct Segment {
    start: f64,
    load: Load,
}

#[derive(Clone, Debug)]
struct Leaf {
    segments: Vec<Segment>,
    next: usize,
}

#[derive(Clone, Debug)]
struct Child {
    start: f64,
    /// A leaf or a branch, by the height.
    node: usize,
    facts: Facts,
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

#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    gap_search: GapSearch,
    leaves: Vec<Leaf>,
    branches: Vec<Vec<Child>>,
    root: usize,
    height: u32,
    last_leaf: usize,
    last_leaf_start: f64,
    idle_from: f64,
    peak_memory: f64,
}

impl Timeline {
    pub fn new(gap_search: GapSearch) -> Self {
        Self {
            gap_search,
            leaves: vec![Leaf {
                segments: vec![Segment { start: 0.0, load: Load::default() }],
                next: NO_LEAF,
            }],
            branches: Vec::new(),
            root: 0,
            height: 0,
            last_leaf: 0,
            last_leaf_start: 0.0,
            idle_from: 0.0,
            peak_memory: 0.0,
        }
    }

    pub fn clear(&mut self) {
        self.leaves.truncate(1);
        self.leaves[0].segments.clear();
        self.leaves[0].segments.push(Segment { start: 0.0, load: Load::default() });
        self.leaves[0].next = NO_LEAF;
        self.branches.clear();
        (self.root, self.height, self.last_leaf) = (0, 0, 0);
        (self.last_leaf_start, self.idle_from, self.peak_memory) = (0.0, 0.0, 0.0);
    }

    pub fn peak_memory(&self) -> f64 {
        self.peak_memory
    }

    pub fn forget_peak_memory(&mut self) {
        self.peak_memory = 0.0;
    }

    /// The earliest start that grants the wish, or some time too late for its deadline.
    /// An idle device must be within the limit.
    #[inline]
    pub fn earliest(&mut self, wish: &Wish) -> f64 {
        if wish.from >= self.idle_from {
            return wish.from;
        }
        let found = if wish.from >= self.last_leaf_start {
            self.scan(self.last_leaf, wish)
        } else {
            self.search(self.root, self.height, wish)
        };
        found.unwrap_or(self.idle_from)
    }

    fn search(&mut self, node: usize, height: u32, wish: &Wish) -> Found {
        if height == 0 {
            return self.scan(node, wish);
        }
        let mut all = Fact::EMPTY;
        let first = last_not_after(&self.branches[node], wish.from, |child| child.start);
        for at in first..self.branches[node].len() {
            let child = &self.branches[node][at];
            if child.start + wish.duration > wish.deadline {
                return Ok(f64::INFINITY);
            }
            if let Some(fact) = child.facts.ruling_out(wish.limit, wish.duration) {
                all.include(fact);
                continue;
            }
            let seen_whole = wish.from <= child.start;
            match self.search(child.node, height - 1, wish) {
                Ok(start) => return Ok(start),
                Err(mut fact) => {
                    if seen_whole {
                        let facts = &mut self.branches[node][at].facts;
                        if self.gap_search == GapSearch::Bounded {
                            facts.misses += 1;
                            if facts.misses >= MISSES_ALLOWED << (height - 1) {
                                fact = Fact::EMPTY;
                            }
                        }
                        facts.learn(fact);
                    }
                    all.include(fact);
                }
            }
        }
        Err(all)
    }

    /// Looks for a window that starts in this leaf.
    fn scan(&self, leaf: usize, wish: &Wish) -> Found {
        let Leaf { segments, next } = &self.leaves[leaf];
        let mut fact = Fact::EMPTY;
        let mut rest = segments[last_not_after(segments, wish.from, |segment| segment.start)..].iter();
        let mut next = *next;
        while let Some(opening) = rest.next() {
            if !opening.load.within(wish.limit) {
                fact.blocked_by(opening.load, wish.limit);
                continue;
            }
            let start = if opening.start > wish.from { opening.start } else { wish.from };
            let end = start + wish.duration;
            if end > wish.deadline {
                return Ok(f64::INFINITY);
            }
            let decides = |segment: &&Segment| segment.start >= end || !segment.load.within(wish.limit);
            let mut decider = rest.find(decides);
            while decider.is_none() && next != NO_LEAF {
                decider = self.leaves[next].segments.iter().find(decides);
                next = self.leaves[next].next;
            }
            match decider {
                Some(blocker) if blocker.start < end => {
                    fact.saw_window(start, blocker.start);
                    fact.blocked_by(blocker.load, wish.limit);
                }
                _ => return Ok(start),
            }
        }
        Err(fact)
    }

    /// Adds a load from `start` to `end`.
    pub fn reserve(&mut self, start: f64, end: f64, load: Load) {
        if end <= start || load == Load::default() {
            return;
        }
        self.idle_from = self.idle_from.max(end);
        if start >= self.last_leaf_start && self.leaves[self.last_leaf].segments.len() + 2 <= LEAF_SEGMENTS {
            self.add_to_leaf(self.last_leaf, f64::INFINITY, (start, end), load);
        } else if let Some(right) = self.add(self.root, self.height, f64::INFINITY, (start, end), load) {
            self.branches.push(vec![Child { start: 0.0, node: self.root, facts: Facts::default() }, right]);
            (self.root, self.height) = (self.branches.len() - 1, self.height + 1);
        }
    }

    /// Adds the load to a subtree that ends at `until`. Returns its right half if it had to split.
    fn add(&mut self, node: usize, height: u32, until: f64, span: (f64, f64), load: Load) -> Option<Child> {
        if height == 0 {
            self.add_to_leaf(node, until, span, load);
            return (self.leaves[node].segments.len() > LEAF_SEGMENTS).then(|| self.split_leaf(node));
        }
        let mut at = last_not_after(&self.branches[node], span.0, |child| child.start);
        while let Some(child) = self.branches[node].get(at).filter(|child| child.start < span.1) {
            let child_until = self.branches[node].get(at + 1).map_or(until, |next| next.start);
            let child_node = child.node;
            self.branches[node][at].facts.misses = 0;
            if let Some(right) = self.add(child_node, height - 1, child_until, span, load) {
                let facts = self.branches[node][at].facts.clone();
                at += 1;
                self.branches[node].insert(at, Child { facts, ..right });
            }
            at += 1;
        }
        (self.branches[node].len() > BRANCH_CHILDREN).then(|| {
            let right = self.branches[node].split_off(BRANCH_CHILDREN / 2);
            let child = Child { start: right[0].start, node: self.branches.len(), facts: Facts::default() };
            self.branches.push(right);
            child
        })
    }

    fn add_to_leaf(&mut self, leaf: usize, until: f64, (start, end): (f64, f64), load: Load) {
        let segments = &mut self.leaves[leaf].segments;
        let mut first = last_not_after(segments, start, |segment| segment.start);
        if segments[first].start < start {
            segments.insert(first + 1, Segment { start, ..segments[first] });
            first += 1;
        }
        let past = first + segments[first..].iter().take_while(|segment| segment.start < end).count();
        if segments.get(past).map_or(until, |next| next.start) > end {
            segments.insert(past, Segment { start: end, ..segments[past - 1] });
        }
        for segment in &mut segments[first..past] {
            segment.load.cores = segment.load.cores.saturating_add(load.cores);
            segment.load.memory += load.memory;
            if segment.load.memory > self.peak_memory {
                self.peak_memory = segment.load.memory;
            }
        }
        // Joining equal neighbours makes a busy stretch one segment, however many tasks it holds.
        for seam in [past, first] {
            if (1..segments.len()).contains(&seam) && segments[seam].load == segments[seam - 1].load {
                segments.remove(seam);
            }
        }
    }

    fn split_leaf(&mut self, leaf: usize) -> Child {
        let node = self.leaves.len();
        let mut segments = Vec::with_capacity(LEAF_SEGMENTS + 2);
        segments.extend(self.leaves[leaf].segments.drain(LEAF_SEGMENTS / 2..));
        let (start, next) = (segments[0].start, std::mem::replace(&mut self.leaves[leaf].next, node));
        self.leaves.push(Leaf { segments, next });
        if leaf == self.last_leaf {
            (self.last_leaf, self.last_leaf_start) = (node, start);
        }
        Child { start, node, facts: Facts::default() }
    }
}

/// The last item that starts at or before `time`, or the first. Most times asked for are late.
#[inline]
fn last_not_after<T>(items: &[T], time: f64, start: impl Fn(&T) -> f64) -> usize {
    if time <= start(&items[0]) {
        return 0;
    }
    items.iter().rposition(|item| start(item) <= time).unwrap_or(0)
}
