//! What a pool makes of Slurm's word that a job is pending or over.
//!
//! Slurm calls a job over when it gives its node up, though the job may run on there. So a job that has not
//! itself said that it is ending is ordered to kill its command, and keeps its task until it has, or
//! has had ample time to. Only then may another attempt use the task's files.

use std::io;

use rustc_hash::FxHashMap;

use super::job::End;
use super::{Pool, Update};
use crate::client::Listed;
use crate::ending::Ending;
use crate::partitions::Partitions;
use crate::pending::{LASTING, Prospect, prospect};
use crate::records::{JobKey, JobOrder};

/// A job that can reach the pool's folder reads its orders every second. One that cannot, cannot write outputs either.
pub(super) const FENCE_SECONDS: f64 = 10.0;

/// Jobs by name and element.
pub(crate) type Listing<'a> = FxHashMap<(&'a str, u32), &'a Listed>;

pub(crate) fn by_name(listed: &[Listed]) -> Listing<'_> {
    listed.iter().map(|job| ((&*job.name, job.element), job)).collect()
}

pub(crate) fn hear(
    pool: &mut Pool,
    listing: &Listing<'_>,
    partitions: &Partitions,
    now: f64,
) -> io::Result<()> {
    // What a job wrote before it ended must be known before its end is judged.
    pool.read_events();
    let mut hopeless = None;
    for key in Vec::from_iter(pool.jobs.live.keys().copied()) {
        let sent = &mut pool.jobs.sent[key.submission as usize];
        let name = sent.submission.name.clone();
        let listed = listing.get(&(&*name, key.element)).copied();
        sent.id = sent.id.or(listed.map(|listed| listed.id));
        match listed {
            Some(listed) if listed.state == "PENDING" => {
                hopeless = note_pending(pool, key, listed, partitions, now).or(hopeless);
            }
            Some(listed) if listed.is_over() => note_end(pool, key, Some(listed.state.clone()), now),
            None if sent.is_answered => note_end(pool, key, None, now),
            _ => {}
        }
    }
    if let Some(why) = hopeless {
        // Later jobs would fare no better, and must not keep the tasks waiting in turn.
        pool.jobs.cancel_pending();
        pool.refuse(why, now)?;
    }
    close_ended(pool, now)?;
    end_those_claimed_in_vain(pool);
    Ok(())
}

/// Tells why, if the job is given up.
fn note_pending(
    pool: &mut Pool,
    key: JobKey,
    listed: &Listed,
    partitions: &Partitions,
    now: f64,
) -> Option<String> {
    let minutes = pool.jobs.sent[key.submission as usize].submission.minutes;
    let job = pool.jobs.live.get_mut(&key)?;
    if job.cancelled.is_some() {
        return None;
    }
    let Listed { id, reason, .. } = listed;
    job.pending.take_if(|(earlier, _)| earlier != reason);
    let (_, since) = *job.pending.get_or_insert_with(|| (reason.clone(), now));
    let mut text = format!("Slurm keeps job {id} pending ({reason})");
    match prospect(reason, &pool.request, partitions) {
        Prospect::Usual => return None,
        Prospect::Common if now - since < LASTING => return None,
        Prospect::Common | Prospect::Unusual => {}
        Prospect::TooLong if pool.rebuffs.shorten(minutes, &pool.request) => {
            job.cancel();
            return None;
        }
        Prospect::Poor | Prospect::TooLong if now - since < LASTING => {
            text += &format!("; its tasks fail if that lasts {} min", LASTING / 60.0);
        }
        Prospect::Poor | Prospect::TooLong | Prospect::Hopeless => {
            job.cancel();
            return Some(format!("Slurm would never start its job {id} ({reason})"));
        }
    }
    // A list of nodes may follow.
    let topic = reason.split(',').next().unwrap_or_default().into();
    pool.updates.push(Update::Notice { topic, text });
    None
}

fn note_end(pool: &mut Pool, key: JobKey, state: Option<String>, now: f64) {
    if let Some(job) = pool.jobs.live.get_mut(&key)
        && job.end.is_none()
    {
        job.end = Some(End { state, at: now });
        pool.folder.give_order(key, JobOrder::Kill);
    }
}

/// Takes the cancelled jobs for over, though Slurm has not said so.
pub(crate) fn give_up_cancelled(pool: &mut Pool, now: f64) {
    let cancelled = pool.jobs.live.iter().filter(|(_, job)| job.cancelled.is_some());
    for key in Vec::from_iter(cancelled.map(|(&key, _)| key)) {
        note_end(pool, key, None, now);
    }
}

/// Is done with the jobs that Slurm has called over, and that can write no more.
pub(crate) fn close_ended(pool: &mut Pool, now: f64) -> io::Result<()> {
    let closed = pool.jobs.live.iter().filter(|(_, job)| {
        job.end.as_ref().is_some_and(|end| !job.may_be_alive() || now - end.at >= FENCE_SECONDS)
    });
    let closed = Vec::from_iter(closed.map(|(&key, _)| key));
    if closed.is_empty() {
        return Ok(());
    }
    let mut false_start = None;
    for key in closed {
        false_start = close(pool, key).or(false_start);
    }
    end_those_claimed_in_vain(pool);
    // One bad node can take many jobs at once, so those count as one.
    let Some(why) = false_start else { return Ok(()) };
    if pool.rebuffs.note_false_start() && !pool.jobs.has_arrivals() {
        pool.jobs.cancel_all();
        return pool.refuse(format!("its {why}"), now);
    }
    if !pool.backlog.is_empty() {
        pool.updates.push(Update::Notice {
            topic: "false start".into(),
            text: format!("{why}; another is submitted"),
        });
    }
    Ok(())
}

/// Says what became of the job, if it ended without starting any task.
fn close(pool: &mut Pool, key: JobKey) -> Option<String> {
    let mut job = pool.jobs.live.remove(&key)?;
    let state = job.end.take()?.state;
    let output = pool.folder.output(key);
    let ending = Ending::of(state.as_deref(), &output);
    let is_doubted =
        job.current.as_ref().and_then(|current| current.result.as_ref()).is_some_and(|it| it.is_doubted);
    pool.idle_doubts += u32::from(is_doubted && ending == Ending::Other);
    pool.updates.extend(job.conclude(ending.clone()));
    if job.has_begun_any || (job.arrival.is_some() && state.as_deref() != Some("FAILED")) {
        return None;
    }
    pool.folder.bar(key);
    if job.cancelled.is_some() {
        return None;
    }
    let id = pool.jobs.sent[key.submission as usize].id?;
    Some(match ending {
        // Slurm also cancels a job whose node's prolog fails.
        Ending::Cancelled => format!("Slurm job {id} was cancelled before it started"),
        Ending::Preempted => format!("Slurm job {id} was preempted before it started"),
        Ending::NodeLost => format!("Slurm job {id} lost its node before it started"),
        Ending::Time | Ending::Memory | Ending::Other => {
            let said = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it left no output");
            let cure =
                "every node must see hetsched and the pipeline's folder at the same paths as this machine";
            format!("Slurm job {id} ended without starting a task ({said}); {cure}")
        }
    })
}

fn end_those_claimed_in_vain(pool: &mut Pool) {
    let live = Vec::from_iter(pool.jobs.live.keys().map(JobKey::to_string));
    let ended = pool.backlog.end_those_claimed_in_vain(&pool.folder, &live);
    pool.updates.extend(ended.into_iter().map(Update::Ended));
}
