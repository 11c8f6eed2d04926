//! Files from earlier runs that a command finds by name, and that a first run would not have.

use std::sync::Arc;

use ledger::files::{Digest, FileId, Kind, PathId};
use ledger::state::manifest::{Content, Manifest};
use ledger::state::record::Success;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::Member;

use super::content::{self, Hashes};
use super::lists::{side_files, written_by};
use super::traced::Listed;
use crate::workspace::Workspace;

/// Tools make such a file beside the one that it indexes, and trust it from then on. It holds nothing else.
const INDEX_ENDINGS: [&str; 8] = [".fai", ".gzi", ".fxi", ".bai", ".crai", ".csi", ".tbi", ".idx"];

fn indexed_file(index: &str) -> Option<&str> {
    INDEX_ENDINGS.iter().find_map(|ending| index.strip_suffix(ending))
}

/// Whether a path is named like an index, as `genome.fa.fai` is.
pub fn is_index(path: &str) -> bool {
    indexed_file(path).is_some()
}

/// Most folders have none, which spares looking at each file that a task has read.
pub fn may_have_obsolete_files(space: &mut Workspace) -> bool {
    let workflow = &mut space.workflow;
    let has_leftovers = *space.lists.has_leftovers.get_or_insert_with(|| {
        let disk = workflow.disk();
        disk.files.all().any(|file| disk.leftovers().is_leftover(file))
    });
    has_leftovers || !side_files(space).is_empty()
}

/// Whether a task must not find this file: it is the untouched output of a task that is gone, or an outdated index.
pub fn is_obsolete(space: &mut Workspace, task: TaskIndex, path: PathId) -> bool {
    let file = space.workflow.files.file(path);
    let is_leftover =
        is_untouched_leftover(space, file) && !space.ignores_path(task, space.workflow.files.text(path));
    is_leftover || is_outdated_index(space, file)
}

/// One that the user has edited is theirs.
pub(crate) fn is_untouched_leftover(space: &mut Workspace, file: FileId) -> bool {
    if !space.workflow.disk().leftovers().is_leftover(file) {
        return false;
    }
    let files = &mut space.workflow.files;
    files.stat(file).is_some_and(|stat| !stat.is_folder() && files.is_as_made(file, stat))
}

/// The obsolete files among those that a result was made from, or that its command left besides its outputs.
pub fn obsolete_files(space: &mut Workspace, task: TaskIndex, manifest: &Manifest) -> Vec<FileId> {
    if !may_have_obsolete_files(space) {
        return Vec::new();
    }
    let mut obsolete = Vec::from_iter(written_by(space, manifest));
    obsolete.retain(|&file| is_outdated_index(space, file));
    for digest in &manifest.reads.traced {
        for &path in suspects(space, digest).iter() {
            if is_obsolete(space, task, path) {
                obsolete.push(space.workflow.files.file(path));
            }
        }
    }
    obsolete
}

/// The files of a list of reads that a task has written, found once for all the tasks that share the list.
fn suspects(space: &mut Workspace, digest: &Digest) -> Arc<[PathId]> {
    if let Some(known) = space.lists.suspects.get(digest) {
        return known.clone();
    }
    let facts = space.lists.facts(&space.stored, digest).unwrap_or_default();
    let listed = Listed::among(&facts);
    let mut paths = Vec::new();
    for fact in facts.iter() {
        let is_used = match fact.content {
            Content::Bytes { .. } | Content::Attributes(_) => true,
            Content::Name => !listed.hold(&fact.name),
            _ => false,
        };
        let path = space.workflow.files.path(&fact.name);
        let file = space.workflow.files.file(path);
        if is_used
            && (space.workflow.disk().leftovers().is_leftover(file) || side_files(space).contains(&file))
        {
            paths.push(path);
        }
    }
    space.lists.suspects.entry(*digest).or_insert(paths.into()).clone()
}

/// An index that a task has left besides its outputs is outdated once its file differs from what that task has read.
pub(crate) fn is_outdated_index(space: &mut Workspace, index: FileId) -> bool {
    if !side_files(space).contains(&index) || space.workflow.files.is_named(index) {
        return false;
    }
    let files = &mut space.workflow.files;
    let Some(name) = indexed_file(files.name(index)).map(String::from) else { return false };
    let path = files.path(&name);
    let source = files.follow(path, &mut Vec::new());
    let (Some(own), Some(stat)) = (files.stat(index), files.stat(source)) else { return false };
    // A link may have come to lead to an older file.
    let spelt = files.file(path);
    let changed = files.stat(spelt).map_or(0, |link| link.changed).max(stat.changed);
    if own.kind != Kind::File || stat.kind != Kind::File || changed < own.changed {
        return false;
    }
    let Some(maker) = makers(space).get(&index).cloned() else { return false };
    let Some(recorded) = recorded_content(space, &maker.manifest, source) else { return false };
    let member = Member { path, file: Some(source), stat };
    !content::matches(&mut space.workflow.files, recorded, member, Hashes::Await)
}

/// For each file that a task has left besides its outputs, that success.
fn makers(space: &mut Workspace) -> &FxHashMap<FileId, Arc<Success>> {
    if space.lists.makers.is_none() {
        let mut makers = FxHashMap::default();
        for success in Vec::from_iter(space.stored.history.successes().cloned()) {
            makers
                .extend(written_by(space, &success.manifest).into_iter().map(|file| (file, success.clone())));
        }
        space.lists.makers = Some(makers);
    }
    space.lists.makers.get_or_insert_default()
}

fn recorded_content(space: &mut Workspace, manifest: &Manifest, file: FileId) -> Option<Content> {
    let lists =
        Vec::from_iter(manifest.lists().filter_map(|digest| space.lists.facts(&space.stored, digest)));
    let facts = manifest.inputs.iter().chain(lists.iter().flat_map(|facts| facts.iter()));
    let files = &mut space.workflow.files;
    let mut read =
        facts.filter(|fact| matches!(fact.content, Content::Bytes { .. } | Content::Attributes(_)));
    let found = read.find(|fact| {
        let path = files.path(&fact.name);
        files.follow(path, &mut Vec::new()) == file
    });
    found.map(|fact| fact.content)
}
