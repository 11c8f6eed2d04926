//! Where a pipeline's state lies, and the lock on it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::record::key;
use crate::error::{Error, Result};
use crate::files::Observed;

/// A killed run holds the lock a moment longer, until its commands have been killed too.
const LOCK_PATIENCE: Duration = Duration::from_millis(250);
const LOCK_RETRY: Duration = Duration::from_millis(5);
/// Linux's is at most 10 ms. A file system that counts whole seconds is not waited for.
const LONGEST_CLOCK_STEP: Duration = Duration::from_millis(12);
const CLOCK_RETRY: Duration = Duration::from_millis(1);
/// Leaves room in a file's name for a hash and an extension.
const LONGEST_LOG_NAME: usize = 160;

/// The paths of one pipeline file's state.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The key of the pipeline file's name.
    pub pipeline: u64,
    /// That name.
    pub name: String,
    /// `.hetsched/`.
    pub folder: PathBuf,
    /// Its journal.
    pub journal: PathBuf,
    /// The ledger, which the folder's pipelines share.
    pub ledger: PathBuf,
    /// Its list of runs.
    pub runs: PathBuf,
    /// The values that went into its commands.
    pub values: PathBuf,
    /// Its table of results.
    pub results: PathBuf,
    /// The folder of its logs.
    pub logs: PathBuf,
}

impl Layout {
    /// The state in `folder` of the pipeline file with this name.
    pub fn new(folder: PathBuf, name: &str) -> Self {
        Self {
            pipeline: key(name),
            name: name.into(),
            journal: folder.join(format!("{name}.journal")),
            ledger: folder.join("ledger"),
            runs: folder.join(format!("{name}.runs")),
            values: folder.join(format!("{name}.values")),
            results: folder.join(format!("{name}.results")),
            logs: folder.join("logs").join(name),
            folder,
        }
    }

    /// Creates the folders, and opens the file that is locked.
    pub(super) fn open_lock(&self) -> Result<File> {
        fs::create_dir_all(&self.logs).map_err(Error::state(&self.logs))?;
        // A courtesy: a run goes on without it.
        let _ = File::create_new(self.folder.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
        let path = self.lock_path();
        File::options().create(true).read(true).append(true).open(&path).map_err(Error::state(&path))
    }

    /// Claims the folder for as long as the file, or a copy of it, stays open.
    pub(super) fn lock(&self, file: &File) -> Result<()> {
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(cause)) => {
                    return Err(Error::NoLocks { path: self.lock_path(), cause });
                }
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_PATIENCE => {
                    return Err(Error::Busy {
                        folder: self.folder.clone(),
                        pid: self.holder().map(|(pid, _)| pid),
                    });
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
            }
        }
    }

    /// Tells others who holds the lock, and gives the time by the file system's clock. That clock
    /// moves in steps, so this waits for one: then all that was written before the run is older.
    pub(super) fn sign(&self, mut lock: &File) -> Option<u64> {
        let mut sign = || {
            lock.set_len(0)
                .and_then(|()| {
                    lock.write_all(format!("{} {}\n", std::process::id(), self.pipeline).as_bytes())
                })
                .ok()?;
            Some(Observed::of(&lock.metadata().ok()?).changed)
        };
        let first = sign()?;
        let start = Instant::now();
        loop {
            match sign()? {
                now if now > first || start.elapsed() > LONGEST_CLOCK_STEP => return Some(now),
                _ => std::thread::sleep(CLOCK_RETRY),
            }
        }
    }

    /// The process and the pipeline that last signed.
    pub fn holder(&self) -> Option<(u32, Option<u64>)> {
        let text = fs::read_to_string(self.lock_path()).ok()?;
        let mut words = text.split_whitespace();
        Some((words.next()?.parse().ok()?, words.next().and_then(|word| word.parse().ok())))
    }

    /// Whether a run of this very pipeline is going on.
    pub fn is_running(&self) -> bool {
        self.holder().is_some_and(|(_, pipeline)| pipeline == Some(self.pipeline)) && self.is_locked()
    }

    /// Whether any process holds the folder.
    pub fn is_locked(&self) -> bool {
        let is_held = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(self.lock_path()).is_ok_and(is_held)
    }

    fn lock_path(&self) -> PathBuf {
        self.folder.join("lock")
    }

    /// The folder for the traces of a task's attempts whose end is not known yet.
    pub fn saved_traces(&self, task: &str) -> PathBuf {
        self.log(task).with_extension("reads")
    }

    /// Removes that folder. If it stays, it can only make a checkpoint seem out of date.
    pub fn remove_saved_traces(&self, task: &str) {
        let _ = fs::remove_dir_all(self.saved_traces(task));
    }

    /// A task's log. A name that would not do as a file name is simplified, and its hash added.
    pub fn log(&self, task: &str) -> PathBuf {
        let keep = |c: char| if c.is_alphanumeric() || "-_.[]+=,@".contains(c) { c } else { '_' };
        let simple: String =
            task.char_indices().take_while(|&(at, _)| at < LONGEST_LOG_NAME).map(|(_, c)| keep(c)).collect();
        if simple == task {
            self.logs.join(format!("{task}.log"))
        } else {
            self.logs.join(format!("{simple}~{:016x}.log", key(task)))
        }
    }
}

/// Where the log of a task's attempt that did not succeed is kept. They count from 1, over all runs.
pub fn kept_log(log: &Path, number: usize) -> PathBuf {
    log.with_extension("failed").join(format!("{number}.log"))
}

/// How many logs of attempts that did not succeed are kept beside `log`.
pub fn kept_log_count(log: &Path) -> usize {
    (1..).take_while(|&number| kept_log(log, number).exists()).count()
}
