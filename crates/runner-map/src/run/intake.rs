//! When jobs pass from the feed to the engine.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::feed::{Fed, Feed};

/// How often input is looked for while it has lately come.
const POLL: Duration = Duration::from_millis(1);
const LATELY: Duration = Duration::from_secs(1);

pub(super) struct Intake {
    pub feed: Feed,
    /// Taken from the feed, and held back by `delay`.
    held: VecDeque<Fed>,
    delay: Duration,
    last_start: Option<Instant>,
    last_arrival: Instant,
}

impl Intake {
    pub fn new(feed: Feed, delay: Duration) -> Self {
        Self { feed, held: VecDeque::new(), delay, last_start: None, last_arrival: Instant::now() }
    }

    /// The jobs to plan together, now that all earlier ones have started.
    pub fn take(&mut self) -> Vec<Fed> {
        if self.held.is_empty() {
            self.held = self.feed.take().into();
        }
        if self.held.is_empty() || !self.rest_of_delay().is_zero() {
            return Vec::new();
        }
        self.last_arrival = Instant::now();
        if self.delay.is_zero() {
            std::mem::take(&mut self.held).into()
        } else {
            Vec::from_iter(self.held.pop_front())
        }
    }

    /// All that has been read, whatever the delay.
    pub fn take_rest(&mut self) -> impl Iterator<Item = Fed> + use<> {
        std::mem::take(&mut self.held).into_iter().chain(self.feed.take())
    }

    pub fn note_start(&mut self) {
        self.last_start = Some(Instant::now());
    }

    pub fn has_more(&self) -> bool {
        !self.held.is_empty() || self.feed.has_more()
    }

    /// How soon there may be more to take.
    pub fn patience(&self) -> Option<Duration> {
        if !self.held.is_empty() || self.feed.has_jobs() {
            return Some(self.rest_of_delay());
        }
        (self.feed.has_more() && self.last_arrival.elapsed() < LATELY).then_some(POLL)
    }

    fn rest_of_delay(&self) -> Duration {
        self.last_start.map_or(Duration::ZERO, |start| self.delay.saturating_sub(start.elapsed()))
    }
}
