//! A sheet of items, as a spreadsheet saves it.

use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord};
use taskgraph::limits;

use super::items::{Sheet, Table, are_alike};
use ledger::files::PathId;

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// The header is looked for among this many rows that are not empty.
const TITLE_ROWS: usize = 20;

/// The rows that hold anything, each with its line.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    // Reading from text in memory, with rows of any length, cannot fail.
    reader.into_records().flatten().filter(|row| filled(row) > 0).map(move |row| {
        // The reader puts a row's start before the empty lines above it.
        let from = row.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[from..].trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].matches(if text.contains('\n') { '\n' } else { '\r' }).count() as u64;
        counted = start;
        (line, row)
    })
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The separator, and how many rows stand above the header. That is the row which names the most
/// of the fields that the pipeline uses, or else the first with several cells.
fn layout(text: &str, used: &[&str]) -> (u8, usize) {
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        rows(text, separator).take(TITLE_ROWS).enumerate().map(move |(above, (_, row))| {
            let named =
                used.iter().filter(|field| row.iter().any(|cell| are_alike(cell.trim(), field))).count();
            ((named, filled(&row) > 1, Reverse(above), filled(&row), Reverse(separator)), (separator, above))
        })
    });
    candidates.max().map_or((b',', 0), |(_, layout)| layout)
}

/// `used` has the fields that the pipeline asks for, of this sheet or any other.
pub fn read(bytes: &[u8], path: PathId, name: &str, used: &[&str]) -> Result<Table, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        return Err(format!("row {line} of {name} is not UTF-8 text; save the sheet as UTF-8"));
    }
    let (separator, above) = layout(&text, used);
    let mut rows = rows(&text, separator).skip(above);
    let (line, header) = rows.next().ok_or_else(|| format!("{name} is empty"))?;
    let columns: Vec<_> = (0..header.len()).filter(|&column| !header[column].trim().is_empty()).collect();
    let mut table = Table::default();
    for field in columns.iter().map(|&column| header[column].trim()) {
        if table.column(field).is_some() && used.iter().any(|used| are_alike(used, field)) {
            return Err(format!("row {line} of {name} has two columns called `{field}`"));
        }
        table.fields.push(field.into());
    }
    let mut lines = Vec::new();
    for (line, row) in rows {
        let is_note = columns.len() > 1 && filled(&row) == 1 && row[0].starts_with('#');
        if is_note || row.iter().eq(&header) {
            continue;
        }
        if row.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
            let (cells, columns) = (row.len(), header.len());
            return Err(format!("row {line} of {name} has {cells} cells, and the header has {columns}"));
        }
        // People leave out an empty last cell, but a line with no separator at all may be a footnote.
        if row.len() == 1 && columns.len() > 2 {
            let columns = header.len();
            return Err(format!(
                "row {line} of {name} has one cell, and the header has {columns}; begin a note with #"
            ));
        }
        if row.iter().next_back().is_some_and(|last| last.contains(['\n', '\r']) && text.ends_with(last)) {
            return Err(format!("row {line} of {name} opens a quotation that is never closed"));
        }
        if lines.len() == limits::TASKS {
            return Err(format!("{name} has more rows than the limit of 20 million tasks"));
        }
        let cell = |&column: &usize| row.get(column).unwrap_or_default().trim().replace("\r\n", "\n").into();
        table.cells.extend(columns.iter().map(cell));
        lines.push(line);
    }
    Ok(Table { sheet: Some(Sheet { path, name: name.into(), lines }), ..table.labelled() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sheet(text: &str) -> Result<Table, String> {
        read(
            text.as_bytes(),
            ledger::files::Files::new("/".into()).path("s.csv"),
            "s.csv",
            &["sample", "read_1"],
        )
    }

    #[test]
    fn a_sheet_reads_the_same_however_it_was_saved() {
        let texts = [
            "sample,read_1\n007,a b.fq\nx,\"c,d;e.fq\"\n",
            "\u{feff}Sample;Read 1\r\n007;a b.fq\r\n;\r\nx;\"c,d;e.fq\"",
            "Samples, March\n\nSAMPLE\tread-1\t\n007 \t a b.fq\t\n\n# later\nx\tc,d;e.fq\n",
            "sep=;\nsample;read_1\n007;a b.fq\nsample;read_1\nx;\"c,d;e.fq\"\n",
        ];
        for text in texts {
            let table = sheet(text).unwrap();
            let cells = table
                .items()
                .flat_map(|item| ["sample", "read_1"].map(|field| &**item.field(field).unwrap()));
            assert_eq!(Vec::from_iter(cells), ["007", "a b.fq", "x", "c,d;e.fq"], "{text}");
        }
    }

    #[test]
    fn faults_name_their_row() {
        let cases = [
            ("sample,read_1\r\n\r\na,b,c\r\n", "row 3 of s.csv has 3 cells"),
            ("sample,Sample\na,b\n", "row 1 of s.csv has two columns called `Sample`"),
            ("sample,read_1\na,\"b\nc,d\n", "row 2 of s.csv opens a quotation"),
            ("sample,read_1,lane\na,b\nExported in March\n", "row 3 of s.csv has one cell"),
            ("\n", "s.csv is empty"),
        ];
        for (text, message) in cases {
            let error = sheet(text).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
