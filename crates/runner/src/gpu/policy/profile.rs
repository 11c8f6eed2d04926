//! What is known of one type of task on one model of card.

use serde::{Deserialize, Serialize};

use super::limit::{self, LEVELS};

/// How many successes count. Older ones drop out, so what was once ruled out gets another try.
const REMEMBERED: usize = 128;
/// A task books its type's peak times this.
const MARGIN: f64 = 1.1;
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

    /// The most bytes that a task is expected to hold, once there is anything to go by.
    pub fn peak(&self) -> Option<u64> {
        self.successes.iter().map(|success| success.needed).chain(self.live_peak).max()
    }

    /// The bytes that a task books.
    pub fn booking(&self) -> Option<u64> {
        self.peak().map(|peak| (peak as f64 * MARGIN) as u64)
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
        self.successes.drain(..self.successes.len().saturating_sub(REMEMBERED - 1));
        self.successes.push(success);
    }
}
