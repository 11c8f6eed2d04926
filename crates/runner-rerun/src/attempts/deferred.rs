//! Files that many quick tasks read. Looking at them after each would take longer than the tasks do, so they are
//! looked at once more when the run ends. A file's change time shows then whether it held still throughout.
//!
//! The journal has what they were taken to be, before any success that rests on that. So if the run is killed,
//! the next one takes that look before it judges a task.

use ledger::files::{Digest, FileId, Files, Moment, Stat};
use ledger::state::manifest::{Content, Manifest};
use ledger::state::record::{Record, Success};
use rustc_hash::{FxHashMap, FxHashSet};

use manifest::Group;
use manifest::Workspace;

#[derive(Debug, Default)]
pub(crate) struct Deferred {
    /// The traced files that an attempt has read. The first looks at them itself.
    met: FxHashSet<FileId>,
    /// What each file was taken to be, and when.
    files: FxHashMap<FileId, (Stat, Moment)>,
    /// Those that the journal lacks.
    unstored: Vec<FileId>,
    /// The cache's entries for the successes that rest on them, by the task's key.
    entries: Vec<(u64, cache::Entry)>,
    /// If so, the tasks that turn out to be due are about to run.
    is_from_earlier_run: bool,
}

impl Deferred {
    /// Takes the look that a run which was killed has left.
    pub fn catch_up(space: &mut Workspace) {
        let mut left = Self { is_from_earlier_run: true, ..Self::default() };
        for (name, stat) in &space.stored.history.unconfirmed.files {
            let file = space.workflow.files.find(name);
            left.take(&space.workflow.files, file, *stat);
        }
        left.confirm(space);
    }

    fn take(&mut self, files: &Files, file: FileId, stat: Stat) {
        self.files.entry(file).or_insert_with(|| {
            self.unstored.push(file);
            (stat, files.now())
        });
    }

    /// Takes a group's files, unless this is the first attempt that has read it.
    pub fn takes_group(&mut self, files: &Files, group: &Group) -> bool {
        let earlier_readers = group.count_reader();
        if earlier_readers == 1 {
            for member in &group.members {
                if let Some(file) = member.file {
                    self.take(files, file, member.stat);
                }
            }
        }
        earlier_readers > 0
    }

    pub fn has_met(&self, file: FileId) -> bool {
        self.met.contains(&file)
    }

    /// Takes a file that another attempt has read, and gives what it was before this one `began`.
    pub fn takes_file(&mut self, files: &Files, file: FileId, began: u64) -> Option<Stat> {
        if self.met.insert(file) {
            return None;
        }
        let stat = files.seen_before(file).filter(|stat| stat.changed < began)?;
        self.take(files, file, stat);
        Some(stat)
    }

    /// Call it before a success is recorded that rests on files which were taken.
    pub fn announce(&mut self, space: &mut Workspace, task: u64) {
        let named = |file| (space.workflow.files.name(file).into(), self.files[&file].0);
        let files = self.unstored.drain(..).map(named).collect();
        space.stored.note(Record::Unconfirmed { task, files });
    }

    /// Holds such a success back from the cache.
    pub fn hold(&mut self, task: u64, entry: cache::Entry) {
        self.entries.push((task, entry));
    }

    /// Marks the successes whose files have changed as disturbed, and gives the entries of the others.
    pub fn confirm(mut self, space: &mut Workspace) -> Vec<cache::Entry> {
        let tasks = Vec::from_iter(space.stored.history.unconfirmed.tasks.iter().copied());
        if tasks.is_empty() {
            return Vec::new();
        }
        let changed = self.changed_files(space);
        let mut by_list = FxHashMap::default();
        let mut disturbed = FxHashMap::default();
        for task in tasks {
            let history = &space.stored.history;
            let Some((entry, success)) = history.entry(task).zip(history.success(task).cloned()) else {
                continue;
            };
            let Some(path) = first_of(space, &success.manifest, &changed, &mut by_list) else { continue };
            if space.stored.history.kept_for(task).is_some_and(|kept| **kept == success.manifest) {
                space.stored.note(Record::KeptFor(task, Default::default()));
            }
            let success = Success { disturbed_by: Some(path.clone()), ..Success::clone(&success) };
            space.stored.note(Record::Success(task, entry, success.into()));
            disturbed.insert(task, path);
        }
        space.stored.note(Record::Confirmed);
        for task in space.workflow.tasks() {
            if let Some(path) = disturbed.get(&space.workflow[task].key).filter(|_| !self.is_from_earlier_run)
            {
                space.warn_of_disturbance(task, path);
            }
        }
        self.entries.retain(|(task, _)| !disturbed.contains_key(task));
        self.entries.into_iter().map(|(_, entry)| entry).collect()
    }

    fn changed_files(&self, space: &mut Workspace) -> FxHashSet<FileId> {
        space.workflow.files.tick();
        space.workflow.files.stat_all(self.files.keys().copied().collect());
        let mut changed = FxHashSet::default();
        for (&file, &(before, taken)) in &self.files {
            let is_remade =
                space.writer(file).is_some_and(|writer| space.workflow[writer].ready_since > taken);
            let files = &mut space.workflow.files;
            let is_same = files.stat_or_temp(file).is_some_and(|now| {
                let is_linked = now.is_like(before) && now.links != before.links;
                now == before || is_linked || (is_remade && files.is_as_made(file, now))
            });
            if !is_same {
                changed.insert(file);
            }
        }
        changed
    }
}

/// The name of one of `files` that a manifest's lists have.
fn first_of(
    space: &mut Workspace,
    manifest: &Manifest,
    files: &FxHashSet<FileId>,
    by_list: &mut FxHashMap<Digest, Option<Box<str>>>,
) -> Option<Box<str>> {
    if files.is_empty() {
        return None;
    }
    manifest.lists().find_map(|digest| {
        let first = by_list.entry(*digest).or_insert_with(|| {
            let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
            let table = &mut space.workflow.files;
            let mut read = facts
                .iter()
                .filter(|it| matches!(it.content, Content::Bytes { .. } | Content::Attributes(_)));
            let found = read.find(|fact| {
                let path = table.path(&fact.name);
                files.contains(&table.follow(path, &mut Vec::new()))
            });
            found.map(|fact| fact.name.clone())
        });
        first.clone()
    })
}
