//! Tasks with one request, and the jobs that run them.
//!
//! A job is not given its tasks. It claims the pool's next one whenever it is free, so a job that
//! starts late or meets a slow task holds nothing up, and a task that becomes ready needs no job of
//! its own while one is running. Of a job and the run, whoever claims a task first has it.

mod cancelling;
mod jobs;
mod submitting;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use self::jobs::{Job, Sent};
use super::ending::Ending;
use super::packing::Work;
use super::request::Request;
use super::store::{JobKey, Note, Store, Summary, Task, TaskResult};

/// What a pool tells the run.
#[derive(Debug)]
pub(super) enum Update {
    Began {
        name: String,
        at: f64,
    },
    Ended(Over),
    /// A job has started after so many seconds in the queue.
    Waited(f64),
}

/// An attempt that is over.
#[derive(Debug)]
pub(super) struct Over {
    pub task: Summary,
    /// Its place in the pool's folder, if it got there.
    pub offset: Option<u64>,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub(super) enum Outcome {
    /// Its command began at this time, and came to an end.
    Ran {
        began: f64,
        result: TaskResult,
    },
    /// Slurm ended its job, which had this id and memory.
    CutOff {
        ending: Ending,
        job: String,
        mebibytes: Option<u64>,
    },
    /// The run had its job cancelled.
    Stopped,
    /// No job can be had for it.
    Refused(String),
    NeverBegan,
}

/// What the tasks of one type have taken in this pool, for those that came with no expected time.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    tasks: f64,
    seconds: f64,
}

/// The jobs that a pool lacks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shortage {
    pub jobs: usize,
    /// For how many seconds each should take tasks.
    pub window: f64,
    /// That of its most urgent task.
    pub urgency: f64,
}

#[derive(Debug)]
pub(super) struct Pool {
    pub request: Request,
    store: Store,
    /// Tasks that the jobs cannot see yet, so that more urgent ones can still go first. Each has its urgency.
    held: Vec<(f64, Task)>,
    /// By offset, the tasks that the jobs can see and have not begun.
    queued: BTreeMap<u64, (f64, Summary)>,
    submissions: Vec<Sent>,
    /// Those that are not known to be over.
    jobs: BTreeMap<JobKey, Job>,
    tallies: FxHashMap<String, Tally>,
    /// How many jobs in a row have ended without starting, and what became of the last.
    false_starts: (u32, String),
    /// When it last had a task.
    last_needed: f64,
    updates: Vec<Update>,
}

impl Pool {
    /// A pool that exists only in memory, until [`Pool::create`].
    pub fn new(folder: PathBuf, request: Request) -> Self {
        let (held, queued, submissions, jobs, tallies, false_starts, updates) = Default::default();
        let store = Store { folder };
        Self {
            request,
            store,
            held,
            queued,
            submissions,
            jobs,
            tallies,
            false_starts,
            last_needed: 0.0,
            updates,
        }
    }

    pub fn create(&self) -> io::Result<()> {
        Store::create(self.store.folder.clone(), &self.request).map(drop)
    }

    /// Reads what an earlier run has left, and changes nothing. What its jobs have done is in the updates.
    pub fn load(folder: &Path, now: f64) -> io::Result<Option<Self>> {
        let Some((store, request)) = Store::open(folder)? else { return Ok(None) };
        let mut pool = Self { last_needed: now, ..Self::new(store.folder, request) };
        pool.queued = pool.store.tasks_from(0)?.map(|(offset, task)| (offset, (0.0, task.summary))).collect();
        for (_, note) in pool.store.notes()? {
            match note {
                Note::Submitting(submission) => pool.expect(Sent::earlier(submission)),
                Note::Settled(offset) => _ = pool.queued.remove(&offset),
            }
        }
        pool.read_events();
        Ok(Some(pool))
    }

    /// Takes charge of a loaded pool. Its jobs stay, and its tasks that have not begun are withdrawn.
    pub fn take_over(&mut self) -> io::Result<()> {
        self.store.mend()?;
        self.withdraw(|_| true)
    }

    pub fn folder(&self) -> &Path {
        &self.store.folder
    }

    pub fn add(&mut self, urgency: f64, task: Task) {
        self.held.push((urgency, task));
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.updates)
    }

    /// Notes that the ends of these tasks are not for a later run to adopt.
    pub fn settle(&self, offsets: &[u64]) -> io::Result<()> {
        self.store.add_notes(&Vec::from_iter(offsets.iter().copied().map(Note::Settled)))
    }

    /// The tasks that have not begun, as far as is known.
    pub fn waiting(&self) -> impl Iterator<Item = &Summary> {
        self.queued.values().map(|(_, task)| task).chain(self.held.iter().map(|(_, task)| &task.summary))
    }

    pub fn running(&self) -> impl Iterator<Item = &Summary> {
        self.jobs.values().filter_map(|job| Some(&job.current.as_ref()?.task))
    }

    pub fn has_tasks(&self) -> bool {
        self.waiting().chain(self.running()).next().is_some()
    }

    /// Ends the chosen tasks as never begun, unless a job has claimed them.
    pub fn withdraw(&mut self, is_chosen: impl Fn(&str) -> bool) -> io::Result<()> {
        self.end_waiting(is_chosen, || Outcome::NeverBegan)
    }

    fn end_waiting(
        &mut self,
        is_chosen: impl Fn(&str) -> bool,
        outcome: impl Fn() -> Outcome,
    ) -> io::Result<()> {
        for (_, task) in self.held.extract_if(.., |(_, task)| is_chosen(&task.summary.name)) {
            self.updates.push(Update::Ended(Over { task: task.summary, offset: None, outcome: outcome() }));
        }
        // From the back, the jobs get only as far as they would have.
        let chosen = self.queued.iter().rev().filter(|(_, (_, task))| is_chosen(&task.name));
        for offset in Vec::from_iter(chosen.map(|(&offset, _)| offset)) {
            if self.store.claim(offset, None)? {
                self.end_queued(offset, outcome());
            }
        }
        Ok(())
    }

    fn end_queued(&mut self, offset: u64, outcome: Outcome) {
        let over = |(_, task)| Update::Ended(Over { task, offset: Some(offset), outcome });
        self.updates.extend(self.queued.remove(&offset).map(over));
    }

    /// A task's expected seconds, by its own figure or else by what its type has shown so far.
    fn estimator(&self, now: f64) -> impl Fn(&Summary) -> Option<f64> + use<> {
        let mut tallies = self.tallies.clone();
        let mut ages = FxHashMap::<_, f64>::default();
        for current in self.jobs.values().filter_map(|job| job.current.as_ref()) {
            let (task_type, age) = (&current.task.task_type, (now - current.began).max(0.0));
            match tallies.get_mut(task_type) {
                Some(tally) => tally.seconds += age,
                None => {
                    _ = ages
                        .entry(task_type.clone())
                        .and_modify(|oldest| *oldest = oldest.max(age))
                        .or_insert(age)
                }
            }
        }
        move |task| {
            let mean = || tallies.get(&task.task_type).map(|tally| tally.seconds / tally.tasks);
            task.expected_seconds.or_else(mean).or_else(|| ages.get(&task.task_type).copied())
        }
    }

    /// The jobs to add, so that each will have about `pack` seconds of work.
    pub fn shortage(&self, pack: f64, now: f64) -> Option<Shortage> {
        let urgencies = self.queued.values().map(|(urgency, _)| *urgency);
        let urgency = urgencies.chain(self.held.iter().map(|(urgency, _)| *urgency)).reduce(f64::max)?;
        let takers = Vec::from_iter(self.takers(now));
        if !self.request.is_packed {
            let jobs = self.waiting().count().saturating_sub(takers.len());
            return (jobs > 0).then_some(Shortage { jobs, window: 0.0, urgency });
        }
        let (estimate, mut work) = (self.estimator(now), Work::default());
        self.waiting().for_each(|task| work.add(estimate(task)));
        for current in takers.iter().filter_map(|job| job.current.as_ref()) {
            work.add(Some(estimate(&current.task).unwrap_or(0.0).max(now - current.began)));
        }
        let jobs = work.jobs(pack).saturating_sub(takers.len());
        // While some are pending anyway, a few more can wait until they make an array.
        let is_worth_a_call = jobs > takers.len() / 4 || takers.iter().all(|job| job.arrival.is_some());
        (jobs > 0 && is_worth_a_call).then(|| Shortage { jobs, window: work.window(pack), urgency })
    }

    /// Shows the jobs as many tasks as they could do, the most urgent first.
    pub fn release(&mut self, pack: f64, now: f64) -> io::Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let estimate = self.estimator(now);
        // A job that is not packed takes one task, whatever its length.
        let size =
            |task: &Summary| if self.request.is_packed { estimate(task).unwrap_or(0.0) / pack } else { 1.0 };
        let mut room =
            self.takers(now).count() as f64 - self.queued.values().map(|(_, task)| size(task)).sum::<f64>();
        if room <= 0.0 {
            return Ok(());
        }
        self.held.sort_by(|a, b| b.0.total_cmp(&a.0));
        let fitting = self.held.iter().take_while(|(_, task)| {
            let had_room = room > 0.0;
            room -= size(&task.summary);
            had_room
        });
        let count = fitting.count();
        let (urgencies, tasks): (Vec<_>, Vec<_>) = self.held.drain(..count).unzip();
        let offsets = self.store.add_tasks(&tasks)?;
        let summaries = tasks.into_iter().map(|task| task.summary);
        self.queued.extend(offsets.into_iter().zip(urgencies.into_iter().zip(summaries)));
        Ok(())
    }
}
