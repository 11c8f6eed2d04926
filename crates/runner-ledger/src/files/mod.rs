//! The table of files: one identity for each, however its path is spelt.
//!
//! A path is a spelling, as the pipeline or a record has it. A file is where that leads once `..`
//! and linked folders are resolved; a link in the last step is a file of its own. Files form a tree.

mod hashing;
mod index;
mod links;
mod looking;
mod made;
mod pattern;
mod spelling;
mod stat;
mod system;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::hashing::Hashing;
pub use self::hashing::{Digest, SMALL, Stamp, Trust, hash_of_link};
pub use self::index::NameIndex;
use self::links::Route;
pub use self::made::{Declared, Made, Maker, Origin};
use self::pattern::Listing;
pub use self::pattern::{Contents, Freshness, Matches, compile};
pub use self::spelling::{has_wildcard, is_ours, join, normal, split};
pub use self::stat::{Kind, Observed, Stat, nanoseconds};
pub use self::system::mode;

/// A path as it is spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PathId(u32);

/// A file or folder, which need not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u32);

impl FileId {
    /// Its shortest spelling.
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
    /// Whether this spelling names the folder that it is a link to.
    leads_through: bool,
    seen: Option<(Moment, Option<Stat>)>,
    /// Its hash, if its record does not have that.
    hashed: Option<Box<Stamp>>,
    made: Option<(PathId, Made)>,
}

/// Every path that a pipeline or its stored state has, and what is known of the file that it names.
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
    /// What each link said when it was last read.
    link_texts: FxHashMap<FileId, Box<str>>,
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
            hashing: Hashing::new(),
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

    /// The absolute path of the pipeline's folder.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Makes room for this many more paths.
    pub(crate) fn reserve(&mut self, paths: usize) {
        self.texts.reserve(paths);
        self.entries.reserve(paths);
    }

    /// The id of a path in [`normal`] form.
    pub fn path(&mut self, text: &str) -> PathId {
        let index = self.texts.get_index_of(text).unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.texts.insert_full(text.into()).0
        });
        PathId(index as u32)
    }

    /// How a path is spelt.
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

    /// Every file in the table.
    pub fn all(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.entries.len() as u32).map(FileId)
    }

    /// The file that a text in [`normal`] form names.
    pub fn find(&mut self, text: &str) -> FileId {
        let path = self.path(text);
        self.file(path)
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
            entry.parent = Some(folder);
            entry.next_sibling = sibling;
        }
        file
    }

    /// The folder that a file lies in.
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
        let mut found = vec![file];
        let mut next = 0;
        while let Some(&folder) = found.get(next) {
            found.extend(self.children(folder));
            next += 1;
        }
        found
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
