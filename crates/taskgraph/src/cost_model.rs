use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::version::Version1;

/// How many measurements count. A lasting change shows after half as many.
const WINDOW: usize = 9;

/// Learned costs, by task type and device kind.
///
/// An estimate is the lower median of the latest measurements, so a stray slow one does not move it.
///
/// ```
/// let mut model = taskgraph::CostModel::new();
/// for seconds in [2.0, 1000.0, 2.1, 1.9] {
///     model.record("decode", "cpu", seconds);
/// }
/// assert_eq!(model.estimate("decode", "cpu"), Some(2.0));
/// assert_eq!(model.estimate("decode", "gpu"), None);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CostModel {
    version: Version1,
    /// Oldest first.
    seconds: BTreeMap<String, BTreeMap<String, Vec<f64>>>,
}

fn is_time(seconds: f64) -> bool {
    seconds.is_finite() && seconds >= 0.0
}

impl CostModel {
    /// A model that knows nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a measurement, unless it is negative or not finite. Once a pair is known, this does not allocate.
    pub fn record(&mut self, task_type: &str, kind: &str, seconds: f64) {
        if !is_time(seconds) {
            return;
        }
        let window = match self.seconds.get_mut(task_type).and_then(|kinds| kinds.get_mut(kind)) {
            Some(window) => window,
            None => {
                let kinds = self.seconds.entry(task_type.into()).or_default();
                kinds.entry(kind.into()).or_insert_with(|| Vec::with_capacity(WINDOW))
            }
        };
        window.drain(..window.len().saturating_sub(WINDOW - 1));
        window.push(seconds);
    }

    /// Seconds that a task of this type takes on this kind of device, if it has been measured.
    pub fn estimate(&self, task_type: &str, kind: &str) -> Option<f64> {
        let latest = self.seconds.get(task_type)?.get(kind)?.iter().rev().copied();
        let mut window = [0.0; WINDOW];
        let count = window.iter_mut().zip(latest.filter(|&s| is_time(s))).map(|(slot, s)| *slot = s).count();
        let middle = count.checked_sub(1)? / 2;
        Some(*window[..count].select_nth_unstable_by(middle, f64::total_cmp).1)
    }

    /// Forgets each task type that `keep` refuses.
    ///
    /// ```
    /// let mut model = taskgraph::CostModel::new();
    /// model.record("decode", "cpu", 4.0);
    /// model.record("request-17", "cpu", 1.0);
    /// model.retain(|task_type| !task_type.starts_with("request-"));
    /// assert!(model.estimates().eq([("decode", "cpu", 4.0)]));
    /// ```
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.seconds.retain(|task_type, _| keep(task_type));
    }

    /// Every estimate as `(task type, kind, seconds)`, sorted.
    pub fn estimates(&self) -> impl Iterator<Item = (&str, &str, f64)> {
        let pairs =
            self.seconds.iter().flat_map(|(name, kinds)| kinds.keys().map(move |kind| (&**name, &**kind)));
        pairs.filter_map(|(name, kind)| Some((name, kind, self.estimate(name, kind)?)))
    }
}
