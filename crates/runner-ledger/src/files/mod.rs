//! The table of files: one identity for each, however its path is spelt.
//!
//! A path is a spelling, as the pipeline or a record has it. A file is where that leads once `..`
//! and linked folders are resolved; a link in the last step is a file of its own. Files form a tree.

mod hashing;
mod index;
mod made;
mod pattern;
mod spelling;
mod stat;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use xxhash_rust::xxh3::xxh3_64;

use self::hashing::Hashing;
pub use self::index::NameIndex;
pub use self::made::{Declared, Made, Maker, Origin};
use self::pattern::Listing;
pub use self::pattern::{Freshness, compile, may_search};
pub use self::spelling::{has_wildcard, is_ours, join, normal, split};
pub use self::stat::{Kind, Observed, Stamp, Stat, nanoseconds};

/// Linux gives up on a path after as many links.
const MOST_LINKS: usize = 40;
/// Looking at this many files takes far longer than starting a thread.
const FILES_PER_THREAD: usize = 2048;
const MOST_THREADS: usize = 8;

/// A path as it is spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PathId(u32);

/// A file or folder, which need not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u32);

impl FileId {
    pub fn shortest_path(self) -> PathId {
        PathId(self.0)
    }
}

/// Counts the points at which commands may have changed the disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u32);

/// One text serves as a spelling and, if it is a file's shortest one, as that file.
#[derive(Debug, Default)]
struct Entry {
    /// Where this spelling led, and the value of `Files::link_changes` then.
    leads_to: Option<(FileId, u32)>,
    parent: Option<FileId>,
    first_child: Option<FileId>,
    next_sibling: Option<FileId>,
    declared: Option<Declared>,
    holds_outputs: bool,
    is_named: bool,
    seen: Option<(Moment, Option<Stat>)>,
    hashed: Option<Stamp>,
    made: Option<(PathId, Made)>,
}

/// Where a folder's path leads, and the links on the way.
#[derive(Debug)]
struct Route {
    folder: FileId,
    links: Vec<FileId>,
}

#[derive(Debug)]
pub struct Files {
    top: PathBuf,
    /// What relative paths are joined to: nothing if `top` is the current folder, which is quicker.
    base: PathBuf,
    texts: IndexSet<Box<str>, FxBuildHasher>,
    entries: Vec<Entry>,
    root: FileId,
    routes: FxHashMap<Box<str>, Route>,
    link_changes: u32,
    /// The hash of what each link said when it was last read.
    link_texts: FxHashMap<FileId, u64>,
    now: Moment,
    listings: FxHashMap<Box<str>, Arc<Listing>>,
    hashing: Hashing,
    unsaved: Vec<PathId>,
}

impl Files {
    /// The pipeline's folder.
    pub const TOP: FileId = FileId(0);

    /// `top` is the real, absolute path of the folder that relative paths start from.
    pub fn new(top: PathBuf) -> Self {
        let is_current = std::env::current_dir().is_ok_and(|current| current == top);
        let mut files = Self {
            base: if is_current { PathBuf::new() } else { top.clone() },
            top,
            texts: IndexSet::default(),
            entries: Vec::new(),
            root: Self::TOP,
            routes: FxHashMap::default(),
            link_changes: 0,
            link_texts: FxHashMap::default(),
            now: Moment::default(),
            listings: FxHashMap::default(),
            hashing: Hashing::default(),
            unsaved: Vec::new(),
        };
        files.path(".");
        for above in files.top.clone().ancestors().skip(1) {
            let parent = FileId(files.path(&above.to_string_lossy()).0);
            files.attach(files.root, parent);
            files.root = parent;
        }
        files
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The id of a path in [`normal`] form.
    pub fn path(&mut self, text: &str) -> PathId {
        let index = self.texts.get_index_of(text).unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.texts.insert_full(text.into()).0
        });
        PathId(index as u32)
    }

    pub fn text(&self, path: PathId) -> &str {
        &self.texts[path.0 as usize]
    }

    /// A file's shortest path: relative if it lies in the pipeline's folder, and absolute if not.
    pub fn name(&self, file: FileId) -> &str {
        &self.texts[file.0 as usize]
    }

    /// A path of the pipeline, as this process can open it.
    pub fn location(&self, text: &str) -> PathBuf {
        self.base.join(text)
    }

    pub fn all(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.entries.len() as u32).map(FileId)
    }

    /// The file that a path names.
    pub fn file(&mut self, path: PathId) -> FileId {
        let known = self.entries[path.0 as usize].leads_to;
        if let Some((file, _)) = known.filter(|&(_, changes)| changes == self.link_changes) {
            return file;
        }
        let (folder, name) = split(self.text(path));
        // Most paths are the shortest spelling of a file in a folder that has been met before.
        let direct = self.routes.get(folder).filter(|route| self.name(route.folder) == folder);
        let file = match direct.filter(|_| !matches!(name, "" | "." | "..") && !folder.starts_with('/')) {
            Some(route) => self.attach(FileId(path.0), route.folder),
            None => {
                let (folder, name) = (folder.to_owned(), name.to_owned());
                let folder = self.route(&folder).folder;
                self.step(folder, &name)
            }
        };
        self.entries[path.0 as usize].leads_to = Some((file, self.link_changes));
        file
    }

    /// The file that a text in [`normal`] form names.
    pub fn find(&mut self, text: &str) -> FileId {
        let path = self.path(text);
        self.file(path)
    }

    /// What reading a path reads: its file, with links followed. Adds the links on the way to `links`.
    pub fn follow(&mut self, path: PathId, links: &mut Vec<FileId>) -> FileId {
        let file = self.file(path);
        if file.0 != path.0 {
            let folder = split(self.text(path)).0.to_owned();
            links.extend(&self.route(&folder).links);
        }
        self.target(file, links, &mut 0)
    }

    /// A hash of what the links say through which a path leads to `target`; 0 if there are none.
    pub fn links_signature(&mut self, path: PathId, target: FileId) -> u64 {
        let mut links = Vec::new();
        if path.0 != target.0 {
            self.follow(path, &mut links);
        }
        links.iter().filter_map(|link| self.link_texts.get(link)).fold(0, |sum, hash| sum.wrapping_add(*hash))
    }

    fn target(&mut self, mut file: FileId, links: &mut Vec<FileId>, hops: &mut usize) -> FileId {
        while *hops < MOST_LINKS && self.stat(file).is_some_and(|stat| stat.kind == Kind::Link) {
            let Ok(target) = self.location(self.name(file)).read_link() else { break };
            self.link_texts.insert(file, xxh3_64(target.as_os_str().as_encoded_bytes()));
            links.push(file);
            *hops += 1;
            file = self.walk(self.parent(file).unwrap_or(file), &target.to_string_lossy(), links, hops);
        }
        file
    }

    fn walk(&mut self, from: FileId, text: &str, links: &mut Vec<FileId>, hops: &mut usize) -> FileId {
        let mut at = if text.starts_with('/') { self.root } else { from };
        for name in text.split('/') {
            at = self.step(at, name);
            at = self.target(at, links, hops);
        }
        at
    }

    fn route(&mut self, folder: &str) -> &Route {
        if !self.routes.contains_key(folder) {
            let mut links = Vec::new();
            let found = self.walk(Self::TOP, folder, &mut links, &mut 0);
            self.routes.insert(folder.into(), Route { folder: found, links });
        }
        &self.routes[folder]
    }

    /// What one step of a path names in a folder.
    pub fn step(&mut self, folder: FileId, name: &str) -> FileId {
        match name {
            "" | "." => folder,
            ".." => self.parent(folder).unwrap_or(folder),
            _ => match join(self.name(folder), name) {
                text if Path::new(&text) == self.top => Self::TOP,
                text => {
                    let file = FileId(self.path(&text).0);
                    self.attach(file, folder)
                }
            },
        }
    }

    fn attach(&mut self, file: FileId, folder: FileId) -> FileId {
        if self.parent(file).is_none() {
            let sibling = self.entry_mut(folder).first_child.replace(file);
            let entry = self.entry_mut(file);
            (entry.parent, entry.next_sibling) = (Some(folder), sibling);
        }
        file
    }

    /// Notes that a link was made or moved, so that paths may lead elsewhere now.
    pub fn links_changed(&mut self) {
        self.link_changes += 1;
        self.routes.clear();
    }

    pub fn parent(&self, file: FileId) -> Option<FileId> {
        self.entry(file).parent
    }

    /// A file, and then the folders that it lies in.
    pub fn upwards(&self, file: FileId) -> impl Iterator<Item = FileId> {
        std::iter::successors(Some(file), |&file| self.parent(file))
    }

    /// The files in a folder that the table knows, whether or not they exist.
    pub fn children(&self, folder: FileId) -> impl Iterator<Item = FileId> {
        std::iter::successors(self.entry(folder).first_child, |&file| self.entry(file).next_sibling)
    }

    /// A file and all that the table knows below it, each folder before its contents.
    pub fn downwards(&self, file: FileId) -> Vec<FileId> {
        let (mut found, mut next) = (vec![file], 0);
        while let Some(&folder) = found.get(next) {
            found.extend(self.children(folder));
            next += 1;
        }
        found
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    /// Notes that commands may have changed the disk.
    pub fn tick(&mut self) -> Moment {
        self.now.0 += 1;
        self.now
    }

    /// What is at a file's path. The disk is asked once in each moment.
    pub fn stat(&mut self, file: FileId) -> Option<Stat> {
        match self.entry(file).seen {
            Some((moment, stat)) if moment == self.now => stat,
            _ => self.stat_again(file),
        }
    }

    pub fn stat_again(&mut self, file: FileId) -> Option<Stat> {
        let stat = Stat::at(&self.location(self.name(file)));
        self.entry_mut(file).seen = Some((self.now, stat));
        stat
    }

    /// What was last at a file's path, for estimates.
    pub fn last_stat(&mut self, file: FileId) -> Option<Stat> {
        self.entry(file).seen.map_or_else(|| self.stat_again(file), |(_, stat)| stat)
    }

    /// Looks at many files on several threads, so that [`Files::stat`] need not.
    pub fn stat_all(&mut self, mut files: Vec<FileId>) {
        files.retain(|&file| self.entry(file).seen.is_none_or(|(moment, _)| moment != self.now));
        if files.len() < FILES_PER_THREAD {
            return;
        }
        files.sort_unstable();
        files.dedup();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let (base, texts, mut stats) = (&self.base, &self.texts, vec![None; files.len()]);
        let share = files.len().div_ceil(threads).max(FILES_PER_THREAD);
        std::thread::scope(|scope| {
            for (files, stats) in files.chunks(share).zip(stats.chunks_mut(share)) {
                scope.spawn(move || {
                    for (file, stat) in files.iter().zip(stats) {
                        *stat = Stat::at(&base.join(&*texts[file.0 as usize]));
                    }
                });
            }
        });
        for (file, stat) in files.into_iter().zip(stats) {
            self.entry_mut(file).seen = Some((self.now, stat));
        }
    }

    fn entry(&self, file: FileId) -> &Entry {
        &self.entries[file.0 as usize]
    }

    fn entry_mut(&mut self, file: FileId) -> &mut Entry {
        &mut self.entries[file.0 as usize]
    }
}

#[cfg(all(test, unix))]
mod tests;
