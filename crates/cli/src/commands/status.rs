//! `hetsched status`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use console::style;
use runner::{Inspection, Listing, Standing, TaskStatus};
use serde::Serialize;
use steering::{Desk, Phase, Run, Values};

use super::run::progress::{Progress, Style};
use crate::exit::Outcome;
use crate::terminal::{self, count, label, padded, widest};
use crate::{cache, pipeline};

const WORDS: [&str; 6] = ["up to date", "running", "restorable", "due", "cancelled", "failed"];
/// Enough of a hash to compare two by eye.
const HASH_DIGITS: usize = 16;

/// Say of each task whether it is up to date, due, running or failed, and why; also during a run
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pipeline: pipeline::Args,
    /// Only these tasks and what they need; for one that is a single task, list what it was made from
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// First show the live view of the run that is going on, until it ends; Ctrl-C leaves it running
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    cache: cache::Args,
}

#[derive(Serialize)]
struct Task {
    name: String,
    status: Standing,
    /// Whether a run would take its outputs from the cache.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    restorable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<Listing>,
}

impl Task {
    fn new(status: TaskStatus) -> Self {
        Self {
            name: status.name,
            status: status.standing,
            restorable: status.would_restore,
            reason: status.reason.map(|reason| reason.to_string()),
            log: status.log.map(|log| log.display().to_string()),
            manifest: None,
        }
    }

    fn word(&self) -> &'static str {
        match self.status {
            Standing::UpToDate => "up to date",
            Standing::Running => "running",
            Standing::Due if self.restorable => "restorable",
            Standing::Due => "due",
            Standing::Failed => "failed",
            Standing::Cancelled => "cancelled",
        }
    }
}

impl Args {
    /// The run that is going on, or with `--watch` the last that was shown.
    fn follow_run(&self) -> Result<Option<Run>> {
        let desk = Desk::of(&self.pipeline.file);
        if !self.watch {
            return Ok(desk.own_runs().into_iter().find(Run::is_running));
        }
        pipeline::check_exists(&self.pipeline.file)?;
        let mut progress = Progress::new(Style::Watch);
        let mut has_shown = false;
        steering::watch(&desk, &mut |updates, is_new_run| {
            if is_new_run {
                progress = Progress::new(Style::Watch);
                has_shown = true;
            }
            progress.relay(updates);
        })?;
        Ok(desk.own_runs().into_iter().rfind(|run| has_shown && *run.last_activity() == Phase::Running))
    }

    /// The pipeline with the values that are given, or if none are with those of `run`.
    fn inspect(&self, run: Option<Run>) -> Result<Inspection> {
        let cache = self.cache.settings()?;
        if let Some(run) = run
            && run.values != Values::default()
            && self.pipeline.overrides.is_empty()
        {
            match pipeline::inspect_as(&self.pipeline.file, &run, &cache) {
                Ok(inspection) => {
                    eprintln!("with the values of {run}");
                    return Ok(inspection);
                }
                Err(error) => terminal::warn(&format!("{run} may have other tasks than these: {error:#}")),
            }
        }
        let (file, stored) = self.pipeline.read()?;
        let overrides = self.pipeline.overrides.overrides();
        Inspection::with_cache(file, stored, &overrides, &cache).with_context(|| self.pipeline.name())
    }
}

pub fn main(args: Args, json: bool) -> Outcome {
    let mut inspection = args.inspect(args.follow_run()?)?;
    pipeline::print_warnings(&mut inspection);
    let statuses = inspection.status(&args.targets).with_context(|| args.pipeline.name())?;
    // What a new run would set aside includes the files that commands are writing.
    if statuses.iter().all(|status| status.standing != Standing::Running) {
        pipeline::print_warnings(&mut inspection);
    }
    let mut tasks = Vec::from_iter(statuses.into_iter().map(Task::new));
    for (name, manifest) in args.targets.iter().filter_map(|target| inspection.manifest(target)) {
        if let Some(task) = tasks.iter_mut().find(|task| task.name == name) {
            task.manifest = Some(manifest);
        }
    }
    if json {
        terminal::print_json(&serde_json::json!({ "version": 1, "tasks": tasks }))?;
    } else {
        print(&tasks)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(tasks: &[Task]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let width = widest(tasks.iter().map(|task| &*task.name), 60);
    for task in tasks {
        let word =
            if task.status == Standing::Failed { style(task.word()).red() } else { style(task.word()) };
        let log = task.log.as_ref().map(|log| format!("log: {log}"));
        let why = label(&Vec::from_iter(task.reason.clone().into_iter().chain(log)).join("; "), 400);
        writeln!(out, "{}", format!("{}  {word:10}  {why}", padded(&task.name, width)).trim_end())?;
        if let Some(manifest) = &task.manifest {
            print_manifest(&mut out, manifest)?;
        }
    }
    let counts = WORDS.map(|word| (tasks.iter().filter(|task| task.word() == word).count(), word));
    let counts = counts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}"));
    writeln!(out, "{}: {}", count(tasks.len(), "task"), Vec::from_iter(counts).join(", "))?;
    out.flush()
}

fn print_manifest(out: &mut impl Write, manifest: &Listing) -> io::Result<()> {
    writeln!(out, "  the manifest of its last success, {:.HASH_DIGITS$}:", manifest.digest)?;
    for entry in &manifest.entries {
        let hash = entry.hash.as_deref().unwrap_or_default();
        let mode = if entry.executable { " (executable)" } else { "" };
        writeln!(
            out,
            "  {:8}  {hash:HASH_DIGITS$.HASH_DIGITS$}  {}{mode}",
            entry.kind,
            label(&entry.name, 400)
        )?;
    }
    if !manifest.complete {
        writeln!(out, "  it is incomplete: not every process was traced, so it may have read other files")?;
    }
    Ok(())
}
