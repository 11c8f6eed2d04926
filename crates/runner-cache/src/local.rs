//! The cache of one checkout: entries in logs, and files that come and go by rename.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashSet;

use crate::entry::{Digest, Entry, RegularFile};
use crate::lists::Lists;
use crate::logs::Logs;
use crate::os;
use crate::readers::Readers;
use crate::store::{self, Store, footprint, hash_of};

#[derive(Debug)]
pub(crate) struct Local {
    pub store: Store,
    pub lists: Lists,
    logs: Mutex<Logs>,
}

impl Local {
    pub fn new(folder: &Path) -> Self {
        Self { store: Store::local(folder), lists: Lists::default(), logs: Mutex::default() }
    }

    pub fn logs(&self) -> MutexGuard<'_, Logs> {
        self.logs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Newest first, without those that were replaced.
    pub fn entries(&self, key: &Digest) -> Vec<Entry> {
        let mut entries = self.logs().entries(&self.store, key);
        let mut seen = FxHashSet::default();
        entries.retain(|entry| seen.insert(entry.variant()));
        entries.into_iter().filter_map(|entry| self.lists.load(&self.store, entry)).collect()
    }

    /// The entry counts at once, and reaches the disk when the logs are next written.
    pub fn record(&self, entry: &Entry) -> io::Result<()> {
        self.lists.save(&self.store, entry, Readers::Owner)?;
        if !self.entries(&entry.key).contains(entry) {
            self.logs().add(&self.store, entry);
        }
        Ok(())
    }

    /// Takes in a regular file. One on another file system is copied, unless it is too large to stay.
    pub fn keep(&self, from: &Path, object: &Path, stated_size: Option<u64>) -> io::Result<()> {
        let metadata = fs::symlink_metadata(from)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        match self.store.in_place(object, || fs::rename(from, object)) {
            Ok(()) => self.store.count(footprint(metadata.len()).into()),
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                if metadata.len() <= self.store.limit(stated_size, self.store.tally().unwrap_or(0)) {
                    let copy = self.store.copy(&store::open(from)?, metadata.len())?;
                    self.store.publish(copy, object)?;
                }
                fs::remove_file(from)?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Drops the object of a file, if there is one.
    pub fn discard(&self, file: RegularFile<'_>) {
        if fs::remove_file(self.store.object(file.path, &file.hash)).is_ok() {
            self.store.count(-i128::from(footprint(file.size)));
        }
    }

    /// Whether it holds the file with the right bytes. One with others is dropped.
    pub fn holds(&self, file: RegularFile<'_>) -> bool {
        let Ok(object) = store::open(&self.store.object(file.path, &file.hash)) else { return false };
        let is_right = hash_of(&object).is_ok_and(|hash| hash == file.hash);
        if !is_right {
            self.discard(file);
        }
        is_right
    }

    /// Takes in a copy of `source`. It is an error of the kind `InvalidData` if that has the right size but not the
    /// right hash. The copy is what is hashed, since others may change the source at any time.
    pub fn copy_in(&self, source: &Path, file: RegularFile<'_>) -> io::Result<()> {
        let source = store::open(source)?;
        if source.metadata()?.len() != file.size {
            return Err(io::Error::other("it has another size"));
        }
        let copy = self.store.copy(&source, file.size)?;
        if hash_of(copy.as_file())? != file.hash {
            return Err(ErrorKind::InvalidData.into());
        }
        self.store.publish(copy, &self.store.object(file.path, &file.hash))
    }

    /// Moves a file that it holds to a place where nothing is.
    pub fn move_out(&self, file: RegularFile<'_>, place: &Path) -> io::Result<()> {
        if fresh::metadata(place).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let object = self.store.object(file.path, &file.hash);
        let permissions = os::permissions(file.mode & 0o777)?;
        if os::details(&fs::symlink_metadata(&object)?).mode != file.mode & 0o777 {
            fs::set_permissions(&object, permissions.clone())?;
        }
        match fs::rename(&object, place) {
            Ok(()) => self.store.count(-i128::from(footprint(file.size))),
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let mut copy = File::create_new(place)?;
                copy.set_permissions(permissions)?;
                io::copy(&mut store::open(&object)?, &mut copy)?;
                self.discard(file);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The permission bits that this process gives to new files.
    pub fn allowed_mode(&self) -> io::Result<u32> {
        let scratch = self.store.scratch()?;
        let probe = scratch.path().with_extension("mode");
        os::make_folder(&probe, 0o777)?;
        let mode = os::details(&fs::metadata(&probe)?).mode & 0o777;
        fs::remove_dir(&probe)?;
        Ok(mode)
    }
}
