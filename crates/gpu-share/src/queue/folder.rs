//! The queue's files and their locks.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{FOLDER_VARIABLE, Others, QueuedRun, wall_clock};
use crate::enclosing::EnclosingTask;

/// The folder is locked for microseconds at a time, unless its holder has been suspended.
const LOCK_PATIENCE: Duration = Duration::from_millis(200);
const LOCK_PAUSE: Duration = Duration::from_micros(200);
const RUN_EXTENSION: &str = "run";
/// The folder beside a run's file that holds a queue for each of its tasks.
const TASKS_EXTENSION: &str = "tasks";

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

/// The folder's lock, until this is dropped.
#[derive(Debug)]
pub(crate) struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // A child that another thread is starting may have a copy of the descriptor for a moment.
        let _ = self.0.unlock();
    }
}

impl Folder {
    /// The one for this user and machine. `TMPDIR` and `XDG_RUNTIME_DIR` would not do: they differ
    /// between a terminal, a batch job and cron.
    pub fn from_env() -> Self {
        if let Some(task) = EnclosingTask::find() {
            return Self::at(&task.queue);
        }
        let named = std::env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        Self::at(&named.unwrap_or_else(|| format!("/tmp/hetsched-{}", user()).into()))
    }

    pub fn at(path: &Path) -> Self {
        Self(std::path::absolute(path).unwrap_or_else(|_| path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folder, or checks that it is this user's own.
    pub fn create(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0)?;
        self.check_owner()
    }

    pub fn check_owner(&self) -> io::Result<()> {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&fs::symlink_metadata(&self.0)?) != user() {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(())
    }

    /// `None` if another process keeps the lock for too long.
    pub fn lock(&self) -> io::Result<Option<Locked>> {
        let folder = File::open(&self.0)?;
        let start = Instant::now();
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Some(Locked(folder))),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_PATIENCE => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            }
        }
    }

    fn file(&self, number: u64) -> PathBuf {
        self.0.join(format!("{number}.{RUN_EXTENSION}"))
    }

    /// The runs that are alive, with their numbers, in order of arrival. The others' files are removed.
    pub fn runs(&self, _: &Locked) -> io::Result<Vec<(u64, QueuedRun)>> {
        let mut runs = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            let Some(number) = number.filter(|&number| path == self.file(number)) else { continue };
            let file = File::open(&path)?;
            if file.try_lock().is_ok() {
                let _ = fs::remove_dir_all(path.with_extension(TASKS_EXTENSION));
                fs::remove_file(&path)?;
            } else {
                // A shorter entry leaves the end of a longer one behind it.
                let mut entries = serde_json::Deserializer::from_reader(io::BufReader::new(file)).into_iter();
                runs.push((number, entries.next().and_then(Result::ok).unwrap_or_default()));
            }
        }
        runs.sort_by_key(|&(number, _)| number);
        Ok(runs)
    }

    /// Takes the place behind every run that is alive.
    pub fn join(&self, locked: &Locked) -> io::Result<Ticket> {
        let number = self.runs(locked)?.last().map_or(0, |(last, _)| *last).saturating_add(1);
        let file = File::create_new(self.file(number))?;
        file.try_lock()?;
        Ok(Ticket { folder: self.clone(), number, file })
    }
}

/// A run's place in the queue, until this is dropped or the run is killed.
#[derive(Debug)]
pub(crate) struct Ticket {
    folder: Folder,
    number: u64,
    file: File,
}

impl Ticket {
    pub fn others(&self, locked: &Locked) -> io::Result<Others> {
        let mut others = Others { now: wall_clock(), ..Others::default() };
        for (number, run) in self.folder.runs(locked)? {
            match number.cmp(&self.number) {
                std::cmp::Ordering::Less => others.earlier.push(run),
                std::cmp::Ordering::Equal => {}
                std::cmp::Ordering::Greater => others.later.push(run),
            }
        }
        Ok(others)
    }

    /// Replaces the run's entry. The file is never cut short, which on ext4 would wait for the disk.
    pub fn publish(&mut self, _: &Locked, run: &QueuedRun) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(&serde_json::to_vec(run)?)
    }

    /// The queue for runs inside one of its tasks. The first of them makes it.
    pub fn folder_inside(&self, task: usize) -> PathBuf {
        self.folder.file(self.number).with_extension(TASKS_EXTENSION).join(task.to_string())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // With its lock gone, the file is removed as any dead run's is.
        let _ = self.file.unlock();
        if let Ok(Some(locked)) = self.folder.lock() {
            let _ = self.folder.runs(&locked);
        }
    }
}

fn user() -> u32 {
    #[cfg(unix)]
    return nix::unistd::geteuid().as_raw();
    #[cfg(not(unix))]
    0
}
