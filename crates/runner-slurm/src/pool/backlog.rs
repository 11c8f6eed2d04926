//! A pool's tasks that have not begun, and how long they should take.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::update::{Outcome, Over};
use crate::folder::PoolFolder;
use crate::records::{Summary, Task};

/// What the tasks of one type have taken in this pool, for those that came with no expected time.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    tasks: f64,
    seconds: f64,
}

/// What each type has shown so far.
pub(super) struct Estimates {
    tallies: FxHashMap<String, Tally>,
    /// For a type of which none has ended, how long the oldest has run.
    ages: FxHashMap<String, f64>,
}

impl Estimates {
    /// By its own figure, if it has one.
    pub fn seconds(&self, task: &Summary) -> Option<f64> {
        let mean = || self.tallies.get(&task.task_type).map(|tally| tally.seconds / tally.tasks);
        task.expected_seconds.or_else(mean).or_else(|| self.ages.get(&task.task_type).copied())
    }
}

/// Each task has its urgency.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Those that the jobs cannot see yet, so that more urgent ones can still go first.
    held: Vec<(f64, Task)>,
    /// By offset, those that the jobs can see.
    pub(super) queued: BTreeMap<u64, (f64, Summary)>,
    tallies: FxHashMap<String, Tally>,
}

impl Backlog {
    pub fn add(&mut self, urgency: f64, task: Task) {
        self.held.push((urgency, task));
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Summary> {
        self.queued.values().map(|(_, task)| task).chain(self.held.iter().map(|(_, task)| &task.summary))
    }

    pub fn is_empty(&self) -> bool {
        self.queued.is_empty() && self.held.is_empty()
    }

    pub(super) fn has_held(&self) -> bool {
        !self.held.is_empty()
    }

    /// That of its most urgent task.
    pub(super) fn urgency(&self) -> Option<f64> {
        let queued = self.queued.values().map(|(urgency, _)| *urgency);
        queued.chain(self.held.iter().map(|(urgency, _)| *urgency)).reduce(f64::max)
    }

    pub(super) fn note_time(&mut self, task: &Summary, seconds: f64) {
        let tally = self.tallies.entry(task.task_type.clone()).or_default();
        tally.tasks += 1.0;
        tally.seconds += seconds;
    }

    /// `running` are the pool's running tasks with their ages.
    pub(super) fn estimates<'a>(&self, running: impl Iterator<Item = (&'a Summary, f64)>) -> Estimates {
        let mut tallies = self.tallies.clone();
        let mut ages = FxHashMap::<String, f64>::default();
        for (task, age) in running {
            if let Some(tally) = tallies.get_mut(&task.task_type) {
                tally.seconds += age;
            } else {
                let oldest = ages.entry(task.task_type.clone()).or_default();
                *oldest = oldest.max(age);
            }
        }
        Estimates { tallies, ages }
    }

    /// Shows the jobs as many tasks as fill `room`, the most urgent first. `size` gives a task's share of a job.
    pub(super) fn release(
        &mut self,
        folder: &PoolFolder,
        mut room: f64,
        size: impl Fn(&Summary) -> f64,
    ) -> io::Result<()> {
        room -= self.queued.values().map(|(_, task)| size(task)).sum::<f64>();
        if room <= 0.0 {
            return Ok(());
        }
        self.held.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut count = 0;
        while room > 0.0 && count < self.held.len() {
            room -= size(&self.held[count].1.summary);
            count += 1;
        }
        let (urgencies, tasks): (Vec<_>, Vec<_>) = self.held.drain(..count).unzip();
        let offsets = folder.add_tasks(&tasks)?;
        let summaries = tasks.into_iter().map(|task| task.summary);
        self.queued.extend(offsets.into_iter().zip(urgencies.into_iter().zip(summaries)));
        Ok(())
    }

    /// Ends the chosen tasks, unless a job has claimed them.
    pub(super) fn end(
        &mut self,
        folder: &PoolFolder,
        is_chosen: impl Fn(&str) -> bool,
        outcome: &Outcome,
    ) -> io::Result<Vec<Over>> {
        let held = self.held.extract_if(.., |(_, task)| is_chosen(&task.summary.name));
        let mut ended = Vec::from_iter(held.map(|(_, task)| Over {
            task: task.summary,
            offset: None,
            outcome: outcome.clone(),
        }));
        // From the back, the jobs get only as far as they would have.
        let chosen = self.queued.iter().rev().filter(|(_, (_, task))| is_chosen(&task.name));
        for offset in Vec::from_iter(chosen.map(|(&offset, _)| offset)) {
            if folder.claim(offset, None)? {
                ended.extend(self.end_queued(offset, outcome.clone()));
            }
        }
        Ok(ended)
    }

    /// A job may have died between claiming a task and saying so. Jobs claim in order, so such
    /// tasks come before the first that has no claim. `live` names the jobs that have not.
    pub(super) fn end_those_claimed_in_vain(&mut self, folder: &PoolFolder, live: &[String]) -> Vec<Over> {
        let claimed = self.queued.keys().map_while(|&offset| Some((offset, folder.owner(offset)?)));
        let in_vain = Vec::from_iter(claimed.filter(|(_, owner)| !live.contains(owner)));
        in_vain.into_iter().filter_map(|(offset, _)| self.end_queued(offset, Outcome::NeverBegan)).collect()
    }

    pub(super) fn end_queued(&mut self, offset: u64, outcome: Outcome) -> Option<Over> {
        let (_, task) = self.queued.remove(&offset)?;
        Some(Over { task, offset: Some(offset), outcome })
    }
}
