//! `hetsched wait`.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use steering::{Desk, Run};

use super::run::outcome::print_report;
use crate::exit::Outcome;
use crate::{pipeline, terminal};

/// Wait until the pipeline's runs have ended, and exit with the status of the last
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A pipeline
    #[arg(default_value = pipeline::DEFAULT_FILE)]
    file: PathBuf,
}

pub fn main(args: Args, json: bool) -> Outcome {
    pipeline::check_exists(&args.file)?;
    let desk = Desk::of(&args.file);
    let runs = steering::wait(&desk)?;
    print_warnings(&desk, &runs);
    let ended = runs.iter().filter_map(|run: &Run| Some((run, run.report()?)));
    // Of two that have ended alike, the one that held the folder knows more.
    let (run, report) = ended.rev().max_by_key(|(_, report)| report.status).expect("one has ended");
    // A reader that has gone away does not change how the run went.
    let _ = if json && report.json.is_empty() {
        terminal::print_json(&serde_json::json!({ "version": 1, "exit_code": report.status }))
    } else {
        print_report(report, json)
    };
    if !run.about.is_detached {
        eprintln!("{run} has ended with status {}", report.status);
    } else if report.status != 0 {
        eprintln!("what it printed is in {}", desk.log_of(&run.id).display());
    }
    Ok(report.status.into())
}

/// Those of detached runs, which nobody has seen. A run that has joined repeats the other's.
fn print_warnings(desk: &Desk, runs: &[Run]) {
    let mut shown = HashSet::new();
    for run in runs.iter().filter(|run| run.about.is_detached) {
        let log = fs::read(desk.log_of(&run.id)).unwrap_or_default();
        for line in String::from_utf8_lossy(&log).lines() {
            if line.starts_with("warning: ") && shown.insert(line.to_owned()) {
                eprintln!("{line}");
            }
        }
    }
}
