//! Following a pool's jobs, and what it means when one ends.

use std::io;

use rustc_hash::FxHashMap;

use super::{Outcome, Over, Pool, Update};
use crate::slurm::client::Listed;
use crate::slurm::ending::{Ending, is_hopeless};
use crate::slurm::store::{Event, JobKey, Submission, Summary, TaskExit, TaskResult};

/// After this many jobs in a row have ended without starting, more would too.
const MOST_FALSE_STARTS: u32 = 3;

#[derive(Debug)]
pub(super) struct Sent {
    pub submission: Submission,
    pub id: Option<u64>,
    /// Whether `sbatch` has ended, so that a listing without its jobs means that they are gone.
    pub is_answered: bool,
}

impl Sent {
    pub fn earlier(submission: Submission) -> Self {
        Self { submission, id: None, is_answered: true }
    }
}

#[derive(Debug, Default)]
pub(super) struct Job {
    /// How far its events have been read.
    read_to: u64,
    pub arrival: Option<Arrival>,
    pub current: Option<Current>,
    has_begun_any: bool,
    /// Whether it has said that it is ending.
    has_left: bool,
    /// If the run wants it cancelled: when `scancel` was last called, or 0.
    pub cancelled: Option<f64>,
}

#[derive(Debug)]
pub(super) struct Arrival {
    at: f64,
    pub id: String,
    mebibytes: Option<u64>,
}

/// The task that a job is running.
#[derive(Debug)]
pub(super) struct Current {
    pub task: Summary,
    pub began: f64,
    offset: u64,
    /// Its end, if that is to be judged by how its job ends.
    result: Option<TaskResult>,
}

impl Job {
    pub fn cancel(&mut self) {
        self.cancelled.get_or_insert(0.0);
    }
}

impl Pool {
    pub(super) fn expect(&mut self, sent: Sent) {
        let submission = self.submissions.len() as u32;
        self.jobs.extend(
            (0..sent.submission.jobs).map(|element| (JobKey { submission, element }, Job::default())),
        );
        self.submissions.push(sent);
    }

    /// How many jobs are pending or running.
    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// Whether only Slurm can tell what has become of some task.
    pub fn awaits_listing(&self) -> bool {
        self.jobs.values().any(|job| job.has_left || (job.cancelled.is_some() && job.current.is_some()))
    }

    /// The seconds that it has waited so far for a job, if it has none that is running.
    pub fn wait_so_far(&self, now: f64) -> f64 {
        let oldest = self.jobs.keys().next().filter(|_| self.jobs.values().all(|job| job.arrival.is_none()));
        oldest.map_or(0.0, |&key| now - self.sent(key).submission.at)
    }

    fn sent(&self, key: JobKey) -> &Sent {
        &self.submissions[key.submission as usize]
    }

    /// The jobs that will take another task.
    pub(super) fn takers(&self, now: f64) -> impl Iterator<Item = &Job> {
        let takes_more = move |(key, job): &(&JobKey, &Job)| {
            let is_in_window = |arrival: &Arrival| now - arrival.at < self.sent(**key).submission.window;
            let has_room = !job.has_begun_any || job.arrival.as_ref().is_some_and(is_in_window);
            has_room && !job.has_left && job.cancelled.is_none()
        };
        self.jobs.iter().filter(takes_more).map(|(_, job)| job)
    }

    pub fn has_takers(&self, now: f64) -> bool {
        self.takers(now).next().is_some()
    }

    /// Reads what the jobs have written since the last call.
    pub fn read_events(&mut self) {
        for key in Vec::from_iter(self.jobs.keys().copied()) {
            let mut job = self.jobs.remove(&key).expect("it was just listed");
            let is_barred = self
                .read_events_of(key, &mut job)
                .is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
            if job.has_left && job.cancelled.is_some() {
                self.end_current(&mut job, |_, _| Outcome::Stopped);
            }
            if job.current.is_some() || !(is_barred || job.has_left) {
                self.jobs.insert(key, job);
            }
        }
    }

    fn read_events_of(&mut self, key: JobKey, job: &mut Job) -> io::Result<()> {
        let mut events = self.store.events_from(key, job.read_to)?;
        for (_, event) in events.by_ref() {
            match event {
                Event::Arrived { at, id, mebibytes } => {
                    // An administrator can have a job start again.
                    self.end_current(job, |job, _| cut_off(job, Ending::Preempted));
                    (job.arrival, job.has_left) = (Some(Arrival { at, id, mebibytes }), false);
                    self.updates.push(Update::Waited(at - self.sent(key).submission.at));
                }
                Event::Began { task: offset, at } => {
                    (job.has_begun_any, self.false_starts.0) = (true, 0);
                    if let Some((_, task)) = self.queued.remove(&offset) {
                        self.updates.push(Update::Began { name: task.name.clone(), at });
                        job.current = Some(Current { task, began: at, offset, result: None });
                    }
                }
                Event::Ended { result, .. } if result.may_be_for_memory() => {
                    job.current.iter_mut().for_each(|current| current.result = Some(result.clone()));
                }
                Event::Ended { result, .. } => {
                    if let Some(current) = &job.current {
                        let tally = self.tallies.entry(current.task.task_type.clone()).or_default();
                        (tally.tasks, tally.seconds) = (tally.tasks + 1.0, tally.seconds + result.seconds);
                    }
                    self.end_current(job, |job, current| match result.exit {
                        TaskExit::OutOfMemory => cut_off(job, Ending::Memory),
                        _ => Outcome::Ran { began: current.began, result },
                    });
                }
                Event::Left => job.has_left = true,
            }
        }
        job.read_to = events.offset;
        Ok(())
    }

    pub(super) fn end_current(&mut self, job: &mut Job, outcome: impl FnOnce(&Job, &Current) -> Outcome) {
        if let Some(current) = job.current.take() {
            let outcome = outcome(job, &current);
            self.updates.push(Update::Ended(Over {
                task: current.task,
                offset: Some(current.offset),
                outcome,
            }));
        }
    }

    /// The ids of its jobs that a listing has as pending or running.
    pub fn live_ids<'a>(&'a self, listing: &'a [Listed]) -> impl Iterator<Item = u64> {
        let is_ours = |listed: &Listed| {
            let submission = self.submissions.iter().position(|sent| sent.submission.name == listed.name);
            submission.is_some_and(|number| {
                self.jobs.contains_key(&JobKey { submission: number as u32, element: listed.element })
            })
        };
        listing.iter().filter(move |listed| !listed.is_over() && is_ours(listed)).map(|listed| listed.id)
    }

    /// Takes a listing, by name and element.
    pub fn listed(&mut self, listing: &FxHashMap<(&str, u32), &Listed>) -> io::Result<()> {
        // What a job wrote before it ended must be known before its end is judged.
        self.read_events();
        let mut hopeless = None;
        for key in Vec::from_iter(self.jobs.keys().copied()) {
            let sent = &mut self.submissions[key.submission as usize];
            let name = sent.submission.name.clone();
            let listed = listing.get(&(&*name, key.element));
            sent.id = sent.id.or(listed.map(|listed| listed.id));
            let is_answered = sent.is_answered;
            match listed {
                Some(listed) if listed.state == "PENDING" && is_hopeless(&listed.reason) => {
                    hopeless =
                        Some(format!("Slurm would never start its job {} ({})", listed.id, listed.reason));
                    self.jobs.entry(key).or_default().cancel();
                }
                Some(listed) if listed.is_over() => self.job_ended(key, Some(&listed.state)),
                None if is_answered => self.job_ended(key, None),
                _ => {}
            }
        }
        self.end_those_claimed_in_vain();
        if self.false_starts.0 >= MOST_FALSE_STARTS && self.jobs.values().all(|job| job.arrival.is_none()) {
            self.jobs.values_mut().for_each(Job::cancel);
            hopeless = Some(std::mem::take(&mut self.false_starts).1);
        }
        hopeless.map_or(Ok(()), |why| self.refuse(&why))
    }

    fn job_ended(&mut self, key: JobKey, state: Option<&str>) {
        let Some(mut job) = self.jobs.remove(&key) else { return };
        let output = self.store.output(key);
        let ending = Ending::of(state, &output);
        self.end_current(&mut job, |job, current| match (&current.result, &ending) {
            _ if job.cancelled.is_some() => Outcome::Stopped,
            (Some(result), Ending::Other) => Outcome::Ran { began: current.began, result: result.clone() },
            _ => cut_off(job, ending.clone()),
        });
        if job.has_begun_any || (job.arrival.is_some() && state != Some("FAILED")) {
            return;
        }
        self.store.bar(key);
        let Some(id) = self.sent(key).id.filter(|_| job.cancelled.is_none()) else { return };
        let (count, why) = match ending {
            Ending::Preempted | Ending::NodeLost => return,
            Ending::Cancelled if self.jobs.values().any(|job| job.cancelled.is_none()) => return,
            Ending::Cancelled => (MOST_FALSE_STARTS, format!("its Slurm job {id} was cancelled")),
            _ => {
                let said =
                    output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it left no output");
                let cure = "every node must see hetsched and the pipeline's folder at the same paths as this machine";
                (1, format!("its Slurm job {id} ended without starting it ({said}); {cure}"))
            }
        };
        self.false_starts = (self.false_starts.0 + count, why);
    }

    /// A job may have died between claiming a task and saying so. Jobs claim in order, so such
    /// tasks come before the first that has no claim.
    pub(super) fn end_those_claimed_in_vain(&mut self) {
        let live = Vec::from_iter(self.jobs.keys().map(JobKey::to_string));
        let claimed = self.queued.keys().map_while(|&offset| Some((offset, self.store.owner(offset)?)));
        for (offset, _) in Vec::from_iter(claimed.filter(|(_, owner)| !live.contains(owner))) {
            self.end_queued(offset, Outcome::NeverBegan);
        }
    }
}

fn cut_off(job: &Job, ending: Ending) -> Outcome {
    let arrival = job.arrival.as_ref();
    let (job, mebibytes) =
        arrival.map_or((String::new(), None), |arrival| (arrival.id.clone(), arrival.mebibytes));
    Outcome::CutOff { ending, job, mebibytes }
}
