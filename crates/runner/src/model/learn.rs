//! Estimates from measurements: a task's own if it has any, and otherwise its siblings'.
//!
//! Every estimate of time is a median, so one stray measurement does not move it.

use std::cell::{Cell, OnceCell};

use cores::{Evidence, Profile, Run, SpeedUp, Usage, Wish};
use rustc_hash::FxHashMap;

use ledger::state::journal::REMEMBERED;
use ledger::state::record::{Measurement, Overrun};
use taskgraph::CPU;

use super::kind_key;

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
    /// If the plan chooses its cores. Its times are then those on one core, and its memory that of none.
    pub wish: Option<Wish>,
    /// What turns the measurements into those.
    pub speed_up: SpeedUp,
    pub bytes_per_core: f64,
}

impl Subject {
    /// One whose cores are fixed.
    pub fn new(task: u64, task_type: u64, input_bytes: Option<f64>) -> Self {
        let speed_up = SpeedUp::amdahl(1.0);
        Self { task, task_type, input_bytes, last: None, wish: None, speed_up, bytes_per_core: 0.0 }
    }

    fn seconds_of(&self, measurement: &Measurement) -> f64 {
        f64::from(measurement.seconds) / self.speed_up.time_on(measurement.cores.unwrap_or(1))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Learned {
    /// By task and kind.
    own: FxHashMap<(u64, u32), Vec<Measurement>>,
    /// By type and kind.
    siblings: FxHashMap<(u64, u32), Siblings>,
    /// The bytes to book for tasks that have run out of memory.
    shortages: FxHashMap<u64, u64>,
    /// By task, its last timeout.
    overruns: FxHashMap<u64, Overrun>,
}

#[derive(Debug, Default)]
struct Siblings {
    recent: Vec<Measurement>,
    /// Seconds by input bytes, for the speed-up that was last asked about.
    seconds: Cell<Option<(SpeedUp, Line)>>,
    output_bytes: OnceCell<Line>,
    evidence: Evidence,
}

impl Siblings {
    fn fit(&self, y: impl Fn(&Measurement) -> f64) -> Line {
        Line::fit(self.recent.iter().map(|m| (m.input_bytes as f64, y(m))))
    }

    fn seconds(&self, subject: &Subject) -> Line {
        let known = self.seconds.get().filter(|(speed_up, _)| *speed_up == subject.speed_up);
        let line = known.map_or_else(|| self.fit(|m| subject.seconds_of(m)), |(_, line)| line);
        self.seconds.set(Some((subject.speed_up, line)));
        line
    }

    fn output_bytes(&self) -> Line {
        *self.output_bytes.get_or_init(|| self.fit(|m| m.output_bytes as f64))
    }
}

/// What is new in a measurement.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Novelty {
    /// It is the first of its type on its kind of device.
    pub is_first: bool,
    /// It is the first of its type on so many cores.
    pub has_new_cores: bool,
}

/// A measurement on a CPU as evidence of a speed-up. `earlier` are those of its task.
fn run_of(new: &Measurement, earlier: &[Measurement]) -> Option<Run> {
    let usage = |m: &Measurement| {
        Some(Usage { cores: m.cores?, seconds: m.seconds.into(), bytes: m.peak_memory.into() })
    };
    let is_comparable = |m: &&Measurement| {
        (m.command, m.input_bytes) == (new.command, new.input_bytes) && m.cores != new.cores
    };
    let now = usage(new)?;
    let step = |before: &Usage| (f64::from(before.cores.max(1)) / f64::from(now.cores.max(1))).ln().abs();
    Some(Run {
        task: new.task,
        command: new.command,
        input_bytes: new.input_bytes,
        usage: now,
        cpu_seconds: new.cpu_seconds.map(f64::from),
        before: earlier
            .iter()
            .filter(is_comparable)
            .filter_map(usage)
            .max_by(|a, b| step(a).total_cmp(&step(b))),
    })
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

    pub fn record_sibling(&mut self, new: Measurement) -> Novelty {
        let siblings = self.siblings.entry((new.task_type, new.kind)).or_default();
        let is_first = siblings.recent.is_empty();
        push(&mut siblings.recent, new, SIBLINGS);
        siblings.seconds.take();
        siblings.output_bytes.take();
        let earlier = self.own.get(&(new.task, new.kind)).map_or(&[][..], Vec::as_slice);
        let has_new_cores = run_of(&new, earlier).is_some_and(|run| siblings.evidence.add(run));
        Novelty { is_first, has_new_cores }
    }

    /// What is known of a type's use of cores.
    pub fn profile(&self, task_type: u64) -> Profile {
        let siblings = self.siblings.get(&(task_type, kind_key(CPU)));
        siblings.map(|siblings| *siblings.evidence.profile()).unwrap_or_default()
    }

    pub fn record_overrun(&mut self, task: u64, overrun: Overrun) {
        self.overruns.insert(task, overrun);
    }

    /// The seconds that a task which has timed out takes at least.
    pub fn least_seconds(&self, subject: Subject) -> Option<f64> {
        let overrun = self.overruns.get(&subject.task).filter(|overrun| overrun.cores > 0)?;
        Some(f64::from(overrun.seconds) / subject.speed_up.time_on(overrun.cores))
    }

    /// Whether a task has timed out while it held no core, perhaps only for lack of one.
    pub fn timed_out_without_core(&self, subject: Subject) -> bool {
        self.overruns.get(&subject.task).is_some_and(|overrun| overrun.cores == 0)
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
        let typical = |kind| {
            Some(self.siblings.get(&(subject.task_type, kind))?.seconds(&subject).at(subject.input_bytes))
        };
        // An item that was slow for its size on one kind of device will be on another.
        let oddness =
            kinds.iter().find_map(|&other| Some(self.own_seconds(subject, other)? / typical(other)?));
        Some(typical(kind)? * oddness.filter(|ratio| ratio.is_finite()).unwrap_or(1.0))
    }

    fn own_seconds(&self, subject: Subject, kind: u32) -> Option<f64> {
        let scaled = |m: &Measurement| {
            let resized = subject.input_bytes.filter(|&bytes| bytes != m.input_bytes as f64);
            let growth = resized.and_then(|bytes| {
                let line = self.siblings.get(&(subject.task_type, kind))?.seconds(&subject);
                Some(line.at(Some(bytes)) / line.at(Some(m.input_bytes as f64)))
                    .filter(|ratio| ratio.is_finite())
            });
            subject.seconds_of(m) * growth.unwrap_or(1.0)
        };
        lower_median(self.own(&subject, kind)?.iter().map(scaled))
    }

    /// Bytes of RAM. Too little is the costly mistake, so this is the most that was seen.
    pub fn memory(&self, subject: Subject, kind: u32) -> Option<f64> {
        let siblings = || Some(&self.siblings.get(&(subject.task_type, kind))?.recent[..]);
        let seen = self.own(&subject, kind).or_else(siblings)?;
        let of_cores = |m: &Measurement| subject.bytes_per_core * f64::from(m.cores.unwrap_or(0));
        seen.iter().map(|m| (f64::from(m.peak_memory) - of_cores(m)).max(0.0)).reduce(f64::max)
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
        let typical = |&kind| {
            Some(self.siblings.get(&(subject.task_type, kind))?.output_bytes().at(subject.input_bytes))
        };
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
        learned.seconds(Subject::new(task, 0, Some(bytes)), kind, &[CPU, GPU])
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
        let new = Subject::new(99, 0, Some(10.0));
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
