//! Whether what an attempt read held still, and what it wrote besides its outputs.

use std::path::PathBuf;
use std::sync::Arc;

use ledger::files::{FileId, Kind, Observed, PathId, Stat};
use ledger::state::manifest::Manifest;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Member;

use super::reading::Reading;
use super::rewritten::rewritten;
use super::{Attempt, Deferred, Trace};
use manifest::Workspace;
use manifest::{Group, Look, MANY_FILES, Part, Traced, side_files, written_by};

/// A file's times may be this many nanoseconds behind the clock.
pub(super) const CLOCK_STEP: u64 = 12_000_000;

/// What is known of an attempt once its command has ended.
#[derive(Debug, Default)]
pub(crate) struct Aftermath {
    /// What it stated and named, less what has turned out to be its own work.
    pub look: Look,
    pub traced: Traced,
    /// What it wrote besides its outputs.
    pub written: FxHashSet<FileId>,
    /// One of those that it made anew or rewrote, and that is no log. Its outputs are then not all of its result.
    pub unlisted_result: Option<FileId>,
    /// A program that could not be traced.
    pub unseen: Option<PathBuf>,
    /// A file that someone else changed meanwhile.
    pub disturbed_by: Option<PathId>,
    /// Whether a file that it read has gone, so that an output may hold the only copy.
    pub has_lost_source: bool,
    /// Whether some of its files have been left to [`Deferred`].
    pub is_deferred: bool,
}

/// What has become of a file that was there when the attempt began.
enum Fate {
    Same,
    /// Its bytes are the same, and its attributes are these.
    Retouched(Stat),
    /// The task has written to it.
    Written(Stat),
    Changed(Stat),
    Gone,
}

struct Review<'a, 'w> {
    space: &'w mut Workspace,
    task: TaskIndex,
    attempt: &'a Attempt,
    trace: &'a Trace,
    /// Where files that many quick tasks share are left, to be looked at once for all.
    deferred: Option<&'a mut Deferred>,
    /// Whether the last success was disturbed too, which suggests that the command itself is the cause.
    was_disturbed: bool,
    /// The files that the trace shows it to have read, once that has been asked.
    read: Option<FxHashSet<FileId>>,
    found: Aftermath,
}

/// Call it before the outputs are committed or rolled back. It takes the attempt's look.
pub(crate) fn review(
    space: &mut Workspace,
    task: TaskIndex,
    attempt: &mut Attempt,
    deferred: Option<&mut Deferred>,
) -> Aftermath {
    let mut look = std::mem::take(&mut attempt.look);
    let untraced = Trace::default();
    let mut review = Review {
        was_disturbed: space.success(task).is_some_and(|success| success.disturbed_by.is_some()),
        space,
        task,
        attempt,
        trace: attempt.trace.as_ref().unwrap_or(&untraced),
        deferred,
        read: None,
        found: Aftermath::default(),
    };
    review.note_written(&look);
    let writers = review.earlier_writers();
    let (earlier, left_earlier) = review.earlier_work(&writers);
    let listed_earlier = review.earlier_work_in_listings(&writers);
    review.inputs(&mut look);
    review.named(&mut look, &left_earlier);
    let Review { trace, deferred, was_disturbed, found, .. } = review;
    let mut found = Aftermath { look, ..found };
    let rewritten = rewritten(space, task, trace, attempt.began, &found.written, &writers);
    Reading { space, task, trace, began: attempt.began, was_disturbed, deferred }
        .add_to(&mut found, &earlier);
    let made = found.written.intersection(&trace.made).copied();
    let results = made.chain(rewritten.iter().filter_map(|member| member.file));
    found.unlisted_result = results.filter(|&file| is_result(space, task, file)).min();
    found.traced.rewritten = rewritten;
    found.unseen.clone_from(&trace.unseen);
    found.written.extend(left_earlier);
    found.written.extend(listed_earlier);
    for &file in &trace.retouched {
        space.workflow.files.note_retouched(file);
    }
    space.lists.note_written(&found.written);
    if found.has_lost_source || found.disturbed_by.is_some() {
        space.lists.forget_findings();
        space.workflow.disk().viewer().forget_views();
    }
    found
}

/// Whether something that a task has made besides its outputs may belong with them, as an index does.
fn is_result(space: &mut Workspace, task: TaskIndex, file: FileId) -> bool {
    let is_folder = space.workflow.files.stat(file).is_some_and(|stat| stat.is_folder());
    let path = space.workflow.files.name(file);
    let is_log = path.ends_with(".log") || path.split('/').any(|part| part == "log" || part == "logs");
    !is_folder && !is_log && !space.ignores_path(task, path)
}

impl Review<'_, '_> {
    fn is_recent(&self, stat: Stat) -> bool {
        stat.changed.saturating_add(CLOCK_STEP) >= self.attempt.began
    }

    fn has_read(&mut self, file: FileId) -> bool {
        let files = &mut self.space.workflow.files;
        let paths = self.trace.read.iter();
        self.read
            .get_or_insert_with(|| paths.map(|&path| files.follow(path, &mut Vec::new())).collect())
            .contains(&file)
    }

    fn disturb(&mut self, path: PathId) {
        self.found.disturbed_by.get_or_insert(path);
    }

    fn note_written(&mut self, look: &Look) {
        let mut written = Vec::from_iter(self.trace.written.iter().chain(&look.named.written).copied());
        // Without a trace, what it wrote the last time and has changed again is taken for its work.
        if !self.trace.is_complete
            && let Some(success) = self.space.success(self.task)
        {
            for file in written_by(self.space, &success.manifest) {
                if self.space.workflow.files.stat(file).is_some_and(|stat| self.is_recent(stat)) {
                    written.push(file);
                }
            }
        }
        for file in written {
            if self.space.writer(file) != Some(self.task)
                && self.space.workflow.files.stat(file).is_some_and(|stat| stat.kind != Kind::Special)
                && !self.space.is_cache(file.shortest_path())
            {
                self.found.written.insert(file);
            }
        }
    }

    /// The manifests of the task's last success and failure, where those wrote anything besides their outputs.
    fn earlier_writers(&self) -> Vec<Arc<Manifest>> {
        let has_written = |manifest: &Manifest| manifest.reads.written.is_some();
        let success = self.space.success(self.task).filter(|success| has_written(&success.manifest));
        let failure = self.space.stored.history.kept_for(self.space.workflow[self.task].key);
        let failure = failure.filter(|manifest| has_written(manifest)).cloned();
        success.map(|success| Arc::new(success.manifest.clone())).into_iter().chain(failure).collect()
    }

    /// The manifests of earlier attempts on whose files this one has built, as `make` does on its objects, and the
    /// files that those have left besides their outputs.
    fn earlier_work(&mut self, writers: &[Arc<Manifest>]) -> (Vec<Arc<Manifest>>, FxHashSet<FileId>) {
        let mut manifests = Vec::from_iter(self.attempt.resumed.clone());
        let mut left = FxHashSet::default();
        for manifest in writers {
            let written = written_by(self.space, manifest);
            if written.iter().any(|&file| self.has_read(file)) {
                left.extend(
                    written.into_iter().filter(|&file| self.space.workflow.files.stat(file).is_some()),
                );
                manifests.push(manifest.clone());
            }
        }
        (manifests, left)
    }

    /// What earlier attempts have left besides their outputs in the folders that this one has listed, such as
    /// numbered logs. If that were forgotten, it would count as new.
    fn earlier_work_in_listings(&mut self, writers: &[Arc<Manifest>]) -> FxHashSet<FileId> {
        if self.trace.listed.is_empty() {
            return FxHashSet::default();
        }
        let mut left = FxHashSet::from_iter(writers.iter().flat_map(|it| written_by(self.space, it)));
        let files = &mut self.space.workflow.files;
        let listed =
            FxHashSet::from_iter(self.trace.listed.iter().map(|&path| files.follow(path, &mut Vec::new())));
        left.retain(|&file| {
            files.parent(file).is_some_and(|it| listed.contains(&it)) && files.stat(file).is_some()
        });
        left
    }

    fn fate(&mut self, member: Member) -> Fate {
        let Some(file) = member.file else { return Fate::Same };
        let before = member.stat;
        let files = &mut self.space.workflow.files;
        let Some(now) = files.stat_or_temp(file) else { return Fate::Gone };
        let early = self.attempt.early_hashes.get(&file).copied();
        if now == before && (early.is_none() || files.is_absent_temp(file) || files.hash(file, now) == early)
        {
            return Fate::Same;
        }
        if self.found.written.contains(&file) || self.space.writer(file) == Some(self.task) {
            return Fate::Written(now);
        }
        let files = &mut self.space.workflow.files;
        let is_like = now.is_like(before) && now.inode == before.inode;
        let has_other_links = is_like && now.links != before.links;
        let has_other_mode = is_like && now.mode != before.mode;
        let is_explained = self.trace.retouched.contains(&file)
            || has_other_links
            || (is_like && self.was_disturbed)
            || (!self.trace.is_complete && (has_other_mode || self.was_disturbed));
        if !is_explained || now.size != before.size {
            return Fate::Changed(now);
        }
        let is_same = match early.or_else(|| files.known_hash(file, before)) {
            Some(hash) => files.hash(file, now) == Some(hash),
            None => is_like || self.trace.retouched.contains(&file),
        };
        if !is_same {
            return Fate::Changed(now);
        }
        files.note_retouched(file);
        Fate::Retouched(now)
    }

    fn inputs(&mut self, look: &mut Look) {
        for &link in &look.inputs.links {
            if matches!(self.fate(link), Fate::Changed(_)) {
                self.disturb(link.path);
            }
        }
        for part in &mut look.inputs.parts {
            match part {
                Part::File(member) => match self.fate(*member) {
                    Fate::Same => {}
                    // From now on it is an output that the task edits.
                    Fate::Written(_)
                        if member.file.and_then(|file| self.space.writer(file)) == Some(self.task) =>
                    {
                        *part = Part::Name(member.path);
                    }
                    Fate::Retouched(now) | Fate::Written(now) => member.stat = now,
                    Fate::Changed(_) => self.disturb(member.path),
                    Fate::Gone => {
                        self.found.has_lost_source = true;
                        self.disturb(member.path);
                    }
                },
                Part::Group(group) => {
                    if let Some(members) = self.group(group) {
                        *group = Arc::new(group.with(members));
                    }
                }
                Part::Name(_) | Part::Absent(_) => {}
            }
        }
    }

    /// Gives the group's members if they are not to be recorded as they were.
    fn group(&mut self, group: &Group) -> Option<Vec<Member>> {
        let touched = self.found.written.iter().chain(&self.trace.retouched);
        if group.members.len() >= MANY_FILES
            && !touched.clone().any(|&file| group.holds(file))
            && let Some(deferred) = &mut self.deferred
            && deferred.takes_group(&self.space.workflow.files, group)
        {
            self.found.is_deferred = true;
            return None;
        }
        let mut members = Vec::with_capacity(group.members.len());
        let mut is_other = false;
        for &member in &group.members {
            let fate = self.fate(member);
            is_other |= matches!(fate, Fate::Retouched(_) | Fate::Written(_));
            match (fate, member.file) {
                (Fate::Written(_), Some(file)) if self.space.writer(file) == Some(self.task) => continue,
                // What it has read, or has only touched, is still an input.
                (Fate::Written(stat), Some(file))
                    if self.has_read(file) || self.is_only_touched(member, stat) =>
                {
                    self.found.written.remove(&file);
                    members.push(Member { stat, ..member });
                    continue;
                }
                (Fate::Written(_), _) => continue,
                (Fate::Retouched(stat), _) => {
                    members.push(Member { stat, ..member });
                    continue;
                }
                // Without a trace, what changes in the folder that a task works in is taken for its work.
                (Fate::Changed(_), _) if group.is_item && !self.trace.is_complete => {}
                (Fate::Changed(_), _) => self.disturb(member.path),
                (Fate::Gone, _) => {
                    self.found.has_lost_source = true;
                    self.disturb(member.path);
                }
                (Fate::Same, Some(file)) => _ = self.found.written.remove(&file),
                (Fate::Same, None) => {}
            }
            members.push(member);
        }
        is_other.then_some(members)
    }

    fn is_only_touched(&mut self, before: Member, now: Stat) -> bool {
        before.file.is_some_and(|file| self.trace.retouched.contains(&file)) && before.stat.size == now.size
    }

    fn named(&mut self, look: &mut Look, left_earlier: &FxHashSet<FileId>) {
        let mut named = Vec::new();
        for member in std::mem::take(&mut look.named.files) {
            let Some(file) = member.file else { continue };
            if left_earlier.contains(&file) || !self.space.counts_as_read(self.task, member.path, file) {
                continue;
            }
            match self.fate(member) {
                Fate::Same => named.push(member),
                Fate::Retouched(stat) => named.push(Member { stat, ..member }),
                Fate::Written(_) => {}
                Fate::Gone => self.found.has_lost_source |= !self.trace.is_complete || self.has_read(file),
                // The command only asks whether it is there.
                Fate::Changed(stat)
                    if self.trace.is_complete && self.is_in_project(file) && !self.has_read(file) =>
                {
                    named.push(Member { stat, ..member });
                }
                Fate::Changed(stat) if self.may_have_written(member, stat) => {
                    _ = self.found.written.insert(file)
                }
                Fate::Changed(_) => {
                    self.disturb(member.path);
                    named.push(member);
                }
            }
        }
        for &path in &look.named.absent {
            let files = &mut self.space.workflow.files;
            let file = files.follow(path, &mut Vec::new());
            let Some(stat) = files.stat(file).filter(|stat| stat.kind == Kind::File) else { continue };
            if self.trace.is_complete && self.is_in_project(file) {
                named.push(Member { path, file: Some(file), stat });
            } else if self.space.writer(file).is_none() {
                self.found.written.insert(file);
            }
        }
        look.named.files = named;
    }

    fn is_in_project(&self, file: FileId) -> bool {
        let path = self.space.workflow.folder().join(self.space.workflow.files.name(file));
        self.space.project.roots().iter().any(|root| path.starts_with(root))
    }

    /// Whether a named file that has changed is likely the command's own log, where no trace can tell.
    fn may_have_written(&mut self, before: Member, now: Stat) -> bool {
        let Some(file) = before.file else { return false };
        if self.trace.is_complete && self.is_in_project(file) {
            return false;
        }
        let files = &self.space.workflow.files;
        let born = Observed::at(&files.location(files.name(file))).map_or(0, |seen| seen.born);
        let is_same_file = now.inode == before.stat.inode;
        let has_grown_again = self.was_disturbed && is_same_file && now.size > before.stat.size;
        has_grown_again
            || (is_same_file && born >= self.space.stored.began)
            || side_files(self.space).contains(&file)
    }
}
