//! The benchmarks page: one section for each suite, made from its summary and its stored results.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bench_support::Row;
use bench_support::workspace::root;

use super::SUITES;
use super::results::Results;
use super::summary::Summary;
use super::table::{figure, misses_target, table};

const INTRODUCTION: &str = "\
# Benchmarks

Each suite measures hetsched beside a peer, on the same machine, in runs that take turns. A section gives the suite's
conclusion and its main figures, and links to its method and to a data file with every figure.
[Contributing](../CONTRIBUTING.md#benchmarks) says how to measure again.

## Reading the tables

Lower is better throughout.

| Column | Meaning |
|---|---|
| Ours, Theirs | The median. `2 (1–3)` adds the lowest and highest run, where they were recorded and differ. |
| Ratio | Ours over theirs. A line that stands for several cases gives the lowest and the highest, as in `0.5–1.5`. |
| Spread | The widest interquartile range, relative to its median. A single run or a count has none. |
| Target | The highest ratio that we aim for. A miss is marked. |
";

pub fn write() -> Result<()> {
    Ok(std::fs::write(file(), render()?)?)
}

fn file() -> PathBuf {
    root().join("docs/benchmarks.md")
}

fn render() -> Result<String> {
    let mut page = INTRODUCTION.to_owned();
    for suite in SUITES {
        let Some(results) = Results::load(suite)? else { continue };
        let summary = format!("benches/{suite}/summary.md");
        let text = std::fs::read_to_string(root().join(&summary)).context(summary.clone())?;
        let section = Summary::parse(&text).and_then(|summary| section(suite, &summary, &results));
        page += &format!("\n## {suite}\n\n{}\n", section.context(summary)?);
    }
    Ok(page)
}

fn section(suite: &str, summary: &Summary, results: &Results) -> Result<String> {
    let mut lines = Vec::new();
    for pick in &summary.picks {
        let rows = pick.rows(&results.rows)?;
        if rows.is_empty() {
            ensure!(!results.missing.is_empty(), "`{}` matches no stored row", pick.label);
        } else {
            lines.push((pick.label.as_str(), rows));
        }
    }
    let mut parts = vec![summary.conclusion.clone()];
    let mut notes = Vec::new();
    if !results.rows.is_empty() {
        parts.push(table(lines));
        parts.extend(targets(&results.rows));
        let count = results.rows.len();
        notes.push(format!("Measured on {}.", results.hardware));
        notes.extend(results.setup.iter().cloned());
        notes.push(format!("[All {count} rows](benchmarks/{suite}.json)."));
    }
    notes.push(format!("[Method](../benches/{suite}/README.md)."));
    parts.push(notes.join(" "));
    parts.extend(results.missing.iter().map(|what| format!("**Not measured:** {what}")));
    Ok(parts.join("\n\n"))
}

/// Names every miss, so that no choice of rows can hide one.
fn targets(rows: &[Row]) -> Option<String> {
    let count = rows.iter().filter(|row| row.target.is_some()).count();
    let describe = |row: &Row| format!("`{}` against {} ({})", row.case, row.peer, figure(row.ratio()));
    let misses: Vec<_> = rows.iter().filter(|row| misses_target(row)).map(describe).collect();
    (count > 0).then(|| match misses.len() {
        0 => "Every target is met.".to_owned(),
        missed => format!("Targets met: {} of {count}. **Missed:** {}.", count - missed, misses.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_shows_the_stored_figures() {
        let page = std::fs::read_to_string(file()).unwrap();
        assert!(page.lines().eq(render().unwrap().lines()), "run `cargo xtask bench --page`");
    }

    #[test]
    fn a_miss_is_named_even_if_its_row_is_not_picked() {
        let summary =
            Summary::parse("Fast.\n\n| What | Cases | Peer |\n|---|---|---|\n| Wins | `win/*` | `*` |");
        let rows = [("win/a", 1.0), ("loss", 4.0)].map(|(case, ours)| Row::new(case, "make", ours, 2.0, "s"));
        let results = Results { rows: rows.map(|row| row.target(1.0)).into(), ..Results::default() };
        let text = section("suite", &summary.unwrap(), &results).unwrap();
        assert!(text.contains("Targets met: 1 of 2. **Missed:** `loss` against make (2)."), "{text}");
    }
}
