//! A join and a gather of large sheets, beside SQLite's shell.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use bench_support::{Row, Sample, missing, peers, seconds, workspace};
use tables::{Gather, Side, check_contradictions, check_partners, sheet};

const SIZES: [usize; 2] = [100_000, 1_000_000];
const LANES_OF_A_SAMPLE: usize = 4;
const CONDITIONS: usize = 1000;
const ROUNDS: usize = 3;

const IMPORT: [&str; 3] = [
    "CREATE TABLE samples (sample TEXT UNIQUE, condition TEXT)",
    ".import --csv --skip 1 samples.csv samples",
    ".import --csv lanes.csv lanes",
];
const JOIN: &str = "SELECT condition, sample, lane FROM lanes NATURAL JOIN samples ORDER BY lanes.rowid";
/// The conditions first appear in the order of their names.
const GATHER: &str =
    "SELECT condition, sample, lane FROM lanes NATURAL JOIN samples ORDER BY condition, lanes.rowid";

pub fn compare() -> Result<()> {
    let Some(sqlite) = peers::which("sqlite3") else {
        missing("The joins", "`sqlite3` is not on PATH");
        return Ok(());
    };
    let folder = workspace::target().join("bench-joins");
    for rows in SIZES {
        write_sheets(&folder, rows)?;
        for (name, query, gathers) in [("join", JOIN, false), ("gather", GATHER, true)] {
            let mut times = [Vec::new(), Vec::new()];
            for _ in 0..ROUNDS {
                let mut ours = String::new();
                let mut theirs = String::new();
                times[0].push(seconds(|| answer(&folder, gathers).map(|text| ours = text))?);
                let mut command = Command::new(&sqlite);
                command.args(["-batch", "-list", ":memory:"]).args(IMPORT).arg(query).current_dir(&folder);
                times[1].push(seconds(|| workspace::output(&mut command).map(|text| theirs = text))?);
                ensure!(ours.trim_end() == theirs.trim_end(), "the rows of the {name} differ from SQLite's");
            }
            let [ours, theirs] = times.map(Sample::of);
            Row::new(format!("{name}/{rows}"), "sqlite", ours, theirs, "s").print();
        }
    }
    Ok(())
}

/// A sample's lanes lie far apart, and not in the order of the samples.
fn write_sheets(folder: &Path, rows: usize) -> Result<()> {
    let count = rows / LANES_OF_A_SAMPLE;
    let mut samples = String::from("sample,condition\n");
    for sample in 0..count {
        writeln!(samples, "s{sample},c{:04}", sample % CONDITIONS)?;
    }
    let mut lanes = String::from("sample,lane\n");
    for row in 0..rows {
        writeln!(lanes, "s{},{}", row * 7919 % count, row / count)?;
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join("samples.csv"), samples)?;
    Ok(fs::write(folder.join("lanes.csv"), lanes)?)
}

/// Does what a pipeline's `join`, or its gather by condition, does, with the same checks.
fn answer(folder: &Path, gathers: bool) -> Result<String> {
    let read =
        |name| -> Result<_> { Ok(sheet::read(&fs::read(folder.join(name))?, name, &["sample"])?.table) };
    let samples = read("samples.csv")?;
    let lanes = read("lanes.csv")?;
    let whole = |table| Side { rows: table, unfiltered: table };
    let mut text = String::new();
    if !gathers {
        check_contradictions(whole(&lanes), &samples, &[])?;
        for row in lanes.join(&samples, &[])?.rows() {
            writeln!(text, "{}|{}|{}", row.cell(2), row.cell(0), row.cell(1))?;
        }
        return Ok(text);
    }
    check_contradictions(whole(&samples), &lanes, &["sample", "lane"])?;
    check_partners(&samples, &[whole(&lanes)])?;
    let gather = Gather::new(Some(&samples), std::slice::from_ref(&lanes), &["sample", "lane"])?;
    let groups = samples.group_by(&[samples.usable_column("condition")?]);
    for condition in groups.summary().rows() {
        for found in gather.of(groups.members(condition.index())) {
            text += condition.cell(0);
            text.extend(found.cells().flat_map(|cell| ["|", cell]).chain(["\n"]));
        }
    }
    Ok(text)
}
