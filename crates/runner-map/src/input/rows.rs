//! From several sources to items: side by side, split into columns, and in every combination.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use regex::bytes::{Regex, RegexBuilder};
use tempfile::SpooledTempFile;

use super::lines::{Lines, Stream, Values};
use crate::Reading;
use crate::error::{Error, Result};
use crate::sources::Source;

/// An axis that is longer than this waits in a file.
const REPLAY_MEMORY: usize = 1 << 20;

/// The values of one item.
pub(super) type Row = Vec<Vec<u8>>;

/// Every combination of the axes, with the last changing fastest. Only the first is read as it comes.
pub(super) struct Rows {
    first: Axis,
    others: Vec<Replay>,
    /// A row of each axis; empty before the first combination.
    current: Vec<Row>,
    /// The names from the sources' headers.
    pub columns: Vec<String>,
}

impl Rows {
    pub fn open(axes: Vec<Vec<Source>>, reading: &Reading) -> Result<Self> {
        let separator = separator(reading)?;
        let mut axes = axes.into_iter().map(|sources| Axis::open(sources, reading, separator.clone()));
        let mut first = axes.next().expect("a command line has a source")?;
        let mut columns = Vec::new();
        let mut read_header = |axis: &mut Axis| -> Result<()> {
            if reading.has_header {
                let names = axis.next_row()?.unwrap_or_default();
                columns.extend(names.iter().map(|name| String::from_utf8_lossy(name).into_owned()));
            }
            Ok(())
        };
        read_header(&mut first)?;
        let mut others = Vec::new();
        for axis in axes {
            let mut axis = axis?;
            read_header(&mut axis)?;
            others.push(Replay::of(axis)?);
        }
        Ok(Self { first, others, current: Vec::new(), columns })
    }

    pub fn next_row(&mut self) -> Result<Option<Row>> {
        if self.others.is_empty() {
            return self.first.next_row();
        }
        // Like an odometer: the last axis with a row left moves on, and those after it begin again.
        loop {
            self.current.pop();
            let row = match self.current.len() {
                0 => self.first.next_row()?,
                depth => self.others[depth - 1].next_row().map_err(Error::temporary)?,
            };
            match row {
                Some(row) => break self.current.push(row),
                None if self.current.is_empty() => return Ok(None),
                None => {}
            }
        }
        for replay in &mut self.others[self.current.len() - 1..] {
            let Some(row) = replay.first_row().map_err(Error::temporary)? else {
                self.current.clear();
                return Ok(None);
            };
            self.current.push(row);
        }
        Ok(Some(self.current.concat()))
    }
}

fn separator(reading: &Reading) -> Result<Option<Regex>> {
    let pattern = match &reading.column_separator {
        Some(pattern) => pattern,
        None if reading.has_header => "\t",
        None => return Ok(None),
    };
    let refuse = |cause| Error::Usage(format!("--colsep `{pattern}` {cause}"));
    let regex = RegexBuilder::new(pattern).unicode(false).build();
    let regex = regex.map_err(|error| refuse(format!("is not a regular expression: {error}")))?;
    if regex.is_match(b"") {
        return Err(refuse("would split everywhere; it is a regular expression, so write | as \\|".into()));
    }
    Ok(Some(regex))
}

/// Sources that are read side by side, until the shortest ends.
struct Axis {
    sources: Vec<Values>,
    separator: Option<Regex>,
}

impl Axis {
    fn open(sources: Vec<Source>, reading: &Reading, separator: Option<Regex>) -> Result<Self> {
        let end = if reading.null { 0 } else { b'\n' };
        // To pass over an empty line of one would pair the rest wrongly.
        let keeps_empty = sources.len() > 1;
        let open = |source| -> Result<Values> {
            match source {
                Source::List(values) => Ok(Box::new(values.into_iter().map(Ok))),
                stream => Ok(Box::new(Lines::new(Stream::open(&stream)?, end, keeps_empty))),
            }
        };
        Ok(Self { sources: sources.into_iter().map(open).collect::<Result<_>>()?, separator })
    }

    /// A table's rows that have nothing but separators are passed over, as empty lines are.
    fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            match self.read_row()? {
                Some(row) if self.separator.is_some() && row.iter().all(Vec::is_empty) => {}
                row => return Ok(row),
            }
        }
    }

    fn read_row(&mut self) -> Result<Option<Row>> {
        let mut row = Vec::with_capacity(self.sources.len());
        for source in &mut self.sources {
            let Some(value) = source.next().transpose()? else { return Ok(None) };
            match &self.separator {
                Some(separator) => row.extend(separator.split(&value).map(|cell| cell.trim_ascii().to_vec())),
                None => row.push(value),
            }
        }
        Ok(Some(row))
    }
}

/// An axis that is gone through again and again. Each row and each value is stored after its length.
struct Replay(BufReader<SpooledTempFile>);

impl Replay {
    fn of(mut axis: Axis) -> Result<Self> {
        let mut file = BufWriter::new(SpooledTempFile::new(REPLAY_MEMORY));
        while let Some(row) = axis.next_row()? {
            let mut bytes = row.len().to_ne_bytes().to_vec();
            row.iter().for_each(|value| bytes.extend(value.len().to_ne_bytes().iter().chain(value)));
            file.write_all(&bytes).map_err(Error::temporary)?;
        }
        let file = file.into_inner().map_err(|error| Error::temporary(error.into_error()))?;
        Ok(Self(BufReader::new(file)))
    }

    fn first_row(&mut self) -> io::Result<Option<Row>> {
        self.0.rewind()?;
        self.next_row()
    }

    fn next_row(&mut self) -> io::Result<Option<Row>> {
        let count = match self.length() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            count => count?,
        };
        let mut row = Vec::with_capacity(count);
        for _ in 0..count {
            let mut value = vec![0; self.length()?];
            self.0.read_exact(&mut value)?;
            row.push(value);
        }
        Ok(Some(row))
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; size_of::<usize>()];
        self.0.read_exact(&mut bytes)?;
        Ok(usize::from_ne_bytes(bytes))
    }
}
