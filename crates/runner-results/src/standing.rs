//! What has become of a result's files.

use std::cell::RefCell;
use std::path::Path;

use cache::{Cache, Content};
use ledger::files::Files;
use ledger::state::layout::Layout;
use ledger::state::record::key;
use ledger::state::{Access, StateLoader, StoredState};
use outputs::{Disposal, files_of_success};

use crate::store::Stored;

/// A folder's state, which this only reads.
pub(crate) struct Folder {
    stored: StoredState,
    files: Files,
    cache: Cache,
    disposal: RefCell<Disposal>,
}

impl Folder {
    pub fn open(loader: StateLoader, settings: &cache::Settings) -> Result<Self, ledger::Error> {
        let (stored, files) = loader.open(Access::Read)?;
        let cache = Cache::new(files.top(), &stored.layout.folder.join("cache"), settings);
        let disposal = RefCell::new(Disposal::new(&stored, &files, settings));
        Ok(Self { stored, files, cache, disposal })
    }

    pub fn layout(&self) -> &Layout {
        &self.stored.layout
    }

    /// Whether it is the last result of a task that the last run had, and its files are as that task left them.
    pub fn is_current(&mut self, row: &Stored) -> bool {
        if self.stored.history.success(key(&row.task)).is_none_or(|last| last.serial != row.serial) {
            return false;
        }
        let files = &mut self.files;
        row.lasting.iter().all(|output| {
            let output = files.find(output);
            let own =
                files_of_success(files, output, |made| made.success == row.serial && !made.is_left_over);
            !own.is_empty()
                && own.into_iter().all(|file| {
                    files.stat(file).is_some_and(|it| it.is_folder() || files.is_as_made(file, it))
                })
        })
    }

    /// Whether a run that asked for it would find all its files, going by their names and sizes.
    pub fn is_restorable(&mut self, row: &Stored) -> bool {
        let Some(key) = row.cache_key.as_ref().and_then(|hex| blake3::Hash::from_hex(hex).ok()) else {
            return false;
        };
        let outputs = Vec::from_iter(row.outputs.iter().map(String::as_str));
        let is_temp = |path: &str| row.temps.iter().any(|temp| Path::new(path).starts_with(temp));
        let files = &mut self.files;
        self.cache.look_up(key.into(), &outputs).any(|mut found| {
            if found.entry().execution != row.execution || found.entry().files.is_empty() {
                return false;
            }
            found.leave_out(|output| {
                let Content::File { hash, .. } = output.content else { return true };
                let file = files.find(&output.path);
                let is_in_place = files.made(file).is_some_and(|made| made.stamp.hash == Some(hash))
                    && files.stat(file).is_some_and(|stat| files.is_as_made(file, stat));
                is_in_place || is_temp(&output.path)
            });
            self.cache.has(&found, &|path| self.disposal.borrow_mut().places_of(files, path))
        })
    }
}
