//! A suite's `summary.md`: its conclusion, then a table that picks the rows for the page.

use anyhow::{Context, Result, bail, ensure};
use bench_support::Row;
use regex_lite::Regex;

const TABLE_HEAD: &str = "| What | Cases | Peer |";

pub struct Summary {
    pub conclusion: String,
    pub picks: Vec<Pick>,
}

/// One line of the page: the rows whose case and peer match, under a label.
pub struct Pick {
    pub label: String,
    case: Regex,
    peer: Regex,
}

impl Summary {
    pub fn parse(text: &str) -> Result<Self> {
        let (conclusion, table) =
            text.split_once(TABLE_HEAD).with_context(|| format!("no `{TABLE_HEAD}`"))?;
        let picks = table.trim().lines().skip(1).map(Pick::parse).collect::<Result<_>>()?;
        Ok(Self { conclusion: conclusion.trim().to_owned(), picks })
    }
}

impl Pick {
    fn parse(line: &str) -> Result<Self> {
        let cells: Vec<_> = line.trim().trim_matches('|').split('|').map(str::trim).collect();
        let [label, case, peer] = cells[..] else { bail!("`{line}` needs three cells") };
        Ok(Self { label: label.to_owned(), case: pattern(case)?, peer: pattern(peer)? })
    }

    pub fn rows<'a>(&self, all: &'a [Row]) -> Result<Vec<&'a Row>> {
        let rows: Vec<_> =
            all.iter().filter(|row| self.case.is_match(&row.case) && self.peer.is_match(&row.peer)).collect();
        ensure!(rows.iter().all(|row| row.unit == rows[0].unit), "`{}` mixes units", self.label);
        Ok(rows)
    }
}

/// A whole name, in which `*` stands for any text.
fn pattern(cell: &str) -> Result<Regex> {
    let literals: Vec<_> = cell.trim_matches('`').split('*').map(regex_lite::escape).collect();
    Ok(Regex::new(&format!("^{}$", literals.join(".*")))?)
}
