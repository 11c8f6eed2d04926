//! Files that many quick tasks read. Looking at them after each would take longer than the tasks do, so they are
//! looked at once more when the run ends. A file's change time shows then whether it held still throughout.

use ledger::files::{Digest, FileId, Files, Stat};
use ledger::state::manifest::{Content, Manifest};
use ledger::state::record::Success;
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;

use manifest::Group;
use manifest::Workspace;

#[derive(Debug, Default)]
pub(crate) struct Deferred {
    /// What each file was taken to be.
    files: FxHashMap<FileId, Stat>,
    /// The successes that rest on that, with their entries for the cache.
    successes: Vec<(TaskIndex, Option<cache::Entry>)>,
}

impl Deferred {
    /// Takes a group's files, unless this is the first attempt that has read it.
    pub fn takes_group(&mut self, group: &Group) -> bool {
        let earlier_readers = group.count_reader();
        if earlier_readers == 1 {
            for member in &group.members {
                if let Some(file) = member.file {
                    self.files.entry(file).or_insert(member.stat);
                }
            }
        }
        earlier_readers > 0
    }

    /// Takes a file that this run has seen before, and gives what it was then.
    pub fn takes_file(&mut self, files: &Files, file: FileId) -> Option<Stat> {
        let stat = files.seen_before(file)?;
        self.files.entry(file).or_insert(stat);
        Some(stat)
    }

    pub fn add_success(&mut self, task: TaskIndex, entry: Option<cache::Entry>) {
        self.successes.push((task, entry));
    }

    /// Marks the successes whose files have changed as disturbed, and gives the entries of the others.
    pub fn confirm(self, space: &mut Workspace) -> Vec<cache::Entry> {
        let files = &mut space.workflow.files;
        files.tick();
        files.stat_all(self.files.keys().copied().collect());
        let mut changed = FxHashSet::default();
        for (&file, &before) in &self.files {
            let is_same = files.stat_or_temp(file).is_some_and(|now| {
                let is_linked = now.is_like(before) && now.links != before.links;
                now == before || is_linked || (files.covering(file).is_some() && files.is_as_made(file, now))
            });
            if !is_same {
                changed.insert(file);
            }
        }
        let mut by_list = FxHashMap::default();
        let mut entries = Vec::new();
        for (task, entry) in self.successes {
            let Some(success) = space.success(task) else { continue };
            match first_of(space, &success.manifest, &changed, &mut by_list) {
                Some(path) => {
                    _ = space
                        .note_success(task, Success { disturbed_by: Some(path), ..Success::clone(&success) })
                }
                None => entries.extend(entry),
            }
        }
        entries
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
