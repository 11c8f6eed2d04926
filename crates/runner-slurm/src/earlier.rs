//! The jobs and results that an earlier run has left.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use backend::Error;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::client::{self, Listed};
use crate::folder::PoolFolder;
use crate::partitions::Partitions;
use crate::pool::{Outcome, Over, Pool, Update, listing};
use crate::records::{TaskExit, now};

/// How many job ids a message lists.
const IDS_SHOWN: usize = 5;
/// While jobs are being stopped: how often their files are read, how often Slurm is asked, and for how long.
const LOOK: Duration = Duration::from_millis(100);
const ASK: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(180);

/// Where the pools of a pipeline file lie, in a folder's state.
pub(crate) fn folder_of(state: &Path, pipeline: &str) -> PathBuf {
    state.join("slurm").join(pipeline)
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut folders = Vec::from_iter(entries.map(|entry| entry.path()).filter(|path| path.is_dir()));
    folders.sort();
    folders
}

fn load(folder: &Path) -> Result<Option<Pool>, Error> {
    Pool::load(folder, now()).map_err(Error::file("read", folder))
}

/// A task that a job has claimed, and whose end no run has recorded.
#[derive(Debug)]
pub(crate) struct Orphan {
    pub pool: usize,
    pub receipt: String,
    pub began: Option<f64>,
    /// Whether its job had left when this run began.
    pub is_past: bool,
    pub over: Option<Over>,
}

/// What a run with `--slurm` takes over.
#[derive(Debug, Default)]
pub struct EarlierJobs {
    pub(crate) pools: Vec<Pool>,
    /// By name.
    pub(crate) orphans: FxHashMap<String, Orphan>,
}

impl EarlierJobs {
    /// Call it with the lock on `state`, before anything is done about unfinished outputs.
    ///
    /// The jobs of the `adopting` pipeline are kept, but begin no more of their old tasks. All others must have
    /// ended, and are forgotten, since their results will not be true of the files for long. `is_open` tells
    /// whether the end of a task's last attempt has yet to be recorded.
    ///
    /// # Errors
    /// Another pipeline still has jobs, or the jobs' files cannot be read or written.
    pub fn take(state: &Path, adopting: Option<&str>, is_open: &dyn Fn(&str) -> bool) -> Result<Self, Error> {
        let pipelines = subfolders(&state.join("slurm")).into_iter();
        let (own, others): (Vec<_>, Vec<_>) =
            pipelines.partition(|folder| adopting.is_some_and(|name| folder.ends_with(name)));
        for pipeline in &others {
            refuse_live_jobs(pipeline)?;
            for folder in subfolders(pipeline) {
                PoolFolder::remove(&folder);
            }
        }
        let mut earlier = Self::default();
        for folder in own.iter().flat_map(|pipeline| subfolders(pipeline)) {
            match load(&folder)? {
                Some(pool) => earlier.add(pool, is_open).map_err(Error::file("write to", &folder))?,
                None => PoolFolder::remove(&folder),
            }
        }
        Ok(earlier)
    }

    fn add(&mut self, mut pool: Pool, is_open: &dyn Fn(&str) -> bool) -> io::Result<()> {
        pool.take_over()?;
        let index = self.pools.len();
        let orphan = |receipt: &str| Orphan {
            pool: index,
            receipt: receipt.into(),
            began: None,
            is_past: false,
            over: None,
        };
        self.orphans.extend(pool.tasks().map(|task| (task.name.clone(), orphan(&task.receipt))));
        for (task, _) in pool.jobs.awaiting_verdict() {
            self.orphans.insert(task.name.clone(), Orphan { is_past: true, ..orphan(&task.receipt) });
        }
        let mut settled = Vec::new();
        for update in std::mem::take(&mut pool.updates) {
            match update {
                Update::Ended(Over { outcome: Outcome::NeverBegan, offset, .. }) => settled.extend(offset),
                // The run was killed between recording its end and noting that here.
                Update::Ended(over) if !is_open(&over.task.name) => settled.extend(over.offset),
                Update::Ended(over) => {
                    let fresh = orphan(&over.task.receipt);
                    self.orphans.insert(over.task.name.clone(), Orphan { over: Some(over), ..fresh });
                }
                Update::Began { name, at } => {
                    if let Some(orphan) = self.orphans.get_mut(&name) {
                        orphan.began = Some(at);
                    }
                }
                Update::Waited(_) | Update::Notice { .. } => {}
            }
        }
        pool.settle(&settled)?;
        self.pools.push(pool);
        Ok(())
    }

    /// The name and receipt of each attempt that can be adopted. Its outputs must be left as they are.
    pub fn attempts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.orphans.iter().map(|(name, orphan)| (name.as_str(), orphan.receipt.as_str()))
    }

    /// Stops the attempts at these tasks, and returns when they can write no more. They are not adopted.
    ///
    /// # Errors
    /// Their jobs do not end, or their files cannot be written.
    pub fn disown(&mut self, names: &FxHashSet<String>) -> Result<(), Error> {
        stop_and_await(&mut self.pools, |name| names.contains(name))?;
        let mut settled = vec![Vec::new(); self.pools.len()];
        for orphan in names.iter().filter_map(|name| self.orphans.remove(name)) {
            settled[orphan.pool].extend(orphan.over.and_then(|over| over.offset));
        }
        for (pool, mut offsets) in self.pools.iter_mut().zip(settled) {
            pool.updates.retain(|update| match update {
                Update::Ended(over) if names.contains(&over.task.name) => {
                    offsets.extend(over.offset);
                    false
                }
                Update::Began { name, .. } => !names.contains(name),
                _ => true,
            });
            pool.settle(&offsets).map_err(Error::file("write to", pool.path()))?;
        }
        Ok(())
    }
}

/// Cancels the jobs that run the chosen tasks, and waits until none does.
fn stop_and_await(pools: &mut [Pool], is_chosen: impl Fn(&str) -> bool) -> Result<(), Error> {
    let start = Instant::now();
    let mut next_listing = start;
    loop {
        let mut listed = None;
        let Some(busy) = pools.iter().flat_map(Pool::tasks).find(|task| is_chosen(&task.name)) else {
            return Ok(());
        };
        if start.elapsed() > PATIENCE {
            let name = &busy.name;
            return Err(Error::Cluster(format!(
                "the Slurm job of an earlier run's task `{name}` does not end; try again later"
            )));
        }
        if Instant::now() >= next_listing {
            listed = client::list().ok();
            next_listing = Instant::now() + ASK;
        }
        std::thread::sleep(LOOK);
        for pool in pools.iter_mut() {
            stop_in(pool, &is_chosen, listed.as_deref()).map_err(Error::file("write to", pool.path()))?;
        }
    }
}

fn stop_in(pool: &mut Pool, is_chosen: impl Fn(&str) -> bool, listed: Option<&[Listed]>) -> io::Result<()> {
    pool.read_events();
    pool.stop(is_chosen);
    if let Some(listed) = listed {
        listing::hear(pool, &listing::by_name(listed), &Partitions::default(), now())?;
    }
    for arguments in pool.due_cancellations(now()) {
        // The job has its order too.
        let _ = client::cancel(&arguments);
    }
    listing::close_ended(pool, now())
}

fn refuse_live_jobs(pipeline: &Path) -> Result<(), Error> {
    let mut busy = Vec::new();
    for folder in subfolders(pipeline) {
        // A job with no task can do no harm.
        busy.extend(load(&folder)?.filter(|pool| pool.jobs.count() > 0 && pool.has_tasks()));
    }
    if busy.is_empty() {
        return Ok(());
    }
    let name = pipeline.file_name().unwrap_or_default().display();
    let listed = client::list().map_err(|fault| {
        let cure = format!("if you know that they have ended, delete {}", pipeline.display());
        Error::Cluster(format!(
            "an earlier run of {name} may still have Slurm jobs, and Slurm cannot be asked ({fault}); {cure}"
        ))
    })?;
    let mut ids = Vec::from_iter(busy.iter().flat_map(|pool| pool.jobs.live_ids(&listed)));
    ids.sort_unstable();
    ids.dedup();
    if ids.is_empty() {
        // One may live on, on a node that Slurm has given up.
        for pool in &mut busy {
            pool.take_over().map_err(Error::file("write to", pipeline))?;
        }
        return stop_and_await(&mut busy, |_| true);
    }
    let shown = Vec::from_iter(ids.iter().take(IDS_SHOWN).map(u64::to_string)).join(" ");
    let more = if ids.len() > IDS_SHOWN { " and more" } else { "" };
    Err(Error::Cluster(format!(
        "an earlier run of {name} still has Slurm jobs ({shown}{more}); adopt them by running it with --slurm, or end them with `scancel`"
    )))
}

/// How far a task has come under Slurm, though its end is not in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It waits for a job.
    Queued,
    /// A job has begun it.
    Running,
    /// Its command has exited with 0.
    Succeeded,
    /// It has ended in any other way.
    Failed,
}

/// The tasks of a pipeline that Slurm's jobs have, by name. It changes nothing. With `ask`, Slurm is asked which jobs live.
pub fn survey(state: &Path, pipeline: &str, ask: bool) -> FxHashMap<String, Stage> {
    let mut stages = FxHashMap::default();
    let mut listed = None;
    for folder in subfolders(&folder_of(state, pipeline)) {
        // A run may be removing it.
        let Ok(Some(mut pool)) = load(&folder) else { continue };
        for update in std::mem::take(&mut pool.updates) {
            if let Update::Ended(Over { task, outcome, .. }) = update
                && !matches!(outcome, Outcome::NeverBegan)
            {
                let succeeded =
                    matches!(outcome, Outcome::Ran { result, .. } if result.exit == TaskExit::Code(0));
                stages.insert(task.name, if succeeded { Stage::Succeeded } else { Stage::Failed });
            }
        }
        let mut has_live_jobs = || match listed.get_or_insert_with(client::list) {
            Ok(listed) => pool.jobs.live_ids(listed).next().is_some(),
            Err(_) => true,
        };
        if pool.has_tasks() && (!ask || (pool.jobs.count() > 0 && has_live_jobs())) {
            stages.extend(pool.backlog.tasks().map(|task| (task.name.clone(), Stage::Queued)));
            stages.extend(pool.jobs.running().map(|(task, _)| (task.name.clone(), Stage::Running)));
        }
        let failed = pool.jobs.awaiting_verdict().filter(|&(_, has_failed)| has_failed);
        stages.extend(failed.map(|(task, _)| (task.name.clone(), Stage::Failed)));
    }
    stages
}
