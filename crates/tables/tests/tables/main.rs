//! Tables and sheets, through the public API. The workflow crate tests gathering against SQLite.

mod joins;
mod sheets;

use tables::{Table, sheet};

fn table(name: &str, text: &str) -> Table {
    sheet::read(text.as_bytes(), name, &[]).unwrap().table
}

/// These columns of each row, with `/` between cells.
fn listed(table: &Table, columns: &[&str]) -> String {
    let columns = Vec::from_iter(columns.iter().map(|name| table.usable_column(name).unwrap()));
    let rows = table.rows().map(|row| Vec::from_iter(columns.iter().map(|&at| row.cell(at))).join("/"));
    Vec::from_iter(rows).join(" ")
}
