//! Estimates from measurements: a task's own if it has any, and otherwise its siblings'.
//!
//! Every estimate of time is a median, so one stray measurement does not move it.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use ledger::state::journal::REMEMBERED;
use ledger::state::record::Measurement;

/// How many measurements of one type on one kind of device count.
const SIBLINGS: usize = 48;

/// A task as measurements know it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject {
    pub task: u64,
    pub task_type: u64,
    /// Unknown while an input is yet to be written.
    pub input_bytes: Option<f64>,
    /// A measurement of its own that [`Learned`] was not given.
    pub last: Option<Measurement>,
}

#[derive(Debug, Default)]
pub(crate) struct Learned {
    /// By task and kind.
    own: FxHashMap<(u64, u32), Vec<Measurement>>,
    /// By type and kind.
    siblings: FxHashMap<(u64, u32), Siblings>,
    /// The bytes to book for tasks that have run out of memory.
    shortages: FxHashMap<u64, u64>,
}

#[derive(Debug, Default)]
struct Siblings {
    recent: Vec<Measurement>,
    /// Seconds and output bytes, by input bytes.
    lines: OnceCell<[Line; 2]>,
}

impl Siblings {
    fn lines(&self) -> &[Line; 2] {
        let fit =
            |y: fn(&Measurement) -> f64| Line::fit(self.recent.iter().map(|m| (m.input_bytes as f64, y(m))));
        self.lines.get_or_init(|| [fit(|m| m.seconds.into()), fit(|m| m.output_bytes as f64)])
    }
}

/// Adds a measurement to a list that keeps the `most` latest.
fn push(list: &mut Vec<Measurement>, new: Measurement, most: usize) {
    // What another command took says little about this one.
    list.retain(|old| old.task != new.task || old.command == new.command);
    list.drain(..list.len().saturating_sub(most - 1));
    list.reserve_exact(1);
    list.push(new);
}

impl Learned {
    pub fn record_own(&mut self, new: Measurement) {
        push(self.own.entry((new.task, new.kind)).or_default(), new, REMEMBERED);
    }

    /// Tells whether it is the first of its type on its kind of device.
    pub fn record_sibling(&mut self, new: Measurement) -> bool {
        let siblings = self.siblings.entry((new.task_type, new.kind)).or_default();
        let is_first = siblings.recent.is_empty();
        push(&mut siblings.recent, new, SIBLINGS);
        siblings.lines.take();
        is_first
    }

    pub fn record_shortage(&mut self, task: u64, bytes: u64) {
        self.shortages.insert(task, bytes);
    }

    /// The bytes to book for a task that has run out of memory.
    pub fn shortage(&self, subject: Subject) -> Option<f64> {
        self.shortages.get(&subject.task).map(|&bytes| bytes as f64)
    }

    /// The same for each task of a type that has died with a whole run, until one of them has been measured.
    pub fn shortage_of_type(&self, subject: Subject) -> Option<f64> {
        self.shortages.get(&subject.task_type).map(|&bytes| bytes as f64)
    }

    /// Tells whether the type had such a shortage.
    pub fn end_shortage_of_type(&mut self, task_type: u64) -> bool {
        self.shortages.remove(&task_type).is_some()
    }

    fn own<'a>(&'a self, subject: &'a Subject, kind: u32) -> Option<&'a [Measurement]> {
        match &subject.last {
            Some(last) if last.kind == kind => Some(std::slice::from_ref(last)),
            _ => self.own.get(&(subject.task, kind)).map(Vec::as_slice),
        }
    }

    /// Seconds on one of `kinds`, if the task's type has ever run there.
    pub fn seconds(&self, subject: Subject, kind: u32, kinds: &[u32]) -> Option<f64> {
        if let Some(seconds) = self.own_seconds(subject, kind) {
            return Some(seconds);
        }
        let typical =
            |kind| Some(self.siblings.get(&(subject.task_type, kind))?.lines()[0].at(subject.input_bytes));
        // An item that was slow for its size on one kind of device will be on another.
        let oddness =
            kinds.iter().find_map(|&other| Some(self.own_seconds(subject, other)? / typical(other)?));
        Some(typical(kind)? * oddness.filter(|ratio| ratio.is_finite()).unwrap_or(1.0))
    }

    fn own_seconds(&self, subject: Subject, kind: u32) -> Option<f64> {
        let scaled = |m: &Measurement| {
            let resized = subject.input_bytes.filter(|&bytes| bytes != m.input_bytes as f64);
            let growth = resized.and_then(|bytes| {
                let line = self.siblings.get(&(subject.task_type, kind))?.lines()[0];
                Some(line.at(Some(bytes)) / line.at(Some(m.input_bytes as f64)))
                    .filter(|ratio| ratio.is_finite())
            });
            f64::from(m.seconds) * growth.unwrap_or(1.0)
        };
        lower_median(self.own(&subject, kind)?.iter().map(scaled))
    }

    /// Bytes of RAM. Too little is the costly mistake, so this is the most that was seen.
    pub fn memory(&self, subject: Subject, kind: u32) -> Option<f64> {
        let siblings = || Some(&self.siblings.get(&(subject.task_type, kind))?.recent[..]);
        let seen = self.own(&subject, kind).or_else(siblings)?;
        seen.iter().map(|m| f64::from(m.peak_memory)).reduce(f64::max)
    }

    /// The bytes that the task will write.
    pub fn output_bytes(&self, subject: Subject, kinds: &[u32]) -> Option<f64> {
        let own = |&kind| {
            let last = self.own(&subject, kind)?.last()?;
            subject
                .input_bytes
                .is_none_or(|bytes| bytes == last.input_bytes as f64)
                .then_some(last.output_bytes as f64)
        };
        let typical =
            |&kind| Some(self.siblings.get(&(subject.task_type, kind))?.lines()[1].at(subject.input_bytes));
        kinds.iter().find_map(own).or_else(|| kinds.iter().find_map(typical))
    }
}

/// A Theil-Sen line: its slope is the median of the slopes between pairs of points.
#[derive(Clone, Copy, Debug)]
struct Line {
    base: f64,
    slope: f64,
    typical: f64,
}

impl Line {
    fn fit(points: impl Iterator<Item = (f64, f64)>) -> Self {
        let points: Vec<_> = points.collect();
        let typical = lower_median(points.iter().map(|point| point.1)).unwrap_or(0.0);
        let pairs = points.iter().flat_map(|a| points.iter().filter(move |b| b.0 > a.0).map(move |b| (a, b)));
        // Sizes that barely differ give wild slopes, so growth is at most in proportion. With only
        // one size seen, it is taken to be in proportion.
        let proportion = lower_median(points.iter().filter(|p| p.0 > 0.0).map(|p| p.1 / p.0)).unwrap_or(0.0);
        let slope = lower_median(pairs.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)))
            .map_or(proportion, |slope| slope.clamp(0.0, proportion));
        let base = lower_median(points.iter().map(|(x, y)| y - slope * x)).unwrap_or(0.0).max(0.0);
        Self { base, slope, typical }
    }

    fn at(self, x: Option<f64>) -> f64 {
        x.map_or(self.typical, |x| self.base + self.slope * x)
    }
}

fn lower_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPU: u32 = 1;
    const GPU: u32 = 2;

    fn record(learned: &mut Learned, measurement: Measurement) {
        learned.record_own(measurement);
        learned.record_sibling(measurement);
    }

    /// From `(task, kind, input bytes, seconds)`, all of one type.
    fn learned(runs: &[(u64, u32, u64, f32)]) -> Learned {
        let mut learned = Learned::default();
        for &(task, kind, input_bytes, seconds) in runs {
            let output_bytes = 3 * input_bytes;
            record(
                &mut learned,
                Measurement { task, kind, input_bytes, seconds, output_bytes, ..Default::default() },
            );
        }
        learned
    }

    fn seconds(learned: &Learned, task: u64, kind: u32, bytes: f64) -> Option<f64> {
        learned.seconds(
            Subject { task, task_type: 0, input_bytes: Some(bytes), last: None },
            kind,
            &[CPU, GPU],
        )
    }

    #[test]
    fn one_measurement_500_times_the_usual_moves_neither_the_task_nor_its_siblings() {
        let learned = learned(&[(1, GPU, 0, 2.0), (2, GPU, 0, 2.0), (1, GPU, 0, 1000.0)]);
        assert_eq!([1, 9].map(|task| seconds(&learned, task, GPU, 0.0)), [Some(2.0); 2]);
    }

    #[test]
    fn a_task_that_is_always_slow_keeps_its_own_time() {
        let learned = learned(&[(1, CPU, 0, 1.0), (2, CPU, 0, 1.0), (3, CPU, 0, 60.0), (1, GPU, 0, 0.25)]);
        assert_eq!(seconds(&learned, 3, CPU, 0.0), Some(60.0));
        assert_eq!(seconds(&learned, 3, GPU, 0.0), Some(15.0));
    }

    #[test]
    fn a_new_item_is_estimated_from_its_size_despite_an_outlier() {
        let mut runs: Vec<_> = (1..8).map(|n| (n, CPU, 64 * n, 5.0 + n as f32)).collect();
        runs[3].3 = 4000.0;
        let learned = learned(&runs);
        assert_eq!(seconds(&learned, 99, CPU, 6400.0), Some(105.0));
        assert_eq!(seconds(&learned, 99, GPU, 6400.0), None);
        let new = Subject { task: 99, task_type: 0, input_bytes: Some(10.0), last: None };
        assert_eq!(learned.output_bytes(new, &[CPU]), Some(30.0));
    }

    #[test]
    fn an_input_that_doubles_doubles_the_only_time_known() {
        assert_eq!(seconds(&learned(&[(1, CPU, 128, 4.0)]), 1, CPU, 256.0), Some(8.0));
    }

    #[test]
    fn a_new_command_replaces_what_the_old_one_took() {
        let mut learned = learned(&[(1, CPU, 0, 1.0), (1, CPU, 0, 1.0)]);
        record(
            &mut learned,
            Measurement { task: 1, kind: CPU, command: 7, seconds: 9.0, ..Default::default() },
        );
        assert_eq!(seconds(&learned, 1, CPU, 0.0), Some(9.0));
    }
}
