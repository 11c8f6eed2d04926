//! Lines of separated cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// A line of a sheet that holds anything, or several if a quotation spans them.
#[derive(Clone, Debug, Default)]
pub struct Record {
    joined: String,
    ends: Vec<usize>,
    /// Its first line, counted from 1.
    pub line: usize,
    /// Its first byte in the text.
    pub offset: usize,
    /// Whether it begins with a `#` that is not in quotes.
    pub is_note: bool,
    /// Whether it opens a quotation that takes in other lines, and does not end with its cell.
    pub is_unclosed: bool,
}

impl Record {
    /// How many cells it has, empty ones included.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether all its cells are empty.
    pub fn is_empty(&self) -> bool {
        self.joined.trim().is_empty()
    }

    /// A cell, without the spaces around it. Beyond the last, cells are empty.
    pub fn cell(&self, at: usize) -> &str {
        let Some(&end) = self.ends.get(at) else { return "" };
        let start = if at == 0 { 0 } else { self.ends[at - 1] };
        self.joined[start..end].trim()
    }

    /// Each cell in turn.
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        (0..self.len()).map(|at| self.cell(at))
    }

    /// How many cells are not empty.
    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        self.len() - self.cells().rev().take_while(|cell| cell.is_empty()).count()
    }

    /// Its name, if it is a line such as `[Data]`.
    pub(super) fn section(&self) -> Option<&str> {
        let name = self.cell(0).strip_prefix('[')?.strip_suffix(']')?;
        (self.filled() == 1).then_some(name)
    }
}

/// The records of a text, from top to bottom.
#[derive(Debug)]
pub struct Records<'a> {
    text: &'a str,
    reader: Reader,
    offset: usize,
    line: usize,
    line_break: char,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl<'a> Records<'a> {
    /// `start` is the offset at which to begin.
    pub(super) fn new(text: &'a str, start: usize, separator: u8) -> Self {
        let line_break = if text.contains('\n') { '\n' } else { '\r' };
        Self {
            text,
            reader: ReaderBuilder::new().delimiter(separator).build(),
            offset: start,
            line: 1 + text[..start].matches(line_break).count(),
            line_break,
            bytes: vec![0; 256],
            ends: vec![0; 16],
        }
    }

    fn advance(&mut self, length: usize) {
        self.line += self.text[self.offset..][..length].matches(self.line_break).count();
        self.offset += length;
    }

    /// Reads the record at the start of `input`. Gives its length there, and how many cells it has.
    fn split(&mut self, input: &str) -> (usize, usize) {
        self.reader.reset();
        let mut read = 0;
        let mut written = 0;
        let mut cells = 0;
        loop {
            let (result, more_read, more_written, more_cells) = self.reader.read_record(
                &input.as_bytes()[read..],
                &mut self.bytes[written..],
                &mut self.ends[cells..],
            );
            read += more_read;
            written += more_written;
            cells += more_cells;
            match result {
                // The next call has no input, which tells the reader that the text ends.
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::Record | ReadRecordResult::End => return (read, cells),
            }
        }
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            let rest = self.text[self.offset..].trim_start_matches(['\r', '\n', '\u{feff}']);
            self.advance(self.text.len() - self.offset - rest.len());
            if rest.is_empty() {
                return None;
            }
            let is_note = rest.trim_start_matches(' ').starts_with('#');
            // A quotation mark in a note must not take in the lines below.
            let input = if is_note { rest.split(['\r', '\n']).next().unwrap_or(rest) } else { rest };
            let (length, cells) = self.split(input);
            let ends = self.ends[..cells].to_vec();
            let joined =
                String::from_utf8_lossy(&self.bytes[..ends.last().copied().unwrap_or(0)]).into_owned();
            let starts = std::iter::once(0).chain(ends.iter().copied());
            let mut cells = starts.zip(&ends).map(|(start, &end)| &joined[start..end]);
            let is_quoted =
                |cell: &str| input[..length].contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
            let is_unclosed = cells.any(|cell| cell.contains(['\n', '\r']) && !is_quoted(cell));
            let record = Record { joined, ends, line: self.line, offset: self.offset, is_note, is_unclosed };
            self.advance(length);
            if !record.is_empty() {
                return Some(record);
            }
        }
    }
}
