//! A look at all of a store, which only eviction and `gc` need.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

use crate::entry::Digest;
use crate::error::Error;
use crate::evict::{Eviction, Goal, Object, Record, choose};
use crate::frame::frames;
use crate::os;
use crate::readers::Readers;
use crate::store::{self, Store, footprint};

/// A copy that has not grown for so long has lost its writer. If not, that writer only fails.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What a store holds, or what left it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Holdings {
    /// How many results have files there.
    pub results: usize,
    /// How many files.
    pub files: usize,
    /// About what they take of the disk.
    pub bytes: u64,
}

/// What a store holds. This writes nothing.
pub fn holdings(store: &Store) -> Holdings {
    let survey = Survey::of(store);
    let results = survey.records.iter().filter(|record| !record.objects.is_empty()).count();
    let bytes = survey.objects.values().map(|object| object.bytes).sum();
    Holdings { results, files: survey.objects.len(), bytes }
}

/// Deletes the results that have been in a store for this long, and says what went or would.
///
/// # Errors
/// A file cannot be removed. The others are gone by then.
pub fn clear(store: &Store, older_than: Duration, dry_run: bool) -> Result<Holdings, Error> {
    let survey = Survey::of(store);
    let latest = if older_than.is_zero() { u64::MAX } else { seconds_ago(older_than) };
    let eviction = survey.choose(Goal::EnteredBy(latest));
    if !dry_run {
        survey.evict(&eviction, older_than.min(ABANDONED_AFTER))?;
    }
    let bytes = eviction.objects.iter().map(|id| survey.objects[id].bytes).sum();
    Ok(Holdings { results: eviction.records.len(), files: eviction.objects.len(), bytes })
}

/// Evicts if the store is over its size.
pub(crate) fn trim(store: &Store, stated_size: Option<u64>) -> Result<(), Error> {
    if store.tally().is_some_and(|held| held <= store.limit(stated_size, held)) {
        return Ok(());
    }
    let survey = Survey::of(store);
    let held = survey.bytes();
    let limit = store.limit(stated_size, held);
    // With room to spare, the next run need not look at everything again.
    let excess = if held > limit { held - (limit - limit / 10) } else { 0 };
    survey.evict(&survey.choose(Goal::Bytes(excess)), ABANDONED_AFTER)
}

/// Evicts files of this many bytes, and tells whether any are left that can go.
pub(crate) fn free(store: &Store, bytes: u64) -> bool {
    let survey = Survey::of(store);
    let eviction = survey.choose(Goal::BytesOfFiles(bytes));
    survey.evict(&eviction, ABANDONED_AFTER).is_ok() && eviction.objects.len() < survey.objects.len()
}

struct Survey<'a> {
    store: &'a Store,
    objects: FxHashMap<Digest, Object>,
    lists: FxHashMap<Digest, Object>,
    records: Vec<Record>,
    entry_files: Vec<EntryFile>,
}

struct EntryFile {
    path: PathBuf,
    /// The index of each record in it that still counts, and the hash of its frame.
    records: Vec<(usize, blake3::Hash)>,
    /// Whether it also holds damaged or replaced entries.
    has_waste: bool,
}

fn seconds_ago(age: Duration) -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(age).as_secs()
}

/// All below a folder but folders. No link is followed.
fn files_below(folder: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let found = WalkDir::new(folder).follow_root_links(false).min_depth(1).into_iter().flatten();
    found.filter(|file| !file.file_type().is_dir()).filter_map(|file| {
        let metadata = file.metadata().ok()?;
        Some((file.into_path(), metadata))
    })
}

fn named_by_digest(folder: &Path) -> FxHashMap<Digest, Object> {
    let named = files_below(folder).filter_map(|(path, metadata)| {
        let digest = blake3::Hash::from_hex(path.file_name()?.as_encoded_bytes()).ok()?;
        Some((
            digest.into(),
            Object { bytes: footprint(metadata.len()), since: os::details(&metadata).changed },
        ))
    });
    named.collect()
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

impl<'a> Survey<'a> {
    fn of(store: &'a Store) -> Self {
        let mut survey = Self {
            store,
            objects: FxHashMap::default(),
            lists: FxHashMap::default(),
            records: Vec::new(),
            entry_files: Vec::new(),
        };
        if !store.exists() {
            return survey;
        }
        survey.objects = named_by_digest(&store.path("objects"));
        survey.lists = named_by_digest(&store.path("lists"));
        for (path, _) in files_below(&store.path("entries")) {
            if let Ok(bytes) = store::read(&path) {
                survey.add_entries(path, &bytes);
            }
        }
        survey.share_out_lists();
        survey
    }

    /// Each entry bears an equal part of the bytes of its lists.
    fn share_out_lists(&mut self) {
        let mut users = FxHashMap::<Digest, u64>::default();
        for digest in self.records.iter().flat_map(|record| &record.lists) {
            *users.entry(*digest).or_default() += 1;
        }
        for record in &mut self.records {
            let parts =
                record.lists.iter().filter_map(|digest| Some(self.lists.get(digest)?.bytes / users[digest]));
            record.bytes += parts.sum::<u64>();
        }
    }

    fn add_entries(&mut self, path: PathBuf, bytes: &[u8]) {
        let mut records = Vec::new();
        let mut used = 0;
        let mut seen = FxHashSet::default();
        for frame in Vec::from_iter(frames(bytes)).into_iter().rev() {
            let Some(entry) = frame.entry() else { continue };
            if !seen.insert((entry.key, entry.variant())) {
                continue;
            }
            let ids = entry.regular_files().map(|file| self.store.id(file.path, &file.hash));
            let held: FxHashSet<_> = ids.filter(|id| self.objects.contains_key(id)).collect();
            let length = frame.bytes.len() as u64;
            used += frame.bytes.len();
            records.push((self.records.len(), blake3::hash(frame.bytes)));
            self.records.push(Record {
                bytes: if self.store.is_shared() { footprint(length) } else { length },
                seconds: entry.seconds,
                objects: held.into_iter().collect(),
                lists: entry.lists.iter().map(|(digest, _)| *digest).collect(),
            });
        }
        self.entry_files.push(EntryFile { path, records, has_waste: used < bytes.len() || bytes.is_empty() });
    }

    fn bytes(&self) -> u64 {
        let objects: u64 = self.objects.values().map(|object| object.bytes).sum();
        objects + self.records.iter().map(|record| record.bytes).sum::<u64>()
    }

    fn choose(&self, goal: Goal) -> Eviction {
        choose(&self.objects, &self.records, goal)
    }

    /// Files go before entries are rewritten, which needs room. After a failure it goes on with the rest.
    fn evict(&self, eviction: &Eviction, abandoned_after: Duration) -> Result<(), Error> {
        if !self.store.exists() {
            return Ok(());
        }
        let latest = seconds_ago(abandoned_after);
        let copies = files_below(&self.store.path("tmp"));
        let abandoned = copies.filter(|(_, it)| os::details(it).changed <= latest).map(|(path, _)| path);
        let objects = eviction.objects.iter().map(|id| self.store.path_in("objects", id));
        let staying = self.records.iter().enumerate().filter(|(index, _)| !eviction.records.contains(index));
        let used: FxHashSet<_> = staying.flat_map(|(_, record)| &record.lists).collect();
        let unused = self.lists.keys().filter(|digest| !used.contains(digest));
        let lists = unused.map(|digest| self.store.path_in("lists", digest));
        let mut outcome = Ok(());
        for path in objects.chain(lists).chain(abandoned) {
            outcome = outcome.and(remove(&path).map_err(Error::at("remove", &path)));
        }
        for file in &self.entry_files {
            outcome = outcome.and(self.rewrite(file, eviction).map_err(Error::at("rewrite", &file.path)));
        }
        self.store.set_tally(self.bytes() - eviction.bytes);
        outcome
    }

    fn rewrite(&self, file: &EntryFile, eviction: &Eviction) -> io::Result<()> {
        let staying = file.records.iter().filter(|(index, _)| !eviction.records.contains(index));
        let mut staying: FxHashSet<_> = staying.map(|(_, frame)| *frame).collect();
        if staying.is_empty() {
            remove(&file.path)?;
            if self.store.is_shared() {
                // Its key's folder, unless that holds others.
                let _ = file.path.parent().map(fs::remove_dir);
            }
            return Ok(());
        }
        if self.store.is_shared() || (staying.len() == file.records.len() && !file.has_waste) {
            return Ok(());
        }
        let bytes = store::read(&file.path)?;
        let kept = frames(&bytes).filter(|frame| staying.remove(&blake3::hash(frame.bytes)));
        self.store.write(&file.path, &Vec::from_iter(kept.map(|frame| frame.bytes)).concat(), Readers::Owner)
    }
}
