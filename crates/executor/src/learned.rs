//! The costs that an executor has learned, within a bound on their number.

use rustc_hash::FxHashMap;
use taskgraph::CostModel;

/// When twice this many task types are known, only this many stay: those that were measured last.
const KEPT_TYPES: usize = 5000;

pub(crate) struct LearnedCosts {
    model: CostModel,
    /// By task type: the number of its latest measurement.
    last_measured: FxHashMap<Box<str>, u64>,
    measurements: u64,
}

impl LearnedCosts {
    /// Saved costs count as older than all that are measured.
    pub fn new(model: CostModel) -> Self {
        let types = model.estimates().map(|(task_type, _, _)| task_type.into());
        let last_measured: FxHashMap<_, _> = types.zip(0..).collect();
        let measurements = last_measured.values().max().map_or(0, |last| last + 1);
        Self { model, last_measured, measurements }
    }

    /// Once a type is known, this does not allocate.
    pub fn record(&mut self, task_type: &str, kind: &str, seconds: f64) {
        self.measurements += 1;
        match self.last_measured.get_mut(task_type) {
            Some(last) => *last = self.measurements,
            None => {
                if self.last_measured.len() >= 2 * KEPT_TYPES {
                    self.forget_oldest();
                }
                self.last_measured.insert(task_type.into(), self.measurements);
            }
        }
        self.model.record(task_type, kind, seconds);
    }

    fn forget_oldest(&mut self) {
        let mut numbers: Vec<_> = self.last_measured.values().copied().collect();
        let forgotten = numbers.len() - KEPT_TYPES;
        let (_, &mut oldest_kept, _) = numbers.select_nth_unstable(forgotten);
        self.last_measured.retain(|_, &mut last| last >= oldest_kept);
        self.model.retain(|task_type| self.last_measured.contains_key(task_type));
    }
}

impl std::ops::Deref for LearnedCosts {
    type Target = CostModel;

    fn deref(&self) -> &CostModel {
        &self.model
    }
}
