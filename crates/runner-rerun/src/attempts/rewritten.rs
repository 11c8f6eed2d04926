//! Which of the files that an attempt has both read and written are the user's, and not the command's own.

use std::sync::Arc;

use ledger::files::{FileId, Kind, Observed};
use ledger::state::manifest::Manifest;
use manifest::{Workspace, claim_rewritten, files_read, side_files};
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::Member;

use super::Trace;

/// Those among the `written`, as they are now. `earlier` are the task's manifests from before this attempt, whose
/// writes must not have been noted yet.
pub(super) fn rewritten(
    space: &mut Workspace,
    task: TaskIndex,
    trace: &Trace,
    began: u64,
    written: &FxHashSet<FileId>,
    earlier: &[Arc<Manifest>],
) -> Vec<Member> {
    if written.is_empty() {
        return Vec::new();
    }
    let databases = trace.databases.iter().map(|file| file.shortest_path());
    let mut sources: Option<FxHashSet<FileId>> = None;
    let mut rewritten = Vec::new();
    for path in trace.read.iter().copied().chain(databases) {
        let file = space.workflow.files.follow(path, &mut Vec::new());
        if !written.contains(&file) || space.writer(file).is_some() || !space.counts_as_read(task, path, file)
        {
            continue;
        }
        let files = &mut space.workflow.files;
        let Some(stat) = files.stat(file).filter(|stat| stat.kind == Kind::File) else { continue };
        let born = Observed::at(&files.location(files.name(file))).map_or(0, |seen| seen.born);
        let is_users = if side_files(space).contains(&file) {
            let read_earlier = || earlier.iter().flat_map(|it| files_read(space, it).into_keys()).collect();
            sources.get_or_insert_with(read_earlier).contains(&file) || claim_rewritten(space, file)
        } else {
            // A trace has a read only from before the file was made anew. An empty one waits to be filled in.
            trace.made.contains(&file) || born < began || stat.size == 0
        };
        if is_users {
            rewritten.push(Member { path, file: Some(file), stat });
        }
    }
    rewritten
}
