//! `hetsched status`.

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::Context;
use console::style;
use runner::{Standing, TaskStatus};
use serde::Serialize;

use crate::exit::Outcome;
use crate::pipeline;
use crate::terminal::{self, count, label, padded, widest};

/// Say of each task whether it is up to date, due, running or failed, and why; also during a run
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pipeline: pipeline::Args,
    /// Only these tasks and what they need
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
}

#[derive(Serialize)]
struct Task<'a> {
    name: &'a str,
    status: Standing,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<String>,
}

const WORDS: [(Standing, &str); 4] = [
    (Standing::UpToDate, "up to date"),
    (Standing::Running, "running"),
    (Standing::Due, "due"),
    (Standing::Failed, "failed"),
];

pub fn main(args: Args, json: bool) -> Outcome {
    let mut inspection = args.pipeline.inspect()?;
    let statuses = inspection.status(&args.targets).with_context(|| args.pipeline.name())?;
    pipeline::print_warnings(&mut inspection);
    let tasks = statuses.iter().map(|TaskStatus { name, standing, reason, log, .. }| Task {
        name,
        status: *standing,
        reason: reason.as_ref().map(ToString::to_string),
        log: log.as_ref().map(|log| log.display().to_string()),
    });
    if json {
        terminal::print_json(&serde_json::json!({ "version": 1, "tasks": Vec::from_iter(tasks) }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (mut out, width) =
        (BufWriter::new(std::io::stdout().lock()), widest(statuses.iter().map(|it| &*it.name), 60));
    for Task { name, status, reason, log } in tasks {
        let word = WORDS.iter().find(|(standing, _)| *standing == status).map_or("", |(_, word)| word);
        let word = if status == Standing::Failed { style(word).red() } else { style(word) };
        let why = label(
            &Vec::from_iter(reason.into_iter().chain(log.map(|log| format!("log: {log}")))).join("; "),
            400,
        );
        writeln!(out, "{}", format!("{}  {word:10}  {why}", padded(name, width)).trim_end())?;
    }
    let counts =
        WORDS.map(|(standing, word)| (statuses.iter().filter(|it| it.standing == standing).count(), word));
    let counts: Vec<_> =
        counts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}")).collect();
    writeln!(out, "{}: {}", count(statuses.len(), "task"), counts.join(", "))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
