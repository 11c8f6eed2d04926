//! A thread that reads a bounded number of jobs ahead, so that commands start before the input ends.

use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::job::{Job, JobReader};
use crate::error::Result;
use crate::locked;
use crate::state::Ticket;

/// Long items are put first among this many.
const MOST_JOBS: usize = 8192;
const MOST_WEIGHT: usize = 8 << 20;

/// A job, with its entry in the record unless it is done.
pub(super) type Fed = (Job, Option<Ticket>);

#[derive(Default)]
struct Queue {
    jobs: Vec<Fed>,
    weight: usize,
    /// How many jobs there are to run, of those read so far, and how many not.
    due: u64,
    skipped: u64,
    end: Option<Result<()>>,
    is_abandoned: bool,
}

impl Queue {
    fn is_full(&self) -> bool {
        self.jobs.len() >= MOST_JOBS || self.weight >= MOST_WEIGHT
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

pub(super) struct Feed(Arc<Shared>);

impl Feed {
    /// Jobs that are done are only counted, unless `lists_done`.
    pub fn start(mut reader: JobReader, lists_done: bool) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let theirs = shared.clone();
        std::thread::Builder::new().name("input".into()).spawn(move || {
            let end = read(&mut reader, lists_done, &theirs);
            locked(&theirs.queue).end = Some(end);
            theirs.changed.notify_all();
        })?;
        Ok(Self(shared))
    }

    /// Waits for a job or the end, and then at most for `patience` while more come.
    pub fn wait(&self, patience: Duration) {
        let Shared { queue, changed } = &*self.0;
        let queue = changed.wait_while(locked(queue), |queue| queue.jobs.is_empty() && queue.end.is_none());
        let queue = queue.unwrap_or_else(PoisonError::into_inner);
        drop(changed.wait_timeout_while(queue, patience, |queue| !queue.is_full() && queue.end.is_none()));
    }

    /// The jobs that have been read since the last call.
    pub fn take(&self) -> Vec<Fed> {
        let mut queue = locked(&self.0.queue);
        if queue.is_full() {
            self.0.changed.notify_all();
        }
        queue.weight = 0;
        std::mem::take(&mut queue.jobs)
    }

    pub fn has_jobs(&self) -> bool {
        !locked(&self.0.queue).jobs.is_empty()
    }

    /// Whether there are jobs to take, or may be.
    pub fn has_more(&self) -> bool {
        let queue = locked(&self.0.queue);
        queue.end.is_none() || !queue.jobs.is_empty()
    }

    /// How many jobs there are to run, once that is known.
    pub fn total(&self) -> Option<u64> {
        let queue = locked(&self.0.queue);
        queue.end.is_some().then_some(queue.due)
    }

    pub fn skipped(&self) -> u64 {
        locked(&self.0.queue).skipped
    }

    /// Fails, once, if the input has ended in an error.
    pub fn check(&self) -> Result<()> {
        locked(&self.0.queue).end.as_mut().map_or(Ok(()), |end| std::mem::replace(end, Ok(())))
    }
}

impl Drop for Feed {
    /// The thread may be waiting for input, so it is left to end by itself.
    fn drop(&mut self) {
        locked(&self.0.queue).is_abandoned = true;
        self.0.changed.notify_all();
    }
}

fn read(reader: &mut JobReader, lists_done: bool, shared: &Shared) -> Result<()> {
    if !reader.resumes {
        reader.record.begin_taking_up()?;
    }
    while let Some(job) = reader.next_job()? {
        let ticket = if job.is_done { None } else { Some(reader.record.take_up(job.key, job.command)?) };
        let queue =
            shared.changed.wait_while(locked(&shared.queue), |queue| queue.is_full() && !queue.is_abandoned);
        let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
        if queue.is_abandoned {
            return Ok(());
        }
        if let Some(place) = job.claims.endangered
            && let Some((writer, _)) =
                queue.jobs.iter_mut().rfind(|(earlier, _)| earlier.claims.places.contains(&place))
        {
            writer.claims.clash.clone_from(&job.claims.clash);
        }
        queue.skipped += u64::from(job.is_done);
        queue.due += u64::from(!job.is_done);
        if !job.is_done || lists_done {
            queue.weight += job.weight();
            queue.jobs.push((job, ticket));
            if queue.jobs.len() == 1 || queue.is_full() {
                shared.changed.notify_all();
            }
        }
    }
    if reader.resumes { Ok(()) } else { reader.record.finish_taking_up() }
}
