//! A result on its way back: found, then checked, then put in place.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::confine::{below, links_only_to, parents, writes_only};
use crate::entry::{Content, Entry, Output, RegularFile};
use crate::error::Error;
use crate::local::Local;
use crate::os;

/// Gives other places where an output's path may have a copy. Such a file is copied, and never moved.
pub type Elsewhere<'a> = &'a dyn Fn(&str) -> Vec<PathBuf>;

/// An entry that stays inside a task's outputs. Its files may be missing or damaged.
#[derive(Debug)]
pub struct Candidate {
    entry: Entry,
    /// Indices of the files to put in place, with each folder before what it holds.
    needed: Vec<usize>,
    outputs: Vec<String>,
    pub(crate) is_shared: bool,
}

/// A candidate whose files have been checked, and are in the local cache.
#[derive(Debug)]
pub struct Fetched(pub(crate) Candidate);

impl Candidate {
    pub(crate) fn new(entry: Entry, outputs: &[&str], is_shared: bool) -> Option<Self> {
        if !writes_only(&entry, outputs) || (is_shared && !links_only_to(&entry, outputs)) {
            return None;
        }
        let mut needed = Vec::from_iter(0..entry.files.len());
        needed.sort_by_key(|&index| &entry.files[index].path);
        Some(Self {
            entry,
            needed,
            outputs: outputs.iter().map(|&output| output.into()).collect(),
            is_shared,
        })
    }

    /// The entry, whose reads are for the caller to check.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// Leaves out files that need not be put in place: those that are there already, or that nothing will read.
    pub fn leave_out(&mut self, mut is_needless: impl FnMut(&Output) -> bool) {
        self.needed.retain(|&index| !is_needless(&self.entry.files[index]));
    }

    fn needed(&self) -> impl Iterator<Item = &Output> {
        self.needed.iter().map(|&index| &self.entry.files[index])
    }

    pub(crate) fn needed_files(&self) -> impl Iterator<Item = RegularFile<'_>> {
        self.needed().filter_map(Output::regular)
    }

    /// Another user's modes must not open a file wider than this user's umask would.
    pub(crate) fn narrow_modes(&mut self, allowed: u32) {
        for file in &mut self.entry.files {
            if let Content::File { mode, .. } | Content::Folder { mode } = &mut file.content {
                *mode &= allowed;
            }
        }
    }
}

impl Fetched {
    /// The entry, with the modes that its files will have.
    pub fn entry(&self) -> &Entry {
        &self.0.entry
    }

    pub(crate) fn place(&self, root: &Path, local: &Local) -> Result<(), Error> {
        let mut folders = FxHashSet::default();
        let mut read_only = Vec::new();
        for output in self.0.needed() {
            let place = root.join(&output.path);
            let mut put = || {
                self.make_way(root, &output.path, &mut folders)?;
                match output.content {
                    Content::File { hash, size, mode } => {
                        local.move_out(RegularFile { path: &output.path, hash, size, mode }, &place)
                    }
                    Content::Link { ref target } => os::make_link(target, &place),
                    // An output folder may be the user's link.
                    Content::Folder { .. } if self.0.outputs.contains(&output.path) && place.is_dir() => {
                        Ok(())
                    }
                    Content::Folder { mode } => {
                        if ensure_folder(&place, mode & 0o777 | 0o700)? && mode & 0o700 != 0o700 {
                            read_only.push((place.clone(), mode & 0o777));
                        }
                        Ok(())
                    }
                }
            };
            put().map_err(Error::at("restore", &place))?;
        }
        for (folder, mode) in read_only.into_iter().rev() {
            let narrowed = os::permissions(mode).and_then(|mode| fs::set_permissions(&folder, mode));
            narrowed.map_err(Error::at("restore", &folder))?;
        }
        Ok(())
    }

    /// Makes the folders above a path. Those inside an output must be real: a link there could lead out of it.
    fn make_way<'a>(&self, root: &Path, path: &'a str, done: &mut FxHashSet<&'a str>) -> io::Result<()> {
        for folder in parents(path) {
            if !done.insert(folder) {
                continue;
            }
            if below(folder, &self.0.outputs).is_some_and(|rest| !rest.is_empty()) {
                ensure_folder(&root.join(folder), 0o777)?;
            } else {
                fs::create_dir_all(root.join(folder))?;
            }
        }
        Ok(())
    }
}

/// Whether the folder had to be made.
fn ensure_folder(path: &Path, mode: u32) -> io::Result<bool> {
    match os::make_folder(path, mode) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists && fs::symlink_metadata(path)?.is_dir() => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
