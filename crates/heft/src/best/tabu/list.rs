//! What recent moves have changed, and later ones may not change back yet.

/// The table has 2 to this power entries. With fewer, more moves are forbidden by mistake, which does
/// little harm; with more, it no longer stays in the cache.
const TABLE_BITS: u32 = 12;

/// Something that is true of a schedule.
#[derive(Clone, Copy, Debug)]
pub(super) enum Feature {
    /// The first task comes before the second on their lane.
    Before(u32, u32),
    /// The task is on this lane.
    OnLane(u32, u32),
}

/// For each feature, by its hash, the step until which no move may bring it back.
#[derive(Debug)]
pub(super) struct TabuList {
    until: Box<[u32; 1 << TABLE_BITS]>,
    step: u32,
}

impl TabuList {
    pub fn new() -> Self {
        Self { until: Box::new([0; 1 << TABLE_BITS]), step: 0 }
    }

    pub fn advance(&mut self) {
        self.step = self.step.saturating_add(1);
    }

    pub fn forbid(&mut self, feature: Feature, steps: usize) {
        self.until[hash(feature)] = self.step.saturating_add(steps as u32);
    }

    #[inline]
    pub fn forbids(&self, feature: Feature) -> bool {
        self.until[hash(feature)] > self.step
    }
}

#[inline]
fn hash(feature: Feature) -> usize {
    let (first, second) = match feature {
        Feature::Before(first, second) => (first, second),
        Feature::OnLane(task, lane) => (task, !lane),
    };
    let mixed = first.wrapping_mul(0x9e37_79b1).wrapping_add(second.wrapping_mul(0x85eb_ca77));
    (mixed >> (u32::BITS - TABLE_BITS)) as usize
}
