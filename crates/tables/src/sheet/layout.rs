//! Finding a text's separator and its header.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::records::{Record, Records};
use crate::names::field_name;

/// In the order that settles a tie: a file with semicolons may have a decimal comma on every line.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// The separator and the header are looked for among this many rows, not counting notes.
const SAMPLE: usize = 50;

/// How a text is divided into cells.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    text: &'a str,
    /// Where the rows begin, which is below any `sep=` line.
    start: usize,
    separator: u8,
}

/// A row that may be the header.
pub(super) struct Header {
    pub record: Record,
    /// Whether a `[Section]` line stands above it, so that the next one ends its table.
    pub is_in_section: bool,
    /// How many of the wanted columns it names.
    named: usize,
    /// Whether its section is called data, as instruments call that of the samples.
    is_data: bool,
}

impl Header {
    /// The best is greatest, and of equals the first counts.
    fn merit(&self) -> (usize, bool, bool) {
        (self.named, self.is_data, self.record.filled() > 1)
    }
}

impl<'a> Layout<'a> {
    /// Obeys a first line of `sep=`. Otherwise it takes the separator with which a row names the most
    /// of the `wanted` columns, and then that which divides the most rows.
    pub fn of(text: &'a str, wanted: &[&str]) -> Self {
        if let Some(stated) = Self::stated(text) {
            return stated;
        }
        let merit = |layout: &Self| {
            let divided =
                layout.records().filter(|row| !row.is_note).take(SAMPLE).filter(|row| row.len() > 1).count();
            match layout.header(wanted) {
                // The cells of a lone column may have anything in them.
                Some(header) if header.named > 0 && header.record.len() == 1 => {
                    (header.named, false, usize::MAX - divided)
                }
                Some(header) => (header.named, header.record.len() > 1, divided),
                None => (0, false, divided),
            }
        };
        let layouts = SEPARATORS.map(|separator| Self { text, start: 0, separator });
        layouts.into_iter().min_by_key(|layout| Reverse(merit(layout))).unwrap_or(layouts[0])
    }

    fn stated(text: &'a str) -> Option<Self> {
        let line = text.split(['\r', '\n']).next()?;
        let (key, rest) = line.trim_start_matches('"').split_once('=')?;
        let separator = if rest.starts_with("\\t") { b'\t' } else { *rest.as_bytes().first()? };
        let is_mark = separator.is_ascii() && !separator.is_ascii_alphanumeric() && separator != b'"';
        (key.eq_ignore_ascii_case("sep") && is_mark).then_some(Self { text, start: line.len(), separator })
    }

    /// The character between cells.
    pub fn separator(&self) -> char {
        self.separator.into()
    }

    /// The rows that hold anything.
    pub fn records(&self) -> Records<'a> {
        Records::new(self.text, self.start, self.separator)
    }

    /// The row that names the most of the wanted columns, or else the first with several cells.
    pub(super) fn header(&self, wanted: &[&str]) -> Option<Header> {
        let wanted = FxHashSet::from_iter(wanted.iter().map(|name| field_name(name)));
        let has_sections = ["\n[", "\r[", "\n\"["].iter().any(|start| self.text.contains(start));
        let mut best: Option<Header> = None;
        let mut section = None;
        let mut rows_left = SAMPLE;
        let mut records = self.records().peekable();
        while let Some(record) = records.next() {
            if let Some(name) = record.section() {
                section = Some(name.to_lowercase());
                rows_left = 1;
                continue;
            }
            if rows_left == 0 && has_sections {
                continue;
            } else if rows_left == 0 {
                break;
            }
            if record.is_note && !may_be_header(&record, records.peek()) {
                continue;
            }
            rows_left -= usize::from(!record.is_note);
            let named = FxHashSet::from_iter(record.cells().map(field_name)).intersection(&wanted).count();
            let is_data = section.as_ref().is_some_and(|name| name.ends_with("data"));
            let header = Header { record, is_in_section: section.is_some(), named, is_data };
            if best.as_ref().is_none_or(|best| is_better(&header, best)) {
                best = Some(header);
            }
        }
        best
    }

    /// The row of labels above a matrix of numbers, with how many records stand above it.
    ///
    /// A title is narrower than the matrix, or has a whole row of labels below it.
    pub fn header_of_matrix(&self) -> Option<(usize, Record)> {
        let mut widths = FxHashMap::<usize, usize>::default();
        for record in self.records().filter(|record| record.filled() > 1) {
            *widths.entry(record.width()).or_default() += 1;
        }
        let (usual, _) = widths.into_iter().max_by_key(|&(width, rows)| (rows, width))?;
        let margin = self.margin();
        let is_number = |cell: &str| cell.starts_with(|c: char| c.is_ascii_digit() || "+-.,".contains(c));
        let is_labels =
            |record: &Record| record.width() == usual && !record.cells().skip(margin + 1).any(is_number);
        let mut rows = self.records().enumerate().filter(|(_, record)| record.width() >= usual);
        let first = rows.next()?;
        Some(rows.take_while(|(_, record)| is_labels(record)).last().unwrap_or(first))
    }

    /// How many columns at the left are empty in every row of several cells.
    pub fn margin(&self) -> usize {
        let rows = self.records().filter(|record| record.filled() > 1);
        rows.map(|record| record.cells().take_while(|cell| cell.is_empty()).count()).min().unwrap_or(0)
    }
}

/// Whether a note has the shape of a header: it is not narrower than the row below.
fn may_be_header(note: &Record, below: Option<&Record>) -> bool {
    !note.cell(0).starts_with("##") && below.is_none_or(|below| below.is_note || note.len() >= below.width())
}

fn is_better(row: &Header, earlier: &Header) -> bool {
    if !earlier.record.is_note || row.record.is_note {
        return row.merit() > earlier.merit();
    }
    // A note is the header if it names more than the row below does. With nothing to go by, `#id` is one and `# id` is not.
    let looks_like_header = earlier.record.filled() > 1 && !earlier.record.cell(0).starts_with("# ");
    row.named > earlier.named || (row.named == earlier.named && (row.named > 0 || !looks_like_header))
}
