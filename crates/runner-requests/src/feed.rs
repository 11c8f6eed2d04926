//! A run's events, as a live view in another process needs them.

use std::time::Instant;

use runner::{Event, Failure};
use rustc_hash::FxHashMap;
use steering::{Counts, Update};
use taskgraph::Status;

#[derive(Debug, Default)]
pub(crate) struct Feed {
    /// Whether anyone listens. If not, only the present is kept.
    pub is_wanted: bool,
    updates: Vec<Update>,
    /// By task: the update with which each attempt that is under way began, and when.
    under_way: FxHashMap<String, (Update, Instant)>,
    counts: Counts,
    counts_taken: Counts,
}

impl Feed {
    pub fn hear(&mut self, event: Event<'_>) {
        match event {
            Event::Queued { task } => self.begin(task, Update::Queued(task.into())),
            Event::Started { task, device, reason, log } => {
                let reason = reason.filter(|_| self.is_wanted).map(ToString::to_string);
                let log = log.map(|(path, offset)| (path.to_string_lossy().into(), offset));
                self.begin(
                    task,
                    Update::Started { task: task.into(), device: device.into(), reason, log, age: 0.0 },
                );
            }
            Event::Ended { task, device, attempt } => {
                self.under_way.remove(task);
                self.counts.done += usize::from(attempt.status == Status::Succeeded);
                self.counts.failed += usize::from(attempt.failure.as_ref().is_some_and(|it| !it.retried));
                self.add(|| Update::Ended {
                    task: task.into(),
                    device: device.into(),
                    seconds: attempt.seconds(),
                    status: attempt.status,
                    failure: attempt.failure.as_ref().map(relayed),
                });
            }
            Event::Restored { task, reason } => {
                self.add(|| Update::Restored { task: task.into(), reason: reason.map(ToString::to_string) });
            }
            Event::Warning(text) => self.add(|| Update::Warning(text.into())),
            Event::Notice(text) => self.add(|| Update::Notice(text.into())),
            Event::Stopping => self.add(|| Update::Notice("the run has been interrupted".into())),
            Event::Waiting { time_left, total } => {
                self.counts.time_left = time_left.map(f64::ceil);
                self.counts.total = total;
            }
            _ => {}
        }
    }

    fn begin(&mut self, task: &str, update: Update) {
        self.add(|| update.clone());
        self.under_way.insert(task.into(), (update, Instant::now()));
    }

    fn add(&mut self, update: impl FnOnce() -> Update) {
        if self.is_wanted {
            self.updates.push(update());
        }
    }

    /// What has happened since the last call.
    pub fn take(&mut self) -> Vec<Update> {
        let mut updates = std::mem::take(&mut self.updates);
        if self.counts != self.counts_taken || !updates.is_empty() {
            self.counts_taken = self.counts;
            updates.push(Update::Counts(self.counts));
        }
        updates
    }

    /// What brings a new listener up to date.
    pub fn present(&self) -> Vec<Update> {
        let mut under_way = Vec::from_iter(self.under_way.values().cloned());
        under_way.sort_by_key(|&(_, since)| since);
        for (update, since) in &mut under_way {
            if let Update::Started { age, .. } = update {
                *age = since.elapsed().as_secs_f64();
            }
        }
        under_way.into_iter().map(|(update, _)| update).chain([Update::Counts(self.counts)]).collect()
    }
}

/// A failure as a live view takes it.
pub fn relayed(failure: &Failure) -> steering::Failure {
    steering::Failure {
        cause: failure.cause.to_string(),
        command: failure.command.clone(),
        log: failure.log.as_ref().map(|(path, offset)| (path.to_string_lossy().into(), *offset)),
        retried: failure.retried,
        had_shared: failure.had_shared,
    }
}
