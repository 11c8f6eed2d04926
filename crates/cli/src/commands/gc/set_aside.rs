//! The files that runs have set aside, which only the user deletes.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

/// The name of a folder that holds set-aside files on another file system.
const BESIDE: &str = ".hetsched-set-aside";
const LISTED: usize = 3;
const WORTH_MENTIONING: u64 = 1 << 30;
/// How many files a run with nothing to do looks at.
const QUICK_LOOK: usize = 1000;

/// What one run has set aside in one place.
#[derive(Debug, Serialize)]
pub struct Batch {
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    pub age: Duration,
    pub path: String,
    pub files: usize,
    pub bytes: u64,
    /// The paths that its first few files had.
    pub first: Vec<String>,
    /// Whether it holds old outputs that a run is to bring back.
    pub awaited: bool,
    pub deleted: bool,
}

/// The runs' folders, oldest first.
fn folders(state: &Path) -> Vec<PathBuf> {
    let home = state.join("set-aside");
    let listed = fs::read_to_string(home.join("elsewhere")).unwrap_or_default();
    let top = state.parent().unwrap_or(state);
    let elsewhere = listed.lines().map(|line| top.join(line));
    let elsewhere = elsewhere.filter(|folder| folder.parent().is_some_and(|parent| parent.ends_with(BESIDE)));
    let here = fs::read_dir(&home).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<_> =
        here.chain(elsewhere).filter(|path| path.is_dir() && !path.is_symlink()).collect();
    folders.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
    folders.dedup();
    folders
}

fn files(walk: WalkDir) -> impl Iterator<Item = DirEntry> {
    walk.into_iter().flatten().filter(|entry| !entry.file_type().is_dir())
}

fn bytes(file: &DirEntry) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

pub fn batches(state: &Path) -> Vec<Batch> {
    folders(state).into_iter().map(Batch::of).collect()
}

/// What to tell the user, once much is set aside. A run that `was_idle` does not count all of many small files.
pub fn reminder(state: &Path, was_idle: bool) -> Option<String> {
    let all = folders(state).into_iter().flat_map(|folder| files(WalkDir::new(folder)));
    let mut total = 0;
    for file in all.take(if was_idle { QUICK_LOOK } else { usize::MAX }) {
        total += bytes(&file);
        if total > WORTH_MENTIONING {
            let folder = state.join("set-aside");
            return Some(format!("{} holds more than 1 GiB; `hetsched gc` shows what", folder.display()));
        }
    }
    None
}

impl Batch {
    fn of(folder: PathBuf) -> Self {
        let modified = folder.metadata().and_then(|metadata| metadata.modified());
        let mut batch = Self {
            age: modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default(),
            path: folder.display().to_string(),
            files: 0,
            bytes: 0,
            first: Vec::new(),
            awaited: false,
            deleted: false,
            folder,
        };
        for file in files(WalkDir::new(&batch.folder).sort_by_file_name()) {
            batch.files += 1;
            batch.bytes += bytes(&file);
            if batch.first.len() < LISTED {
                let path = file.path().strip_prefix(&batch.folder).unwrap_or(file.path());
                batch.first.push(path.display().to_string());
            }
        }
        batch
    }

    pub fn note_awaited(&mut self, files: &[PathBuf]) {
        let name = self.folder.file_name();
        self.awaited = files.iter().any(|file| file.iter().any(|part| Some(part) == name));
    }

    pub fn delete(&mut self, dry_run: bool) -> Result<()> {
        if !dry_run {
            remove(&self.folder).with_context(|| format!("cannot delete {}", self.path))?;
            if let Some(home) = self.folder.parent().filter(|home| home.ends_with(BESIDE)) {
                // It stays if it holds other runs.
                let _ = fs::remove_dir(home);
            }
        }
        self.deleted = true;
        Ok(())
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    // Some programs leave their output folders read-only.
    #[cfg(unix)]
    for inner in WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        let _ = fs::set_permissions(inner.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700));
    }
    fs::remove_dir_all(folder)
}
