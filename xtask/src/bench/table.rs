//! Rows as a Markdown table.

use bench_support::Row;

const HEAD: &str = "\
| What | Peer | Ours | Theirs | Unit | Ratio | Spread | Target | Note |
|---|---|--:|--:|---|--:|--:|---|---|";

/// Runs that are closer than this, highest over lowest, do not differ enough to show.
const CLOSE_RUNS: f64 = 1.02;

/// Each line has a label, and stands for one row or more of the same unit.
pub fn table<'a>(lines: impl IntoIterator<Item = (&'a str, Vec<&'a Row>)>) -> String {
    lines.into_iter().fold(HEAD.to_owned(), |table, (label, rows)| table + "\n" + &line(label, &rows))
}

pub fn misses_target(row: &Row) -> bool {
    row.target.is_some_and(|target| row.ratio() > target)
}

fn line(label: &str, rows: &[&Row]) -> String {
    let across = |value: fn(&Row) -> Option<f64>| span(rows.iter().filter_map(|row| value(row)));
    let (ours, theirs, note) = match rows {
        [row] => (median(row.ours, row.ours_range), median(row.theirs, row.theirs_range), row.note.clone()),
        _ => (across(|row| Some(row.ours)), across(|row| Some(row.theirs)), format!("{} cases", rows.len())),
    };
    let mut peers: Vec<_> = rows.iter().map(|row| row.peer.as_str()).collect();
    peers.sort_unstable();
    peers.dedup();
    let spread = match rows.iter().filter_map(|row| row.spread).reduce(f64::max) {
        None => String::new(),
        Some(spread) if spread < 0.01 => "under 1%".to_owned(),
        Some(spread) => format!("{:.0}%", spread * 100.0),
    };
    let missed = match rows.iter().filter(|row| misses_target(row)).count() {
        0 => String::new(),
        all if all == rows.len() => " **missed**".to_owned(),
        some => format!(" **missed in {some}**"),
    };
    let (ratio, target) = (across(|row| Some(row.ratio())), across(|row| row.target) + &missed);
    let cells = [label, &peers.join(", "), &ours, &theirs, &rows[0].unit, &ratio, &spread, &target, &note];
    format!("| {} |", cells.join(" | "))
}

fn median(value: f64, range: Option<[f64; 2]>) -> String {
    match range {
        Some([low, high]) if high > low * CLOSE_RUNS => format!("{} ({})", figure(value), span([low, high])),
        _ => figure(value),
    }
}

/// The lowest and the highest value, or one figure if they read the same.
fn span(values: impl IntoIterator<Item = f64>) -> String {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let mut ends: Vec<_> = values.first().into_iter().chain(values.last()).map(|&end| figure(end)).collect();
    ends.dedup();
    ends.join("–")
}

/// Three significant figures, or four just above a power of ten, where ratios differ by little.
pub fn figure(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - (value / 1.1).log10().floor()).clamp(0.0, 9.0) } else { 0.0 };
    let text = format!("{value:.*}", decimals as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

#[cfg(test)]
mod tests {
    use bench_support::Sample;

    use super::*;

    #[test]
    fn a_single_run_has_no_spread_and_no_range() {
        let row = Row::new("case", "make", Sample::of(vec![1.0]), 2.0, "s");
        assert_eq!(line("Job", &[&row]), "| Job | make | 1 | 2 | s | 0.5 |  |  |  |");
    }

    #[test]
    fn runs_that_differ_show_their_range() {
        let row = Row::new("case", "make", Sample::of(vec![3.0, 1.0, 2.0]), Sample::of(vec![4.0, 4.0]), "s");
        assert_eq!(line("Job", &[&row]), "| Job | make | 2 (1–3) | 4 | s | 0.5 | 50% |  |  |");
    }

    #[test]
    fn a_line_for_several_cases_shows_the_worst_and_counts_the_misses() {
        let rows = [1.0, 3.0].map(|ours| Row::new("case", "make", ours, 2.0, "s").target(1.0));
        let expected = "| Job | make | 1–3 | 2 | s | 0.5–1.5 |  | 1 **missed in 1** | 2 cases |";
        assert_eq!(line("Job", &rows.each_ref()), expected);
    }
}
