//! The local cache and the shared one, as a run uses them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::copier::Copier;
use crate::entry::{Digest, Entry, RegularFile};
use crate::error::Error;
use crate::lists::Lists;
use crate::local::Local;
use crate::os;
use crate::restore::{Candidate, Elsewhere, Fetched};
use crate::shared::Shared;
use crate::store::{self, Store};
use crate::survey::{free, trim};

/// How long a look at the free space holds. On a network file system each is a request.
const SPACE_HOLDS_FOR: Duration = Duration::from_millis(100);
/// Less than this is within any reserve.
const FEW_BYTES: u64 = 64 << 10;

/// Writing an entry costs a part of so short a command's time, and a kill loses little with it.
const QUICK_SECONDS: f32 = 0.1;
/// How long such entries are gathered.
const GATHERING: Duration = Duration::from_secs(2);

/// What the user may choose.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// A folder that others use too, besides the local cache.
    pub shared: Option<PathBuf>,
    /// The most bytes that each may hold. By default a tenth of the free space, and at most 20 GiB.
    pub size: Option<u64>,
}

/// A checkout's cache, and perhaps a shared one. Paths are relative to the checkout, or absolute.
#[derive(Debug)]
pub struct Cache {
    root: PathBuf,
    local: Local,
    copier: Option<Arc<Copier>>,
    size: Option<u64>,
    allowed_mode: OnceLock<u32>,
    notes: Mutex<Notes>,
}

#[derive(Debug, Default)]
struct Notes {
    has_grown: bool,
    /// Whether giving way has left nothing more to give.
    is_drained: bool,
    last_look_at_space: Option<Instant>,
    first_failure: Option<Error>,
}

impl Cache {
    /// Reads and writes nothing. `local` is the folder of the checkout's own cache.
    pub fn new(root: &Path, local: &Path, settings: &Settings) -> Self {
        let copier = settings.shared.as_deref().map(|folder| {
            Copier::new(
                Shared { store: Store::shared(folder), lists: Lists::default(), stated_size: settings.size },
                root.into(),
            )
        });
        Self {
            root: root.into(),
            local: Local::new(local),
            copier,
            size: settings.size,
            allowed_mode: OnceLock::new(),
            notes: Mutex::default(),
        }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn shared(&self) -> Option<&Shared> {
        self.copier.as_ref().map(|copier| &copier.shared)
    }

    /// Records a success, whose files stay where they are. A thread copies them to the shared cache.
    ///
    /// Call it after [`Self::keep`] for the files that they replaced, so that equal ones are not stored twice.
    pub fn record(&self, entry: Entry) {
        entry.regular_files().for_each(|file| self.local.discard(file));
        self.record_locally(&entry);
        self.share(entry);
    }

    fn record_locally(&self, entry: &Entry) {
        self.note_writing(self.local.record(entry));
        self.notes().has_grown = true;
        let is_quick = entry.seconds < QUICK_SECONDS && !entry.files.is_empty();
        self.write_entries(if is_quick { GATHERING } else { Duration::ZERO });
    }

    fn write_entries(&self, after: Duration) {
        let written = self.local.logs().write(&self.local.store, after);
        self.note_writing(written);
    }

    fn note_writing(&self, written: std::io::Result<()>) {
        if let Err(error) = written.map_err(Error::at("write to", self.local.store.folder())) {
            self.notes().first_failure.get_or_insert(error);
        }
    }

    /// Writes the entries of quick commands, which are gathered for a moment. [`Self::close`] does so too.
    pub fn save(&self) {
        self.write_entries(Duration::ZERO);
        self.local.logs().close(&self.local.store);
    }

    fn share(&self, entry: Entry) {
        if let Some(copier) = &self.copier {
            copier.add(entry);
        }
    }

    /// Whether a file is still to be copied to the shared cache.
    pub fn is_copying(&self, path: &str) -> bool {
        self.copier.as_ref().is_some_and(|copier| copier.needs(path))
    }

    /// Waits for all such copies.
    pub fn flush(&self) {
        if let Some(copier) = &self.copier {
            copier.wait();
        }
    }

    /// Takes a regular file that a task made as `path`, that is now at `from`, and that can be made again.
    /// One without a hash cannot be restored, and is among the first to be evicted.
    ///
    /// # Errors
    /// It could not be moved, and is still at `from`.
    pub fn keep(&self, from: &Path, path: &str, hash: Option<Digest>) -> Result<(), Error> {
        let object = self.local.store.object(path, &hash.unwrap_or_default());
        self.local.keep(from, &object, self.size).map_err(Error::at("move to the cache", from))?;
        let mut notes = self.notes();
        notes.has_grown = true;
        notes.is_drained = false;
        Ok(())
    }

    /// The entries with this key that stay inside `outputs`: the local ones first, and the newest first.
    pub fn look_up<'a>(
        &'a self,
        key: Digest,
        outputs: &'a [&'a str],
    ) -> impl Iterator<Item = Candidate> + 'a {
        let local = self.local.entries(&key).into_iter().map(|entry| (entry, false));
        let shared = self.shared().into_iter().flat_map(move |shared| shared.entries(key));
        let all = local.chain(shared.map(|entry| (entry, true)));
        all.filter_map(|(entry, is_shared)| Candidate::new(entry, outputs, is_shared))
    }

    /// Whether [`Self::fetch`] would find each file, going by names and sizes. This writes nothing.
    pub fn has(&self, candidate: &Candidate, elsewhere: Elsewhere<'_>) -> bool {
        candidate.needed_files().all(|file| {
            let is_at = |place: &Path| {
                store::open(place).and_then(|it| it.metadata()).is_ok_and(|it| it.len() == file.size)
            };
            let mut stores = [&self.local.store].into_iter().chain(self.shared().map(|shared| &shared.store));
            stores.any(|store| is_at(&store.object(file.path, &file.hash)))
                || elsewhere(file.path).iter().any(|place| is_at(place))
        })
    }

    /// Brings each file into the local cache and checks its hash, or else is a miss. No output is touched.
    pub fn fetch(&self, mut candidate: Candidate, elsewhere: Elsewhere<'_>) -> Option<Fetched> {
        if !self.has(&candidate, elsewhere) {
            return None;
        }
        if !candidate.needed_files().all(|file| self.local.holds(file) || self.copy_in(file, elsewhere)) {
            return None;
        }
        if candidate.is_shared {
            candidate
                .narrow_modes(*self.allowed_mode.get_or_init(|| self.local.allowed_mode().unwrap_or(0o700)));
        }
        Some(Fetched(candidate))
    }

    fn copy_in(&self, file: RegularFile<'_>, elsewhere: Elsewhere<'_>) -> bool {
        self.notes().has_grown = true;
        if elsewhere(file.path).iter().any(|place| self.local.copy_in(place, file).is_ok()) {
            return true;
        }
        let Some(shared) = self.shared() else { return false };
        let object = shared.store.object(file.path, &file.hash);
        let copied = self.local.copy_in(&object, file);
        if copied.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidData) {
            // Writers skip a file that is there, so a damaged one would stay for ever.
            let _ = fs::remove_file(object);
        }
        copied.is_ok()
    }

    /// Puts the files in place, over nothing, and records the entry as a success would.
    ///
    /// # Errors
    /// Something is in the way, or cannot be written. Some files may be in place, as after a failed command.
    pub fn place(&self, fetched: Fetched) -> Result<(), Error> {
        fetched.place(&self.root, &self.local)?;
        self.record_locally(fetched.entry());
        if !fetched.0.is_shared && self.copier.is_some() {
            self.share(fetched.entry().clone());
        }
        Ok(())
    }

    /// Evicts files if the checkout's disk would be nearly full after `bytes` more. It is cheap to call often.
    pub fn give_way(&self, bytes: u64) {
        self.write_entries(GATHERING);
        let mut notes = self.notes();
        let has_just_looked = notes.last_look_at_space.is_some_and(|time| time.elapsed() < SPACE_HOLDS_FOR);
        if notes.is_drained || (has_just_looked && bytes < FEW_BYTES) {
            return;
        }
        notes.last_look_at_space = Some(Instant::now());
        if self.lack(bytes) == 0 {
            return;
        }
        let device = |folder: &Path| fs::metadata(folder).ok().map(|it| os::details(&it).device);
        let shared = self.shared().map(|shared| &shared.store);
        let shared_here = shared.filter(|store| device(store.folder()) == device(&self.root));
        notes.is_drained = true;
        drop(notes);
        self.save();
        self.forget_lists();
        for store in [&self.local.store].into_iter().chain(shared_here) {
            let lack = self.lack(bytes);
            if lack == 0 || free(store, lack) {
                self.notes().is_drained = false;
            }
        }
    }

    /// The bytes to free before `bytes` are written: none, or enough to last a while.
    fn lack(&self, bytes: u64) -> u64 {
        let Some(space) = self.local.store.space() else { return 0 };
        match bytes.saturating_add(space.reserve()).saturating_sub(space.free) {
            0 => 0,
            lack => lack.saturating_add(space.reserve() / 2),
        }
    }

    /// Waits for the copies, and evicts what is over the size. Returns what the user should hear.
    pub fn close(&self) -> Vec<String> {
        self.flush();
        self.save();
        let notes = std::mem::take(&mut *self.notes());
        let mut warnings = Vec::new();
        if let Some(error) = notes.first_failure {
            warnings.push(format!("some results are not in the cache: {error}"));
        }
        if let Some(copier) = &self.copier
            && let Some(error) = copier.take_failure()
        {
            let folder = copier.shared.store.folder().display();
            warnings.push(format!("some results were not copied to the cache {folder}: {error}"));
        }
        if notes.has_grown || self.size.is_some() {
            for store in [&self.local.store].into_iter().chain(self.shared().map(|shared| &shared.store)) {
                if let Some(size) = self.size {
                    store.remember_size(size);
                }
                if let Err(error) = trim(store, self.size) {
                    warnings.push(format!("the cache stays over its size: {error}"));
                }
            }
        }
        self.forget_lists();
        warnings
    }

    fn forget_lists(&self) {
        self.local.lists.forget();
        if let Some(shared) = self.shared() {
            shared.lists.forget();
        }
    }
}
