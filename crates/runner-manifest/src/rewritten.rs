//! Files of the user's that a command both reads and writes, such as a config that it completes, or a database.
//!
//! Such a file counts as the command has left it. Its content stands in the list of what the task has written, where
//! all else has only a name.

use ledger::files::{FileId, Kind};
use ledger::state::manifest::{Content, Manifest};
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::Member;

use super::content::{self, Hashes};
use super::lists::written_by;
use crate::Reason;
use crate::workspace::Workspace;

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

fn has_other_writer(space: &mut Workspace, task: TaskIndex, file: FileId) -> bool {
    if space.lists.sole_writers.is_none() {
        let manifests = space.stored.history.manifests().filter(|(_, it)| it.reads.written.is_some());
        let manifests = Vec::from_iter(manifests.map(|(key, manifest)| (key, manifest.clone())));
        let mut writers = FxHashMap::default();
        for (key, manifest) in manifests {
            for file in written_by(space, &manifest) {
                let writer = writers.entry(file).or_insert(Some(key));
                if *writer != Some(key) {
                    *writer = None;
                }
            }
        }
        space.lists.sole_writers = Some(writers);
    }
    let writer = space.lists.sole_writers.as_ref().and_then(|writers| writers.get(&file));
    writer.is_some_and(|&writer| writer != Some(space.workflow[task].key))
}
