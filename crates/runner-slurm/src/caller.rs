//! When to call Slurm: how many jobs may be queued, how often to list them, and what to do when it is silent.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::client::{Answer, Call, Client, Listed};
use crate::fault::{Fault, FaultKind};
use crate::partitions::Partitions;
use crate::pool::{Draft, Pool, Shortage, listing};
use crate::records::now;

/// Tasks report through files. A listing only finds the jobs that died without a word, so the
/// seconds between listings can grow from the first figure to the second. Slurm forgets an ended job after 300.
const LISTING_SECONDS: [f64; 2] = [2.0, 60.0];
const LISTING_GROWTH: f64 = 1.5;
/// The seconds to the first listing once a task's fate depends on one.
const PROMPT_LISTING: f64 = 0.5;
/// The seconds after a submission by which a listing shows whether it can ever start.
const LISTING_AFTER_SUBMISSION: f64 = 10.0;
/// The seconds between calls of `sbatch`, in which tasks gather into arrays; and after a site's limit was met.
const SUBMISSION_SECONDS: f64 = 0.25;
const REST_SECONDS: f64 = 10.0;
/// What Slurm allows unless a site says otherwise.
const LARGEST_ARRAY: usize = 1000;

/// What decides the jobs that are asked for.
#[derive(Debug)]
pub(crate) struct JobRules {
    /// The seconds of short tasks in a job.
    pub pack: f64,
    pub most_jobs: usize,
    /// This program, which the jobs run.
    pub program: PathBuf,
    pub partitions: Partitions,
}

impl JobRules {
    pub fn largest_array(&self) -> usize {
        self.most_jobs.min(LARGEST_ARRAY)
    }

    pub fn draft(&self, pool: &Pool, shortage: Shortage, now: f64) -> Draft {
        let most_minutes = self.partitions.limits(pool.request.partition.as_deref()).minutes;
        Draft::new(pool, shortage, most_minutes, &self.program, now)
    }

    /// What the pools lack, by their positions. The one with the most urgent task comes first.
    pub fn shortages(&self, pools: &[Pool], now: f64) -> Vec<(usize, Shortage)> {
        let lacking = pools
            .iter()
            .enumerate()
            .filter_map(|(index, pool)| Some((index, pool.shortage(self.pack, now)?)));
        let mut shortages = Vec::from_iter(lacking);
        shortages.sort_by(|a, b| b.1.urgency.total_cmp(&a.1.urgency));
        shortages
    }
}

/// A limit on the user's jobs that has been met since the last job was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UserLimit {
    NotMet,
    Met,
    /// A listing has since shown that the user has no job whose end could make room.
    MetWithNoJobs,
}

#[derive(Debug)]
pub(crate) struct Caller {
    client: Client,
    largest_array: usize,
    next_submission: f64,
    next_listing: f64,
    listing_interval: f64,
    was_awaited: bool,
    /// Whether the last call went unanswered. Nothing is submitted until a listing has worked.
    is_silent: bool,
    user_limit: UserLimit,
    has_told_of_limit: bool,
    pub warnings: Vec<String>,
}

impl Caller {
    pub fn new(rules: &JobRules, now: f64) -> Self {
        Self {
            client: Client::start(),
            largest_array: rules.largest_array(),
            next_submission: now,
            next_listing: now + LISTING_SECONDS[0],
            listing_interval: LISTING_SECONDS[0],
            was_awaited: false,
            is_silent: false,
            user_limit: UserLimit::NotMet,
            has_told_of_limit: false,
            warnings: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.client.is_idle()
    }

    pub fn list_soon(&mut self) {
        self.next_listing = 0.0;
    }

    /// Makes the calls that are due.
    pub fn call(&mut self, pools: &mut [Pool], rules: &JobRules, now: f64) -> io::Result<()> {
        let is_awaited = pools.iter().any(|pool| pool.jobs.await_listing());
        if is_awaited && !self.was_awaited {
            self.listing_interval = PROMPT_LISTING;
            self.next_listing = self.next_listing.min(now + PROMPT_LISTING);
        }
        self.was_awaited = is_awaited;
        if !self.client.is_idle() {
            return Ok(());
        }
        self.cancel(pools, now);
        let has_questions = self.is_silent
            || self.user_limit == UserLimit::Met
            || pools.iter().any(|pool| pool.jobs.count() > 0);
        if has_questions && now >= self.next_listing {
            self.client.call(Call::List);
            self.listing_interval = (self.listing_interval * LISTING_GROWTH).min(LISTING_SECONDS[1]);
            self.next_listing = now + self.listing_interval;
        } else if now >= self.next_submission && !self.is_silent {
            self.next_submission = now + SUBMISSION_SECONDS;
            self.submit(pools, rules, now)?;
        }
        Ok(())
    }

    pub fn cancel(&mut self, pools: &mut [Pool], now: f64) {
        for arguments in pools.iter_mut().flat_map(|pool| pool.due_cancellations(now)) {
            self.client.call(Call::Cancel(arguments));
        }
    }

    fn submit(&mut self, pools: &mut [Pool], rules: &JobRules, now: f64) -> io::Result<()> {
        let mut room = rules.most_jobs.saturating_sub(pools.iter().map(|pool| pool.jobs.count()).sum());
        if room == 0 {
            return Ok(());
        }
        for (index, shortage) in rules.shortages(pools, now) {
            let jobs = shortage.jobs.min(room).min(self.largest_array);
            if jobs == 0 {
                break;
            }
            let pool = &mut pools[index];
            let Draft { submission, arguments } = rules.draft(pool, Shortage { jobs, ..shortage }, now);
            let submission = pool.submitting(submission)?;
            pool.release(rules.pack, now)?;
            self.client.call(Call::Submit { pool: index, submission, jobs, arguments });
            self.next_listing = self.next_listing.min(now + LISTING_AFTER_SUBMISSION);
            room -= jobs;
        }
        Ok(())
    }

    /// Takes the answers that have come, waiting up to `timeout` for the first.
    pub fn hear(&mut self, pools: &mut [Pool], rules: &JobRules, mut timeout: Duration) -> io::Result<()> {
        while let Some(answer) = self.client.answer(std::mem::take(&mut timeout)) {
            let now = now();
            match answer {
                Answer::Submitted { pool, submission, jobs, id } => {
                    pools[pool].submitted(submission, id.as_ref().copied(), now)?;
                    match id {
                        Ok(_) => self.user_limit = UserLimit::NotMet,
                        Err(fault) => self.submission_failed(&mut pools[pool], &fault, jobs, now)?,
                    }
                }
                Answer::Listed(Ok(listed)) => {
                    self.note_listing(&listed);
                    let listing = listing::by_name(&listed);
                    for pool in pools.iter_mut() {
                        listing::hear(pool, &listing, &rules.partitions, now)?;
                    }
                }
                Answer::Listed(Err(fault)) => self.went_silent(&fault, now),
                Answer::Cancelled(Err(fault)) if fault.kind == FaultKind::NoAnswer => {
                    self.went_silent(&fault, now)
                }
                // A job that has ended meanwhile cannot be cancelled.
                Answer::Cancelled(_) => {}
            }
        }
        Ok(())
    }

    fn note_listing(&mut self, listed: &[Listed]) {
        if std::mem::take(&mut self.is_silent) {
            self.warnings.push("Slurm answers again".into());
        }
        if self.user_limit != UserLimit::NotMet {
            let has_jobs = listed.iter().any(|job| !job.is_over());
            self.user_limit = if has_jobs { UserLimit::Met } else { UserLimit::MetWithNoJobs };
        }
    }

    fn submission_failed(&mut self, pool: &mut Pool, fault: &Fault, jobs: usize, now: f64) -> io::Result<()> {
        match fault.kind {
            FaultKind::NoAnswer => self.went_silent(fault, now),
            FaultKind::ArrayTooLarge => self.largest_array = jobs.div_ceil(2),
            // A smaller array may still fit.
            FaultKind::UserLimit | FaultKind::GroupLimit if jobs > 1 => self.largest_array = jobs / 2,
            FaultKind::UserLimit if self.user_limit == UserLimit::MetWithNoJobs => {
                return pool
                    .refuse(format!("Slurm takes no job of yours, though you have none: {fault}"), now);
            }
            FaultKind::UserLimit | FaultKind::GroupLimit => {
                if fault.kind == FaultKind::UserLimit {
                    self.user_limit = UserLimit::Met;
                }
                self.next_submission = now + REST_SECONDS;
                if !std::mem::replace(&mut self.has_told_of_limit, true) {
                    self.warnings
                        .push(format!("Slurm takes no more jobs for now ({fault}); it will be asked again"));
                }
            }
            FaultKind::TooLong | FaultKind::Refused => {}
        }
        Ok(())
    }

    fn went_silent(&mut self, fault: &Fault, now: f64) {
        if !std::mem::replace(&mut self.is_silent, true) {
            self.warnings.push(format!(
                "Slurm does not answer ({fault}); running jobs go on, and it will be asked again"
            ));
            self.listing_interval = LISTING_SECONDS[0];
            self.next_listing = now + self.listing_interval;
        }
    }
}
