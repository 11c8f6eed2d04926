//! `hetsched results`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use console::style;
use results::Table;
use serde::Serialize;

use crate::exit::Outcome;
use crate::terminal::{self, padded, widest};
use crate::{cache, pipeline};

const WIDEST_CELL: usize = 60;

/// Compare the results of tasks that have `metrics`, earlier ones too
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hetsched results --sort loss
  hetsched results pipeline.toml 'train-*' --sort -accuracy --csv > results.csv")]
pub struct Args {
    /// A pipeline
    #[arg(default_value = pipeline::DEFAULT_FILE)]
    file: PathBuf,
    /// Only these tasks: names, types, patterns with *, or outputs
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Sort by this column, or with - in front from the highest; may be repeated
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Vec<String>,
    /// Also show the columns in which the rows do not differ
    #[arg(long)]
    all: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    cache: cache::Args,
}

#[derive(Serialize)]
struct Output<'a> {
    version: u32,
    #[serde(flatten)]
    table: &'a Table,
}

pub fn main(args: Args, json: bool) -> Outcome {
    ensure!(!(json && args.csv), "give --json or --csv, and not both");
    let rows = results::read(&args.file, &args.targets, &args.cache.settings()?);
    // Rows outlast a pipeline file that has been renamed or deleted.
    if !rows.as_ref().is_ok_and(|rows| !rows.is_empty()) {
        pipeline::check_exists(&args.file)?;
    }
    let table = Table::new(rows.with_context(|| args.file.display().to_string())?, &args.sort, args.all)?;
    if json {
        terminal::print_json(&Output { version: 1, table: &table })?;
    } else if args.csv {
        table.write_csv(io::stdout().lock())?;
    } else if table.rows.is_empty() {
        eprintln!("no results yet; a run adds a row for each task that has `metrics`");
    } else {
        print(&table)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(table: &Table) -> io::Result<()> {
    let head = Vec::from_iter(table.columns.iter().map(|column| column.name.clone()));
    let cells = |row| Vec::from_iter(table.columns.iter().map(|column| column.brief(row)));
    let rows = Vec::from_iter(table.rows.iter().map(cells));
    let width = |at: usize| widest(rows.iter().chain([&head]).map(|row| row[at].as_str()), WIDEST_CELL);
    let widths = Vec::from_iter((0..head.len()).map(width));
    let line = |row: &[String]| {
        let cells = Vec::from_iter(row.iter().zip(&widths).map(|(cell, &width)| padded(cell, width)));
        cells.join("  ").trim_end().to_owned()
    };
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "{}", style(line(&head)).dim())?;
    for row in &rows {
        writeln!(out, "{}", line(row))?;
    }
    out.flush()
}
