//! A cache that others use too: a file for each entry, and copies of the outputs.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::entry::{Digest, Entry, RegularFile};
use crate::frame::{encode, frames};
use crate::lists::Lists;
use crate::readers::Readers;
use crate::store::{self, Store, footprint, hash_of, hex};

#[derive(Debug)]
pub(crate) struct Shared {
    pub store: Store,
    pub lists: Lists,
    pub stated_size: Option<u64>,
}

impl Shared {
    /// Newest first. Each is read when it is asked for.
    pub fn entries(&self, key: Digest) -> impl Iterator<Item = Entry> {
        let folder = self.store.path_in("entries", &key);
        let listed = fresh::find(&folder, fs::read_dir).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = listed.map(|file| file.path()).collect();
        paths
            .sort_by_cached_key(|path| Reverse(fs::symlink_metadata(path).and_then(|it| it.modified()).ok()));
        paths.into_iter().filter_map(move |path| {
            let bytes = store::read(&path).ok()?;
            let entry = frames(&bytes).find(|frame| *frame.key == key)?.entry()?;
            self.lists.load(&self.store, entry)
        })
    }

    /// Copies an entry's files from the project, and then writes the entry.
    pub fn publish(&self, root: &Path, entry: &Entry) -> io::Result<()> {
        self.check_room(entry.regular_files().map(|file| footprint(file.size)).sum())?;
        let mut entry_readers = Readers::All;
        for output in &entry.files {
            let mut readers = Readers::reaching(root, &output.path);
            if let Some(file) = output.regular() {
                match store::open(&root.join(file.path)) {
                    Ok(source) => {
                        readers = readers.and(Readers::of(&source.metadata()?));
                        if !self.copy_in(&source, file, readers)? {
                            return Ok(());
                        }
                    }
                    // A temporary file may be gone. Its hash is still of use to those who need not read it.
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        if file.mode & 0o044 != 0o044 {
                            readers = Readers::Owner;
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            entry_readers = entry_readers.and(readers);
        }
        self.lists.save(&self.store, entry, entry_readers)?;
        let path = self.store.path_in("entries", &entry.key).join(hex(&entry.variant()));
        let bytes = encode(entry);
        if store::read(&path).is_ok_and(|stored| stored == bytes) {
            return Ok(());
        }
        self.store.write(&path, &bytes, entry_readers)?;
        self.store.count(footprint(bytes.len() as u64).into());
        Ok(())
    }

    fn check_room(&self, bytes: u64) -> io::Result<()> {
        if self.store.space().is_some_and(|space| bytes.saturating_add(space.reserve()) > space.free) {
            return Err(io::Error::other("its disk is nearly full"));
        }
        if bytes > self.store.limit(self.stated_size, self.store.tally().unwrap_or(0)) {
            return Err(io::Error::other("a result is larger than the whole cache may be; see --cache-size"));
        }
        Ok(())
    }

    /// Whether the store now has the file. It has not if the source has changed since it was hashed.
    fn copy_in(&self, source: &File, file: RegularFile<'_>, readers: Readers) -> io::Result<bool> {
        let object = self.store.object(file.path, &file.hash);
        let stored = store::open(&object).and_then(|object| object.metadata());
        if stored.is_ok_and(|it| it.len() == file.size && Readers::of(&it).include(readers)) {
            return Ok(true);
        }
        let copy = self.store.copy(source, file.size)?;
        if hash_of(copy.as_file())? != file.hash {
            return Ok(false);
        }
        readers.admit(copy.as_file())?;
        self.store.publish(copy, &object)?;
        Ok(true)
    }
}
