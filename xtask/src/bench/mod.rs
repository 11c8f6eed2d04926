//! Runs the suites in `benches/`.

mod page;
mod results;
mod summary;
mod table;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use bench_support::Line;
use bench_support::workspace::{cargo, run};
use clap::builder::PossibleValuesParser;

use self::results::Results;

const SUITES: [&str; 15] = [
    "planner",
    "quality",
    "reading",
    "python",
    "executor",
    "collectives",
    "pipelines",
    "workflows",
    "cores",
    "dask",
    "slurm",
    "affinity",
    "gpu",
    "wgpu",
    "packing",
];

/// Measure against the peers, and rewrite docs/benchmarks.md
#[derive(Debug, clap::Args)]
pub struct Args {
    /// One suite [default: all]
    #[arg(value_parser = PossibleValuesParser::new(SUITES))]
    suite: Option<String>,
    /// Only the cases whose names contain this; the page stays as it is, unless --save is given
    filter: Option<String>,
    /// Store the filtered cases in place of their earlier figures, and rewrite the page
    #[arg(long, requires = "filter", conflicts_with = "json")]
    save: bool,
    /// Rewrite the page from the stored figures, and measure nothing
    #[arg(long, conflicts_with_all = ["suite", "json", "criterion"])]
    page: bool,
    /// Print the rows as JSON; the page stays as it is
    #[arg(long)]
    json: bool,
    /// Time the planners with criterion, against its last run here, in place of any suite
    #[arg(long, conflicts_with_all = ["suite", "json"])]
    criterion: bool,
}

pub fn main(args: Args) -> Result<()> {
    if args.criterion {
        return run(cargo().args(["bench", "--package", "bench-planner", "--bench", "planners"]));
    }
    if args.page {
        return page::write();
    }
    let mut rows = Vec::new();
    for suite in SUITES.into_iter().filter(|&suite| args.suite.as_deref().is_none_or(|only| only == suite)) {
        let results =
            measure(suite, args.filter.as_deref()).with_context(|| format!("the {suite} suite failed"))?;
        if args.json {
            rows.extend(results.rows);
            continue;
        }
        println!("{}", table::table(results.rows.iter().map(|row| (row.case.as_str(), vec![row]))));
        match (&args.filter, args.save) {
            (None, _) => results.save(suite)?,
            (Some(_), true) => results.on_top_of(Results::load(suite)?.unwrap_or_default()).save(suite)?,
            (Some(_), false) => continue,
        }
        page::write()?;
    }
    if args.json {
        println!("{}", serde_json::to_string_pretty(&rows)?);
    }
    Ok(())
}

fn measure(suite: &str, filter: Option<&str>) -> Result<Results> {
    eprintln!("{suite}:");
    let mut command = cargo();
    command.args(["run", "--quiet", "--release", "--package", &format!("bench-{suite}"), "--"]).args(filter);
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut results = Results { hardware: results::hardware()?, ..Results::default() };
    for line in BufReader::new(child.stdout.take().context("no pipe")?).lines() {
        match serde_json::from_str(&line?)? {
            Line::Setup(text) => results.setup.push(text),
            Line::Missing(what) => {
                eprintln!("  not measured: {what}");
                results.missing.push(what);
            }
            Line::Row(row) => {
                eprintln!("  {} against {}: {:.3}", row.case, row.peer, row.ratio());
                results.rows.push(row);
            }
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(results)
}
