//! Which paths lie under the roots, however they are spelt.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{fs, io};

use rustc_hash::FxHashMap;

use crate::layout::SYSTEM_FOLDERS;

/// Paths here are absolute and have no slash at the end, so that of `/` is empty.
#[derive(Debug)]
pub(crate) struct Roots(Vec<Root>);

#[derive(Debug)]
struct Root {
    given: Vec<u8>,
    /// With its links resolved.
    real: Vec<u8>,
}

impl Roots {
    pub fn new(roots: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<Self> {
        let mut known = Vec::new();
        for root in roots {
            let given = tidy(std::path::absolute(root)?.as_os_str().as_bytes());
            known.push(Root { real: resolved(&given).unwrap_or_else(|| given.clone()), given });
        }
        Ok(Self(known))
    }

    /// A bit for each of [`SYSTEM_FOLDERS`] that has nothing in common with a root.
    pub fn skipped_system_folders(&self) -> u32 {
        let mut skipped = 0;
        for (bit, folder) in SYSTEM_FOLDERS.iter().enumerate() {
            let folder = folder.trim_end_matches('/').as_bytes();
            let mut spellings = self.0.iter().flat_map(|root| [&root.given, &root.real]);
            if !spellings.any(|root| below(root, folder).is_some() || below(folder, root).is_some()) {
                skipped |= 1 << bit;
            }
        }
        skipped
    }

    /// Whether a path is in a system folder that the library leaves out.
    pub fn skip(&self, path: &[u8]) -> bool {
        let folder = SYSTEM_FOLDERS.iter().position(|folder| path.starts_with(folder.as_bytes()));
        folder.is_some_and(|bit| self.skipped_system_folders() >> bit & 1 == 1)
    }

    pub fn contain(&self, path: &[u8]) -> bool {
        self.0.iter().any(|root| below(&root.given, path).is_some())
    }

    /// With `PYTHONPYCACHEPREFIX`, Python reads `PREFIX/ROOT/a/b.TAG.pyc` and never opens `ROOT/a/b.py`.
    pub fn source_of_mirrored_module(&self, path: &[u8]) -> Option<Vec<u8>> {
        let (folder, name) = split(path.strip_suffix(b".pyc")?);
        let module = &name[..name.iter().position(|&byte| byte == b'.')?];
        if folder.ends_with(b"/__pycache__") {
            return None;
        }
        let mut tails = (1..folder.len()).map(|start| &folder[start..]);
        let mirrored = tails
            .find(|tail| tail.starts_with(b"/") && (self.contain(tail) || self.respell(tail).is_some()))?;
        Some([mirrored, module, b".py"].concat())
    }

    /// Spells a path with its root as that was given, if it begins with one.
    fn respell(&self, path: &[u8]) -> Option<Vec<u8>> {
        self.0.iter().find_map(|root| Some([&root.given, below(&root.real, path)?].concat()))
    }
}

/// Gives each path one spelling. It asks the file system about each folder once.
pub(crate) struct Speller<'a> {
    roots: &'a Roots,
    folders: FxHashMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a> Speller<'a> {
    pub fn new(roots: &'a Roots) -> Self {
        Self { roots, folders: FxHashMap::default() }
    }

    /// Links are resolved only as far as is needed to reach a root. Under one, they are part of what was read.
    pub fn spell(&mut self, path: &[u8]) -> Vec<u8> {
        let path = self.plain(path);
        if self.roots.contain(&path) {
            return path;
        }
        if let Some(inside) = self.roots.respell(&path) {
            return inside;
        }
        let (folder, name) = split(&path);
        let Some(real) = self.resolved_folder(folder).map(|folder| [folder, name].concat()) else {
            return path;
        };
        if let Some(inside) = self.roots.respell(&real) {
            return inside;
        }
        let is_link = fs::read_link(OsStr::from_bytes(&real)).is_ok();
        let target = if is_link { resolved(&real) } else { None };
        target.and_then(|target| self.roots.respell(&target)).unwrap_or(real)
    }

    /// The same for a path that begins with a root. Every shell searches its `PATH`, and following each of those
    /// tests to where it leads would slow short commands.
    pub fn spell_inside(&mut self, path: &[u8]) -> Option<Vec<u8>> {
        let path = self.plain(path);
        if self.roots.contain(&path) { Some(path) } else { self.roots.respell(&path) }
    }

    fn plain(&mut self, path: &[u8]) -> Vec<u8> {
        if is_plain(path) { path.to_vec() } else { self.without_parents(tidy(path)) }
    }

    /// The spelling of where a path leads.
    pub fn target(&self, path: &[u8]) -> Option<Vec<u8>> {
        let real = resolved(path)?;
        Some(self.roots.respell(&real).unwrap_or(real))
    }

    /// The parent of a link is that of its target, so the file system is asked what each `..` leads to.
    fn without_parents(&mut self, path: Vec<u8>) -> Vec<u8> {
        if !path.windows(3).any(|part| part == b"/..") {
            return path;
        }
        let mut plain = Vec::new();
        for name in path.split(|&byte| byte == b'/').skip(1) {
            if name != b".." {
                plain.push(b'/');
                plain.extend_from_slice(name);
                continue;
            }
            plain = split(self.resolved_folder(&plain).unwrap_or(&plain)).0.to_vec();
        }
        plain
    }

    fn resolved_folder(&mut self, folder: &[u8]) -> Option<&[u8]> {
        if !self.folders.contains_key(folder) {
            self.folders.insert(folder.to_vec(), resolved(folder));
        }
        self.folders[folder].as_deref()
    }
}

/// Whether a path surely has no `.`, `..` or needless slash.
fn is_plain(path: &[u8]) -> bool {
    let pairs = path.iter().zip(path.iter().skip(1));
    let has_odd_step =
        pairs.fold(false, |found, (&a, &b)| found | ((a == b'/') & ((b == b'/') | (b == b'.'))));
    !has_odd_step && path.starts_with(b"/") && !path.ends_with(b"/")
}

/// Without `.`, and without slashes that are doubled or at the end.
fn tidy(path: &[u8]) -> Vec<u8> {
    let mut tidy = Vec::with_capacity(path.len());
    for name in path.split(|&byte| byte == b'/').filter(|name| !matches!(name, [] | [b'.'])) {
        tidy.push(b'/');
        tidy.extend_from_slice(name);
    }
    tidy
}

/// A path's folder, and the rest from its last slash on.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0))
}

/// What `path` has after `folder`, if it is that folder or lies in it.
pub(crate) fn below<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    path.strip_prefix(folder).filter(|rest| matches!(rest, [] | [b'/', ..]))
}

fn resolved(path: &[u8]) -> Option<Vec<u8>> {
    let path = if path.is_empty() { b"/" } else { path };
    Some(tidy(&fs::canonicalize(OsStr::from_bytes(path)).ok()?.into_os_string().into_vec()))
}
