//! All that a run depends on and does not own.

use std::time::Instant;

use backend::Backend;

use crate::events::Event;
use crate::source::Source;
use supervise::Signals;

/// The clock, and this process's signals.
pub trait System {
    /// The time.
    fn now(&self) -> Instant;

    /// The first asks the commands to end, and the second kills them.
    fn interrupts(&self) -> usize;

    /// Whether Ctrl-Z has been pressed since the last call.
    fn take_suspension(&self) -> bool;

    /// Returns when the process is continued.
    fn suspend_self(&self);
}

impl System for Signals {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn interrupts(&self) -> usize {
        Signals::interrupts(self)
    }

    fn take_suspension(&self) -> bool {
        Signals::take_suspension(self)
    }

    fn suspend_self(&self) {
        Signals::suspend_self(self);
    }
}

pub(super) struct World<'a> {
    pub source: &'a mut dyn Source,
    pub backend: &'a mut dyn Backend,
    pub system: &'a dyn System,
    pub observer: &'a mut dyn FnMut(Event<'_>),
    /// Whether the backend is a batch system.
    pub is_batch: bool,
    /// The run's time 0.
    origin: Instant,
}

impl<'a> World<'a> {
    pub fn new(
        source: &'a mut dyn Source,
        backend: &'a mut dyn Backend,
        system: &'a dyn System,
        observer: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        let is_batch = backend.as_batch().is_some();
        Self { source, backend, system, observer, is_batch, origin: system.now() }
    }

    /// In seconds of the run.
    pub fn now(&self) -> f64 {
        self.time_of(self.system.now())
    }

    /// An instant in seconds of the run.
    pub fn time_of(&self, instant: Instant) -> f64 {
        instant.saturating_duration_since(self.origin).as_secs_f64()
    }

    /// Suspends the commands and this process, until it is continued.
    pub fn suspend(&mut self) {
        let start = self.system.now();
        self.backend.suspend(true);
        self.system.suspend_self();
        self.backend.suspend(false);
        // Time in which nothing could run counts neither for timeouts nor for what is learned.
        if !self.backend.is_remote() {
            self.origin += self.system.now() - start;
        }
    }
}
