//! `hetsched clean`.

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::Context;
use runner::CleanOptions;

use crate::exit::Outcome;
use crate::pipeline;
use crate::terminal::{self, count, label, warn};

/// Remove the outputs that can be made again, and set the others aside
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pipeline: pipeline::Args,
    /// Only the outputs of these tasks, and not those of what they need
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// List what would be removed, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Take no lock on the folder, for file systems that have none; make sure that no run uses it
    #[arg(long)]
    no_lock: bool,
}

pub fn main(args: Args, json: bool) -> Outcome {
    let Args { pipeline: file, targets, dry_run, no_lock } = args;
    let ((pipeline, stored), overrides) = (file.read()?, file.overrides.overrides());
    let options = CleanOptions { targets, overrides, dry_run, no_lock };
    let cleaned = runner::clean(pipeline, stored, &options, &mut warn).with_context(|| file.name())?;
    if json {
        terminal::print_json(&cleaned)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    let (removed, kept) =
        if dry_run { ("would remove", "would not delete") } else { ("removed", "did not delete") };
    for path in &cleaned.removed {
        writeln!(out, "{removed} {}", label(path, 400))?;
    }
    for path in &cleaned.kept {
        writeln!(out, "{kept} {}, which no task may be able to make again", label(path, 400))?;
    }
    writeln!(out, "{removed} {}", count(cleaned.removed.len(), "file"))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
