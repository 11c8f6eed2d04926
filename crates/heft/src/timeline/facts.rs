use super::{Load, Segment};
use crate::later;

/// The most facts kept about one subtree. More rule out more searches, and take longer to go through.
const KEPT: usize = 256;

/// Of some stretch of time: no window that starts in it, and whose load stays within `load`, is
/// longer than `longest`. Loads only grow, so a fact stays true for good.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fact {
    pub load: Load,
    pub longest: f64,
}

impl Fact {
    /// What holds of no time at all. It rules out every search.
    pub const EMPTY: Self = Self { load: Load { cores: u32::MAX, memory: f64::INFINITY }, longest: 0.0 };

    /// Weakens this until it holds wherever either did.
    #[inline]
    pub fn include(&mut self, other: Self) {
        self.load.cores = self.load.cores.min(other.load.cores);
        self.load.memory =
            if other.load.memory < self.load.memory { other.load.memory } else { self.load.memory };
        self.longest = later(self.longest, other.longest);
    }

    /// Relies on a segment with this load, which is above `limit`, to end any window.
    #[inline]
    pub fn blocked_by(&mut self, load: Load, limit: Load) {
        if load.cores > limit.cores {
            self.load.cores = self.load.cores.min(load.cores - 1);
        } else if load.memory <= self.load.memory {
            self.load.memory = load.memory.next_down();
        }
    }

    /// Notes a window from `start` that was too short.
    #[inline]
    pub fn window_ended(&mut self, start: f64, blocker: &Segment, limit: Load) {
        self.blocked_by(blocker.load, limit);
        // `start + duration <= end` can hold, after rounding, for a little more than the difference.
        self.longest = later(self.longest, blocker.start - start + blocker.start * (4.0 * f64::EPSILON));
    }

    #[inline]
    fn rules_out(&self, limit: Load, duration: f64) -> bool {
        (duration > self.longest) & limit.within(self.load)
    }

    fn implies(&self, other: &Self) -> bool {
        self.longest <= other.longest && other.load.within(self.load)
    }
}

/// What failed searches have learned about one subtree.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    /// The one that covers the highest load. It usually settles a search, and costs no cache miss.
    broadest: Fact,
    /// By falling memory, so that a search stops at the first that allows too little.
    others: Vec<Fact>,
    /// How many searches have had to look inside, in vain, since a task was last placed there.
    pub misses: u32,
}

impl Default for Facts {
    fn default() -> Self {
        Self {
            broadest: Fact { load: Load::default(), longest: f64::INFINITY },
            others: Vec::new(),
            misses: 0,
        }
    }
}

impl Facts {
    #[inline]
    pub fn ruling_out(&self, limit: Load, duration: f64) -> Option<Fact> {
        if self.broadest.rules_out(limit, duration) {
            return Some(self.broadest);
        }
        let mut with_memory = self.others.iter().take_while(|fact| limit.memory <= fact.load.memory);
        with_memory.find(|fact| fact.rules_out(limit, duration)).copied()
    }

    pub fn learn(&mut self, mut fact: Fact) {
        self.others.retain(|known| !fact.implies(known));
        if fact.implies(&self.broadest) {
            self.broadest = fact;
            return;
        }
        if self.broadest.load.within(fact.load) {
            std::mem::swap(&mut self.broadest, &mut fact);
        }
        if self.others.len() == KEPT {
            let longest =
                (0..KEPT).max_by(|&a, &b| self.others[a].longest.total_cmp(&self.others[b].longest));
            self.others.remove(longest.unwrap_or(0));
        }
        self.others.insert(self.others.partition_point(|known| known.load.memory > fact.load.memory), fact);
    }
}
