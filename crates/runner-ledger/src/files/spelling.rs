//! Paths as text.

use std::borrow::Cow;
use std::path::Path;

/// A path without `.`, doubled or final slashes, and relative if it begins with `folder`.
pub fn normal<'a>(path: Cow<'a, str>, folder: &Path) -> Cow<'a, str> {
    let is_step = |step: &&str| !matches!(*step, "" | ".");
    if path.split('/').all(|step| is_step(&step)) {
        return path;
    }
    let path = Path::new(&*path).strip_prefix(folder).ok().and_then(Path::to_str).unwrap_or(&path);
    let steps = path.split('/').filter(is_step).collect::<Vec<_>>().join("/");
    match (path.starts_with('/'), steps.is_empty()) {
        (true, _) => format!("/{steps}").into(),
        (false, true) => ".".into(),
        (false, false) => steps.into(),
    }
}

/// A path's folder and its last step.
pub fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => (".", path),
    }
}

/// The path of a name in a folder.
pub fn join(folder: &str, name: &str) -> String {
    match folder {
        "." => name.into(),
        "/" => ["/", name].concat(),
        _ => [folder, "/", name].concat(),
    }
}

/// Whether a path is a pattern.
pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// Whether a folder of this name holds state or set-aside files, and so is no input or output.
pub fn is_ours(name: &str) -> bool {
    [crate::state::FOLDER, crate::state::SET_ASIDE_BESIDE].contains(&name)
}
