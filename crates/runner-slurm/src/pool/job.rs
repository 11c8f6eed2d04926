//! One job, as its own events show it.

use super::backlog::Backlog;
use super::update::{Outcome, Over, Update};
use crate::ending::Ending;
use crate::records::{Event, Summary, TaskExit, TaskResult};

#[derive(Debug, Default)]
pub(super) struct Job {
    /// How far its events have been read.
    pub read_to: u64,
    /// Slurm's latest reason for keeping it pending, and since when it has been listed.
    pub pending: Option<(String, f64)>,
    pub arrival: Option<Arrival>,
    pub current: Option<Current>,
    pub has_begun_any: bool,
    /// Whether it has said that it is ending.
    pub has_left: bool,
    /// If the run wants it cancelled: when `scancel` was last called, or 0.
    pub cancelled: Option<f64>,
    /// Once Slurm has said that it is over.
    pub end: Option<End>,
}

#[derive(Debug)]
pub(super) struct Arrival {
    pub at: f64,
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
    pub result: Option<TaskResult>,
}

#[derive(Debug)]
pub(super) struct End {
    /// Its last state, if it was still listed.
    pub state: Option<String>,
    /// When the run heard of it.
    pub at: f64,
}

impl Job {
    pub fn cancel(&mut self) {
        self.cancelled.get_or_insert(0.0);
    }

    /// Whether its processes may be alive, whatever Slurm says.
    pub fn may_be_alive(&self) -> bool {
        self.arrival.is_some() && !self.has_left
    }

    /// Whether it will take another task, if it takes them for `window` seconds.
    pub fn takes_more(&self, window: f64, now: f64) -> bool {
        let is_in_window = self.arrival.as_ref().is_some_and(|arrival| now - arrival.at < window);
        let is_ending = self.has_left || self.cancelled.is_some() || self.end.is_some();
        (is_in_window || !self.has_begun_any) && !is_ending
    }

    /// Takes one of its events. It was submitted at `submitted`.
    pub fn hear(&mut self, event: Event, submitted: f64, backlog: &mut Backlog, updates: &mut Vec<Update>) {
        match event {
            Event::Arrived { at, id, mebibytes } => {
                // An administrator can have a job start again.
                updates.extend(self.cut_off(Ending::Preempted));
                self.arrival = Some(Arrival { at, id, mebibytes });
                self.has_left = false;
                updates.push(Update::Waited(at - submitted));
            }
            Event::Began { task: offset, at } => {
                self.has_begun_any = true;
                if let Some((_, task)) = backlog.queued.remove(&offset) {
                    updates.push(Update::Began { name: task.name.clone(), at });
                    self.current = Some(Current { task, began: at, offset, result: None });
                }
            }
            Event::GaveBack { task } => {
                updates.extend(backlog.end_queued(task, Outcome::NeverBegan).map(Update::Ended));
            }
            Event::Ended { result, .. } => {
                let Some(current) = &mut self.current else { return };
                let began = current.began;
                match result.exit {
                    TaskExit::OutOfMemory => updates.extend(self.cut_off(Ending::Memory)),
                    TaskExit::Preempted => updates.extend(self.cut_off(Ending::Preempted)),
                    _ if result.may_be_for_memory() => current.result = Some(result),
                    _ => {
                        backlog.note_time(&current.task, result.seconds);
                        updates.extend(self.end_current(Outcome::Ran { began, result }));
                    }
                }
            }
            Event::Left => self.has_left = true,
        }
    }

    /// Ends its task, now that it is over for this reason.
    pub fn conclude(&mut self, ending: Ending) -> Option<Update> {
        let current = self.current.as_mut()?;
        let began = current.began;
        match current.result.take() {
            _ if self.cancelled.is_some() => self.end_current(Outcome::Stopped),
            Some(result) if ending == Ending::Other => self.end_current(Outcome::Ran { began, result }),
            _ => self.cut_off(ending),
        }
    }

    fn cut_off(&mut self, ending: Ending) -> Option<Update> {
        let arrival = self.arrival.as_ref()?;
        self.end_current(Outcome::CutOff { ending, job: arrival.id.clone(), mebibytes: arrival.mebibytes })
    }

    pub fn end_current(&mut self, outcome: Outcome) -> Option<Update> {
        let Current { task, offset, .. } = self.current.take()?;
        Some(Update::Ended(Over { task, offset: Some(offset), outcome }))
    }
}
