//! Where traced reads count.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use read_tracer::Accesses;
use rustc_hash::FxHashMap;

use crate::python::{self, Imports};

/// A folder that holds one of these is a cache or an environment.
const MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];

/// The git work tree that a pipeline is in, or else its folder. What it learns of the disk serves for one run.
#[derive(Debug)]
pub struct Project {
    /// The pipeline's folder.
    top: PathBuf,
    root: [PathBuf; 1],
    /// By folder: whether it is, or is in, a cache or an environment.
    caches: FxHashMap<PathBuf, bool>,
    /// By folder: whether it has Python's modules.
    module_folders: FxHashMap<PathBuf, bool>,
    /// By source.
    imports: FxHashMap<PathBuf, Imports>,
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
        let is_named_so = path.file_name().is_some_and(has_cache_name) || python::is_cached_module(path);
        is_named_so || path.parent().is_some_and(|folder| self.is_cache_folder(folder))
    }

    fn is_cache_folder(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.caches.get(folder) {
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
            sources.retain(|source| {
                accesses.written.binary_search_by_key(&source.as_os_str(), |it| it.as_os_str()).is_err()
            });
            accesses.read.extend(sources);
            sort(&mut accesses.read);
        }
        for files in
            [&mut accesses.read, &mut accesses.updated, &mut accesses.retouched, &mut accesses.missed]
        {
            files.retain(|file| !self.is_cached_file(file));
        }
        for folders in [&mut accesses.listed, &mut accesses.searched] {
            folders.retain(|folder| !self.is_cache_folder(folder));
        }
        let only_listed =
            accesses.searched.extract_if(.., |folder| !self.may_be_searched(folder, &accesses.read));
        accesses.listed.extend(only_listed);
        sort(&mut accesses.listed);
        accesses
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
    /// its paths in the folders that were searched, where there is nothing yet. Other new files do not matter.
    pub fn absent_modules(&mut self, sifted: &Accesses) -> Vec<PathBuf> {
        if sifted.searched.is_empty() {
            return Vec::new();
        }
        let sources = Vec::from_iter(sifted.read.iter().filter(|path| is_source(path)));
        for &source in &sources {
            if !self.imports.contains_key(source) {
                let text = std::fs::read(source).unwrap_or_default();
                self.imports.insert(source.clone(), Imports::of(&String::from_utf8_lossy(&text)));
            }
        }
        let names = BTreeSet::from_iter(sources.iter().flat_map(|&source| &self.imports[source].absolute));
        let mut modules = BTreeSet::new();
        for folder in sifted.searched.iter().filter(|folder| !python::is_package(folder)) {
            modules.extend(names.iter().map(|name| folder.join(name)));
        }
        for &source in &sources {
            modules.extend(self.imports[source].beside.iter().map(|name| source.with_file_name(name)));
        }
        let mut absent = Vec::new();
        for module in modules {
            let is_read =
                |path: &PathBuf| sources.binary_search_by_key(&path.as_os_str(), |it| it.as_os_str()).is_ok();
            // Python prefers a package to a file of the same name.
            let candidates = [module.join("__init__.py"), module.with_extension("py")];
            let preferred = candidates.into_iter().take_while(|path| !is_read(path));
            absent.extend(preferred.filter(|path| !path.exists()));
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

/// By bytes, as the tracer does.
fn sort(paths: &mut Vec<PathBuf>) {
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    fn tree(files: &str) -> TempDir {
        let folder = TempDir::new().unwrap();
        for path in paths(&folder, files) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        folder
    }

    fn paths(folder: &TempDir, names: &str) -> Vec<PathBuf> {
        names.split_whitespace().map(|name| folder.path().join(name).components().collect()).collect()
    }

    #[test]
    fn the_project_is_the_work_tree_unless_a_cache_lies_between() {
        let folder = tree("repo/.git repo/flows/a/p.toml repo/target/CACHEDIR.TAG repo/target/trial/p.toml");
        let project = |top| Project::of(&folder.path().join(top));
        assert_eq!(project("repo/flows/a").roots(), paths(&folder, "repo"));
        let mut inside = project("repo/target/trial");
        assert_eq!(inside.roots(), paths(&folder, "repo/target/trial"));
        assert!(!inside.is_cache(&folder.path().join("repo/target/trial/p.toml")));
    }

    #[test]
    fn caches_and_environments_are_dropped_and_a_cached_module_stands_for_its_source() {
        let folder =
            tree("env/pyvenv.cfg conda/conda-meta/history target/CACHEDIR.TAG src/util.py data/a.csv");
        let read = ".git/HEAD .hetsched/logs/a conda/lib/x.py env/lib/__pycache__/y.cpython-312.pyc main.py
            src/__pycache__/made.cpython-312.pyc src/__pycache__/util.cpython-312.opt-1.pyc target/tool";
        let mut project = Project::of(folder.path());
        let sifted = project.sift(Accesses {
            read: paths(&folder, read),
            written: paths(&folder, "src/made.py"),
            listed: paths(&folder, "env src/__pycache__"),
            searched: paths(&folder, ". data env/lib src"),
            ..Accesses::default()
        });
        assert_eq!(sifted.read, paths(&folder, "main.py src/util.py"));
        assert_eq!(sifted.listed, paths(&folder, "data"));
        assert_eq!(sifted.searched, paths(&folder, ". src"));
        assert!(project.is_cache(&folder.path().join("env")));
    }

    #[test]
    fn only_modules_that_are_asked_for_could_matter() {
        let folder = tree("helper.py pkg/__init__.py");
        fs::write(folder.path().join("main.py"), "import helper, pkg, json").unwrap();
        fs::write(folder.path().join("pkg/__init__.py"), "try: from .local import *").unwrap();
        let accesses = Accesses {
            read: paths(&folder, "helper.py main.py pkg/__init__.py"),
            searched: paths(&folder, ". pkg"),
            ..Accesses::default()
        };
        let absent = Project::of(folder.path()).absent_modules(&accesses);
        assert_eq!(
            absent,
            paths(&folder, "helper/__init__.py json.py json/__init__.py pkg/local.py pkg/local/__init__.py")
        );
    }
}
