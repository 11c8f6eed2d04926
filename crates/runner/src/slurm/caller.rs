//! When to call Slurm: how many jobs may be queued, how often to list them, and what to do when it is silent.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::client::{Answer, Call, Client, Fault};
use super::partitions::Partitions;
use super::pool::Pool;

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
pub(super) struct JobRules {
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

    pub fn most_minutes(&self, pool: &Pool) -> u64 {
        self.partitions.limits(pool.request.partition.as_deref()).minutes.unwrap_or(u64::MAX)
    }
}

#[derive(Debug)]
pub(super) struct Caller {
    client: Client,
    largest_array: usize,
    next_submission: f64,
    next_listing: f64,
    listing_interval: f64,
    was_awaited: bool,
    /// Whether the last call went unanswered. Nothing is submitted until a listing has worked.
    is_silent: bool,
    has_met_site_limit: bool,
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
            has_met_site_limit: false,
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
        let is_awaited = pools.iter().any(Pool::awaits_listing);
        if is_awaited && !self.was_awaited {
            self.listing_interval = PROMPT_LISTING;
            self.next_listing = self.next_listing.min(now + PROMPT_LISTING);
        }
        self.was_awaited = is_awaited;
        if !self.client.is_idle() {
            return Ok(());
        }
        self.cancel(pools, now);
        if now >= self.next_listing && (self.is_silent || pools.iter().any(|pool| pool.job_count() > 0)) {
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
        let (ids, names): (Vec<_>, Vec<_>) = pools.iter_mut().map(|pool| pool.due_cancellations(now)).unzip();
        let by_id = Some(ids.concat()).filter(|ids| !ids.is_empty());
        for arguments in
            by_id.into_iter().chain(names.concat().iter().map(|name| vec![format!("--name={name}")]))
        {
            self.client.call(Call::Cancel([vec!["--quiet".into()], arguments].concat()));
        }
    }

    /// The pool with the most urgent task has the first call on the jobs that may still be queued.
    fn submit(&mut self, pools: &mut [Pool], rules: &JobRules, now: f64) -> io::Result<()> {
        let mut room = rules.most_jobs.saturating_sub(pools.iter().map(Pool::job_count).sum());
        let shortages = pools
            .iter()
            .enumerate()
            .filter_map(|(index, pool)| Some((index, pool.shortage(rules.pack, now)?)));
        let mut shortages = Vec::from_iter(shortages.take_while(|_| room > 0));
        shortages.sort_by(|a, b| b.1.urgency.total_cmp(&a.1.urgency));
        for (index, shortage) in shortages {
            let (pool, jobs) = (&mut pools[index], shortage.jobs.min(room).min(self.largest_array));
            if jobs > 0 {
                let (draft, arguments) =
                    pool.draft(jobs as u32, shortage.window, rules.most_minutes(pool), &rules.program, now);
                let submission = pool.submitting(draft)?;
                pool.release(rules.pack, now)?;
                self.client.call(Call::Submit { pool: index, submission, jobs, arguments });
                self.next_listing = self.next_listing.min(now + LISTING_AFTER_SUBMISSION);
                room -= jobs;
            }
        }
        Ok(())
    }

    /// Takes the answers that have come, waiting up to `timeout` for the first.
    pub fn hear(&mut self, pools: &mut [Pool], mut timeout: Duration) -> io::Result<()> {
        while let Some(answer) = self.client.answer(std::mem::take(&mut timeout)) {
            let now = super::store::now();
            match answer {
                Answer::Submitted { pool, submission, jobs, id } => {
                    let id = match id {
                        Err(fault @ Fault::ArrayTooLarge) if jobs == 1 => {
                            Err(Fault::Refused(fault.to_string()))
                        }
                        id => id,
                    };
                    pools[pool].submitted(submission, &id)?;
                    id.err().into_iter().for_each(|fault| self.submission_failed(fault, jobs, now));
                }
                Answer::Listed(Ok(listing)) => {
                    if std::mem::take(&mut self.is_silent) {
                        self.warnings.push("Slurm answers again".into());
                    }
                    let by_name: FxHashMap<_, _> =
                        listing.iter().map(|job| ((&*job.name, job.element), job)).collect();
                    pools.iter_mut().try_for_each(|pool| pool.listed(&by_name))?;
                }
                Answer::Listed(Err(fault)) | Answer::Cancelled(Err(fault @ Fault::NoAnswer(_))) => {
                    self.went_silent(&fault, now)
                }
                // A job that has ended meanwhile cannot be cancelled.
                Answer::Cancelled(_) => {}
            }
        }
        Ok(())
    }

    fn submission_failed(&mut self, fault: Fault, jobs: usize, now: f64) {
        match fault {
            Fault::NoAnswer(_) => self.went_silent(&fault, now),
            Fault::ArrayTooLarge => self.largest_array = jobs.div_ceil(2),
            // A smaller array may still fit.
            Fault::TooManyJobs(_) if jobs > 1 => self.largest_array = jobs / 2,
            Fault::TooManyJobs(why) => {
                self.next_submission = now + REST_SECONDS;
                if !std::mem::replace(&mut self.has_met_site_limit, true) {
                    self.warnings
                        .push(format!("Slurm takes no more jobs for now ({why}); more follow as others end"));
                }
            }
            Fault::Refused(_) => {}
        }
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
