//! The lists of a store's entries. Each is read or written once in a run.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::entry::{Digest, Entry};
use crate::readers::Readers;
use crate::store::{self, Store, footprint};

type Known = FxHashMap<Digest, (Arc<[u8]>, Readers)>;

/// Those that were seen whole in the store, and who can read them there.
#[derive(Debug, Default)]
pub(crate) struct Lists(Mutex<Known>);

impl Lists {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, store: &Store, digest: &Digest) -> Option<(Arc<[u8]>, Readers)> {
        if let Some(found) = self.known().get(digest) {
            return Some(found.clone());
        }
        let path = store.path_in("lists", digest);
        let bytes = store::read(&path).ok()?;
        if blake3::hash(&bytes) != *digest {
            return None;
        }
        let found = (Arc::from(bytes), Readers::of(&path.metadata().ok()?));
        self.known().insert(*digest, found.clone());
        Some(found)
    }

    /// The entry with the bytes of its lists, unless one is missing or damaged.
    pub fn load(&self, store: &Store, mut entry: Entry) -> Option<Entry> {
        for (digest, bytes) in &mut entry.lists {
            *bytes = self.get(store, digest)?.0;
        }
        Some(entry)
    }

    pub fn save(&self, store: &Store, entry: &Entry, readers: Readers) -> io::Result<()> {
        for (digest, bytes) in &entry.lists {
            if self.get(store, digest).is_some_and(|(_, stored)| stored.include(readers)) {
                continue;
            }
            store.write(&store.path_in("lists", digest), bytes, readers)?;
            store.count(footprint(bytes.len() as u64).into());
            self.known().insert(*digest, (bytes.clone(), readers));
        }
        Ok(())
    }

    /// After an eviction, any may be gone.
    pub fn forget(&self) {
        self.known().clear();
    }
}
