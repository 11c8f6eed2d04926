//! Where traced reads count.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use read_tracer::Accesses;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::python::{self, Import};

/// A folder that holds one of these is a cache or an environment.
const MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];

/// The git work tree that a pipeline is in, or else its folder. What it learns of the disk serves for one run.
#[derive(Debug)]
pub struct Project {
    /// The pipeline's folder.
    top: PathBuf,
    root: [PathBuf; 1],
    /// By folder: whether it is, or is in, a cache or an environment.
    caches: FxHashMap<OsString, bool>,
    /// By folder: whether it has Python's modules.
    module_folders: FxHashMap<PathBuf, bool>,
    /// By source.
    imports: FxHashMap<PathBuf, Vec<Import>>,
    /// The cached modules that were deleted as stale.
    discarded: FxHashSet<PathBuf>,
}

impl Project {
    /// The project of a pipeline whose folder has this absolute path.
    pub fn of(top: &Path) -> Self {
        // A home folder is a work tree for the sake of its settings, and is full of programs' own state.
        let home = std::env::home_dir();
        let mut above =
            top.ancestors().take_while(|&folder| Some(folder) != home.as_deref() && !has_marker(folder));
        let root = above.find(|folder| folder.join(".git").exists()).unwrap_or(top);
        Self {
            top: top.into(),
            root: [root.into()],
            caches: FxHashMap::default(),
            module_folders: FxHashMap::default(),
            imports: FxHashMap::default(),
            discarded: FxHashSet::default(),
        }
    }

    /// The folders to trace.
    pub fn roots(&self) -> &[PathBuf] {
        &self.root
    }

    /// Whether an absolute path is, or is in, a cache or an environment. The pipeline's own folder never is one.
    pub fn is_cache(&mut self, path: &Path) -> bool {
        self.is_cached_file(path) || (path.is_dir() && self.is_cache_folder(path))
    }

    /// As [`is_cache`](Self::is_cache) for what is no folder, with no call to the system but for a new parent.
    pub fn is_cached_file(&mut self, path: &Path) -> bool {
        // Text is split far quicker than a path is.
        let (folder, name) = match path.to_str().and_then(|text| text.rsplit_once('/')) {
            Some((folder, name)) if !folder.is_empty() => (Some(Path::new(folder)), Some(OsStr::new(name))),
            _ => (path.parent(), path.file_name()),
        };
        name.is_some_and(has_cache_name)
            || python::is_cached_module(path)
            || folder.is_some_and(|folder| self.is_cache_folder(folder))
    }

    fn is_cache_folder(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.caches.get(folder.as_os_str()) {
            return known;
        }
        let is_cache = !self.top.starts_with(folder) && (self.is_cached_file(folder) || has_marker(folder));
        self.caches.insert(folder.into(), is_cache);
        is_cache
    }

    /// Leaves out caches and environments, except from what was `written`. A cached Python module gives way
    /// to its source, and a folder stays `searched` only if Python may really have looked for modules there.
    pub fn sift(&mut self, mut accesses: Accesses) -> Accesses {
        let cached = accesses.read.iter().filter(|path| python::is_cached_module(path));
        let mut sources = Vec::from_iter(cached.filter_map(|path| python::source_of(path)));
        if !sources.is_empty() {
            sources.retain(|source| !has(&accesses.written, source));
            accesses.read.extend(sources);
            sort(&mut accesses.read);
        }
        let Accesses { read, updated, retouched, missed, present, .. } = &mut accesses;
        for files in [read, updated, retouched, missed, present] {
            files.retain(|file| !self.is_cached_file(file));
        }
        for folders in [&mut accesses.listed, &mut accesses.searched] {
            folders.retain(|folder| !self.is_cache_folder(folder));
        }
        // It is static, and Python asks it where the system's libraries are.
        accesses.unseen.retain(|program| !program.ends_with("sbin/ldconfig"));
        let only_listed =
            accesses.searched.extract_if(.., |folder| !self.may_be_searched(folder, &accesses.read));
        accesses.listed.extend(only_listed);
        sort(&mut accesses.listed);
        // The rules of a listing say which of a folder's names matter.
        let is_listed = |file: &Path| file.parent().is_some_and(|folder| has(&accesses.listed, folder));
        accesses.present.retain(|file| !is_listed(file) && !has(&accesses.read, file));
        accesses
    }

    /// Python keeps a source's time in whole seconds, so it misses an edit in the second in which it cached the
    /// module. This has `delete` take such modules away, and tells whether a command has used one and so must run again.
    /// `began` is the file system's time at its start, in nanoseconds.
    pub fn discard_stale_modules(
        &mut self,
        unsifted: &Accesses,
        began: u64,
        mut delete: impl FnMut(&Path) -> bool,
    ) -> bool {
        let modified = |path: &Path| path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        let mut has_used_one = false;
        for cached in unsifted.read.iter().filter(|path| python::is_cached_module(path)) {
            let Some(source) = python::source_of(cached) else { continue };
            if has(&unsifted.read, &source) || self.is_cached_file(&source) {
                continue;
            }
            let compiled = modified(cached);
            // A command that ran beside the one that found it out.
            has_used_one |=
                self.discarded.contains(cached) && compiled.is_none_or(|at| at > Duration::from_nanos(began));
            if let Some((compiled, edited)) = compiled.zip(modified(&source))
                && compiled < edited
                && compiled.as_secs() == edited.as_secs()
                && delete(cached)
            {
                self.discarded.insert(cached.clone());
                has_used_one = true;
            }
        }
        has_used_one
    }

    /// `if isdir(folder): listdir(folder)` looks like an import to the tracer.
    fn may_be_searched(&mut self, folder: &Path, read: &[PathBuf]) -> bool {
        // `python -c` and `python -m` search the current folder, whatever is in it.
        if self.top.starts_with(folder) {
            return true;
        }
        let has_modules =
            *self.module_folders.entry(folder.into()).or_insert_with(|| python::holds_modules(folder));
        has_modules || read.iter().any(|path| is_source(path) && path.starts_with(folder))
    }

    /// The files whose coming would change what Python imports: for each module that the sources read ask for,
    /// its paths in the folders that were searched, where there was nothing when the command `began`. Other new
    /// files do not matter.
    pub fn absent_modules(&mut self, sifted: &Accesses, began: u64) -> Vec<PathBuf> {
        if sifted.searched.is_empty() {
            return Vec::new();
        }
        let sources = Vec::from_iter(sifted.read.iter().filter(|path| is_source(path)));
        for &source in &sources {
            if !self.imports.contains_key(source) {
                let text = std::fs::read(source).unwrap_or_default();
                self.imports.insert(source.clone(), python::imports(&String::from_utf8_lossy(&text)));
            }
        }
        let search_path = Vec::from_iter(sifted.searched.iter().filter(|folder| !python::is_package(folder)));
        let mut starts = BTreeSet::new();
        for &source in &sources {
            for import in &self.imports[source] {
                if import.level == 0 {
                    starts.extend(search_path.iter().map(|folder| (folder.as_path(), &import.steps)));
                } else {
                    starts.extend(source.ancestors().nth(import.level).map(|folder| (folder, &import.steps)));
                }
            }
        }
        let mut modules = BTreeSet::new();
        for (folder, steps) in starts {
            let mut module = folder.to_owned();
            for step in steps {
                module.push(step);
                modules.insert(module.clone());
                if !has(&sifted.searched, &module) {
                    break;
                }
            }
        }
        let began = UNIX_EPOCH + Duration::from_nanos(began);
        let is_absent = |path: &PathBuf| match path.metadata() {
            Ok(found) => found.created().is_ok_and(|born| born >= began),
            Err(_) => true,
        };
        let mut absent = Vec::new();
        for module in modules {
            let is_read =
                |path: &PathBuf| sources.binary_search_by_key(&path.as_os_str(), |it| it.as_os_str()).is_ok();
            // Python prefers a package to a file of the same name.
            let candidates = [module.join("__init__.py"), module.with_extension("py")];
            let preferred = candidates.into_iter().take_while(|path| !is_read(path));
            absent.extend(preferred.filter(is_absent));
        }
        sort(&mut absent);
        absent
    }
}

fn has_marker(folder: &Path) -> bool {
    MARKERS.iter().any(|marker| folder.join(marker).exists())
}

fn has_cache_name(name: &OsStr) -> bool {
    name == ".git" || name == "__pycache__" || name.as_encoded_bytes().starts_with(b".hetsched")
}

fn is_source(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".py")
}

fn has(sorted: &[PathBuf], path: &Path) -> bool {
    sorted.binary_search_by_key(&path.as_os_str(), |it| it.as_os_str()).is_ok()
}

/// By bytes, as the tracer does.
fn sort(paths: &mut Vec<PathBuf>) {
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
}

#[cfg(test)]
mod tests;
