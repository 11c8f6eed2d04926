//! What only a remote backend asks of the engine: queues, lost jobs, and devices that come and go.

use std::time::Instant;

use taskgraph::{DeviceId, TaskId};

use super::Engine;
use crate::run::events::Event;
use backend::{Error, News};

/// How many seconds a run waits, with nothing running, for a device that the other tasks need.
const DEVICE_PATIENCE: f64 = 120.0;

impl Engine<'_> {
    /// Books tasks that are to wait on their devices, and takes back those that should no longer.
    pub(super) fn send_ahead(&mut self) -> Vec<(TaskId, DeviceId)> {
        let (now, stalled) = (self.now(), self.pace.stalled(self.now()));
        if self.halted || !stalled.is_empty() {
            for (&task, active) in self.running.iter_mut().filter(|(_, active)| active.ahead) {
                if self.halted || stalled.contains(&active.device) {
                    active.ahead = false;
                    self.backend.withdraw(task);
                }
            }
        }
        if self.halted && self.is_batch {
            self.running
                .iter()
                .filter(|(_, active)| !active.begun)
                .for_each(|(&task, _)| self.backend.withdraw(task));
        }
        if !self.may_start() {
            return Vec::new();
        }
        let depths = self.pace.depths();
        depths.flat_map(|(device, depth)| self.guide.dispatcher.book_ahead(device, depth, now)).collect()
    }

    pub(super) fn may_start(&self) -> bool {
        !self.halted && self.stranded.is_none()
    }

    /// An instant as seconds of the run.
    pub(super) fn at(&self, instant: Instant) -> f64 {
        instant.saturating_duration_since(self.clock).as_secs_f64()
    }

    pub(super) fn hear_news(&mut self) {
        for news in self.backend.news() {
            match news {
                News::Began { task, at } => {
                    let start = self.at(at);
                    if let Some(active) = self.running.get_mut(&task) {
                        let delay = (start - active.start).max(0.0);
                        (active.start, active.due) = (active.start + delay, active.due + delay);
                        active.begun = true;
                    }
                    if self.is_batch {
                        self.tell_start(task);
                    }
                }
                News::QueueWaits(waits) => {
                    self.model.set_queue_waits(waits);
                    self.drift.learned();
                }
                News::Warning(text) => (self.observer)(Event::Warning(&text)),
                News::Devices { machine, absent } => {
                    let only_gains = self.model.set_devices(machine, absent);
                    match only_gains && self.stranded.is_none() {
                        true => self.drift.learned(),
                        false => self.replan_for_devices(),
                    }
                }
            }
        }
        if !self.running.is_empty() {
            let now = self.now();
            self.stranded.iter_mut().for_each(|(since, _)| *since = now);
        }
        if let Some((_, cause)) = self.stranded.as_ref().filter(|(at, _)| self.now() > at + DEVICE_PATIENCE) {
            self.halt_on(
                Err(Error::Cluster(format!("{cause}; add workers, and run again to resume")).into()),
            );
        }
    }

    /// The old plan may use devices that have gone, so nothing starts until there is a new one.
    fn replan_for_devices(&mut self) {
        if self.halted || (self.guide.open == 0 && !self.guide.is_incomplete) {
            return;
        }
        match self.replan() {
            Ok(()) => self.stranded = None,
            Err(_) if self.stranded.is_some() => {}
            Err(error) => {
                let cause = match self.model.has_devices() {
                    true => format!("the workers that are left cannot finish the run: {error}"),
                    false => "no worker is left".into(),
                };
                (self.observer)(Event::Warning(&format!("{cause}; waiting {DEVICE_PATIENCE} s for another")));
                self.stranded = Some((self.now(), cause));
            }
        }
    }
}
