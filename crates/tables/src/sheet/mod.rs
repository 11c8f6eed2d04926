//! Sheets as spreadsheets and instruments save them.

mod layout;
mod records;

use std::borrow::Cow;

pub use self::layout::Layout;
pub use self::records::{Record, Records};
use crate::MAX_ROWS;
use crate::error::{Error, Quoted};
use crate::names::are_alike;
use crate::table::{Builder, Origin, Table};

/// A sheet, as read.
#[derive(Clone, Debug)]
pub struct Sheet {
    /// Its rows.
    pub table: Table,
    /// The lines below the header that were skipped since they begin with `#`.
    pub notes: Vec<usize>,
}

/// Reads a sheet in UTF-8, or in UTF-16 with a byte order mark. Other bytes are an error only in a column that is used.
///
/// `name` is for messages. `wanted` has the columns that the caller may ask for, of this sheet or any other,
/// which tell the header from a title and one `[Section]` from another.
///
/// # Errors
/// If it has no header, a row does not fit that, or two columns have a name that is wanted.
pub fn read(bytes: &[u8], name: &str, wanted: &[&str]) -> Result<Sheet, Error> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Error::Invalid(format!("{name} is a workbook; save its sheet as CSV")));
    }
    let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(Error::Invalid(format!("{name} is not text; save it as CSV in UTF-8")));
    }
    let layout = Layout::of(&text, wanted);
    let header = layout.header(wanted).ok_or_else(|| Error::Invalid(format!("{name} is empty")))?;
    let fault = |row: &Record, cause: String| Error::Invalid(format!("row {} of {name} {cause}", row.line));
    let columns = columns(&header.record, wanted).map_err(|cause| fault(&header.record, cause))?;
    let second_header =
        |row: &Record, first: usize| fault(row, format!("is a second header, unlike that in row {first}"));
    if !header.is_in_section {
        let above = Vec::from_iter(
            layout.records().take_while(|row| row.offset < header.record.offset).filter(|row| !row.is_note),
        );
        if let Some(first) = above.iter().rev().skip(1).find(|row| has_only_names(row, &header.record)) {
            return Err(second_header(&header.record, first.line));
        }
    }
    let mut builder = Builder::new(columns.iter().map(|&at| header.record.cell(at)));
    let mut lines = Vec::new();
    let mut notes = Vec::new();
    for row in layout.records().skip_while(|row| row.offset <= header.record.offset) {
        if header.is_in_section && row.section().is_some() {
            break;
        }
        // A spreadsheet puts quotes around a note that has a comma.
        if row.is_note || (columns.len() > 1 && row.cell(0).starts_with('#') && row.filled() == 1) {
            notes.push(row.line);
        } else if has_only_names(&row, &header.record) || row.cells().eq(header.record.cells()) {
            if !(0..row.width()).all(|at| row.cell(at).eq_ignore_ascii_case(header.record.cell(at))) {
                return Err(second_header(&row, header.record.line));
            }
        } else {
            check_row(&row, &header.record, columns.len()).map_err(|cause| fault(&row, cause))?;
            if lines.len() == MAX_ROWS {
                return Err(Error::Invalid(format!("{name} has more rows than the limit of 20 million")));
            }
            builder.push(columns.iter().map(|&at| with_plain_line_breaks(row.cell(at))));
            lines.push(row.line);
        }
    }
    let origin = Origin { sheet: Some(name.into()), lines, has_bad_bytes, ..Origin::default() };
    Ok(Sheet { table: builder.finish_from(origin), notes })
}

/// The positions of the header's cells that have a name.
fn columns(header: &Record, wanted: &[&str]) -> Result<Vec<usize>, String> {
    for field in wanted {
        let names = Vec::from_iter(header.cells().filter(|name| are_alike(name, field)));
        if let [a, b, ..] = names[..]
            && a.to_lowercase() == b.to_lowercase()
        {
            return Err(format!("has two columns called {}", Quoted(b)));
        }
    }
    Ok((0..header.len()).filter(|&at| !header.cell(at).is_empty()).collect())
}

/// Whether a row has several of the header's names and nothing else, as where two sheets were pasted together.
fn has_only_names(row: &Record, header: &Record) -> bool {
    let mut cells = row.cells().filter(|cell| !cell.is_empty());
    let is_name = |cell: &str| header.cells().any(|name| name.eq_ignore_ascii_case(cell));
    cells.clone().all(is_name) && cells.next().is_some_and(|first| cells.any(|other| other != first))
}

fn check_row(row: &Record, header: &Record, columns: usize) -> Result<(), String> {
    if row.is_unclosed {
        return Err("opens a quotation that is never closed".into());
    }
    if row.width() > header.len() {
        return Err(format!("has {} cells, and the header has {}", row.len(), header.len()));
    }
    // People leave out an empty last cell, but a line with no separator at all may be a footnote.
    if row.len() == 1 && columns > 2 {
        return Err(format!("has one cell, and the header has {}; begin a note with #", header.len()));
    }
    Ok(())
}

fn with_plain_line_breaks(cell: &str) -> Cow<'_, str> {
    if cell.contains('\r') { cell.replace("\r\n", "\n").into() } else { cell.into() }
}
