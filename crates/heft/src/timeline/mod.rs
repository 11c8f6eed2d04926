//! One device's load over time.
//!
//! The load is a step function, kept in a B-tree by time. A search that finds no gap in a subtree
//! leaves a [`Fact`](facts::Fact) there, by which later searches skip it. Nothing is ever unreserved, so facts
//! need no upkeep, and one index serves every mix of cores, memory and duration.
//!
//! On a device with thousands of cores, a task spans thousands of steps. So a load that covers a whole subtree
//! waits at its top until someone looks inside, and each subtree knows its peak.

mod facts;
mod search;

use self::facts::Facts;
pub(crate) use self::search::{GapSearch, Wish};

/// The most segments in a leaf, and children in a branch. More make the tree flatter, and scans longer.
const LEAF_SEGMENTS: usize = 32;
const BRANCH_CHILDREN: usize = 8;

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

    #[inline]
    fn add(&mut self, more: Self) {
        *self = Self { cores: self.cores.saturating_add(more.cores), memory: self.memory + more.memory };
    }

    /// The more cores, and the more memory.
    #[inline]
    fn max(self, other: Self) -> Self {
        let memory = if other.memory > self.memory { other.memory } else { self.memory };
        Self { cores: self.cores.max(other.cores), memory }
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
    /// Where the next leaf starts.
    end: f64,
}

#[derive(Clone, Debug)]
struct Child {
    start: f64,
    /// A leaf or a branch, by the height.
    node: usize,
    facts: Facts,
    /// A load on all of the subtree that has not been added to what is inside.
    pending: Load,
    /// The most that is in use in the subtree, `pending` included.
    peak: Load,
}

impl Child {
    fn cover(&mut self, load: Load) {
        self.pending.add(load);
        self.peak.add(load);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    gap_search: GapSearch,
    credit: u64,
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
        Self::idle(gap_search, vec![Leaf { segments: Vec::new(), end: 0.0 }])
    }

    pub fn clear(&mut self) {
        *self = Self::idle(self.gap_search, std::mem::take(&mut self.leaves));
    }

    /// Reuses the first of these leaves.
    fn idle(gap_search: GapSearch, mut leaves: Vec<Leaf>) -> Self {
        leaves.truncate(1);
        leaves[0].segments.clear();
        leaves[0].segments.push(Segment { start: 0.0, load: Load::default() });
        leaves[0].end = f64::INFINITY;
        Self {
            gap_search,
            credit: search::FIRST_CREDIT,
            leaves,
            branches: Vec::new(),
            root: 0,
            height: 0,
            last_leaf: 0,
            last_leaf_start: 0.0,
            idle_from: 0.0,
            peak_memory: 0.0,
        }
    }

    /// When the last load ends.
    #[inline]
    pub fn idle_from(&self) -> f64 {
        self.idle_from
    }

    pub fn peak_memory(&self) -> f64 {
        self.peak_memory
    }

    pub fn forget_peak_memory(&mut self) {
        self.peak_memory = 0.0;
    }

    /// Adds a load from `start` to `end`.
    #[inline]
    pub fn reserve(&mut self, start: f64, end: f64, load: Load) {
        if end <= start || load == Load::default() {
            return;
        }
        let segments = &mut self.leaves[self.last_leaf].segments;
        let peak = if start < self.last_leaf_start || segments.len() + 2 > LEAF_SEGMENTS {
            self.add_from_root((start, end), load)
        } else if start >= self.idle_from {
            append(segments, (start, end), load)
        } else {
            self.add_to_leaf(self.last_leaf, (start, end), load)
        };
        self.idle_from = if end > self.idle_from { end } else { self.idle_from };
        self.peak_memory = if peak.memory > self.peak_memory { peak.memory } else { self.peak_memory };
    }

    fn add_from_root(&mut self, span: (f64, f64), load: Load) -> Load {
        let peak = self.add(self.root, self.height, f64::INFINITY, span, load);
        if let Some(right) = self.split_if_full(self.root, self.height) {
            let left = self.child(self.root, self.height, 0.0);
            self.branches.push(vec![left, right]);
            (self.root, self.height) = (self.branches.len() - 1, self.height + 1);
        }
        peak
    }

    /// Adds the load to a subtree that ends at `until`, and returns the peak of what has changed.
    fn add(&mut self, node: usize, height: u32, until: f64, span: (f64, f64), load: Load) -> Load {
        if height == 0 {
            return self.add_to_leaf(node, span, load);
        }
        let mut peak = Load::default();
        let mut at = last_not_after(&self.branches[node], span.0, |child| child.start);
        while at < self.branches[node].len() && self.branches[node][at].start < span.1 {
            let child_until = self.branches[node].get(at + 1).map_or(until, |next| next.start);
            let child = &mut self.branches[node][at];
            child.facts.misses = 0;
            if span.0 <= child.start && child_until < span.1 {
                child.cover(load);
                (peak, at) = (peak.max(child.peak), at + 1);
                continue;
            }
            let inner = self.enter(node, at, height);
            let raised = self.add(inner, height - 1, child_until, span, load);
            peak = peak.max(raised);
            self.branches[node][at].peak = self.branches[node][at].peak.max(raised);
            if let Some(right) = self.split_if_full(inner, height - 1) {
                self.branches[node][at].peak = self.peak(inner, height - 1);
                let facts = self.branches[node][at].facts.clone();
                at += 1;
                self.branches[node].insert(at, Child { facts, ..right });
            }
            at += 1;
        }
        peak
    }

    fn add_to_leaf(&mut self, leaf: usize, (start, end): (f64, f64), load: Load) -> Load {
        let Leaf { segments, end: until } = &mut self.leaves[leaf];
        let mut first = last_not_after(segments, start, |segment| segment.start);
        if segments[first].start < start {
            segments.insert(first + 1, Segment { start, ..segments[first] });
            first += 1;
        }
        let past = first + segments[first..].iter().take_while(|segment| segment.start < end).count();
        if segments.get(past).map_or(*until, |next| next.start) > end {
            segments.insert(past, Segment { start: end, ..segments[past - 1] });
        }
        let mut peak = Load::default();
        for segment in &mut segments[first..past] {
            segment.load.add(load);
            peak = peak.max(segment.load);
        }
        // Joining equal neighbours makes a busy stretch one segment, however many tasks it holds.
        for seam in [past, first] {
            if (1..segments.len()).contains(&seam) && segments[seam].load == segments[seam - 1].load {
                segments.remove(seam);
            }
        }
        peak
    }

    /// The node of a branch's child, once its pending load has been passed on to it.
    #[inline]
    fn enter(&mut self, branch: usize, at: usize, height: u32) -> usize {
        let Child { node, pending, .. } = self.branches[branch][at];
        if pending != Load::default() {
            self.branches[branch][at].pending = Load::default();
            match height {
                1 => self.leaves[node].segments.iter_mut().for_each(|segment| segment.load.add(pending)),
                _ => self.branches[node].iter_mut().for_each(|child| child.cover(pending)),
            }
        }
        node
    }

    /// Takes the later half off a node that has grown too large.
    fn split_if_full(&mut self, node: usize, height: u32) -> Option<Child> {
        if height > 0 {
            (self.branches[node].len() > BRANCH_CHILDREN).then_some(())?;
            let right = self.branches[node].split_off(BRANCH_CHILDREN / 2);
            let start = right[0].start;
            self.branches.push(right);
            return Some(self.child(self.branches.len() - 1, height, start));
        }
        (self.leaves[node].segments.len() > LEAF_SEGMENTS).then_some(())?;
        let mut segments = Vec::with_capacity(LEAF_SEGMENTS + 2);
        segments.extend(self.leaves[node].segments.drain(LEAF_SEGMENTS / 2..));
        let start = segments[0].start;
        let end = std::mem::replace(&mut self.leaves[node].end, start);
        self.leaves.push(Leaf { segments, end });
        if node == self.last_leaf {
            (self.last_leaf, self.last_leaf_start) = (self.leaves.len() - 1, start);
        }
        Some(self.child(self.leaves.len() - 1, 0, start))
    }

    fn child(&self, node: usize, height: u32, start: f64) -> Child {
        Child {
            start,
            node,
            facts: Facts::default(),
            pending: Load::default(),
            peak: self.peak(node, height),
        }
    }

    fn peak(&self, node: usize, height: u32) -> Load {
        match height {
            0 => {
                self.leaves[node].segments.iter().map(|segment| segment.load).fold(Load::default(), Load::max)
            }
            _ => self.branches[node].iter().map(|child| child.peak).fold(Load::default(), Load::max),
        }
    }
}

/// Adds a load that starts in the idle segment at the end, and returns it as the peak there.
#[inline]
fn append(segments: &mut Vec<Segment>, (start, end): (f64, f64), load: Load) -> Load {
    match segments.as_mut_slice() {
        [.., busy, idle] if idle.start == start && busy.load == load => idle.start = end,
        _ => {
            segments.pop_if(|idle| idle.start == start);
            segments.extend([Segment { start, load }, Segment { start: end, load: Load::default() }]);
        }
    }
    load
}

/// The last item that starts at or before `time`, or the first. Most times asked for are late.
#[inline]
fn last_not_after<T>(items: &[T], time: f64, start: impl Fn(&T) -> f64) -> usize {
    if time <= start(&items[0]) {
        return 0;
    }
    items.iter().rposition(|item| start(item) <= time).unwrap_or(0)
}
