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

/// A module that a source asks for.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Import {
    /// The dots before its name: 0 for the search path, 1 for the source's folder, and so on upwards.
    pub level: usize,
    /// Its packages, and then itself.
    pub steps: Vec<String>,
}

impl Import {
    /// Of text such as `..a.b as c`.
    fn parse(text: &str) -> Self {
        let dotted = text.trim_start().split([' ', '\r', ')', '#', '"', '\'']).next().unwrap_or_default();
        let name = dotted.trim_start_matches('.');
        let steps = name.split('.').take_while(|step| is_identifier(step)).map(Into::into).collect();
        Self { level: dotted.len() - name.len(), steps }
    }
}

/// What a source asks for in `import` statements, and in calls that are given the name as it is.
pub(crate) fn imports(source: &str) -> Vec<Import> {
    let mut imports = Vec::new();
    let mut start = 0;
    for statement in source.split(['\n', ';', ':']) {
        let rest_of_source = &source[start..];
        start += statement.len() + 1;
        let statement = statement.trim();
        if let Some(list) = statement.strip_prefix("import ") {
            imports.extend(list.split(',').map(Import::parse));
        } else if let Some(rest) = statement.strip_prefix("from ")
            && let Some((package, mut list)) = rest.split_once(" import")
        {
            if list.trim_start().starts_with('(') {
                list = rest_of_source.split(['(', ')']).nth(1).unwrap_or_default();
            }
            for name in list.split([',', '\n']).filter(|name| !name.trim().is_empty()) {
                let mut import = Import::parse(package);
                import.steps.extend(Import::parse(name).steps);
                imports.push(import);
            }
        }
    }
    for call in ["import_module(", "__import__(", "find_spec("] {
        let arguments = source.split(call).skip(1);
        imports.extend(
            arguments.filter_map(|text| text.trim_start().strip_prefix(['"', '\''])).map(Import::parse),
        );
    }
    imports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_found_in_each_form() {
        let source = "import a, b.c as d\r\ntry: import e  # why\nfrom f.g import h; from . import (i,\r\n  j)\n  \
            from .k import *\nfrom ..l import m\nimportant = importlib.import_module('n.o')\nimport_module(name)";
        let spelt = imports(source).into_iter().map(|it| ".".repeat(it.level) + &it.steps.join("."));
        assert_eq!(Vec::from_iter(spelt).join(" "), "a b.c e f.g.h .i .j .k ..l.m n.o");
    }
}
