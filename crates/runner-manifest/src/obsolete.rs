//! Files from earlier runs that a command finds by name, and that a first run would not have.

use std::sync::Arc;

use ledger::files::{Digest, FileId, Kind, PathId};
use ledger::state::manifest::{Content, Manifest};
use ledger::state::record::Success;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::Member;

use super::content::{self, Hashes};
use super::lists::{files_read, side_files, written_by};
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
    let mut obsolete = Vec::from_iter(written_by(space, manifest));
    obsolete.retain(|&file| is_outdated_index(space, file));
    // By its attributes, a file that was only touched would look new.
    let by_content = space.workflow.spec(task).checks_content();
    for digest in &manifest.reads.traced {
        for &path in suspects(space, digest).iter() {
            if is_obsolete(space, task, path) || (by_content && has_outlasted_its_file(space, path, manifest))
            {
                obsolete.push(space.workflow.files.file(path));
            }
        }
    }
    obsolete
}

/// The indexes and leftovers in a list of reads, found once for all the tasks that share the list.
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
        if is_used && (is_index(&fact.name) || space.workflow.disk().leftovers().is_leftover(file)) {
            paths.push(path);
        }
    }
    space.lists.suspects.entry(*digest).or_insert(paths.into()).clone()
}

/// An index that a task has left besides its outputs is outdated once its file differs from what that task has read.
pub(crate) fn is_outdated_index(space: &mut Workspace, index: FileId) -> bool {
    if !side_files(space).contains(&index) {
        return false;
    }
    let Some(source) = newer_source(space, index) else { return false };
    match makers(space).get(&index).cloned() {
        Some(maker) => is_unlike(space, source, &maker.manifest),
        // An attempt that failed has left it, and only the times tell.
        None => space.workflow.files.stat(index).is_some_and(|own| own.changed != source.stat.changed),
    }
}

/// Whether an index that a result was made from has stayed as it was, while its file has not. No task need be known
/// to have left it, since a killed attempt leaves no record.
fn has_outlasted_its_file(space: &mut Workspace, path: PathId, manifest: &Manifest) -> bool {
    let files = &mut space.workflow.files;
    let index = files.file(path);
    // Users give that ending to files of their own.
    if files.text(path).ends_with(".idx") || files.covering(index).is_some() {
        return false;
    }
    let Some(stat) = files.stat(index) else { return false };
    let Some(source) = newer_source(space, index) else { return false };
    let own = Member { path, file: Some(index), stat };
    is_unlike(space, source, manifest) && !is_unlike(space, own, manifest)
}

/// The file that an index is of, unless that is older, or the index is a stated input.
fn newer_source(space: &mut Workspace, index: FileId) -> Option<Member> {
    let files = &mut space.workflow.files;
    let name = indexed_file(files.name(index)).filter(|_| !files.is_named(index))?.to_owned();
    let path = files.path(&name);
    let source = files.follow(path, &mut Vec::new());
    let own = files.stat(index)?;
    let stat = files.stat(source)?;
    // A link may have come to lead to an older file.
    let spelt = files.file(path);
    let changed = files.stat(spelt).map_or(0, |link| link.changed).max(stat.changed);
    let is_newer = own.kind == Kind::File && stat.kind == Kind::File && changed >= own.changed;
    is_newer.then_some(Member { path, file: Some(source), stat })
}

/// Whether a manifest has a file, and with other content.
fn is_unlike(space: &mut Workspace, member: Member, manifest: &Manifest) -> bool {
    let recorded = member.file.and_then(|file| files_read(space, manifest).remove(&file));
    recorded.is_some_and(|it| !content::matches(&mut space.workflow.files, it, member, Hashes::Await))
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
