//! What lies in an output.

use ledger::files::{FileId, Files, Observed, PathId, is_ours, join};
use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

/// A file or folder that is, or lies in, an output.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// As the task spells it.
    pub path: PathId,
    /// Where that leads.
    pub file: FileId,
    /// What is there.
    pub seen: Observed,
}

/// An output and all that is in it, each folder before its contents. Other declared outputs are
/// left out, with their contents. No link in it is followed.
pub fn survey(files: &mut Files, output: PathId) -> Vec<Found> {
    let root = files.file(output);
    let location = files.location(files.name(root));
    let Some(seen) = Observed::at(&location) else { return Vec::new() };
    let mut found = vec![Found { path: output, file: root, seen }];
    if !seen.stat.is_folder() {
        return found;
    }
    let top = files.text(output).to_owned();
    let mut entries = WalkDir::new(&location).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let below = entry.path().strip_prefix(&location).ok().and_then(|below| below.to_str());
        if let Some(below) = below
            && !entry.file_name().to_str().is_some_and(is_ours)
            && let path = files.path(&join(&top, below))
            && let file = files.file(path)
            && files.declared(file).is_none()
            && let Some(seen) = Observed::at(entry.path())
        {
            found.push(Found { path, file, seen });
        } else if entry.file_type().is_dir() {
            entries.skip_current_dir();
        }
    }
    found
}

/// Divides what was `found` and is not `staying` into the largest parts that can be moved whole. Each begins
/// with its top. The folders above what stays must be staying too.
pub(crate) fn parts(files: &Files, found: &[Found], staying: &FxHashSet<FileId>) -> Vec<Vec<Found>> {
    let mut parts: Vec<Vec<Found>> = Vec::new();
    let mut part_of = FxHashMap::<FileId, usize>::default();
    for &entry in found.iter().filter(|entry| !staying.contains(&entry.file)) {
        let above = files.parent(entry.file).and_then(|parent| part_of.get(&parent).copied());
        let part = above.unwrap_or_else(|| {
            parts.push(Vec::new());
            parts.len() - 1
        });
        parts[part].push(entry);
        part_of.insert(entry.file, part);
    }
    parts
}
