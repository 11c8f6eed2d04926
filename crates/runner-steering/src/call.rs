//! One request and its answers, from both sides.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use ledger::state::open_private;

use crate::desk::{Run, new_id};
use crate::error::{Error, Result};
use crate::lines::{self, Reader};
use crate::messages::{Answer, Request};
use crate::os;

/// A request that this process has made.
#[derive(Debug)]
pub(crate) struct Call {
    ask: PathBuf,
    /// Until it hangs up.
    held: Option<File>,
    answers: Reader,
    /// The file that the run holds.
    alive: PathBuf,
}

impl Call {
    /// `None` if the run is gone already.
    pub fn new(run: &Run, request: &Request) -> Result<Option<Self>> {
        let ask = run.folder.join("calls").join(new_id()).with_extension("ask");
        let (draft, answers) = (ask.with_extension("draft"), ask.with_extension("answers"));
        let send = || -> io::Result<File> {
            open_private(&answers)?;
            open_private(&draft)?.write_all(&serde_json::to_vec(request)?)?;
            let held = os::hold(&draft)?;
            fs::rename(&draft, &ask)?;
            Ok(held)
        };
        let held = match send() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            held => Some(held.map_err(Error::at(&ask))?),
        };
        Ok(Some(Self { ask, held, answers: Reader::new(answers), alive: run.folder.join("alive") }))
    }

    /// The answers that have come since the last call, or `None` once the run is gone and has left no more.
    pub fn answers(&mut self) -> Option<Vec<Answer>> {
        let is_live = os::is_held(&self.alive);
        let answers = self.answers.read();
        (is_live || !answers.is_empty()).then_some(answers)
    }

    /// Takes the request back. Answers may still come.
    pub fn hang_up(&mut self) {
        if self.held.take().is_some() {
            let _ = fs::remove_file(&self.ask);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.hang_up();
        let _ = fs::remove_file(&self.answers.path);
    }
}

/// Someone who has made a request of this run.
#[derive(Debug)]
pub struct Caller {
    ask: PathBuf,
    unsent: Vec<u8>,
}

impl Caller {
    /// `None` unless the file is a request of this user's, who is still waiting.
    pub(crate) fn accept(ask: PathBuf) -> Option<(Request, Self)> {
        if ask.extension()? != "ask" || !os::is_own(&ask) || !os::is_held(&ask) {
            return None;
        }
        let bytes = fs::read(&ask).ok()?;
        let mut caller = Self { ask, unsent: Vec::new() };
        let Ok(request) = serde_json::from_slice(&bytes) else {
            caller.answer(&Answer::Wrong("the run is of another release, which lacks that request".into()));
            return None;
        };
        Some((request, caller))
    }

    /// Whether the caller has neither hung up nor died.
    pub fn is_there(&self) -> bool {
        os::is_held(&self.ask)
    }

    /// Adds an answer, which is sent at the next flush, or when this is dropped.
    pub fn answer(&mut self, answer: &Answer) {
        lines::encode(answer, &mut self.unsent).expect("an answer holds only text and numbers");
    }

    /// Sends the answers.
    pub fn flush(&mut self) {
        if !self.unsent.is_empty() {
            // A caller who has gone is no reason to stop a run.
            let _ = lines::append(&self.ask.with_extension("answers"), &std::mem::take(&mut self.unsent));
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.flush();
    }
}
