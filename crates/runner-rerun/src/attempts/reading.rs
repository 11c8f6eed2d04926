//! From an attempt's trace to the reads in its manifest.

use std::sync::Arc;

use ledger::files::{FileId, Kind, Observed, PathId};
use ledger::state::manifest::Manifest;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Member;

use super::aftermath::CLOCK_STEP;
use super::doubts::Doubts;
use super::{Aftermath, Deferred, Trace};
use manifest::Workspace;
use manifest::{MANY_FILES, Traced, side_files};

/// Nothing is known of a traced file from before the attempt, so its times must tell whether it has changed.
pub(super) struct Reading<'a> {
    pub space: &'a mut Workspace,
    pub task: TaskIndex,
    pub trace: &'a Trace,
    /// When the attempt began, by the file system's clock.
    pub began: u64,
    pub was_disturbed: bool,
    pub deferred: Option<&'a mut Deferred>,
}

impl Reading<'_> {
    /// Adds the traced reads to what has been `found`. The attempt has built on files that `earlier` ones left,
    /// so what went into those has gone into its result too.
    pub fn add_to(mut self, found: &mut Aftermath, earlier: &[Arc<Manifest>]) {
        let look = std::mem::take(&mut found.look);
        let is_input = look.inputs.index();
        let mut traced = Traced::default();
        traced.is_complete = self.trace.is_complete;
        let mut met = FxHashSet::from_iter(look.named.files.iter().map(|member| member.path));
        let mut doubts = Doubts::new(self.space, self.task, self.trace, self.began);
        self.look_at_files();
        for &path in &self.trace.read {
            let file = self.space.workflow.files.follow_as_last_seen(path);
            if met.insert(path) && !is_input(file) && self.counts(found, path, file) {
                let member = self.read(found, path, file);
                if doubts.of_read(self.space, path, file, member) {
                    traced.doubtful.push(path);
                } else if member.is_none() && self.is_consumed(path) {
                    traced.missed.push(path);
                } else {
                    traced.files.extend(member);
                }
            }
        }
        for &path in &self.trace.missed {
            let file = self.space.workflow.files.follow_as_last_seen(path);
            let is_made = self.trace.written.contains(&file);
            if met.insert(path) && !is_made && !is_input(file) && self.counts(found, path, file) {
                traced.missed.extend(self.missed(found, path, file));
            }
        }
        self.space.lists.note_written(&found.written);
        let mut read = FxHashSet::default();
        if !self.trace.listed.is_empty() {
            read.extend(traced.files.iter().map(|member| member.path));
        }
        for &path in &self.trace.listed {
            let files = &mut self.space.workflow.files;
            let folder = files.follow(path, &mut Vec::new());
            let is_stated = look.inputs.groups().any(|group| *group.name == *files.text(path));
            if !is_stated && self.space.counts_as_read(self.task, path, folder) {
                let mut names = Traced::names_in(self.space, self.task, path, &read);
                let files = &mut self.space.workflow.files;
                names.retain(|&name| !found.written.contains(&files.file(name)));
                // After the names, so that one which comes in between is not taken for an old one.
                let has_changed = doubts.has_changed(files, folder);
                if has_changed {
                    names.retain(|&name| !doubts.is_late(files, name));
                }
                traced.add_folder(path, names);
                if doubts.of_listing(self.space, path, folder, has_changed) {
                    traced.doubtful.push(path);
                }
            }
        }
        for manifest in earlier {
            let carried = Traced::again(self.space, self.task, manifest);
            traced.merge(carried, |path| {
                let file = self.space.workflow.files.follow(path, &mut Vec::new());
                met.insert(path) && !is_input(file) && self.counts(found, path, file)
            });
        }
        // Last, since a build only tests the sources that an earlier attempt has read.
        for &path in &self.trace.present {
            let file = self.space.workflow.files.follow_as_last_seen(path);
            let is_new = met.insert(path) && !is_input(file);
            if !is_new || !self.counts(found, path, file) {
                continue;
            }
            if self.is_consumed(path) {
                traced.missed.push(path);
            } else if !self.trace.has_removed(&self.space.workflow.files, file) {
                traced.present.push(path);
            }
        }
        drop(is_input);
        found.look = look;
        found.traced = traced;
    }

    /// Looks at all that will not be deferred at once, which for many files is quicker.
    fn look_at_files(&mut self) {
        let files = &mut self.space.workflow.files;
        let read = self.trace.read.iter().map(|&path| files.file(path));
        let is_due = |&file: &FileId| self.deferred.as_ref().is_none_or(|deferred| !deferred.has_met(file));
        let read = read.filter(is_due).collect();
        files.stat_all(read);
    }

    fn counts(&mut self, found: &Aftermath, path: PathId, file: FileId) -> bool {
        !found.written.contains(&file) && self.space.counts_as_read(self.task, path, file)
    }

    fn read(&mut self, found: &mut Aftermath, path: PathId, file: FileId) -> Option<Member> {
        let is_output = self.space.writer(file).is_some();
        let files = &mut self.space.workflow.files;
        if self.trace.read.len() >= MANY_FILES
            && !is_output
            && let Some(deferred) = &mut self.deferred
            && let Some(stat) = deferred.takes_file(files, file, self.began.saturating_sub(CLOCK_STEP))
        {
            found.is_deferred = true;
            return (stat.kind == Kind::File).then_some(Member { path, file: Some(file), stat });
        }
        let Some(stat) = files.stat_or_temp(file) else {
            found.has_lost_source |= !is_output && self.trace.is_complete;
            return None;
        };
        if stat.kind != Kind::File {
            return None;
        }
        if stat.changed >= self.began && !is_output {
            if self.is_unseen_work(file) {
                found.written.insert(file);
                return None;
            }
            let has_same_bytes = stat.time < self.began && (stat.links > 1 || self.was_disturbed);
            if !has_same_bytes && !self.trace.retouched.contains(&file) {
                found.disturbed_by.get_or_insert(path);
            }
        }
        Some(Member { path, file: Some(file), stat })
    }

    fn missed(&mut self, found: &mut Aftermath, path: PathId, file: FileId) -> Option<PathId> {
        if self.space.writer(file).is_none() && self.is_unseen_work(file) {
            found.written.insert(file);
            return None;
        }
        Some(path)
    }

    /// Whether the command has removed a file of the user's. Another one in its place is then new.
    fn is_consumed(&mut self, path: PathId) -> bool {
        let files = &mut self.space.workflow.files;
        let file = files.file(path);
        let is_removed = self.trace.has_removed(files, file) && files.stat(file).is_none();
        is_removed && !self.trace.written.contains(&file) && self.space.writer(file).is_none()
    }

    /// Whether a process that could not be traced has likely written a file.
    fn is_unseen_work(&mut self, file: FileId) -> bool {
        if self.trace.is_complete {
            return false;
        }
        let files = &self.space.workflow.files;
        let Some(seen) = Observed::at(&files.location(files.name(file))) else { return false };
        // An editor saves a new file too, but in the place of one that was there.
        let was_there = files.was_ever_hashed(file);
        (seen.born >= self.began && !was_there) || side_files(self.space).contains(&file)
    }
}
