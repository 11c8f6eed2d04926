//! Reading stored state, which for a large pipeline takes as long as reading the pipeline.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

use super::journal::History;
use super::layout::Layout;
use super::ledger::Ledger;
use super::record::key;
use super::{Access, FOLDER, Store};
use crate::error::{Error, Result};
use crate::files::{Files, Made, Maker, Stat, nanoseconds};

/// The stored state of a pipeline file. It is read on a thread, so make it before reading the file.
#[derive(Debug)]
pub struct Stored {
    pub file: PathBuf,
    place: Result<Place>,
    /// The thread, which looks at the outputs on record for as long as the sender lives.
    early: Option<(JoinHandle<Result<Contents>>, Sender<()>)>,
}

#[derive(Clone, Debug)]
struct Place {
    /// The folder that the pipeline's paths are relative to.
    top: PathBuf,
    layout: Layout,
    file: Option<PathBuf>,
}

#[derive(Debug)]
struct Contents {
    history: History,
    ledger: Ledger,
    files: Files,
    source: u64,
    /// The journal and the ledger, before they were read.
    stats: [Option<Stat>; 2],
}

impl Stored {
    /// Starts reading the state of this pipeline file.
    pub fn of(file: &Path) -> Self {
        let parent = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let place = parent.canonicalize().map_err(Error::file("find", parent)).map(|top| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            Place { layout: Layout::new(top.join(FOLDER), &name), top, file: Some(file.into()) }
        });
        let known = place.as_ref().ok().filter(|place| place.layout.journal.exists()).cloned();
        let early = known.and_then(Place::read_early);
        Self { file: file.into(), place, early }
    }

    /// State that lies in `layout`, for commands that run in the current folder and have no file.
    pub fn without_file(layout: Layout) -> Self {
        let top = std::env::current_dir().map_err(Error::io("find the current folder"));
        Self { file: PathBuf::new(), place: top.map(|top| Place { top, layout, file: None }), early: None }
    }

    /// Takes the lock, if `access` calls for it, and gives the state as it is then.
    pub fn open(self, access: Access) -> Result<(Store, Files)> {
        let place = self.place?;
        let layout = place.layout.clone();
        let lock = (access != Access::Read).then(|| layout.open_lock()).transpose()?;
        let (mut began, mut is_alone) = (nanoseconds(Ok(SystemTime::now())), false);
        if let Some(file) = &lock {
            match access {
                Access::Locked => layout.lock(file)?,
                Access::Shared => is_alone = file.try_lock().is_ok(),
                _ => {}
            }
            began = layout.sign(file).unwrap_or(began);
        }
        // Another run may have ended between the early reading and the lock.
        let early = self.early.map(|(thread, _)| thread).and_then(|thread| thread.join().ok()?.ok());
        let Contents { history, ledger, files, source, .. } =
            early.filter(|early| early.stats == place.stats()).map_or_else(|| place.read(), Ok)?;
        let (journal_file, ledger_file, unwritten) = Default::default();
        let mut store = Store {
            layout,
            history,
            began,
            access,
            lock,
            source,
            ledger,
            journal_file,
            ledger_file,
            unwritten,
        };
        if access == Access::Shared {
            store.share_journal(is_alone)?;
        }
        Ok((store, files))
    }
}

impl Place {
    fn stats(&self) -> [Option<Stat>; 2] {
        [&self.layout.journal, &self.layout.ledger].map(|path| Stat::at(path))
    }

    fn read_early(self) -> Option<(JoinHandle<Result<Contents>>, Sender<()>)> {
        let (sender, receiver) = channel();
        let read = move || {
            let mut contents = self.read()?;
            let files = &mut contents.files;
            for file in files.all().take_while(|_| receiver.try_recv() == Err(TryRecvError::Empty)) {
                if files.made(file).is_some_and(|made| made.maker.pipeline == self.layout.pipeline) {
                    files.stat(file);
                }
            }
            Ok(contents)
        };
        Some((std::thread::Builder::new().spawn(read).ok()?, sender))
    }

    fn read(&self) -> Result<Contents> {
        let (stats, mut files) = (self.stats(), Files::new(self.top.clone()));
        // A pipe can be read only once, and that is for the pipeline.
        let bytes = self.file.as_ref().filter(|file| file.is_file()).and_then(|file| fs::read(file).ok());
        let source = bytes.map_or(0, |bytes| xxh3_64(&bytes));
        let ledger = Ledger::read(&self.layout.ledger, &mut files)?;
        let mut history = History::read(&self.layout.journal)?;
        if stats[0].is_none() && source != 0 {
            history = self.history_of_twin(source).unwrap_or(history);
        }
        if ![0, self.layout.pipeline].contains(&history.pipeline) {
            self.inherit_files(history.pipeline, &mut files);
            history.source = 0;
        }
        Ok(Contents { history, ledger, files, source, stats })
    }

    /// The history of a file with the very same bytes, from which this one was copied or renamed.
    fn history_of_twin(&self, source: u64) -> Option<History> {
        let paths = fs::read_dir(&self.layout.folder).ok()?.flatten().map(|entry| entry.path());
        let journals = paths.filter(|path| path.extension().is_some_and(|extension| extension == "journal"));
        let twins =
            journals.filter_map(|path| History::read(&path).ok()).filter(|twin| twin.source == source);
        twins.max_by_key(|twin| twin.last_serial)
    }

    /// Takes over another pipeline's outputs, if its file is no longer there.
    fn inherit_files(&self, from: u64, files: &mut Files) {
        let mut names =
            fs::read_dir(&self.top).into_iter().flatten().flatten().map(|entry| entry.file_name());
        if names.any(|name| key(&name.to_string_lossy()) == from) {
            return;
        }
        for file in files.all() {
            if let Some(&made) = files.made(file).filter(|made| made.maker.pipeline == from) {
                let maker = Maker { pipeline: self.layout.pipeline, ..made.maker };
                files.update_made(file, Some(Made { maker, ..made }));
            }
        }
    }
}
