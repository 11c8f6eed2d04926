//! A pool's submissions, and those of their jobs that are not known to be over.

use std::collections::BTreeMap;

use super::job::Job;
use crate::client::Listed;
use crate::folder::PoolFolder;
use crate::records::{JobKey, JobOrder, Submission, Summary};

/// A job that has not ended this long after it was cancelled is cancelled again.
const RECANCEL_SECONDS: f64 = 10.0;

#[derive(Debug)]
pub(super) struct Sent {
    pub submission: Submission,
    pub id: Option<u64>,
    /// Whether `sbatch` has ended, so that a listing without its jobs means that they are gone.
    pub is_answered: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Jobs {
    pub(super) sent: Vec<Sent>,
    pub(super) live: BTreeMap<JobKey, Job>,
}

impl Jobs {
    pub(super) fn expect(&mut self, submission: Submission, is_answered: bool) {
        let number = self.sent.len() as u32;
        for element in 0..submission.jobs {
            self.live.insert(JobKey { submission: number, element }, Job::default());
        }
        self.sent.push(Sent { submission, id: None, is_answered });
    }

    /// How many are pending or running.
    pub fn count(&self) -> usize {
        self.live.len()
    }

    fn submission(&self, key: JobKey) -> &Submission {
        &self.sent[key.submission as usize].submission
    }

    /// Their running tasks, each with when it began.
    pub fn running(&self) -> impl Iterator<Item = (&Summary, f64)> {
        self.live
            .values()
            .filter_map(|job| job.current.as_ref())
            .map(|current| (&current.task, current.began))
    }

    /// The tasks whose jobs have left, so that only Slurm's word on those is missing. With each is whether its command failed.
    pub fn awaiting_verdict(&self) -> impl Iterator<Item = (&Summary, bool)> {
        let currents = self.live.values().filter(|job| job.has_left).filter_map(|job| job.current.as_ref());
        currents.map(|current| (&current.task, current.result.is_some()))
    }

    /// Those that will take another task.
    pub(super) fn takers(&self, now: f64) -> impl Iterator<Item = &Job> {
        let takers =
            self.live.iter().filter(move |&(&key, job)| job.takes_more(self.submission(key).window, now));
        takers.map(|(_, job)| job)
    }

    pub fn has_takers(&self, now: f64) -> bool {
        self.takers(now).next().is_some()
    }

    pub(super) fn has_arrivals(&self) -> bool {
        self.live.values().any(|job| job.arrival.is_some())
    }

    /// Whether only Slurm can tell what has become of some task.
    pub fn await_listing(&self) -> bool {
        self.live.values().any(|job| job.has_left || (job.cancelled.is_some() && job.current.is_some()))
    }

    /// The seconds that the oldest has waited so far, if none is running.
    pub fn wait_so_far(&self, now: f64) -> f64 {
        match self.live.keys().next() {
            Some(&oldest) if !self.has_arrivals() => now - self.submission(oldest).at,
            _ => 0.0,
        }
    }

    /// The ids of those that a listing has as pending or running.
    pub fn live_ids<'a>(&'a self, listing: &'a [Listed]) -> impl Iterator<Item = u64> {
        let is_ours = |listed: &Listed| {
            let number = self.sent.iter().position(|sent| sent.submission.name == listed.name);
            number.is_some_and(|number| {
                self.live.contains_key(&JobKey { submission: number as u32, element: listed.element })
            })
        };
        listing.iter().filter(move |listed| !listed.is_over() && is_ours(listed)).map(|listed| listed.id)
    }

    pub fn cancel_pending(&mut self) {
        self.live.values_mut().filter(|job| job.arrival.is_none()).for_each(Job::cancel);
    }

    pub fn cancel_all(&mut self) {
        self.live.values_mut().for_each(Job::cancel);
    }

    /// The arguments of each call of `scancel` that is due.
    pub(super) fn due_cancellations(&mut self, folder: &PoolFolder, now: f64) -> Vec<Vec<String>> {
        let kept = self.live.iter().filter(|(_, job)| job.cancelled.is_none());
        let kept = Vec::from_iter(kept.map(|(key, _)| key.submission));
        let mut ids = Vec::new();
        let mut calls = Vec::new();
        for (&key, job) in &mut self.live {
            if job.end.is_some() || job.cancelled.is_none_or(|at| now - at <= RECANCEL_SECONDS) {
                continue;
            }
            let Sent { submission, id, .. } = &self.sent[key.submission as usize];
            match (id, &job.arrival) {
                (Some(id), _) if submission.jobs > 1 => ids.push(format!("{id}_{}", key.element)),
                (Some(id), _) => ids.push(id.to_string()),
                (None, Some(arrival)) => ids.push(arrival.id.clone()),
                // Its name would cancel the others too.
                (None, None) if kept.contains(&key.submission) => continue,
                (None, None) => calls.push(vec![format!("--name={}", submission.name)]),
            }
            job.cancelled = Some(now);
            folder.give_order(key, JobOrder::Stop);
        }
        calls.dedup();
        if !ids.is_empty() {
            calls.push(ids);
        }
        calls
    }
}
