//! `hetsched cancel`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use steering::{Cancelled, Desk, Named, Run};

use crate::exit::Outcome;
use crate::pipeline;
use crate::terminal::{self, count, label};

/// Stop tasks of the runs that are going on or waiting; what needs them does not run, and the rest goes on
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A pipeline
    #[arg(default_value = pipeline::DEFAULT_FILE)]
    file: PathBuf,
    /// Names, types, patterns with *, or outputs [default: every task, and the runs that wait their turn]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
}

impl Args {
    /// What each target will name in a run that waits. That reads the file again when its turn comes.
    fn look_up(&self, run: &Run) -> Vec<Named> {
        match pipeline::inspect_as(&self.file, run, &cache::Settings::default()) {
            Ok(mut inspection) => self.targets.iter().map(|target| inspection.names(target)).collect(),
            Err(error) => {
                vec![Err(format!("the tasks of {run} cannot be told: {error:#}")); self.targets.len()]
            }
        }
    }
}

pub fn main(args: Args, json: bool) -> Outcome {
    pipeline::check_exists(&args.file)?;
    let answer =
        steering::cancel(&Desk::of(&args.file), &args.targets, &|run| args.look_up(run), &terminal::warn);
    let Cancelled { tasks, waiting_runs } = match answer {
        Err(no_run @ steering::Error::NoRun(_)) => {
            match runner::cancel_left_jobs(&args.file, &args.targets, &terminal::warn)? {
                tasks if tasks.is_empty() => return Err(no_run.into()),
                tasks => Cancelled { tasks, waiting_runs: 0 },
            }
        }
        cancelled => cancelled?,
    };
    if json {
        terminal::print_json(
            &serde_json::json!({ "version": 1, "cancelled": tasks, "waiting_runs": waiting_runs }),
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for task in &tasks {
        writeln!(out, "cancelled {}", label(task, 200))?;
    }
    if waiting_runs > 0 {
        writeln!(out, "cancelled {}", count(waiting_runs, "waiting run"))?;
    } else if tasks.is_empty() {
        writeln!(out, "nothing to cancel: no such task is running, or is yet to")?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
