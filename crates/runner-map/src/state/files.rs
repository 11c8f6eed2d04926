//! The state of the files that an item's values name.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustc_hash::FxHashSet;
use walkdir::WalkDir;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A folder with more in it is judged by its own time alone.
const MOST_IN_FOLDER: usize = 1000;
/// From this many values on, one listing is quicker than asking for each.
const MANY_VALUES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Files {
    /// Of their names, sizes and times. It is stored.
    pub hash: u64,
    /// The latest change to any, in nanoseconds since 1970.
    pub changed: u64,
}

impl Files {
    /// A folder counts only if it is the whole item. Beside other values, it is likely where results go.
    pub fn named_by(values: &[Vec<u8>]) -> Self {
        let listing = if values.len() >= MANY_VALUES { short_listing(values.len()) } else { None };
        let mut files = Self::default();
        for value in values {
            if listing.as_ref().is_some_and(|names| !value.contains(&b'/') && !names.contains(value)) {
                continue;
            }
            let path = Path::new(OsStr::from_bytes(value));
            match path.metadata() {
                Ok(found) if found.is_file() => files.add(path, &found),
                Ok(found) if found.is_dir() && values.len() == 1 => files.add_folder(path, &found),
                _ => {}
            }
        }
        files
    }

    fn add_folder(&mut self, folder: &Path, found: &Metadata) {
        self.add(folder, found);
        let entries = Vec::from_iter(WalkDir::new(folder).min_depth(1).into_iter().take(MOST_IN_FOLDER + 1));
        if entries.len() > MOST_IN_FOLDER {
            return;
        }
        for entry in entries.into_iter().flatten() {
            if let Ok(found) = entry.path().metadata() {
                self.add(entry.path(), &found);
            }
        }
    }

    /// The time of the last change of any kind shows a file that was put in place with an old date.
    fn add(&mut self, path: &Path, found: &Metadata) {
        let nanoseconds =
            |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest) as u64;
        let changed = nanoseconds(found.ctime(), found.ctime_nsec());
        let words =
            [found.len(), nanoseconds(found.mtime(), found.mtime_nsec()), changed].map(u64::to_le_bytes);
        // Summed, because a folder is listed in no fixed order.
        let hash = xxh3_64_with_seed(words.as_flattened(), xxh3_64(path.as_os_str().as_bytes()));
        self.hash = self.hash.wrapping_add(hash);
        self.changed = self.changed.max(changed);
    }
}

/// The names in the current folder, unless there are more than `most`.
fn short_listing(most: usize) -> Option<FxHashSet<Vec<u8>>> {
    let names = fs::read_dir(".").ok()?.take(most + 1).map(|entry| Some(entry.ok()?.file_name().into_vec()));
    names.collect::<Option<FxHashSet<_>>>().filter(|names| names.len() <= most)
}
