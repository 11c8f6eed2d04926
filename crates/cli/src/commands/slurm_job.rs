//! `hetsched slurm-job`, which `run --slurm` has each of its jobs run.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::exit::Outcome;

/// Run the tasks of a pool, inside a Slurm job
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The pool's folder
    pool: PathBuf,
    /// The number of the job's submission
    submission: u32,
    /// For how many seconds to take tasks
    window: u64,
}

pub fn main(args: Args) -> Outcome {
    slurm::serve(args.pool, args.submission, Duration::from_secs(args.window))?;
    Ok(ExitCode::SUCCESS)
}
