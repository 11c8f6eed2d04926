//! Traced reads that may have changed under a command, though their own times do not show it.
//!
//! Nothing is known of them from before the attempt, so it is not certain. They are recorded with no content, and
//! the task is due once more.

use std::ops::Range;

use ledger::files::{FileId, Files, Observed, PathId, join, nanoseconds};
use manifest::{Workspace, side_files};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::{Edge, Member};

use super::Trace;
use super::aftermath::CLOCK_STEP;

pub(super) struct Doubts<'a> {
    trace: &'a Trace,
    /// A file's times lag the clock, so a change just after the start looks like one just before it. These are the
    /// times that leave it open. None is from before the run, or may be from a predecessor that was not traced.
    start: Range<u64>,
    /// By folder: whether it, or one above it, has been moved into place.
    moved: FxHashMap<FileId, bool>,
    /// The folders in which the command wrote or removed something, once that has been asked.
    touched: Option<FxHashSet<FileId>>,
}

impl<'a> Doubts<'a> {
    /// For an attempt that `began` at this time of the file system.
    pub fn new(space: &Workspace, task: TaskIndex, trace: &'a Trace, began: u64) -> Self {
        let is_traced = |edge: &Edge| space.success(edge.from).is_none_or(|it| it.manifest.reads.is_complete);
        let mut earliest = began;
        if space.workflow[task].before.iter().all(is_traced) {
            earliest = began.saturating_sub(CLOCK_STEP).max(space.stored.began + 1).min(began);
        }
        Self { trace, start: earliest..began, moved: FxHashMap::default(), touched: None }
    }

    /// Whether `path`, which leads to `file`, may have led to other bytes than those of `found`.
    pub fn of_read(
        &mut self,
        space: &mut Workspace,
        path: PathId,
        file: FileId,
        found: Option<Member>,
    ) -> bool {
        let has_just_changed = found.is_some_and(|member| self.start.contains(&member.stat.changed));
        if has_just_changed && !self.is_work_of_a_task(space, file) {
            return true;
        }
        // What an unseen program did cannot be told from what the user did.
        if !self.trace.is_complete {
            return false;
        }
        if found.is_none() {
            let files = &mut space.workflow.files;
            let spelt = files.file(path);
            let is_gone = files.stat_or_temp(file).is_none();
            let is_consumed = self.trace.has_removed(files, file) || self.trace.has_removed(files, spelt);
            return is_gone && !is_consumed && !self.is_work_of_a_task(space, file);
        }
        let folder = space.workflow.files.parent(file);
        (file.shortest_path() != path && self.has_new_link(space, path))
            || folder.is_some_and(|folder| self.has_moved(space, folder))
    }

    /// Whether names may have come or gone in a folder since the start, by other hands than an unseen program's.
    pub fn has_changed(&self, files: &Files, folder: FileId) -> bool {
        self.trace.is_complete
            && Observed::at(&files.location(files.name(folder)))
                .is_none_or(|seen| seen.changed >= self.start.start)
    }

    /// Whether a name may have come into its folder too late for the command. The times within `start` are taken to
    /// be before it only for the work of tasks.
    pub fn is_late(&self, files: &mut Files, path: PathId) -> bool {
        let file = files.file(path);
        let since = if files.overlaps_outputs(file) { self.start.end } else { self.start.start };
        Observed::at(&files.location(files.text(path))).is_some_and(|seen| seen.born >= since)
    }

    /// Whether a listed folder may have lost a name. One that has gained a name is due for that.
    pub fn of_listing(
        &mut self,
        space: &mut Workspace,
        path: PathId,
        folder: FileId,
        has_changed: bool,
    ) -> bool {
        if !self.trace.is_complete {
            return false;
        }
        if folder.shortest_path() != path && self.has_new_link(space, path) {
            return true;
        }
        if !has_changed || self.is_work_of_a_task(space, folder) {
            return false;
        }
        let files = &mut space.workflow.files;
        let touched = self.touched.get_or_insert_with(|| {
            let entries = self.trace.written.iter().chain(&self.trace.removed);
            entries.filter_map(|&file| files.parent(file)).collect()
        });
        if self.trace.has_removed(files, folder) || touched.contains(&folder) {
            return false;
        }
        let names = files.contents(folder).unwrap_or_default().names;
        !names.iter().any(|(name, _)| {
            let entry = Observed::at(&files.location(&join(files.name(folder), name)));
            entry.is_some_and(|entry| entry.born >= self.start.start)
        })
    }

    fn has_new_link(&self, space: &mut Workspace, path: PathId) -> bool {
        let mut links = Vec::new();
        space.workflow.files.follow(path, &mut links);
        links.into_iter().any(|link| {
            let is_new = space.workflow.files.stat(link).is_some_and(|stat| stat.changed >= self.start.start);
            is_new && !self.is_work_of_a_task(space, link)
        })
    }

    /// Moving a folder sets its time of change, and not that of modification.
    fn has_moved(&mut self, space: &mut Workspace, folder: FileId) -> bool {
        if let Some(&known) = self.moved.get(&folder) {
            return known;
        }
        let mut has_moved = false;
        if folder != Files::TOP && !self.is_work_of_a_task(space, folder) {
            let files = &space.workflow.files;
            let parent = files.parent(folder);
            has_moved = files.location(files.name(folder)).metadata().is_ok_and(|found| {
                Observed::of(&found).changed >= self.start.start
                    && nanoseconds(found.modified()) < self.start.start
            });
            has_moved |= parent.is_some_and(|parent| self.has_moved(space, parent));
        }
        self.moved.insert(folder, has_moved);
        has_moved
    }

    fn is_work_of_a_task(&self, space: &mut Workspace, file: FileId) -> bool {
        space.workflow.files.overlaps_outputs(file)
            || self.trace.written.contains(&file)
            || self.trace.retouched.contains(&file)
            || side_files(space).contains(&file)
    }
}
