//! What is known of one type of task on one model of card.

use serde::{Deserialize, Serialize};

use super::limit::{self, LEVELS};

/// How many successes count. Older ones drop out, so what was once ruled out gets another try.
const REMEMBERED: usize = 128;
/// A peak counts from this run and the one before, or from this many earlier successes if that had fewer.
/// A script may have been changed to need less.
const LEAST_CARRIED_OVER: usize = 8;
/// A task books more than its type's peak, by this share...
const LEAST_MARGIN: f64 = 0.02;
/// ...and by this one, divided by how many tasks that peak has been seen among.
const FIRST_MARGIN: f64 = 0.08;
/// A level's share of busy time is believed once it has been watched for this many seconds.
const LEAST_WATCHED: f64 = 0.9;
/// It is an average over about this many seconds.
const MOST_WATCHED: f64 = 600.0;

/// What a command did on its card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// How long it ran.
    pub seconds: f64,
    /// How many tasks of its size the card held meanwhile, on average: 1 if it was alone.
    pub level: f64,
    /// The most bytes that it held on one card, if that could be told.
    pub peak: Option<u64>,
    /// The share of its time in which the card ran anyone's kernels.
    pub busy: Option<f64>,
}

impl Usage {
    /// Whether it had company for more than a small part of its time.
    pub fn is_shared(&self) -> bool {
        self.level > 1.1
    }
}

/// A task that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Success {
    #[serde(flatten)]
    pub usage: Usage,
    /// What its type's peak is taken to be for its sake: more than its own, if it had failed in company.
    pub needed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Watched {
    seconds: f64,
    busy: f64,
}

/// What is known of one type of task on one model of card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Oldest first.
    successes: Vec<Success>,
    /// How many of them are from the latest run that had any.
    #[serde(default)]
    of_latest_run: usize,
    /// How many count towards the peak, once this run has had one.
    #[serde(skip)]
    counted: Option<usize>,
    /// How busy a card is with so many tasks at work, for each of [`LEVELS`].
    watched: [Watched; LEVELS.len()],
    /// Seconds from a task's start to its first kernel.
    pub(super) warm_up: f64,
    /// The most bytes that a task of this run has been seen to hold, once one has settled.
    #[serde(skip)]
    pub(super) live_peak: Option<u64>,
    /// Whether NVML has named a process of one of this run's tasks.
    #[serde(skip)]
    pub(super) is_traceable: bool,
}

impl Profile {
    /// The recent successes, oldest first.
    pub fn usages(&self) -> impl Iterator<Item = &Usage> + Clone {
        self.successes.iter().map(|success| &success.usage)
    }

    fn counted(&self) -> usize {
        self.counted.unwrap_or(self.of_latest_run.max(LEAST_CARRIED_OVER)).min(self.successes.len())
    }

    /// The most bytes that a task is expected to hold, once there is anything to go by.
    pub fn peak(&self) -> Option<u64> {
        self.successes
            .iter()
            .rev()
            .take(self.counted())
            .map(|success| success.needed)
            .chain(self.live_peak)
            .max()
    }

    /// The bytes that a task books.
    pub fn booking(&self) -> Option<u64> {
        let margin = LEAST_MARGIN + FIRST_MARGIN / (self.counted() + 1) as f64;
        self.peak().map(|peak| (peak as f64 * (1.0 + margin)).round() as u64)
    }

    /// How many such tasks a card should hold, memory aside.
    pub fn limit(&self) -> u32 {
        limit::choose(self)
    }

    /// The share of time that a card is busy with as many tasks at work as `LEVELS[step]`.
    pub(super) fn busy(&self, step: usize) -> Option<f64> {
        let Watched { seconds, busy } = self.watched[step];
        (seconds >= LEAST_WATCHED).then_some(busy)
    }

    pub(super) fn watch(&mut self, level: f64, busy: f64, seconds: f64) {
        let watched = &mut self.watched[limit::step_of(level)];
        watched.seconds = (watched.seconds + seconds).min(MOST_WATCHED);
        watched.busy += (busy - watched.busy) * (seconds / watched.seconds).min(1.0);
    }

    pub(super) fn add(&mut self, success: Success) {
        let is_first_of_run = self.counted.is_none();
        self.counted = Some(self.counted() + 1);
        self.of_latest_run = if is_first_of_run { 1 } else { self.of_latest_run + 1 };
        self.successes.drain(..self.successes.len().saturating_sub(REMEMBERED - 1));
        self.successes.push(success);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_is_forgotten_after_a_run_of_tasks_that_needed_less() {
        let after_a_run = |mut profile: Profile, count, needed| {
            (0..count).for_each(|_| profile.add(Success { usage: Usage::default(), needed }));
            let peak = profile.peak();
            (peak, serde_json::from_value::<Profile>(serde_json::json!(profile)).unwrap())
        };
        let (_, large) = after_a_run(Profile::default(), 1, 900);
        assert_eq!(after_a_run(large.clone(), 2, 100).1.peak(), Some(900), "two say too little");
        let (during, next) = after_a_run(large, 20, 100);
        assert_eq!([during, next.peak()], [Some(900), Some(100)]);
    }

    #[test]
    fn a_profile_of_the_first_version_is_read() {
        let watched = [r#"{"seconds":0.0,"busy":0.0}"#; 10].join(",");
        let success = r#"{"seconds":9.5,"level":1.0,"peak":800,"busy":0.5,"needed":1000}"#;
        let text =
            format!(r#"{{"successes":[{success}],"of_latest_run":1,"watched":[{watched}],"warm_up":2.0}}"#);
        assert_eq!(serde_json::from_str::<Profile>(&text).unwrap().booking(), Some(1060));
    }
}
