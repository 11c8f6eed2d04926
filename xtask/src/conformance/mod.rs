//! The product against outside data with known answers.

mod graphs;
mod optimal;
mod published;
mod topologies;
mod trees;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Check the planners, readers and topology against a folder of cases
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder with optimal.jsonl, job-shop.jsonl, published.jsonl, graphs/ and topologies/
    cases: PathBuf,
}

/// Gives a line that says what was checked.
type Check = fn(&Path) -> Result<String>;

pub fn main(args: Args) -> Result<()> {
    let checks: [(&str, Check); 6] = [
        ("optimal", optimal::check),
        ("job-shop", published::job_shops),
        ("published", published::families),
        ("graphs", graphs::check),
        ("topologies", topologies::check),
        ("trees", trees::check),
    ];
    let mut failures = 0;
    for (name, check) in checks {
        match check(&args.cases) {
            Ok(summary) => println!("{name}: ok: {summary}"),
            Err(error) => {
                println!("{name}: FAILED: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of {} checks failed", checks.len());
    Ok(())
}
