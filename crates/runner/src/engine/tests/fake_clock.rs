//! A clock that moves only when it is told to, and signals that come by it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::engine::world::System;

pub struct Clock {
    origin: Instant,
    pub seconds: Cell<f64>,
    /// When Ctrl-C is pressed.
    pub interrupts: Vec<f64>,
    /// When Ctrl-Z is, and for how long the process then stays suspended.
    pub suspension: Cell<Option<(f64, f64)>>,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            seconds: Cell::new(0.0),
            interrupts: Vec::new(),
            suspension: Cell::new(None),
        }
    }

    pub fn at(&self, seconds: f64) -> Instant {
        self.origin + Duration::from_secs_f64(seconds)
    }
}

impl System for Clock {
    fn now(&self) -> Instant {
        self.at(self.seconds.get())
    }

    fn interrupts(&self) -> usize {
        self.interrupts.iter().filter(|&&at| at <= self.seconds.get()).count()
    }

    fn take_suspension(&self) -> bool {
        self.suspension.get().is_some_and(|(at, _)| at <= self.seconds.get())
    }

    fn suspend_self(&self) {
        let (_, length) = self.suspension.take().unwrap();
        self.seconds.set(self.seconds.get() + length);
    }
}

pub fn tenths(seconds: f64) -> f64 {
    (seconds * 10.0).round() / 10.0
}
