//! The jobs and results that an earlier run has left.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::client;
use super::pool::{Outcome, Over, Pool, Update};
use super::store::{Store, TaskExit, now};
use crate::error::{Error, Result};

/// How many job ids a message lists.
const IDS_SHOWN: usize = 5;

/// Where the pools of a pipeline file lie, in a folder's state.
pub(super) fn folder_of(state: &Path, pipeline: &str) -> PathBuf {
    state.join("slurm").join(pipeline)
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut folders = Vec::from_iter(entries.map(|entry| entry.path()).filter(|path| path.is_dir()));
    folders.sort();
    folders
}

fn load(folder: &Path) -> Result<Option<Pool>> {
    Pool::load(folder, now()).map_err(Error::file("read", folder))
}

/// A task that a job has claimed, and whose end no run has recorded.
#[derive(Debug)]
pub(super) struct Orphan {
    pub pool: usize,
    pub receipt: String,
    pub began: Option<f64>,
    pub over: Option<Over>,
}

/// What a run with `--slurm` takes over.
#[derive(Debug, Default)]
pub(crate) struct EarlierJobs {
    pub(super) pools: Vec<Pool>,
    /// By name.
    pub(super) orphans: FxHashMap<String, Orphan>,
}

impl EarlierJobs {
    /// Call it with the lock on `state`, before anything is done about unfinished outputs. The jobs
    /// of the `adopting` pipeline are kept, but begin no more of their old tasks. All others must have ended,
    /// and are forgotten, since their results will not be true of the files for long. `is_open` tells whether
    /// the end of a task's last attempt has yet to be recorded.
    pub fn take(state: &Path, adopting: Option<&str>, is_open: &dyn Fn(&str) -> bool) -> Result<Self> {
        let mut earlier = Self::default();
        let (own, others): (Vec<_>, Vec<_>) = subfolders(&state.join("slurm"))
            .into_iter()
            .partition(|folder| adopting.is_some_and(|name| folder.ends_with(name)));
        for pipeline in &others {
            refuse_live_jobs(pipeline)?;
            subfolders(pipeline).iter().for_each(|folder| Store::remove(folder));
        }
        for folder in own.iter().flat_map(|pipeline| subfolders(pipeline)) {
            let Some(mut pool) = load(&folder)? else {
                Store::remove(&folder);
                continue;
            };
            let settled = pool.take_over().map(|()| earlier.add(&mut pool, is_open));
            settled.and_then(|offsets| pool.settle(&offsets)).map_err(Error::file("write to", &folder))?;
            earlier.pools.push(pool);
        }
        Ok(earlier)
    }

    /// Notes a pool's orphans, and returns the offsets of the tasks that leave nothing to adopt.
    fn add(&mut self, pool: &mut Pool, is_open: &dyn Fn(&str) -> bool) -> Vec<u64> {
        let (index, mut settled) = (self.pools.len(), Vec::new());
        let orphan =
            |receipt: &String| Orphan { pool: index, receipt: receipt.clone(), began: None, over: None };
        self.orphans.extend(
            pool.waiting().chain(pool.running()).map(|task| (task.name.clone(), orphan(&task.receipt))),
        );
        for update in pool.take_updates() {
            match update {
                Update::Ended(Over { outcome: Outcome::NeverBegan, offset, .. }) => settled.extend(offset),
                // The run was killed between recording its end and noting that here.
                Update::Ended(over) if !is_open(&over.task.name) => settled.extend(over.offset),
                Update::Ended(over) => {
                    let (name, fresh) = (over.task.name.clone(), orphan(&over.task.receipt));
                    self.orphans.insert(name, Orphan { over: Some(over), ..fresh });
                }
                Update::Began { name, at } => {
                    self.orphans.get_mut(&name).into_iter().for_each(|orphan| orphan.began = Some(at))
                }
                Update::Waited(_) => {}
            }
        }
        settled
    }

    /// The names of the tasks whose outputs must be left as they are.
    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.orphans.keys().map(String::as_str)
    }
}

fn refuse_live_jobs(pipeline: &Path) -> Result<()> {
    let pools = subfolders(pipeline)
        .iter()
        .filter_map(|folder| load(folder).transpose())
        .collect::<Result<Vec<_>>>()?;
    // A job with no task can do no harm.
    let busy = Vec::from_iter(pools.iter().filter(|pool| pool.job_count() > 0 && pool.has_tasks()));
    if busy.is_empty() {
        return Ok(());
    }
    let name = pipeline.file_name().unwrap_or_default().display();
    let listing = client::list().map_err(|fault| {
        let cure = format!("if you know that they have ended, delete {}", pipeline.display());
        Error::Slurm(format!(
            "an earlier run of {name} may still have Slurm jobs, and Slurm cannot be asked ({fault}); {cure}"
        ))
    })?;
    let mut ids = Vec::from_iter(busy.iter().flat_map(|pool| pool.live_ids(&listing)));
    ids.sort_unstable();
    ids.dedup();
    if ids.is_empty() {
        return Ok(());
    }
    let shown = Vec::from_iter(ids.iter().take(IDS_SHOWN).map(u64::to_string)).join(" ");
    let more = if ids.len() > IDS_SHOWN { " and more" } else { "" };
    Err(Error::Slurm(format!(
        "an earlier run of {name} still has Slurm jobs ({shown}{more}); adopt them by running it with --slurm, or end them with `scancel`"
    )))
}

/// How far a task has come under Slurm, though its end is not in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Queued,
    Running,
    Succeeded,
    Failed,
}

/// The tasks of a pipeline that Slurm's jobs have, by name. It changes nothing. With `ask`, Slurm is asked which jobs live.
pub(crate) fn survey(state: &Path, pipeline: &str, ask: bool) -> FxHashMap<String, Stage> {
    let (mut stages, mut listing) = (FxHashMap::default(), None);
    for folder in subfolders(&folder_of(state, pipeline)) {
        // A run may be removing it.
        let Ok(Some(mut pool)) = load(&folder) else { continue };
        for update in pool.take_updates() {
            if let Update::Ended(Over { task, outcome, .. }) = update {
                let succeeded =
                    matches!(outcome, Outcome::Ran { result, .. } if result.exit == TaskExit::Code(0));
                stages.insert(task.name, if succeeded { Stage::Succeeded } else { Stage::Failed });
            }
        }
        let is_live = |listing: &Result<Vec<_>, client::Fault>| {
            listing.as_ref().map_or(true, |listing| pool.live_ids(listing).next().is_some())
        };
        if pool.has_tasks()
            && (!ask || (pool.job_count() > 0 && is_live(listing.get_or_insert_with(client::list))))
        {
            stages.extend(pool.waiting().map(|task| (task.name.clone(), Stage::Queued)));
            stages.extend(pool.running().map(|task| (task.name.clone(), Stage::Running)));
        }
    }
    stages
}
