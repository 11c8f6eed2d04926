//! Tasks with one request, and the jobs that run them.
//!
//! A job is not given its tasks. It claims the pool's next one whenever it is free, so a job that
//! starts late or meets a slow task holds nothing up, and a task that becomes ready needs no job of
//! its own while one is running. Of a job and the run, whoever claims a task first has it.

mod backlog;
mod draft;
mod job;
mod jobs;
pub(crate) mod listing;
mod rebuffs;
#[cfg(test)]
mod tests;
mod update;

use std::io;
use std::path::{Path, PathBuf};

use self::backlog::{Backlog, Estimates};
pub(crate) use self::draft::Draft;
use self::jobs::Jobs;
use self::rebuffs::Rebuffs;
pub(crate) use self::update::{Outcome, Over, Update};
use crate::fault::{Fault, FaultKind};
use crate::folder::PoolFolder;
use crate::packing::Load;
use crate::records::{JobKey, Note, Submission, Summary};
use crate::request::JobRequest;

/// A pending job keeps its place for this many seconds without a task, since more often follow.
const SPARE_SECONDS: f64 = 30.0;

/// The jobs that a pool lacks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortage {
    pub jobs: usize,
    /// For how many seconds each should take tasks.
    pub window: f64,
    /// That of its most urgent task.
    pub urgency: f64,
}

#[derive(Debug)]
pub(crate) struct Pool {
    pub request: JobRequest,
    pub backlog: Backlog,
    pub jobs: Jobs,
    pub updates: Vec<Update>,
    folder: PoolFolder,
    rebuffs: Rebuffs,
    /// How many failures were doubted, and turned out to be just that.
    idle_doubts: u32,
    /// When it last had a task.
    last_needed: f64,
}

impl Pool {
    /// A pool that exists only in memory, until [`Pool::create`].
    pub fn new(path: PathBuf, request: JobRequest) -> Self {
        Self {
            request,
            backlog: Backlog::default(),
            jobs: Jobs::default(),
            updates: Vec::new(),
            folder: PoolFolder { path },
            rebuffs: Rebuffs::default(),
            idle_doubts: 0,
            last_needed: 0.0,
        }
    }

    pub fn create(&self) -> io::Result<()> {
        self.folder.create(&self.request)
    }

    /// Reads what an earlier run has left, and changes nothing. What its jobs have done is in the updates.
    pub fn load(path: &Path, now: f64) -> io::Result<Option<Self>> {
        let Some((folder, request)) = PoolFolder::open(path)? else { return Ok(None) };
        let mut pool = Self { last_needed: now, ..Self::new(folder.path, request) };
        pool.backlog.queued =
            pool.folder.tasks_from(0)?.map(|(offset, task)| (offset, (0.0, task.summary))).collect();
        for (_, note) in pool.folder.notes()? {
            match note {
                Note::Submitting(submission) => pool.jobs.expect(submission, true),
                Note::Settled(offset) => drop(pool.backlog.queued.remove(&offset)),
            }
        }
        pool.read_events();
        Ok(Some(pool))
    }

    /// Takes charge of a loaded pool. Its jobs stay, and its tasks that have not begun are withdrawn.
    pub fn take_over(&mut self) -> io::Result<()> {
        self.folder.mend()?;
        self.withdraw(|_| true)
    }

    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    /// Notes that the ends of these tasks are not for a later run to adopt.
    pub fn settle(&self, offsets: &[u64]) -> io::Result<()> {
        self.folder.add_notes(&Vec::from_iter(offsets.iter().copied().map(Note::Settled)))
    }

    /// Those that wait or run, as far as is known.
    pub fn tasks(&self) -> impl Iterator<Item = &Summary> {
        self.backlog.tasks().chain(self.jobs.running().map(|(task, _)| task))
    }

    pub fn has_tasks(&self) -> bool {
        self.tasks().next().is_some()
    }

    /// Reads what the jobs have written since the last call.
    pub fn read_events(&mut self) {
        let Self { jobs, folder, backlog, updates, rebuffs, .. } = self;
        jobs.live.retain(|&key, job| {
            let had_begun_any = job.has_begun_any;
            let mut is_barred = false;
            match folder.events_from(key, job.read_to) {
                Ok(mut events) => {
                    let submitted = jobs.sent[key.submission as usize].submission.at;
                    for (_, event) in events.by_ref() {
                        job.hear(event, submitted, backlog, updates);
                    }
                    job.read_to = events.offset;
                }
                Err(error) => is_barred = error.kind() == io::ErrorKind::NotFound,
            }
            if job.has_begun_any && !had_begun_any {
                rebuffs.note_start();
                rebuffs.note_accepted();
            }
            if job.has_left && job.cancelled.is_some() {
                updates.extend(job.end_current(Outcome::Stopped));
            }
            job.current.is_some() || !(is_barred || job.has_left)
        });
    }

    fn estimates(&self, now: f64) -> Estimates {
        self.backlog.estimates(self.jobs.running().map(|(task, began)| (task, (now - began).max(0.0))))
    }

    /// The jobs to add, so that each will have about `pack` seconds of work.
    pub fn shortage(&self, pack: f64, now: f64) -> Option<Shortage> {
        let urgency = self.backlog.urgency()?;
        if now < self.rebuffs.not_before {
            return None;
        }
        let takers = Vec::from_iter(self.jobs.takers(now));
        if !self.request.is_packed {
            let jobs = self.backlog.tasks().count().saturating_sub(takers.len());
            return (jobs > 0).then_some(Shortage { jobs, window: 0.0, urgency });
        }
        let estimates = self.estimates(now);
        let mut load = Load::default();
        for task in self.backlog.tasks() {
            load.add(estimates.seconds(task));
        }
        for current in takers.iter().filter_map(|job| job.current.as_ref()) {
            load.add(Some(estimates.seconds(&current.task).unwrap_or(0.0).max(now - current.began)));
        }
        let jobs = load.jobs(pack).saturating_sub(takers.len());
        // While some are pending anyway, a few more can wait until they make an array.
        let is_worth_a_call = jobs > takers.len() / 4 || takers.iter().all(|job| job.arrival.is_some());
        (jobs > 0 && is_worth_a_call).then(|| Shortage { jobs, window: load.window(pack), urgency })
    }

    /// Shows the jobs as many tasks as they could do.
    pub fn release(&mut self, pack: f64, now: f64) -> io::Result<()> {
        if !self.backlog.has_held() {
            return Ok(());
        }
        let estimates = self.estimates(now);
        // A job that is not packed takes one task, whatever its length.
        let size = |task: &Summary| {
            if self.request.is_packed { estimates.seconds(task).unwrap_or(0.0) / pack } else { 1.0 }
        };
        self.backlog.release(&self.folder, self.jobs.takers(now).count() as f64, size)
    }

    /// Records a submission before it is made, and returns its number.
    pub fn submitting(&mut self, submission: Submission) -> io::Result<u32> {
        let number = self.jobs.sent.len() as u32;
        for element in 0..submission.jobs {
            self.folder.admit(JobKey { submission: number, element })?;
        }
        self.folder.add_notes(&[Note::Submitting(submission.clone())])?;
        self.jobs.expect(submission, false);
        Ok(number)
    }

    /// Takes `sbatch`'s answer.
    pub fn submitted(&mut self, submission: u32, answer: Result<u64, &Fault>, now: f64) -> io::Result<()> {
        let sent = &mut self.jobs.sent[submission as usize];
        sent.id = answer.ok();
        sent.is_answered = true;
        let Submission { jobs, minutes, .. } = sent.submission;
        let Err(fault) = answer else {
            self.rebuffs.note_accepted();
            return Ok(());
        };
        let gives_up = match fault.kind {
            // These are the caller's to deal with, as they hold for all pools.
            FaultKind::UserLimit | FaultKind::GroupLimit => false,
            FaultKind::ArrayTooLarge if jobs > 1 => false,
            _ => self.rebuffs.note_failure(fault, minutes, &self.request, now),
        };
        // After no answer, the next listing tells whether the jobs exist.
        if fault.kind != FaultKind::NoAnswer || gives_up {
            for key in (0..jobs).map(|element| JobKey { submission, element }) {
                if self.jobs.live.get(&key).is_some_and(|job| job.arrival.is_none()) {
                    self.jobs.live.remove(&key);
                    self.folder.bar(key);
                }
            }
        }
        if gives_up { self.refuse(format!("Slurm refused its job: {fault}"), now) } else { Ok(()) }
    }

    /// Fails the tasks that wait, unless a job that it has may still take them.
    pub fn refuse(&mut self, why: String, now: f64) -> io::Result<()> {
        if self.jobs.has_takers(now) {
            return Ok(());
        }
        self.rebuffs = Rebuffs::default();
        self.end_waiting(|_| true, &Outcome::Refused(why))
    }

    /// Ends the chosen tasks as never begun, unless a job has claimed them.
    pub fn withdraw(&mut self, is_chosen: impl Fn(&str) -> bool) -> io::Result<()> {
        self.end_waiting(is_chosen, &Outcome::NeverBegan)
    }

    fn end_waiting(&mut self, is_chosen: impl Fn(&str) -> bool, outcome: &Outcome) -> io::Result<()> {
        let ended = self.backlog.end(&self.folder, is_chosen, outcome)?;
        self.updates.extend(ended.into_iter().map(Update::Ended));
        Ok(())
    }

    /// Cancels the jobs that are running any of the chosen tasks, or may be.
    pub fn stop(&mut self, is_chosen: impl Fn(&str) -> bool) {
        let chosen = self.backlog.queued.iter().filter(|(_, (_, task))| is_chosen(&task.name));
        let owners = Vec::from_iter(chosen.filter_map(|(&offset, _)| self.folder.owner(offset)));
        for (key, job) in &mut self.jobs.live {
            let runs_one = job.current.as_ref().is_some_and(|current| is_chosen(&current.task.name));
            if runs_one || owners.contains(&key.to_string()) {
                job.cancel();
            }
        }
    }

    /// Cancels the pending jobs that have long had no task to wait for.
    pub fn cancel_spare(&mut self, now: f64) {
        if !self.backlog.is_empty() {
            self.last_needed = now;
        } else if now - self.last_needed > SPARE_SECONDS {
            self.jobs.cancel_pending();
        }
    }

    /// The arguments of each call of `scancel` that is due.
    pub fn due_cancellations(&mut self, now: f64) -> Vec<Vec<String>> {
        self.jobs.due_cancellations(&self.folder, now)
    }
}
