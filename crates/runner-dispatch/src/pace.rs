//! How many tasks to send to a remote device before it has room for them.
//!
//! A round trip to a worker takes longer than a short command, so the next ones must already be
//! waiting there. A device may hold as many as it has lately ended, which doubles up to its real
//! pace within a few round trips, and is none where commands are long.

use std::collections::VecDeque;

use taskgraph::DeviceId;

/// A command that takes fewer seconds than this is short.
pub(super) const SHORT: f64 = 0.1;
/// The seconds of work that a device may have waiting.
const WINDOW: f64 = 0.4;

/// How fast each remote device has lately ended short commands.
#[derive(Debug, Default)]
pub struct Pace {
    /// When short commands ended, and where; oldest first.
    recent: VecDeque<(f64, DeviceId)>,
    /// How many of those each device has.
    counts: Vec<usize>,
}

impl Pace {
    /// Notes a command that took so many seconds.
    pub fn ended(&mut self, device: DeviceId, seconds: f64, now: f64) {
        if seconds < SHORT {
            self.counts.resize(self.counts.len().max(device.index() + 1), 0);
            self.counts[device.index()] += 1;
            self.recent.push_back((now, device));
        }
    }

    /// Moves the window on, and returns the devices that have just stopped ending short commands.
    pub fn stalled(&mut self, now: f64) -> Vec<DeviceId> {
        let mut stalled = Vec::new();
        while let Some(&(_, device)) = self.recent.front().filter(|(at, _)| *at < now - WINDOW) {
            self.recent.pop_front();
            self.counts[device.index()] -= 1;
            if self.counts[device.index()] == 0 {
                stalled.push(device);
            }
        }
        stalled
    }

    /// Each device that may have tasks waiting, and how many.
    pub fn depths(&self) -> impl Iterator<Item = (DeviceId, usize)> {
        let depths = self.counts.iter().enumerate().map(|(index, &count)| (DeviceId::new(index), count));
        depths.filter(|&(_, count)| count > 0)
    }
}
