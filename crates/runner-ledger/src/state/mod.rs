//! `.hetsched/`: what is kept between runs.

mod frames;
pub mod journal;
pub mod layout;
pub mod ledger;
mod loader;
mod log_file;
pub mod manifest;
pub mod old;
pub mod record;
pub mod runs;
mod values;

use std::fs::File;
use std::time::SystemTime;

use self::journal::History;
use self::layout::Layout;
use self::ledger::{Claim, Ledger};
pub use self::loader::StateLoader;
use self::log_file::LogFile;
pub use self::log_file::open_private;
use self::old::OldFile;
use self::record::{Entry, Last, Record};
pub use self::values::Values;
use self::values::ValuesFile;
use crate::error::Result;
use crate::files::{Digest, FileId, Files, Maker, nanoseconds};

/// The name of the folder.
pub const FOLDER: &str = ".hetsched";
/// Takes the place of `.hetsched/set-aside/` for files on another file system.
pub const SET_ASIDE_BESIDE: &str = ".hetsched-set-aside";

/// What a command may do to the stored state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It takes no lock and writes nothing.
    Read,
    /// It writes, and keeps other runs out.
    Locked,
    /// It writes, and the user vouches that no other run does.
    Unlocked,
}

impl Access {
    /// What these flags call for.
    pub fn of(dry_run: bool, no_lock: bool) -> Self {
        if dry_run {
            Self::Read
        } else if no_lock {
            Self::Unlocked
        } else {
            Self::Locked
        }
    }
}

/// A pipeline's stored state, open. Changes count at once, and reach the disk at the next flush.
#[derive(Debug)]
pub struct StoredState {
    /// Where it lies.
    pub layout: Layout,
    /// What the journal says.
    pub history: History,
    /// When this run began, by the file system's clock.
    pub began: u64,
    /// The last sign of life from the run before, by that clock. If it was killed, its commands had ended by then.
    pub last_run_ended: u64,
    access: Access,
    lock: Option<File>,
    /// The hash of the pipeline file.
    source: u64,
    ledger: Ledger,
    values: ValuesFile,
    journal_file: Option<LogFile>,
    ledger_file: Option<LogFile>,
    /// Records of the journal.
    unwritten: Vec<u8>,
}

impl StoredState {
    /// Whether changes reach the disk.
    pub fn is_writable(&self) -> bool {
        self.access != Access::Read
    }

    /// The file whose lock keeps other runs out of the folder.
    pub fn lock(&self) -> Option<&File> {
        self.lock.as_ref()
    }

    /// Adds a record to the journal.
    pub fn note(&mut self, record: Record) {
        if self.is_writable() {
            frames::encode(&record, &mut self.unwritten);
        }
        self.history.apply(record);
    }

    /// Changes what is last known of a task, and keeps the rest of its entry.
    pub fn set_last(&mut self, task: u64, last: Last) {
        let entry = self.history.entry(task).unwrap_or(Entry::NEW);
        self.note(Record::Task(task, Entry { last, ..entry }));
    }

    /// A serial number for a success. It comes from the clock, so that pipelines do not share one.
    pub fn next_serial(&mut self) -> u64 {
        self.history.last_serial = nanoseconds(Ok(SystemTime::now())).max(self.history.last_serial + 1);
        self.history.last_serial
    }

    /// The values that went into a recipe, if this user can read them.
    pub fn values(&mut self, recipe: &Digest) -> Option<&Values> {
        self.values.get(recipe)
    }

    /// Stores the values that went into a recipe, for their owner only.
    pub fn note_values(&mut self, recipe: Digest, values: Values) {
        self.values.add(recipe, values);
    }

    /// What version 1 of the ledger knew of a file.
    pub fn old_file(&self, file: FileId) -> OldFile {
        self.ledger.old_files.get(&file).map(|&(_, old)| old).unwrap_or_default()
    }

    /// Notes that an attempt is about to write an output.
    pub fn claim(&mut self, maker: Maker, claim: Claim) {
        self.ledger.claim(maker, claim);
    }

    /// Notes that a task's claims are over.
    pub fn release(&mut self, maker: Maker) {
        self.ledger.release(maker);
    }

    /// The claims of attempts that have not been seen to end.
    pub fn open_claims(&self) -> Vec<(Maker, Vec<Claim>)> {
        self.ledger.claims.iter().map(|(&maker, claims)| (maker, claims.clone())).collect()
    }

    /// Hands all changes to the kernel: the ledger's first, so that no success is stored without its files.
    ///
    /// # Errors
    /// They cannot be written.
    pub fn flush(&mut self, files: &mut Files) -> Result<()> {
        if !self.is_writable() {
            return Ok(());
        }
        let bytes = self.ledger.take_unwritten(files);
        if !bytes.is_empty() {
            self.ledger_file()?.append(&bytes)?;
        }
        if !self.unwritten.is_empty() {
            self.append_to_journal()?;
        }
        Ok(())
    }

    fn ledger_file(&mut self) -> Result<&mut LogFile> {
        let file = match self.ledger_file.take() {
            Some(file) => file,
            None => {
                let mut file = LogFile::open(&self.layout.ledger, None)?;
                file.append(&Ledger::header())?;
                file
            }
        };
        Ok(self.ledger_file.insert(file))
    }

    fn append_to_journal(&mut self) -> Result<()> {
        let records = std::mem::take(&mut self.unwritten);
        if let Some(file) = &mut self.journal_file {
            return file.append(&records);
        }
        let (file, is_rewritten) = self.history.open(&self.layout.journal, self.layout.pipeline)?;
        let mut bytes = Vec::new();
        frames::encode(&Record::Began { source: self.source }, &mut bytes);
        if is_rewritten {
            self.values.retain(&self.history.successes().map(|success| success.manifest.recipe).collect());
            // The new file has these records, but only starts after `Began` count as under way.
            for frame in frames::decode::<Record>(&records) {
                if let Record::Task(task, _) = frame.record {
                    let entry = self.history.entry(task).unwrap_or(Entry::NEW);
                    frames::encode(&Record::Task(task, entry), &mut bytes);
                }
            }
        } else {
            bytes.extend(records);
        }
        self.journal_file.insert(file).append(&bytes)
    }

    /// Flushes, and makes it outlive a power cut.
    ///
    /// # Errors
    /// The changes cannot be written.
    pub fn sync(&mut self, files: &mut Files) -> Result<()> {
        self.flush(files)?;
        self.ledger_file.iter().chain(&self.journal_file).try_for_each(LogFile::sync)
    }

    /// Flushes, leaves the ledger short for the next run, and lets other runs in.
    ///
    /// # Errors
    /// The changes cannot be written.
    pub fn close(&mut self, files: &mut Files) -> Result<()> {
        if !self.is_writable() {
            return Ok(());
        }
        self.flush(files)?;
        // A copy or a renamed file is known by this hash, so it must be current.
        if !self.history.is_empty() && self.history.source != self.source {
            self.append_to_journal()?;
        }
        self.values.write();
        if self.ledger_file.take().is_some()
            && let Some(bytes) = self.ledger.compacted(files)
        {
            LogFile::replace(&self.layout.ledger, &bytes)?;
        }
        self.lock = None;
        self.access = Access::Read;
        Ok(())
    }
}
