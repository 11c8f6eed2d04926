//! What Python's imports depend on.

use std::path::{Path, PathBuf};

/// Whether Python could import what has this name.
fn is_importable(name: &str, is_folder: bool) -> bool {
    if is_folder {
        return is_identifier(name) && name != "__pycache__";
    }
    let is_module = [".py", ".pyc", ".so"].iter().any(|suffix| name.ends_with(suffix));
    is_module && name.split('.').next().is_some_and(is_identifier)
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_numeric()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Whether a folder has a module or a package, as one on Python's search path would.
pub(crate) fn holds_modules(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|entry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        is_importable(&name, false) || (is_importable(&name, true) && is_package(&entry.path()))
    })
}

pub(crate) fn is_package(folder: &Path) -> bool {
    folder.join("__init__.py").exists()
}

/// Whether this is a module as Python caches it, such as `util.cpython-312.pyc`.
pub(crate) fn is_cached_module(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".pyc")
        && path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().contains(&b'.'))
}

/// The source of a cached module in `__pycache__`.
pub(crate) fn source_of(cached: &Path) -> Option<PathBuf> {
    let folder = cached.parent().filter(|folder| folder.ends_with("__pycache__"))?.parent()?;
    let (module, _) = cached.file_name()?.to_str()?.split_once('.')?;
    Some(folder.join(format!("{module}.py")))
}

/// The modules that a source asks for by `import` statements.
#[derive(Debug, Default)]
pub(crate) struct Imports {
    /// Those that are looked for on the search path.
    pub absolute: Vec<String>,
    /// Those that are looked for beside the source.
    pub beside: Vec<String>,
}

impl Imports {
    pub fn of(source: &str) -> Self {
        let mut imports = Self::default();
        for statement in source.split(['\n', ';', ':']) {
            let statement = statement.trim();
            if let Some(list) = statement.strip_prefix("import ") {
                imports.absolute.extend(list.split(',').filter_map(first_name));
            } else if let Some(rest) = statement.strip_prefix("from ")
                && let Some((module, list)) = rest.split_once(" import")
            {
                match module.trim().strip_prefix('.') {
                    None => imports.absolute.extend(first_name(module)),
                    Some("") => imports.beside.extend(list.split(['(', ',']).filter_map(first_name)),
                    Some(module) => imports.beside.extend(first_name(module)),
                }
            }
        }
        imports
    }
}

/// `a` of `a.b as c`.
fn first_name(text: &str) -> Option<String> {
    let name = text.trim_start().split(['.', ' ', ')', '#']).next()?;
    is_identifier(name).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_found_in_each_form() {
        let imports = Imports::of(
            "import a, b.c as d\r\ntry: import e  # why\nfrom f.g import h; from . import (i, j)\n  from .k import *\nfrom ..l import m\nimportant = 1",
        );
        assert_eq!(imports.absolute, ["a", "b", "e", "f"]);
        assert_eq!(imports.beside, ["i", "j", "k"]);
    }
}
