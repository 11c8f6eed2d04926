//! Ending a pool's jobs.

use rustc_hash::FxHashSet;

use super::jobs::{Job, Sent};
use super::{Outcome, Pool};

/// A pending job keeps its place for this many seconds without a task, since more often follow.
const SPARE_SECONDS: f64 = 30.0;
/// A job that has not ended this long after it was cancelled is cancelled again.
const RECANCEL_SECONDS: f64 = 10.0;

impl Pool {
    /// Cancels the jobs that are running any of these tasks, or may be.
    pub fn stop(&mut self, names: &FxHashSet<String>) {
        let claimed = self.queued.iter().filter(|(_, (_, task))| names.contains(&task.name));
        let owners: FxHashSet<_> = claimed.filter_map(|(&offset, _)| self.store.owner(offset)).collect();
        for (key, job) in &mut self.jobs {
            let runs_one = job.current.as_ref().is_some_and(|current| names.contains(&current.task.name));
            if runs_one || owners.contains(&key.to_string()) {
                job.cancel();
            }
        }
    }

    /// Cancels the pending jobs that have long had no task to wait for.
    pub fn cancel_spare(&mut self, now: f64) {
        if self.waiting().next().is_some() {
            self.last_needed = now;
        } else if now - self.last_needed > SPARE_SECONDS {
            self.cancel_pending();
        }
    }

    pub fn cancel_pending(&mut self) {
        self.jobs.values_mut().filter(|job| job.arrival.is_none()).for_each(Job::cancel);
    }

    pub fn cancel_all(&mut self) {
        self.jobs.values_mut().for_each(Job::cancel);
    }

    /// Stops waiting for the cancelled jobs to say that their tasks have ended.
    pub fn give_up_cancelled(&mut self) {
        let cancelled;
        (cancelled, self.jobs) =
            std::mem::take(&mut self.jobs).into_iter().partition(|(_, job)| job.cancelled.is_some());
        for mut job in cancelled.into_values() {
            self.end_current(&mut job, |_, _| Outcome::Stopped);
        }
        self.end_those_claimed_in_vain();
    }

    /// What `scancel` should be called with now: the ids of jobs, and the names of submissions whose ids are unknown.
    pub fn due_cancellations(&mut self, now: f64) -> (Vec<String>, Vec<String>) {
        let (mut ids, mut names) = (Vec::new(), Vec::new());
        let kept = Vec::from_iter(
            self.jobs.iter().filter(|(_, job)| job.cancelled.is_none()).map(|(key, _)| key.submission),
        );
        for (key, job) in &mut self.jobs {
            let Some(at) = job.cancelled.as_mut().filter(|at| now - **at > RECANCEL_SECONDS) else {
                continue;
            };
            let Sent { submission, id, .. } = &self.submissions[key.submission as usize];
            match (id, &job.arrival) {
                (Some(id), _) if submission.jobs > 1 => ids.push(format!("{id}_{}", key.element)),
                (Some(id), _) => ids.push(id.to_string()),
                (None, Some(arrival)) => ids.push(arrival.id.clone()),
                (None, None) if kept.contains(&key.submission) => continue,
                (None, None) => names.push(submission.name.clone()),
            }
            *at = now;
            self.store.ask_to_stop(*key);
        }
        names.dedup();
        (ids, names)
    }
}
