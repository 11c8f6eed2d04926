//! A labelled matrix in a CSV file, as a script or a spreadsheet saves it.

use tables::sheet::{Layout, Record};

use super::labels;
use crate::error::{Fault, Quoted};
use crate::foreign::repairs::Repairs;

pub(super) struct Grid<'a> {
    text: &'a str,
    layout: Layout<'a>,
    /// The empty columns to the left of the labels.
    margin: usize,
    /// The rows down to the header, itself included.
    head_rows: usize,
    header: Record,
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
    cells: Record,
}

impl<'a> Grid<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, Fault> {
        let layout = Layout::of(text, &[]);
        let (titles, header) = layout.header_of_matrix().ok_or_else(|| {
            Fault::at(text, "there is no matrix here: expected a row of labels, then labelled rows")
        })?;
        let margin = layout.margin();
        let head_rows = titles + 1;
        let mut has_points = false;
        let mut has_commas = false;
        let mut is_used = vec![false; header.width()];
        let mut row_labels = Vec::new();
        for (at, record) in layout.records().enumerate() {
            if at >= head_rows {
                row_labels.push(record.cell(margin).to_owned());
            }
            if record.filled() > 1 {
                is_used
                    .iter_mut()
                    .zip(record.cells())
                    .for_each(|(is_used, cell)| *is_used |= !cell.is_empty());
            }
            let values = record.cells().skip_while(|cell| cell.is_empty()).skip(1);
            has_points |= values.clone().any(|cell| has_decimal_mark(cell, '.'));
            has_commas |= values.clone().any(|cell| has_decimal_mark(cell, ','));
        }
        let places: Vec<_> = (margin + 1..header.width()).filter(|&place| is_used[place]).collect();
        let columns = places.iter().map(|&place| header.cell(place).to_owned()).collect();
        let uses_commas = if has_points == has_commas { layout.separator() == ';' } else { has_commas };
        let decimal_mark = if uses_commas { ',' } else { '.' };
        let grid =
            Self { text, layout, margin, head_rows, header, places, columns, row_labels, decimal_mark };
        if grid.header.cells().skip(margin).all(|cell| cell.parse::<f64>().is_ok()) {
            return Err(
                grid.fault("the first row and column must hold labels, but this row has only numbers")
            );
        }
        Ok(grid)
    }

    /// A fault in the row of labels.
    pub(super) fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::at_offset(self.header.offset, message)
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

        let mut visited = 0;
        let mut extra_row = None;
        for (at, cells) in self.layout.records().skip(self.head_rows).enumerate() {
            let row = Row { grid: self, cells };
            let filled = row.cells.cells().skip(self.margin + 1).filter(|cell| !cell.is_empty()).count();
            let is_extra = Some(at) == extra_at;
            if visited == count && filled == 0 {
                continue; // A note under the matrix.
            } else if visited == count && !is_extra {
                let but = extra
                    .map(|label| format!(", and only a row called `{label}` may follow"))
                    .unwrap_or_default();
                return Err(row.fault(format!("one row too many: there are {count} {what}s{but}")));
            } else if !(row.cells.width()..=row.cells.len()).contains(&self.header.width()) {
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
        Fault::at_offset(self.cells.offset, message)
    }

    /// The number in a column; `None` for an empty cell.
    pub(super) fn optional(&self, column: usize) -> Result<Option<f64>, Fault> {
        let cell = self.cells.cell(self.grid.places[column]);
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
