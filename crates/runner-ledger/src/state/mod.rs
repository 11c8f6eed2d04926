//! `.hetsched/`: what is kept between runs.

pub mod journal;
pub mod layout;
pub mod ledger;
mod log_file;
pub mod record;
pub mod runs;
mod stored;

use std::fs::File;
use std::time::SystemTime;

use self::journal::History;
use self::layout::Layout;
use self::ledger::{Claim, Ledger};
use self::log_file::LogFile;
use self::record::{Entry, Last, Record};
pub use self::stored::Stored;
use crate::error::Result;
use crate::files::{Files, Maker, nanoseconds};

pub const FOLDER: &str = ".hetsched";
/// Takes the place of `.hetsched/set-aside/` for files on another file system.
pub const SET_ASIDE_BESIDE: &str = ".hetsched-set-aside";

/// What a command may do to the stored state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It takes no lock and writes nothing.
    Read,
    Locked,
    /// It writes, and the user vouches that no other run does.
    Unlocked,
    /// It only adds to the journal, beside other runs that do the same.
    Shared,
}

impl Access {
    pub fn of(dry_run: bool, no_lock: bool) -> Self {
        match (dry_run, no_lock) {
            (true, _) => Self::Read,
            (false, true) => Self::Unlocked,
            (false, false) => Self::Locked,
        }
    }
}

/// A pipeline's stored state. Changes count at once, and reach the disk at the next flush.
#[derive(Debug)]
pub struct Store {
    pub layout: Layout,
    pub history: History,
    /// When this run began, by the file system's clock.
    pub began: u64,
    access: Access,
    lock: Option<File>,
    /// The hash of the pipeline file.
    source: u64,
    ledger: Ledger,
    journal_file: Option<LogFile>,
    ledger_file: Option<LogFile>,
    unwritten: Vec<Record>,
}

impl Store {
    pub fn is_writable(&self) -> bool {
        self.access != Access::Read
    }

    /// The file whose lock keeps other runs out of the folder.
    pub fn lock(&self) -> Option<&File> {
        self.lock.as_ref()
    }

    pub fn note(&mut self, record: Record) {
        self.history.apply(record);
        self.unwritten.push(record);
    }

    /// Changes what is last known of a task, and keeps the rest of its entry.
    pub fn set_last(&mut self, task: u64, last: Last) {
        let entry = self.history.entry(task).unwrap_or(Entry { last, command: 0, log_offset: 0 });
        self.note(Record::Task(task, Entry { last, ..entry }));
    }

    /// A serial number for a success. It comes from the clock, so that pipelines do not share one.
    pub fn next_serial(&self) -> u64 {
        nanoseconds(Ok(SystemTime::now())).max(self.history.last_serial + 1)
    }

    pub fn claim(&mut self, maker: Maker, claim: Claim) {
        self.ledger.claim(maker, claim);
    }

    pub fn release(&mut self, maker: Maker) {
        self.ledger.release(maker);
    }

    /// The claims of attempts that have not been seen to end.
    pub fn open_claims(&self) -> Vec<(Maker, Vec<Claim>)> {
        self.ledger.claims.iter().map(|(&maker, claims)| (maker, claims.clone())).collect()
    }

    /// Hands all changes to the kernel: the ledger's first, so that no success is stored without its files.
    pub fn flush(&mut self, files: &mut Files) -> Result<()> {
        let (bytes, records) = (self.ledger.take_unwritten(files), std::mem::take(&mut self.unwritten));
        if !self.is_writable() {
            return Ok(());
        }
        if !bytes.is_empty() {
            if self.ledger_file.is_none() {
                let file = self.ledger_file.insert(LogFile::open(&self.layout.ledger, None)?);
                file.append(&Ledger::header())?;
            }
            self.ledger_file.iter_mut().try_for_each(|file| file.append(&bytes))?;
        }
        if !records.is_empty() {
            self.journal()?.append(&journal::encode(&records))?;
        }
        Ok(())
    }

    fn journal(&mut self) -> Result<&mut LogFile> {
        let file = match self.journal_file.take() {
            Some(file) => file,
            None => {
                let mut file = self.history.open(&self.layout.journal, self.layout.pipeline)?;
                file.append(&Record::Began { source: self.source }.encode())?;
                file
            }
        };
        Ok(self.journal_file.insert(file))
    }

    /// Opens the journal beside other runs. Only one that is alone may cut or rewrite it.
    fn share_journal(&mut self, is_alone: bool) -> Result<()> {
        if is_alone {
            self.journal()?;
        }
        // Where there are no locks, no run is ever alone.
        let _ = self.lock.as_ref().map(File::lock_shared);
        self.journal_file = Some(LogFile::open(&self.layout.journal, None)?);
        Ok(())
    }

    /// Flushes, and makes it outlive a power cut.
    pub fn sync(&mut self, files: &mut Files) -> Result<()> {
        self.flush(files)?;
        self.ledger_file.iter().chain(&self.journal_file).try_for_each(LogFile::sync)
    }

    /// Flushes, leaves the ledger short for the next run, and lets other runs in.
    pub fn close(&mut self, files: &mut Files) -> Result<()> {
        self.flush(files)?;
        // A copy or a renamed file is known by this hash, so it must be current.
        if self.is_writable() && !self.history.is_empty() && self.history.source != self.source {
            self.journal()?;
        }
        if let Some(bytes) = self.ledger_file.take().and_then(|_| self.ledger.compacted(files)) {
            LogFile::replace(&self.layout.ledger, &bytes)?;
        }
        (self.lock, self.access) = (None, Access::Read);
        Ok(())
    }
}
