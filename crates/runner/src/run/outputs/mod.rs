//! What a run does to outputs, before an attempt and after it.
//!
//! One rule holds throughout: only a file that a task made, and that nobody has changed since, is
//! deleted. Whatever else must get out of the way is set aside, and the user is told.

mod adopt;
mod after;
mod before;
mod clean;
mod portable;
mod recovery;
mod set_aside;
mod temp;

use std::fs;

use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

pub use self::clean::Cleaned;
pub(super) use self::portable::PortablePreparation;
pub(super) use self::recovery::recover;
pub(super) use self::set_aside::SetAside;
use crate::files::{FileId, Files, Kind, Observed, PathId, Stat, is_ours, join};

/// A file or folder that is, or lies in, an output.
#[derive(Clone, Copy, Debug)]
struct Found {
    path: PathId,
    file: FileId,
    seen: Observed,
}

/// What was done to a task's outputs before its command started.
#[derive(Debug, Default)]
pub(crate) struct Preparation {
    /// The outputs that were looked at. Of any other, nothing is known.
    looked_at: FxHashSet<FileId>,
    /// What stayed in place.
    stayed: FxHashMap<FileId, Observed>,
    /// The outputs that the task edits in place.
    edited: FxHashSet<FileId>,
    moved: Vec<Moved>,
    /// A file that was born before this is not the attempt's own work.
    since: u64,
    /// Whether an input has gone during the attempt, so that an output may hold its only copy.
    pub has_taken_input: bool,
}

/// An old output, or a part of one, that is out of the way for now.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
struct Moved {
    path: String,
    aside: String,
    /// Paths in it of the unchanged files that a task made.
    disposable: Vec<(String, Stat)>,
    has_links: bool,
}

/// An output and all that is in it, each folder before its contents. Other declared outputs are
/// left out, with their contents. A link is never followed.
fn survey(files: &mut Files, output: PathId, look: fn(&std::path::Path) -> Option<Observed>) -> Vec<Found> {
    let top = files.text(output).to_owned();
    let location = files.location(&top);
    let Some(seen) = look(&location) else { return Vec::new() };
    let mut found = vec![Found { path: output, file: files.file(output), seen }];
    if !seen.stat.is_folder() {
        return found;
    }
    let mut entries = WalkDir::new(&location).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let below = entry.path().strip_prefix(&location).ok().and_then(|below| below.to_str());
        let path = below
            .filter(|_| !entry.file_name().to_str().is_some_and(is_ours))
            .map(|below| files.path(&join(&top, below)));
        let file = path.map(|path| files.file(path)).filter(|&file| files.declared(file).is_none());
        match path.zip(file).and_then(|(path, file)| Some(Found { path, file, seen: look(entry.path())? })) {
            Some(entry) => found.push(entry),
            None if entry.file_type().is_dir() => entries.skip_current_dir(),
            None => {}
        }
    }
    found
}

/// Deletes a file, a link or an empty folder.
fn delete(files: &mut Files, file: FileId, stat: Stat) -> Result<(), String> {
    let location = files.location(files.name(file));
    let deleted = if stat.is_folder() { fs::remove_dir(&location) } else { fs::remove_file(&location) };
    files.stat_again(file);
    if stat.kind == Kind::Link {
        files.links_changed();
    }
    deleted.map_err(|error| format!("cannot remove {}: {error}", files.name(file)))
}

/// Deletes the folders above a file that it leaves empty, as far as they are the pipeline's and no task needs them.
fn prune_above(files: &mut Files, file: FileId) {
    for folder in Vec::from_iter(files.upwards(file).skip(1)) {
        let is_needed = folder == Files::TOP || files.holds_outputs(folder) || files.is_named(folder);
        if is_needed
            || files.name(folder).starts_with('/')
            || fs::remove_dir(files.location(files.name(folder))).is_err()
        {
            break;
        }
        files.update_made(folder, None);
    }
}
