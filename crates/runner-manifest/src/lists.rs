//! The lists that manifests share. What is found out about one is found out once, however many tasks have it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use ledger::files::{Digest, FileId, Freshness, Moment, PathId};
use ledger::state::StoredState;
use ledger::state::manifest::{Content, Fact, List, Manifest};
use ledger::state::record::{Record, Success};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::Member;

use super::compare::Findings;
use super::content::{self, Hashes};
use super::rewritten::Writers;
use crate::workspace::Workspace;

/// Decoding a shorter list takes no longer than finding it decoded.
const WORTH_KEEPING: usize = 4;

/// The lists that this run has met, and what it has found out about them.
#[derive(Debug, Default)]
pub struct Lists {
    /// Those that this run has made, or has found in the cache.
    new: FxHashMap<Digest, List>,
    decoded: FxHashMap<Digest, Arc<[Fact]>>,
    /// How the disk differs from each.
    pub(crate) findings: FxHashMap<(Digest, bool), Arc<Findings>>,
    /// The files that findings rest on which are kept for the whole run.
    pub(crate) trusted: FxHashSet<FileId>,
    /// The declared outputs among each one's files.
    outputs: FxHashMap<Digest, Arc<[FileId]>>,
    /// The folders that each one says were listed.
    listed: FxHashMap<Digest, Arc<[PathId]>>,
    /// The side files that a task has read and does not write itself, once that has been asked.
    needed: Option<FxHashSet<FileId>>,
    /// The side files among each one's files, and how many side files there were then.
    side_read: FxHashMap<Digest, (usize, Arc<[FileId]>)>,
    /// Those whose files all existed a moment ago.
    whole: FxHashMap<Digest, Freshness>,
    /// Each one's large files whose hashes may not be known, with their sizes.
    pub(crate) large: FxHashMap<Digest, Vec<(FileId, u64)>>,
    /// Whether the folder has the output of a task that is gone, once that has been asked.
    pub(crate) has_leftovers: Option<bool>,
    /// Each one's files that may be obsolete.
    pub(crate) suspects: FxHashMap<Digest, Arc<[PathId]>>,
    /// The success that left each side file, once that has been asked.
    pub(crate) makers: Option<FxHashMap<FileId, Arc<Success>>>,
    /// The writers of side files, once that has been asked.
    pub(crate) writers: Option<Writers>,
    /// What any task has written besides its outputs.
    side_files: FxHashSet<FileId>,
    /// Whether those of earlier runs have been added.
    has_all_side_files: bool,
}

impl Lists {
    /// Makes a list known, and gives its digest.
    pub fn add(&mut self, list: List) -> Digest {
        let digest = list.digest();
        self.new.entry(digest).or_insert(list);
        digest
    }

    /// A list of this run, or of the journal.
    pub fn get<'a>(&'a self, stored: &'a StoredState, digest: &Digest) -> Option<&'a List> {
        self.new.get(digest).or_else(|| stored.history.list(digest))
    }

    /// `None` if the list is lost.
    pub fn facts(&mut self, stored: &StoredState, digest: &Digest) -> Option<Arc<[Fact]>> {
        if let Some(facts) = self.decoded.get(digest) {
            return Some(facts.clone());
        }
        let facts: Arc<[Fact]> = self.get(stored, digest)?.facts()?.into();
        if facts.len() >= WORTH_KEEPING {
            self.decoded.insert(*digest, facts.clone());
        }
        Some(facts)
    }

    /// Adds a manifest's lists to the journal, unless it has them.
    pub fn store(&self, stored: &mut StoredState, manifest: &Manifest) {
        for digest in manifest.lists() {
            if stored.history.list(digest).is_none()
                && let Some(list) = self.new.get(digest)
            {
                stored.note(Record::List(list.bytes().clone()));
            }
        }
    }

    /// Notes that there are more tasks, whose outputs the lists may hold.
    pub fn tasks_added(&mut self) {
        self.outputs.clear();
        self.suspects.clear();
        self.has_leftovers = None;
        self.forget_findings();
    }

    /// Notes that a command has written or taken files that are no outputs.
    pub fn note_written(&mut self, written: &FxHashSet<FileId>) {
        if written.iter().any(|file| self.trusted.contains(file)) {
            self.forget_findings();
        }
        self.side_files.extend(written);
    }

    /// Has each list compared with the disk again when it is next needed.
    pub fn forget_findings(&mut self) {
        self.findings.clear();
        self.trusted.clear();
        self.whole.clear();
    }

    pub(crate) fn key(digest: &Digest, hashes: Hashes) -> (Digest, bool) {
        (*digest, hashes == Hashes::Await)
    }
}

/// The list of what a task has written besides its outputs, if there is anything. Those that it has `rewritten` have
/// their content.
pub fn list_of_written(
    space: &mut Workspace,
    written: &FxHashSet<FileId>,
    rewritten: &[Member],
    hashes: Hashes,
) -> Option<Digest> {
    if written.is_empty() {
        return None;
    }
    let known = content::facts(&mut space.workflow.files, rewritten, hashes);
    let known = rewritten.iter().zip(known).map(|(member, fact)| (member.file, fact.content));
    let known = FxHashMap::from_iter(known);
    let mut facts = Vec::new();
    for &file in written {
        let name = std::path::PathBuf::from(space.workflow.files.name(file));
        let is_in_project = space.project.roots().iter().any(|root| name.starts_with(root));
        let path = if is_in_project { space.relative(&name) } else { None };
        let name = space.workflow.files.text(path.unwrap_or(file.shortest_path())).into();
        facts.push(Fact { name, content: known.get(&Some(file)).copied().unwrap_or(Content::Name) });
    }
    Some(space.lists.add(List::new(facts)))
}

fn files_of(space: &mut Workspace, digest: &Digest) -> Vec<FileId> {
    let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
    facts.iter().map(|fact| space.workflow.files.find(&fact.name)).collect()
}

/// The files that a task wrote besides its outputs.
pub fn written_by(space: &mut Workspace, manifest: &Manifest) -> FxHashSet<FileId> {
    manifest.reads.written.iter().flat_map(|digest| files_of(space, digest)).collect()
}

/// The files whose content a manifest has.
pub fn files_read(space: &mut Workspace, manifest: &Manifest) -> FxHashMap<FileId, Content> {
    let lists =
        Vec::from_iter(manifest.lists().filter_map(|digest| space.lists.facts(&space.stored, digest)));
    let facts = manifest.inputs.iter().chain(lists.iter().flat_map(|facts| facts.iter()));
    let files = &mut space.workflow.files;
    let mut read = FxHashMap::default();
    for fact in facts.filter(|fact| matches!(fact.content, Content::Bytes { .. } | Content::Attributes(_))) {
        let path = files.path(&fact.name);
        read.insert(files.follow(path, &mut Vec::new()), fact.content);
    }
    read
}

/// The files that any task has written besides its outputs.
pub fn side_files(space: &mut Workspace) -> &FxHashSet<FileId> {
    if !std::mem::replace(&mut space.lists.has_all_side_files, true) {
        let manifests = space.stored.history.manifests();
        let lists = FxHashSet::from_iter(manifests.filter_map(|(_, manifest)| manifest.reads.written));
        for digest in lists {
            let files = files_of(space, &digest);
            space.lists.side_files.extend(files);
        }
    }
    &space.lists.side_files
}

/// Whether a task that comes after this one writes a file besides its outputs. A first run would not have it yet.
pub(crate) fn is_written_later(space: &mut Workspace, task: TaskIndex, file: FileId) -> bool {
    if !side_files(space).contains(&file) {
        return false;
    }
    let mut met = FxHashSet::default();
    let mut nearest_first = VecDeque::from_iter(space.workflow[task].after.iter().copied());
    while let Some(next) = nearest_first.pop_front() {
        if !met.insert(next) {
            continue;
        }
        if space.success(next).is_some_and(|success| written_by(space, &success.manifest).contains(&file)) {
            return true;
        }
        nearest_first.extend(&space.workflow[next].after);
    }
    false
}

/// The folders that a list of reads has as listed.
pub fn folders_listed(space: &mut Workspace, digest: &Digest) -> Arc<[PathId]> {
    if let Some(folders) = space.lists.listed.get(digest) {
        return folders.clone();
    }
    let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
    let listed = facts.iter().filter(|fact| fact.content == Content::Listed);
    let folders = listed.map(|fact| space.workflow.files.path(&fact.name)).collect();
    space.lists.listed.entry(*digest).or_insert(folders).clone()
}

fn side_files_among(space: &mut Workspace, facts: &[Fact]) -> Vec<FileId> {
    let read = facts.iter().filter(|it| matches!(it.content, Content::Bytes { .. } | Content::Attributes(_)));
    let mut files = Vec::from_iter(read.map(|fact| space.workflow.files.find(&fact.name)));
    let side_files = side_files(space);
    files.retain(|file| side_files.contains(file));
    files
}

/// The files that a result was made from and that other tasks write besides their outputs.
fn side_files_read(space: &mut Workspace, manifest: &Manifest) -> Vec<FileId> {
    let count = side_files(space).len();
    if count == 0 {
        return Vec::new();
    }
    let mut read = side_files_among(space, &manifest.inputs);
    for digest in manifest.lists() {
        if space.lists.side_read.get(digest).is_none_or(|(then, _)| count > 2 * then) {
            let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
            let files = side_files_among(space, &facts);
            space.lists.side_read.insert(*digest, (count, files.into()));
        }
        read.extend(space.lists.side_read[digest].1.iter());
    }
    let own = written_by(space, manifest);
    read.retain(|file| !own.contains(file));
    read
}

fn needed_side_files(space: &mut Workspace) -> &mut FxHashSet<FileId> {
    if space.lists.needed.is_none() {
        let successes = Vec::from_iter(space.stored.history.successes().cloned());
        let needed = successes.iter().flat_map(|success| side_files_read(space, &success.manifest)).collect();
        space.lists.needed = Some(needed);
    }
    space.lists.needed.get_or_insert_default()
}

/// Whether a task wrote a file besides its outputs that another reads. The cache could not bring that back.
pub fn leaves_needed_file(space: &mut Workspace, manifest: &Manifest) -> bool {
    let written = written_by(space, manifest);
    !written.is_empty() && !needed_side_files(space).is_disjoint(&written)
}

/// Takes in a manifest that is about to be recorded. Gives the side files that it is the first to have read.
pub fn newly_needed_files(space: &mut Workspace, manifest: &Manifest) -> FxHashSet<FileId> {
    let read = side_files_read(space, manifest);
    read.into_iter().filter(|&file| needed_side_files(space).insert(file)).collect()
}

/// The declared outputs that a list of reads holds, or holds files of.
pub fn outputs_read(space: &mut Workspace, digest: &Digest) -> Arc<[FileId]> {
    if let Some(outputs) = space.lists.outputs.get(digest) {
        return outputs.clone();
    }
    let mut outputs = Vec::new();
    let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
    let of_files = facts.iter().filter(|fact| !matches!(fact.content, Content::Variable(_)));
    let paths = Vec::from_iter(of_files.map(|fact| space.workflow.files.path(&fact.name)));
    space.workflow.files.stat_unseen(&paths);
    for path in paths {
        space.workflow.disk().writers_of(path, &mut outputs);
    }
    outputs.sort_unstable();
    outputs.dedup();
    space.lists.outputs.entry(*digest).or_insert(outputs.into()).clone()
}

/// Whether every file that a result was made from still exists, or is a temporary file that can be made again.
pub fn has_sources(space: &mut Workspace, manifest: &Manifest) -> bool {
    let mut absent = Vec::new();
    let mut is_whole = note_absent(space, manifest, &mut absent);
    let mut makers = FxHashSet::default();
    while is_whole && let Some(file) = absent.pop() {
        let Some(maker) = space.writer(file).filter(|_| space.workflow.files.recorded_temp(file).is_some())
        else {
            return false;
        };
        if makers.insert(maker) {
            is_whole = space
                .success(maker)
                .is_some_and(|success| note_absent(space, &success.manifest, &mut absent));
        }
    }
    is_whole
}

/// Adds the files of a manifest that do not exist to `absent`. Tells whether all its lists are known.
fn note_absent(space: &mut Workspace, manifest: &Manifest, absent: &mut Vec<FileId>) -> bool {
    note_absent_facts(space, &manifest.inputs, absent);
    for digest in manifest.lists().filter(|&digest| Some(*digest) != manifest.reads.written) {
        let files = &space.workflow.files;
        if space.lists.whole.get(digest).is_some_and(|seen| seen.serves(Moment::default(), files)) {
            continue;
        }
        let Some(facts) = space.lists.facts(&space.stored, digest) else { return false };
        let start = Instant::now();
        let known = absent.len();
        note_absent_facts(space, &facts, absent);
        if absent.len() == known && facts.len() >= super::compare::MANY_FILES {
            space.lists.whole.insert(*digest, Freshness::since(start, &space.workflow.files));
        }
    }
    true
}

fn note_absent_facts(space: &mut Workspace, facts: &[Fact], absent: &mut Vec<FileId>) {
    let files = &mut space.workflow.files;
    for fact in facts.iter().filter(|it| matches!(it.content, Content::Bytes { .. } | Content::Attributes(_)))
    {
        let path = files.path(&fact.name);
        let file = files.follow(path, &mut Vec::new());
        if files.stat(file).is_none() {
            absent.push(file);
        }
    }
}
