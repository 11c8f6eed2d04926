//! Reading stored state, which for a large pipeline takes as long as reading the pipeline.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::SystemTime;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::journal::History;
use super::layout::Layout;
use super::ledger::Ledger;
use super::record::key;
use super::values::ValuesFile;
use super::{Access, FOLDER, StoredState};
use crate::error::{Error, Result};
use crate::files::{Files, Made, Maker, Stat, nanoseconds};

/// Reads the stored state of a pipeline file. It does so on a thread, so make it before reading the file.
#[derive(Debug)]
pub struct StateLoader {
    /// The pipeline file.
    pub file: PathBuf,
    place: Result<Place>,
    /// The thread, which looks at the files on record for as long as the sender lives.
    early: Option<(JoinHandle<Result<Contents>>, Sender<()>)>,
}

#[derive(Clone, Debug)]
struct Place {
    /// The folder that the pipeline's paths are relative to.
    top: PathBuf,
    layout: Layout,
    file: PathBuf,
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

impl StateLoader {
    /// Starts reading the state of this pipeline file.
    pub fn of(file: &Path) -> Self {
        let parent = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let place = parent.canonicalize().map_err(Error::file("find", parent)).map(|top| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            Place { layout: Layout::new(top.join(FOLDER), &name), top, file: file.into() }
        });
        let known = place.as_ref().ok().filter(|place| place.layout.journal.exists()).cloned();
        Self { file: file.into(), place, early: known.and_then(Place::read_early) }
    }

    /// Takes the lock, if `access` calls for it, and gives the state as it is then.
    ///
    /// # Errors
    /// Another run has the lock, or the state cannot be read.
    pub fn open(self, access: Access) -> Result<(StoredState, Files)> {
        let place = self.place?;
        let layout = place.layout.clone();
        let mut lock = None;
        let mut last_run_ended = 0;
        let mut signed = None;
        if access != Access::Read {
            let file = lock.insert(layout.open_lock()?);
            if access == Access::Locked {
                layout.lock(file)?;
            }
            last_run_ended = nanoseconds(file.metadata().and_then(|metadata| metadata.modified()));
            signed = layout.sign(file).map(|time| (time, std::time::Instant::now()));
        }
        let early = self.early.map(|(thread, _)| thread).and_then(|thread| thread.join().ok()?.ok());
        let Contents { history, ledger, mut files, source, .. } = match early {
            // Another run may have ended between the early reading and the lock.
            Some(early) if early.stats == place.stats() => early,
            _ => place.read()?,
        };
        // A clock that counts whole seconds says too little to be compared with ours.
        if let Some((time, at)) = signed
            && !time.is_multiple_of(1_000_000_000)
        {
            files.set_clock(time + at.elapsed().as_nanos() as u64);
        }
        let state = StoredState {
            values: ValuesFile::new(layout.values.clone()),
            layout,
            history,
            began: signed.map_or_else(|| nanoseconds(Ok(SystemTime::now())), |(time, _)| time),
            last_run_ended,
            access,
            lock,
            source,
            ledger,
            journal_file: None,
            ledger_file: None,
            unwritten: Vec::new(),
        };
        Ok((state, files))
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
                let made = files.made(file);
                if made
                    .map_or(files.was_ever_hashed(file), |made| made.maker.pipeline == self.layout.pipeline)
                {
                    files.stat(file);
                }
            }
            Ok(contents)
        };
        Some((std::thread::Builder::new().spawn(read).ok()?, sender))
    }

    fn read(&self) -> Result<Contents> {
        let stats = self.stats();
        // A pipe can be read only once, and that is for the pipeline.
        let source =
            if self.file.is_file() { fs::read(&self.file).map_or(0, |bytes| xxh3_64(&bytes)) } else { 0 };
        let mut files = Files::new(self.top.clone());
        let ledger = Ledger::read(&self.layout.ledger, &mut files)?;
        let mut history = History::read(&self.layout.journal)?;
        if stats[0].is_none() && source != 0 {
            history = self.history_of_twin(source).unwrap_or(history);
        }
        if ![0, self.layout.pipeline].contains(&history.header.pipeline) {
            history.source = 0;
        }
        self.inherit_files(&mut files);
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

    /// Takes over what no other pipeline answers for: its leftovers, and all its files if it is gone.
    fn inherit_files(&self, files: &mut Files) {
        let mut present: Option<FxHashSet<u64>> = None;
        for file in files.all() {
            let Some(&made) = files.made(file) else { continue };
            if made.maker.pipeline == self.layout.pipeline {
                continue;
            }
            let present = present.get_or_insert_with(|| {
                let entries = fs::read_dir(&self.top).into_iter().flatten().flatten();
                entries.map(|entry| key(&entry.file_name().to_string_lossy())).collect()
            });
            if made.is_left_over || !present.contains(&made.maker.pipeline) {
                let maker = Maker { pipeline: self.layout.pipeline, ..made.maker };
                files.update_made(file, Some(Made { maker, ..made }));
            }
        }
        // Each run works this out anew, so that a pipeline which comes back has its files again.
        files.take_unsaved();
    }
}
