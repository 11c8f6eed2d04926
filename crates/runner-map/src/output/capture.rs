//! What a command has printed on one stream.

use std::io;
use std::sync::Arc;

use crate::spool::{Spool, Spooled, Spooler};

#[derive(Debug)]
pub(crate) struct Capture {
    /// Whole lines, if they may be printed before the command ends.
    lines: Option<Spooler>,
    rest: Spooler,
    total: u64,
}

impl Capture {
    pub fn new(spool: &Arc<Spool>, by_line: bool) -> Self {
        Self { lines: by_line.then(|| Spooler::new(spool)), rest: Spooler::new(spool), total: 0 }
    }

    /// How many bytes have been written.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.total += bytes.len() as u64;
        if let Some(lines) = &mut self.lines
            // A final carriage return may be half of a line break.
            && let Some(end) = memchr::memrchr2(b'\n', b'\r', without_final_returns(bytes))
        {
            lines.append(&mut self.rest)?;
            lines.write(&bytes[..=end])?;
            bytes = &bytes[end + 1..];
        }
        self.rest.write(bytes)
    }

    pub fn take_lines(&mut self) -> io::Result<Spooled> {
        self.lines.as_mut().map_or(Ok(Spooled::default()), Spooler::take)
    }

    pub fn take_all(&mut self) -> io::Result<Spooled> {
        let Some(lines) = &mut self.lines else { return self.rest.take() };
        lines.append(&mut self.rest)?;
        lines.take()
    }
}

fn without_final_returns(mut bytes: &[u8]) -> &[u8] {
    while let Some(shorter) = bytes.strip_suffix(b"\r") {
        bytes = shorter;
    }
    bytes
}
