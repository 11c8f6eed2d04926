//! What an attempt's processes did in the project, in terms of the table of files.

use std::path::PathBuf;

use ledger::files::{FileId, Files, Kind, PathId};
use read_tracer::Accesses;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;

use super::aftermath::CLOCK_STEP;
use manifest::Traced;
use manifest::Workspace;

/// The default is that of an attempt which was not traced.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// Opened for reading, or opened for writing and left as they were.
    pub read: Vec<PathId>,
    /// Not found, or modules that Python would have taken if they had been there.
    pub missed: Vec<PathId>,
    /// Files that it only tested for, and found.
    pub present: Vec<PathId>,
    pub listed: Vec<PathId>,
    /// Made or changed.
    pub written: FxHashSet<FileId>,
    /// Those of them that it made or emptied, and did not only add to.
    pub made: FxHashSet<FileId>,
    /// Those of them that are databases, which cannot be written without being read.
    pub databases: Vec<FileId>,
    /// Given another mode, time or name.
    pub retouched: FxHashSet<FileId>,
    /// Removed or moved away.
    pub removed: FxHashSet<FileId>,
    pub is_complete: bool,
    /// A program that could not be traced.
    pub unseen: Option<PathBuf>,
}

/// The database that a file would belong to, by its name.
fn database_of(files: &mut Files, path: PathId) -> Option<FileId> {
    let text = files.text(path);
    let database =
        ["-journal", "-wal", "-shm"].iter().find_map(|ending| text.strip_suffix(ending))?.to_owned();
    let database = files.find(&database);
    files.stat(database).is_some_and(|stat| stat.kind == Kind::File).then_some(database)
}

impl Trace {
    /// For an attempt that `began` at this time of the file system.
    pub fn new(space: &mut Workspace, accesses: Option<&Accesses>, began: u64) -> Self {
        let Some(accesses) = accesses else { return Self::default() };
        let mut accesses = space.project.sift(accesses.clone());
        let modules = space.project.absent_modules(&accesses, began);
        accesses.missed.extend(modules);
        let mut is_complete = accesses.is_complete();
        let mut paths = |absolute: &[PathBuf]| {
            let paths = Vec::from_iter(absolute.iter().filter_map(|path| space.relative(path)));
            // A name that is not UTF-8 has no place in a manifest.
            is_complete &= paths.len() == absolute.len();
            paths
        };
        let mut read = paths(&accesses.read);
        let mut missed = paths(&accesses.missed);
        let mut present = paths(&accesses.present);
        let listed = paths(&accesses.listed);
        let made = paths(&accesses.written);
        let updated = paths(&accesses.updated);
        let retouched = paths(&accesses.retouched);
        let removed = Vec::from_iter(accesses.removed.iter().filter_map(|path| space.relative(path)));

        let files = &mut space.workflow.files;
        files.stat_unseen(&read);
        // A command tests for a folder to make it if need be, so its going changes no result.
        present.retain(|&path| {
            let file = files.follow(path, &mut Vec::new());
            files.stat(file).is_none_or(|stat| !stat.is_folder())
        });
        let is_recent = |changed: u64| changed.saturating_add(CLOCK_STEP) >= began;
        let journals = made.iter().chain(&updated);
        let mut databases = Vec::from_iter(journals.filter_map(|&path| database_of(files, path)));
        let mut written = FxHashSet::default();
        for path in made {
            // It has made a link, or has written through one that was there.
            let file = files.file(path);
            let is_old_link =
                files.stat(file).is_some_and(|stat| stat.kind == Kind::Link && !is_recent(stat.changed));
            written.insert(if is_old_link { files.follow(path, &mut Vec::new()) } else { file });
        }
        let made = written.clone();
        for path in updated {
            let file = files.follow(path, &mut Vec::new());
            let is_as_made =
                |files: &Files, stat| files.made(file).is_some_and(|made| made.stamp.stat == stat);
            if files.stat(file).is_some_and(|stat| !is_recent(stat.changed) || is_as_made(files, stat)) {
                read.push(path);
            } else {
                written.insert(file);
            }
        }
        databases.retain(|database| written.contains(database));
        // SQLite makes and removes files beside a database. To one that only reads it, a new one may hold new rows.
        missed.extend(read.extract_if(.., |&mut path| {
            if database_of(files, path).is_none() {
                return false;
            }
            let file = files.file(path);
            files.stat(file).is_none()
        }));
        for paths in [&mut missed, &mut present] {
            paths
                .retain(|&path| database_of(files, path).is_none_or(|database| !written.contains(&database)));
        }
        let retouched = retouched.into_iter().map(|path| files.follow(path, &mut Vec::new())).collect();
        let removed = removed.into_iter().map(|path| files.file(path)).collect();
        let unseen = accesses.unseen.pop();
        Self {
            read,
            missed,
            present,
            listed,
            written,
            made,
            databases,
            retouched,
            removed,
            is_complete,
            unseen,
        }
    }

    /// Whether the command has removed a file, or a folder that held it.
    pub fn has_removed(&self, files: &Files, file: FileId) -> bool {
        files.upwards(file).any(|it| self.removed.contains(&it))
    }

    /// The outputs that a task has read, looked for or listed, and files that may turn out to be outputs.
    pub fn outputs(&self, space: &mut Workspace, task: TaskIndex) -> Vec<FileId> {
        let mut outputs = Vec::new();
        for &path in self.read.iter().chain(&self.missed).chain(&self.present) {
            if !space.ignores_path(task, space.workflow.files.text(path)) {
                space.workflow.disk().writers_of(path, &mut outputs);
            }
        }
        let files = &mut space.workflow.files;
        let mut folders = self.listed.clone();
        // A folder that it did not find may be one for outputs that are yet to come.
        for &path in &self.missed {
            let file = files.file(path);
            folders.extend(files.holds_outputs(file).then_some(path));
        }
        for folder in folders {
            if !space.ignores_path(task, space.workflow.files.text(folder)) {
                outputs.extend(Traced::outputs_in(space, task, folder));
            }
        }
        outputs.sort_unstable();
        outputs.dedup();
        outputs
    }
}
