//! The values of one source.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use crate::error::{Error, Result};
use crate::sources::Source;

/// A longer item is more likely the wrong file than a name or an argument.
const LONGEST_ITEM: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) type Values = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

/// A file or standard input, with its name for messages.
pub(super) struct Stream {
    pub name: String,
    pub reader: BufReader<Box<dyn Read + Send>>,
}

impl Stream {
    pub fn new(name: String, reader: impl Read + Send + 'static) -> Self {
        Self { name, reader: BufReader::with_capacity(64 << 10, Box::new(reader)) }
    }

    /// Anything but a file is standard input.
    pub fn open(source: &Source) -> Result<Self> {
        let Source::File(path) = source else { return Ok(Self::new("standard input".into(), io::stdin())) };
        let name = path.display().to_string();
        let file = File::open(path).map_err(|cause| Error::input(&name, cause))?;
        Ok(Self::new(name, file))
    }
}

/// The parts of a stream that end in one byte.
pub(super) struct Lines {
    stream: Stream,
    end: u8,
    keeps_empty: bool,
    count: u64,
}

impl Lines {
    pub fn new(stream: Stream, end: u8, keeps_empty: bool) -> Self {
        Self { stream, end, keeps_empty, count: 0 }
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        let read = (&mut self.stream.reader).take(LONGEST_ITEM as u64 + 1).read_until(self.end, &mut line);
        if read.map_err(|cause| Error::input(&self.stream.name, cause))? == 0 {
            return Ok(None);
        }
        self.count += 1;
        let is_ended = line.pop_if(|last| *last == self.end).is_some();
        let refuse = |cause| Err(Error::input(&self.stream.name, format!("item {} {cause}", self.count)));
        if self.end == b'\n' && line.contains(&0) {
            return refuse("has a NUL byte; give -0 for items that end in one, or save the list as UTF-8");
        }
        if line.len() > LONGEST_ITEM {
            return refuse("is longer than 1 MiB; to give data to commands, use --pipe");
        }
        if self.end == b'\n' {
            line.pop_if(|last| *last == b'\r');
            if self.count == 1 && !is_ended && line.contains(&b'\r') {
                return refuse("is all there is, and has carriage returns; save the list with line feeds");
            }
            if self.count == 1 && line.starts_with(BYTE_ORDER_MARK) {
                line.drain(..BYTE_ORDER_MARK.len());
            }
        }
        Ok(Some(line))
    }
}

impl Iterator for Lines {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read().transpose()? {
                Ok(line) if line.is_empty() && !self.keeps_empty => {}
                other => return Some(other),
            }
        }
    }
}
