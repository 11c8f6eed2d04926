//! `cores = "auto"` against fixed numbers of cores: with real programs, and on simulated machines.

mod real;
mod simulated;

use std::path::PathBuf;

use anyhow::Result;
use bench_support::workspace::release_binary;
use clap::Parser;

/// From the second run on, over the best fixed choice.
const TARGET_TO_BEST: f64 = 1.03;
/// In the first run, over one core each.
const TARGET_TO_ONE_EACH: f64 = 1.05;

#[derive(Parser)]
struct Args {
    /// Only the cases whose names contain this, such as `real` or `simulated`
    #[arg(default_value = "")]
    filter: String,
    /// The command to measure [default: build it]
    #[arg(long)]
    hetsched: Option<PathBuf>,
    /// Multiply the work of the real programs by this
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// How often each figure of the real programs is measured
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if real::CASES.iter().any(|case| case.contains(&args.filter)) {
        let hetsched = args.hetsched.map_or_else(release_binary, |path| Ok(path.canonicalize()?))?;
        real::measure(&hetsched, args.scale, args.rounds as usize)?;
    }
    simulated::measure(&args.filter)
}

/// Every way to take one value from each list.
fn combinations(lists: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let mut all = vec![Vec::new()];
    for list in lists {
        all = all
            .iter()
            .flat_map(|start| list.iter().map(move |&value| [&start[..], &[value]].concat()))
            .collect();
    }
    all
}
