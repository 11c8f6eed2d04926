//! A labelled matrix in a CSV file, as a script or a spreadsheet saves it.

use csv::{ReaderBuilder, StringRecord, Trim};
use rustc_hash::FxHashMap;

use super::labels;
use crate::error::{Fault, Quoted};
use crate::foreign::repairs::Repairs;

/// In the order that settles a tie: a file with semicolons may have a decimal comma on every line.
const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];

pub(super) struct Grid<'a> {
    text: &'a str,
    separator: char,
    /// The empty columns to the left of the labels.
    margin: usize,
    /// The rows down to the header, itself included.
    head_rows: usize,
    header: StringRecord,
    /// Where each column's cells are in a row.
    places: Vec<usize>,
    /// The labels of the columns.
    pub columns: Vec<String>,
    /// The labels of the rows below the header, notes included.
    row_labels: Vec<String>,
    /// The mark in `1.234` or `1,234` that is known to be a decimal mark.
    decimal_mark: char,
}

pub(super) struct Row<'g> {
    grid: &'g Grid<'g>,
    cells: StringRecord,
}

impl<'a> Grid<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, Fault> {
        let lines_with =
            |separator: &char| text.lines().take(50).filter(|line| line.contains(*separator)).count();
        let separator = SEPARATORS.into_iter().rev().max_by_key(lines_with).unwrap_or(',');

        let (mut widths, mut margin) = (FxHashMap::<usize, usize>::default(), usize::MAX);
        let (mut points, mut commas, mut used) = (false, false, Vec::new());
        let mut first_cells = Vec::new();
        for cells in records(text, separator) {
            let cells = cells?;
            let first = cells.iter().take_while(|cell| cell.is_empty()).count();
            first_cells.push((first, cells[first].to_owned()));
            if width(&cells) > first + 1 {
                *widths.entry(width(&cells)).or_default() += 1;
                margin = margin.min(first);
                used.resize(used.len().max(width(&cells)), false);
                used.iter_mut().zip(&cells).for_each(|(used, cell)| *used |= !cell.is_empty());
            }
            points |= cells.iter().skip(first + 1).any(|cell| has_decimal_mark(cell, '.'));
            commas |= cells.iter().skip(first + 1).any(|cell| has_decimal_mark(cell, ','));
        }
        let no_matrix =
            || Fault::at(text, "there is no matrix here: expected a row of labels, then labelled rows");
        let (usual, _) =
            widths.into_iter().max_by_key(|&(width, rows)| (rows, width)).ok_or_else(no_matrix)?;

        // A title is narrower than the matrix, or has a whole row of labels below it.
        let is_labels = |cells: &StringRecord| {
            let mut labels = cells.iter().skip(margin + 1).filter(|cell| !cell.is_empty());
            width(cells) == usual
                && labels.all(|cell| !cell.starts_with(|c: char| c.is_ascii_digit() || "+-.,".contains(c)))
        };
        let mut rows =
            records(text, separator).flatten().enumerate().filter(|(_, cells)| width(cells) >= usual);
        let first = rows.next().ok_or_else(no_matrix)?;
        let (titles, header) = rows.take_while(|(_, cells)| is_labels(cells)).last().unwrap_or(first);
        let places: Vec<_> =
            (margin + 1..width(&header)).filter(|&place| used.get(place) == Some(&true)).collect();
        let columns = places.iter().map(|&place| header[place].to_owned()).collect();
        let decimal_mark = if points == commas && separator == ';' || commas && !points { ',' } else { '.' };
        let head_rows = titles + 1;
        let label = |(place, cell)| if place == margin { cell } else { String::new() };
        let row_labels = first_cells.into_iter().skip(head_rows).map(label).collect();
        let grid =
            Self { text, separator, margin, head_rows, header, places, columns, row_labels, decimal_mark };
        if grid.header.iter().skip(margin).all(|cell| cell.parse::<f64>().is_ok()) {
            return Err(
                grid.fault("the first row and column must hold labels, but this row has only numbers")
            );
        }
        Ok(grid)
    }

    /// A fault in the row of labels.
    pub(super) fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::at_offset(offset(self.text, &self.header), message)
    }

    /// Visits a row for each of `names`, with the position of its name, and returns the row called `extra`.
    pub(super) fn rows(
        &self,
        (names, what): (&[String], &str),
        extra: Option<&str>,
        repairs: &mut Repairs,
        mut visit: impl FnMut(usize, &Row<'_>) -> Result<(), Fault>,
    ) -> Result<Option<Row<'_>>, Fault> {
        let count = names.len();
        let is_called_extra = |label: &String| extra.is_some_and(|extra| label.eq_ignore_ascii_case(extra));
        let extra_at =
            self.row_labels.iter().rposition(is_called_extra).filter(|_| self.row_labels.len() > count);
        let ordinary = self.row_labels.iter().enumerate().filter(|&(at, _)| Some(at) != extra_at);
        let labels: Vec<_> = ordinary.map(|(_, label)| label.as_str()).take(count).collect();
        let positions = labels::positions(&labels, names, what, repairs);

        let (mut visited, mut extra_row) = (0, None);
        for (at, cells) in records(self.text, self.separator).skip(self.head_rows).enumerate() {
            let row = Row { grid: self, cells: cells? };
            let filled = row.cells.iter().skip(self.margin + 1).filter(|cell| !cell.is_empty()).count();
            let is_extra = Some(at) == extra_at;
            if visited == count && filled == 0 {
                continue; // A note under the matrix.
            } else if visited == count && !is_extra {
                let but = extra
                    .map(|label| format!(", and only a row called `{label}` may follow"))
                    .unwrap_or_default();
                return Err(row.fault(format!("one row too many: there are {count} {what}s{but}")));
            } else if !(width(&row.cells)..=row.cells.len()).contains(&width(&self.header)) {
                let columns = self.columns.len();
                return Err(
                    row.fault(format!("this row has {filled} values, but there are {columns} columns"))
                );
            } else if is_extra {
                extra_row = Some(row);
            } else {
                visit(positions[visited], &row)?;
                visited += 1;
            }
        }
        if visited < count {
            let message = format!("the file ends after {visited} rows, but there are {count} {what}s");
            return Err(Fault::at_offset(self.text.trim_end().len(), message));
        }
        Ok(extra_row)
    }
}

impl Row<'_> {
    pub(super) fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::at_offset(offset(self.grid.text, &self.cells), message)
    }

    /// The number in a column; `None` for an empty cell.
    pub(super) fn optional(&self, column: usize) -> Result<Option<f64>, Fault> {
        let cell = &self.cells[self.grid.places[column]];
        let heading = Quoted(&self.grid.columns[column]);
        let what = format_args!("the value under {heading}");
        let other_mark = if self.grid.decimal_mark == '.' { ',' } else { '.' };
        let number = match cell {
            "" => return Ok(None),
            "0" => Ok(0.0),
            _ if is_grouped(cell, other_mark) => {
                let cure = "write it without a thousands separator, or with a fourth decimal";
                Err(Fault::new(format!(
                    "{what} is {}, which could be thousands or decimals; {cure}",
                    Quoted(cell)
                )))
            }
            _ if cell.contains(',') && is_decimal(cell) => {
                crate::foreign::amount(&cell.replace(',', "."), what)
            }
            _ => crate::foreign::amount(cell, what),
        };
        number.map(Some).map_err(|fault| self.fault(String::from(fault)))
    }

    pub(super) fn number(&self, column: usize) -> Result<f64, Fault> {
        let empty = || self.fault(format!("there is no value under {}", Quoted(&self.grid.columns[column])));
        self.optional(column)?.ok_or_else(empty)
    }
}

/// The rows that are not empty.
fn records(text: &str, separator: char) -> impl Iterator<Item = Result<StringRecord, Fault>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator as u8).has_headers(false).flexible(true).trim(Trim::All);
    let records = builder.from_reader(text.as_bytes()).into_records().map(|cells| cells.map_err(Fault::new));
    records.filter(|cells| !cells.as_ref().is_ok_and(|cells| cells.as_slice().is_empty()))
}

/// The number of cells up to the last that is not empty.
fn width(cells: &StringRecord) -> usize {
    cells.len() - cells.iter().rev().take_while(|cell| cell.is_empty()).count()
}

/// Where a row starts. The reader's own position is before any line ends that it skipped.
fn offset(text: &str, cells: &StringRecord) -> usize {
    let before = cells.position().map_or(0, |position| position.byte() as usize);
    text.len() - text.get(before..).unwrap_or("").trim_start_matches(['\r', '\n']).len()
}

fn is_decimal(cell: &str) -> bool {
    cell.replace(',', ".").parse::<f64>().is_ok()
}

fn has_decimal_mark(cell: &str, mark: char) -> bool {
    cell.contains(mark) && !is_grouped(cell, mark) && is_decimal(cell)
}

/// Whether `mark` could be separating thousands, as in `12,345`.
fn is_grouped(cell: &str, mark: char) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    cell.split_once(mark).is_some_and(|(high, low)| {
        (1..=3).contains(&high.len())
            && !high.starts_with('0')
            && low.len() == 3
            && digits(high)
            && digits(low)
    })
}
