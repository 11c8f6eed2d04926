//! An entry may be anybody's, so it counts only if it stays inside the task's outputs.

use rustc_hash::FxHashSet;

use crate::entry::{Content, Entry};

/// The part of `path` below the innermost output that holds it. That is empty for an output itself.
pub(crate) fn below<'a>(path: &'a str, outputs: &[impl AsRef<str>]) -> Option<&'a str> {
    let below_output = |output: &str| {
        if path == output {
            return Some("");
        }
        let rest = path.strip_prefix(output)?.strip_prefix('/')?;
        rest.split('/').all(is_name).then_some(rest)
    };
    outputs.iter().filter_map(|output| below_output(output.as_ref())).min_by_key(|rest| rest.len())
}

/// The folders that a path names before its last part, outermost first.
pub(crate) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

fn is_name(part: &str) -> bool {
    !matches!(part, "" | "." | "..") && !part.contains('\0')
}

/// Whether each path lies in an output, appears once, and does not lead through a file or link of the entry.
pub(crate) fn writes_only(entry: &Entry, outputs: &[&str]) -> bool {
    let mut paths = FxHashSet::default();
    let mut leaves = FxHashSet::default();
    for file in &entry.files {
        if below(&file.path, outputs).is_none() || !paths.insert(&*file.path) {
            return false;
        }
        if !matches!(file.content, Content::Folder { .. }) {
            leaves.insert(&*file.path);
        }
    }
    entry.files.iter().flat_map(|file| parents(&file.path)).all(|parent| !leaves.contains(parent))
}

/// Whether each link leads to a place in the outputs. Any other could point into the checkout that made it, or
/// hand a private file to the next task.
pub(crate) fn links_only_to(entry: &Entry, outputs: &[&str]) -> bool {
    entry.files.iter().all(|file| match &file.content {
        Content::Link { target } => leads_inside(&file.path, target, outputs),
        Content::File { .. } | Content::Folder { .. } => true,
    })
}

fn leads_inside(link: &str, target: &str, outputs: &[&str]) -> bool {
    let Some(rest) = below(link, outputs) else { return false };
    if target.is_empty() || target.starts_with('/') {
        return false;
    }
    let mut place: Vec<_> = link.split('/').collect();
    place.pop();
    // `..` is safe only from the link's own folders below the output: those are known to be no links.
    let mut safe_steps_up = rest.matches('/').count();
    for part in target.split('/') {
        match part {
            "" | "." => {}
            ".." if safe_steps_up == 0 => return false,
            ".." => {
                safe_steps_up -= 1;
                place.pop();
            }
            name => {
                safe_steps_up = 0;
                place.push(name);
            }
        }
    }
    below(&place.join("/"), outputs).is_some()
}
