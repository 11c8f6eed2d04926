//! Files of the user's that a command both reads and writes, such as a config that it completes, or a database.
//!
//! Such a file counts as the command has left it. Its content stands in the list of what the task has written, where
//! all else has only a name.

use ledger::files::{FileId, Kind};
use ledger::state::manifest::{Content, Manifest};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::Member;

use super::content::{self, Hashes};
use super::lists::written_by;
use crate::Reason;
use crate::workspace::Workspace;

/// Who has written which file besides their outputs, by the journal.
#[derive(Debug, Default)]
pub(crate) struct Writers {
    by_file: FxHashMap<FileId, Vec<Writer>>,
    /// The user's files among them.
    unclaimed: FxHashSet<FileId>,
}

#[derive(Debug)]
struct Writer {
    key: u64,
    /// The serial of its last success, if the pipeline no longer has it.
    gone_since: Option<u64>,
}

/// Those of a manifest that still exist, as they are today, each with what it held.
pub(crate) fn rewritten_files(space: &mut Workspace, manifest: &Manifest) -> Vec<(Member, Content)> {
    let Some(digest) = &manifest.reads.written else { return Vec::new() };
    let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
    let files = &mut space.workflow.files;
    let mut rewritten = Vec::new();
    for fact in facts.iter().filter(|fact| fact.content != Content::Name) {
        let path = files.path(&fact.name);
        let file = files.follow(path, &mut Vec::new());
        if let Some(stat) = files.stat(file).filter(|stat| stat.kind == Kind::File) {
            rewritten.push((Member { path, file: Some(file), stat }, fact.content));
        }
    }
    rewritten
}

/// One that has changed since, unless another task writes it too: those would keep each other due.
pub(crate) fn rewritten_difference(
    space: &mut Workspace,
    task: TaskIndex,
    recorded: &Manifest,
    hashes: Hashes,
) -> Option<Reason> {
    for (member, content) in rewritten_files(space, recorded) {
        let file = member.file?;
        if space.counts_as_read(task, member.path, file)
            && !has_other_writer(space, task, file)
            && !content::matches(&mut space.workflow.files, content, member, hashes)
        {
            return Some(Reason::FileChanged(space.workflow.files.text(member.path).into()));
        }
    }
    None
}

/// Whether tasks have taken a file for the user's, under any name. It says so once in a run, which spares hashing a
/// database after each task of a sweep.
pub fn claim_rewritten(space: &mut Workspace, file: FileId) -> bool {
    writers(space).unclaimed.remove(&file)
}

/// One that is gone counts only if it may have written the file after this one did.
fn has_other_writer(space: &mut Workspace, task: TaskIndex, file: FileId) -> bool {
    let own_key = space.workflow[task].key;
    let own_serial = space.success(task).map_or(0, |success| success.serial);
    let mut of_file = writers(space).by_file.get(&file).into_iter().flatten();
    of_file.any(|it| it.key != own_key && it.gone_since.is_none_or(|serial| serial > own_serial))
}

fn writers(space: &mut Workspace) -> &mut Writers {
    if space.lists.writers.is_none() {
        let present = FxHashSet::from_iter(space.workflow.tasks().map(|task| space.workflow[task].key));
        let manifests = space.stored.history.manifests().filter(|(_, it)| it.reads.written.is_some());
        let mut writers = Writers::default();
        for (key, manifest) in Vec::from_iter(manifests.map(|(key, manifest)| (key, manifest.clone()))) {
            let serial = space.stored.history.success(key).map(|success| success.serial);
            let gone_since = serial.filter(|_| !present.contains(&key));
            for file in written_by(space, &manifest) {
                writers.by_file.entry(file).or_default().push(Writer { key, gone_since });
            }
            writers.unclaimed.extend(rewritten_files(space, &manifest).iter().filter_map(|(it, _)| it.file));
        }
        space.lists.writers = Some(writers);
    }
    space.lists.writers.get_or_insert_default()
}
