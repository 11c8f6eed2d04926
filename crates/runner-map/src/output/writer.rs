//! Writing what the commands printed, each item in its turn, and only then noting it as done.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex};

use super::json::{JsonDocument, WrittenItem};
use super::{Capture, Joblog};
use crate::error::{Error, Result};
use crate::spool::Spooled;
use crate::state::{Note, Record};
use crate::{Sinks, locked};

/// Each item has a position, and each position is finished once.
#[derive(Debug)]
pub(crate) enum Message {
    /// An attempt has begun whose lines are printed as they come.
    Began(u64, Live),
    /// An attempt has ended that another follows. Only what it said of its trouble is printed.
    Retried {
        position: u64,
        tag: Option<Vec<u8>>,
        errors: Spooled,
    },
    Finished(u64, Box<Finished>),
}

#[derive(Debug)]
pub(crate) struct Live {
    pub tag: Option<Vec<u8>>,
    pub output: Arc<Mutex<Capture>>,
    pub errors: Arc<Mutex<Capture>>,
}

/// All that is to be written of an item.
#[derive(Debug, Default)]
pub(crate) struct Finished {
    pub tag: Option<Vec<u8>>,
    pub output: Spooled,
    pub errors: Spooled,
    /// Whether its output goes with the errors, being no result.
    pub is_discredited: bool,
    /// Whether it was stopped or never ran.
    pub is_left: bool,
    pub log_line: Option<String>,
    pub json: Option<WrittenItem>,
    pub note: Option<Note>,
}

impl Finished {
    /// About how much memory it takes, besides what the spool counts.
    pub fn weight(&self) -> u64 {
        let texts = [
            self.tag.as_ref().map_or(0, Vec::len),
            self.log_line.as_ref().map_or(0, String::len),
            self.json.as_ref().map_or(0, |json| json.text.len()),
        ];
        (2 * size_of::<Self>() + texts.iter().sum::<usize>()) as u64
    }
}

pub(crate) struct Writer {
    output: Box<dyn Write + Send>,
    errors: Box<dyn Write + Send>,
    json: Option<JsonDocument>,
    joblog: Option<Joblog>,
    record: Arc<Record>,
    /// The position that is printed next, if order is kept.
    turn: Option<u64>,
    /// Whether a later map is to go on in order from the first item that is left.
    ends_at_gap: bool,
    has_gap: bool,
    waiting: BTreeMap<u64, Box<Finished>>,
    live: BTreeMap<u64, Live>,
    /// The sum of the weights of the items that have been written.
    pub written_weight: u64,
}

impl Writer {
    pub fn new(
        sinks: Sinks,
        joblog: Option<Joblog>,
        record: Arc<Record>,
        keeps_order: bool,
        resumes: bool,
    ) -> Self {
        Self {
            turn: (keeps_order || sinks.json.is_some()).then_some(0),
            output: sinks.output,
            errors: sinks.errors,
            json: sinks.json.map(JsonDocument::new),
            joblog,
            record,
            ends_at_gap: keeps_order && resumes,
            has_gap: false,
            waiting: BTreeMap::new(),
            live: BTreeMap::new(),
            written_weight: 0,
        }
    }

    pub(super) fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Began(position, live) => _ = self.live.insert(position, live),
            Message::Retried { position, tag, errors } => {
                self.live.remove(&position);
                self.write_errors(&errors, tag.as_deref());
            }
            Message::Finished(position, finished) => {
                self.live.remove(&position);
                let Some(mut turn) = self.turn else { return self.write(&finished) };
                self.waiting.insert(position, finished);
                while let Some(finished) = self.waiting.remove(&turn) {
                    self.write(&finished)?;
                    turn += 1;
                }
                self.turn = Some(turn);
            }
        }
        Ok(())
    }

    pub(super) fn has_live(&self) -> bool {
        !self.live.is_empty()
    }

    /// Writes the new lines of the running commands whose turn it is.
    pub(super) fn write_live(&mut self) -> Result<()> {
        let positions = self.turn.map_or(0..=u64::MAX, |turn| turn..=turn);
        for (_, live) in self.live.range(positions) {
            let output = locked(&live.output).take_lines().map_err(Error::temporary)?;
            let errors = locked(&live.errors).take_lines().map_err(Error::temporary)?;
            copy(&output, live.tag.as_deref(), &mut self.output).map_err(Error::io("write the output"))?;
            let _ = copy(&errors, live.tag.as_deref(), &mut self.errors);
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        self.json.map_or(Ok(()), JsonDocument::finish).map_err(Error::io("write the output"))
    }

    fn write(&mut self, finished: &Finished) -> Result<()> {
        let tag = finished.tag.as_deref();
        self.has_gap |= self.ends_at_gap && finished.is_left;
        let is_put_off = self.has_gap && finished.output.len() > 0;
        if finished.is_discredited {
            self.write_errors(&finished.output, tag);
        } else if !is_put_off {
            copy(&finished.output, tag, &mut self.output).map_err(Error::io("write the output"))?;
        }
        if let Some(note) = finished.note
            && !is_put_off
        {
            self.record.note(note)?;
        }
        self.write_errors(&finished.errors, tag);
        if let (Some(joblog), Some(line)) = (&mut self.joblog, &finished.log_line) {
            joblog.write(line)?;
        }
        if let (Some(json), Some(item)) = (&mut self.json, &finished.json) {
            json.add(item).map_err(Error::io("write the output"))?;
        }
        self.written_weight += finished.weight();
        Ok(())
    }

    /// A closed standard error is no reason to stop.
    fn write_errors(&mut self, errors: &Spooled, tag: Option<&[u8]>) {
        let _ = copy(errors, tag, &mut self.errors);
    }
}

/// `from` begins a line.
fn copy(from: &Spooled, tag: Option<&[u8]>, to: &mut dyn Write) -> io::Result<()> {
    if from.len() == 0 {
        return Ok(());
    }
    let Some(tag) = tag else {
        from.pieces().try_for_each(|piece| to.write_all(&piece?))?;
        return to.flush();
    };
    let mut to = BufWriter::new(to);
    let mut last = b'\n';
    for piece in from.pieces() {
        // A carriage return alone begins the line again, as in a progress bar.
        for part in piece?.split_inclusive(|byte| b"\n\r".contains(byte)) {
            if last == b'\n' || (last == b'\r' && part != b"\n") {
                to.write_all(tag)?;
                to.write_all(b"\t")?;
            }
            to.write_all(part)?;
            last = part[part.len() - 1];
        }
    }
    to.flush()
}
