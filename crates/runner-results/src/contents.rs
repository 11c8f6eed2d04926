//! All the results of a pipeline, also those from before its file was renamed.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ledger::state::layout::Layout;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::store::{self, Sources, Stored};

#[derive(Default)]
pub(crate) struct Contents {
    /// Oldest first.
    pub records: Vec<Stored>,
    /// The lists of sources, by their ids.
    pub lists: FxHashMap<u64, BTreeMap<String, String>>,
    /// By a row's mark, the file that changed while its command ran.
    pub disturbances: FxHashMap<u64, String>,
}

impl Contents {
    /// A pipeline file that is gone is taken for an earlier name of `file` if they have results of an entry with
    /// the same name, or if `file` has never run.
    pub fn of(file: &Path, layout: &Layout) -> io::Result<Self> {
        let mut contents = Self::read(&layout.results)?;
        let is_new = file.is_file() && !layout.journal.exists() && contents.records.is_empty();
        let entries = contents.entries();
        let own_count = contents.records.len();
        // In a shared folder, another user's cannot be read.
        for former in results_of_gone(file, layout).iter().filter_map(|path| Self::read(path).ok()) {
            if is_new || !former.entries().is_disjoint(&entries) {
                contents.records.extend(former.records);
                contents.lists.extend(former.lists);
                contents.disturbances.extend(former.disturbances);
            }
        }
        if contents.records.len() > own_count {
            contents.records.sort_by_key(|record| record.serial);
        }
        Ok(contents)
    }

    fn read(path: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        for line in store::read::<Stored, Sources>(path)? {
            contents.records.extend(line.row);
            contents.lists.extend(line.sources.map(|sources| (sources.id, sources.files)));
            contents.disturbances.extend(line.disturbance.map(|it| (it.mark, it.file)));
        }
        Ok(contents)
    }

    fn entries(&self) -> FxHashSet<String> {
        self.records.iter().filter_map(|record| record.groups.first().cloned()).collect()
    }
}

/// The files of results whose pipeline files are no longer beside `file`.
fn results_of_gone(file: &Path, layout: &Layout) -> Vec<PathBuf> {
    let is_of_gone = |path: &PathBuf| {
        path.extension() == layout.results.extension()
            && *path != layout.results
            && path.file_stem().is_some_and(|name| !file.with_file_name(name).exists())
    };
    let entries = fs::read_dir(&layout.folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_of_gone));
    paths.sort();
    paths
}
