//! A run's own place at the desk.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::call::Caller;
use crate::desk::{About, Desk, Line, Phase, VERSION};
use crate::error::{Error, Result};
use crate::messages::{Request, Values};
use crate::{lines, os};

/// While this lives, others find the run and can call it.
#[derive(Debug)]
pub struct Presence {
    /// The [`umask`](crate::umask) that its commands get.
    pub umask: String,
    /// The targets that were cancelled while it waited, or in a run that it had joined.
    pub cancelled: RefCell<Vec<String>>,
    pub(crate) desk: Desk,
    pub(crate) id: String,
    folder: PathBuf,
    _alive: File,
    /// The requests that were there at the last look.
    seen: RefCell<HashSet<OsString>>,
}

impl Presence {
    /// Takes the place that was [reserved](Desk::reserve) under this id.
    ///
    /// # Errors
    /// Its files cannot be written or locked.
    pub fn new(desk: &Desk, id: String, is_detached: bool) -> Result<Self> {
        let folder = desk.folder_of(&id);
        let alive = os::hold(&folder.join("alive")).map_err(Error::at(&folder))?;
        let (file, process) = (desk.file().into(), std::process::id());
        let about = Line::About(About { version: VERSION, file, process, host: os::host(), is_detached });
        let mut bytes = Vec::new();
        let written = lines::encode(&about, &mut bytes)
            .and_then(|()| ledger::state::open_private(&folder.join("state"))?.write_all(&bytes));
        written.map_err(Error::at(&folder))?;
        Ok(Self {
            umask: os::umask(),
            cancelled: RefCell::default(),
            desk: desk.clone(),
            id,
            folder,
            _alive: alive,
            seen: RefCell::default(),
        })
    }

    /// Tells others how far the run has come. One that holds the folder takes the place of its pipeline's earlier runs.
    pub fn enter(&self, phase: Phase) {
        let is_running = phase == Phase::Running;
        self.write(&Line::Phase(phase));
        if is_running {
            for run in self.desk.own_runs() {
                // A detached run's first process has yet to read what became of it, unless it is older.
                if !run.is_live && run.id < self.id {
                    self.desk.forget(&run.id);
                }
            }
        }
    }

    /// Tells others what its tasks come from.
    pub fn note_values(&self, values: Values) {
        self.write(&Line::Values(values));
    }

    fn write(&self, line: &Line) {
        let mut bytes = Vec::new();
        // On a full disk the run goes on, and is at worst taken for killed.
        let _ =
            lines::encode(line, &mut bytes).and_then(|()| lines::append(&self.folder.join("state"), &bytes));
    }

    /// Whether an earlier run has yet to have its turn, or is having it.
    pub fn has_runs_ahead(&self) -> bool {
        self.desk.runs().iter().any(|run| run.is_live && run.id < self.id)
    }

    /// The calls that have come since the last look, oldest first.
    pub fn calls(&self) -> Vec<(Request, Caller)> {
        let folder = self.folder.join("calls");
        let Ok(entries) = fs::read_dir(&folder) else { return Vec::new() };
        let names = HashSet::from_iter(entries.flatten().map(|entry| entry.file_name()));
        let mut new = Vec::from_iter(names.difference(&self.seen.borrow()).map(|name| folder.join(name)));
        self.seen.replace(names);
        new.sort();
        new.into_iter().filter_map(Caller::accept).collect()
    }
}
