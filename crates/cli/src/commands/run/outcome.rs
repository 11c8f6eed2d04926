//! A run that is over, or only planned: as JSON, or for a person.

use std::collections::HashMap;
use std::io::{BufWriter, Result, Write};

use console::style;
use runner::{Ending, Gathering, Outcome, TaskResult};
use serde::Serialize;
use steering::Report;
use taskgraph::Status;

use super::gathers::{self, Gathers};
use crate::terminal::{self, count, label, padded, seconds, widest};

const LISTED: usize = 10;

#[derive(Serialize)]
struct Output<'a> {
    version: u32,
    algorithm: Option<&'a str>,
    makespan: f64,
    lower_bound: f64,
    predicted_makespan: f64,
    replans: usize,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sbatch: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    set_aside: &'a [runner::SetAside],
    tasks: Vec<Task<'a>>,
}

#[derive(Default, Serialize)]
struct Task<'a> {
    name: &'a str,
    device: Option<&'a str>,
    start: f64,
    end: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cores: Option<u32>,
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_memory: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_gpu_memory: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_busy: Option<f64>,
    /// All its cards, if it held several.
    #[serde(skip_serializing_if = "Option::is_none")]
    gpus: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Null if its command never ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<Option<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gathers: Option<&'a Vec<Gathering>>,
}

fn task<'a>(outcome: &'a Outcome, result: &'a TaskResult, is_dry_run: bool) -> Task<'a> {
    let task = Task {
        name: &result.name,
        status: Some(result.status),
        reason: result.reason().map(ToString::to_string),
        ..Task::default()
    };
    let Some(details) = &result.details else { return task };
    let (last, planned) = (details.attempts.last(), Some(details.planned).filter(|_| is_dry_run));
    let (start, end) =
        last.map(|it| (it.start, it.end)).or(planned.map(|it| (it.start, it.end))).unwrap_or_default();
    let failure = last.and_then(|attempt| attempt.failure.as_ref());
    Task {
        device: Some(outcome.machine[last.map_or(details.planned.device, |attempt| attempt.device)].name()),
        start,
        end,
        cores: last.map_or(planned.and_then(|it| it.cores()), |attempt| attempt.cores),
        cpu_seconds: last.and_then(|attempt| attempt.cpu_seconds),
        peak_memory: last.and_then(|attempt| attempt.peak_memory),
        peak_gpu_memory: last.and_then(|attempt| attempt.gpu?.peak),
        gpu_busy: last.and_then(|attempt| attempt.gpu?.busy),
        gpus: (last.filter(|attempt| attempt.cards.len() > 1))
            .map(|attempt| attempt.cards.iter().map(|&card| outcome.machine[card].name()).collect()),
        log: details.log.as_ref().map(|log| log.display().to_string()),
        attempts: last.map(|_| details.attempts.len()),
        error: failure.map(|failure| failure.cause.to_string()),
        exit_code: failure.map(|failure| failure.exit_code),
        ..task
    }
}

fn output<'a>(outcome: &'a Outcome, is_dry_run: bool, gathers: &'a Gathers) -> Output<'a> {
    Output {
        version: 1,
        algorithm: outcome.algorithm.as_deref(),
        makespan: if is_dry_run { outcome.predicted_makespan } else { outcome.makespan() },
        lower_bound: outcome.lower_bound,
        predicted_makespan: outcome.predicted_makespan,
        replans: outcome.replans,
        sbatch: &outcome.sbatch_lines,
        set_aside: &outcome.set_aside,
        tasks: outcome
            .tasks
            .iter()
            .map(|result| Task { gathers: gathers.get(&*result.name), ..task(outcome, result, is_dry_run) })
            .collect(),
    }
}

/// What a dry run would do.
pub fn print_intentions(outcome: &Outcome, gathers: &Gathers, json: bool) -> Result<()> {
    if json {
        return terminal::print_json(&output(outcome, true, gathers));
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    gathers::print(&mut out, outcome, gathers)?;
    let due = outcome.tasks.iter().filter(|task| task.details.is_some() || task.status == Status::Restored);
    let width = widest(due.clone().map(|task| &*task.name), 200).min(40);
    for task in due {
        let name = label(&task.name, 200);
        let name = console::pad_str(&name, width, console::Alignment::Left, None);
        let action = if task.status == Status::Restored { "would be restored: " } else { "" };
        let reason = task.reason().map(ToString::to_string).unwrap_or_default();
        writeln!(out, "{name}  {action}{}", label(&reason, 400))?;
    }
    outcome.sbatch_lines.iter().try_for_each(|line| writeln!(out, "{}", label(line, usize::MAX)))?;
    write!(out, "{} would run, ", count(outcome.detailed().count(), "task"))?;
    if outcome.having(Status::Restored) > 0 {
        write!(out, "{} would be restored, ", outcome.having(Status::Restored))?;
    }
    write!(out, "{} up to date", outcome.having(Status::UpToDate))?;
    match (&outcome.algorithm, seconds(outcome.predicted_makespan)) {
        (Some(_), predicted) if outcome.informed => writeln!(out, "; predicted {predicted}")?,
        (Some(_), predicted) => writeln!(out, "; predicted {predicted}, partly from guesses")?,
        (None, _) => writeln!(out)?,
    }
    out.flush()
}

pub fn print(outcome: &Outcome, json: bool) -> Result<()> {
    print_error(outcome);
    if json {
        return terminal::print_json(&output(outcome, false, &Gathers::new()));
    }
    write_summary(BufWriter::new(std::io::stdout().lock()), outcome)
}

/// What [`print`] would, for another process to print.
pub fn report(outcome: &Outcome) -> Report {
    let mut text =
        Vec::from_iter(outcome.error.iter().flat_map(|error| format!("error: {error}\n").into_bytes()));
    write_summary(&mut text, outcome).expect("it is written to memory");
    Report {
        status: crate::exit::of_run(outcome),
        text: console::strip_ansi_codes(&String::from_utf8_lossy(&text)).into(),
        json: serde_json::to_string(&output(outcome, false, &Gathers::new())).expect("every key is text")
            + "\n",
    }
}

pub fn print_report(report: &Report, json: bool) -> Result<()> {
    std::io::stdout().write_all(if json { &report.json } else { &report.text }.as_bytes())
}

fn write_summary(mut out: impl Write, outcome: &Outcome) -> Result<()> {
    if outcome.algorithm.is_none() {
        let up_to_date = count(outcome.having(Status::UpToDate), "task");
        match outcome.having(Status::Succeeded) {
            0 if outcome.having(Status::Restored) > 0 => writeln!(out, "{}", counts(outcome, "task"))?,
            0 => writeln!(out, "nothing to do: {up_to_date} up to date")?,
            touched => {
                writeln!(out, "recorded {} as done; {up_to_date} up to date already", count(touched, "task"))?
            }
        }
        return out.flush();
    }
    print_types(&mut out, outcome)?;
    let (took, predicted) = (style(seconds(outcome.makespan())).bold(), seconds(outcome.predicted_makespan));
    write!(out, "{}; took {took}", counts(outcome, "task"))?;
    match (outcome.ending, outcome.informed) {
        // Tasks that another run took in had no plan of their own.
        _ if outcome.algorithm.as_deref() == Some(runner::JOINED) => {
            writeln!(out, " since the run that it joined began")?
        }
        (Ending::Succeeded, true) => writeln!(out, ", predicted {predicted}")?,
        (Ending::Succeeded, false) => {
            writeln!(out, ", predicted {predicted} from guesses; the next run knows better")?
        }
        _ => writeln!(out)?,
    }
    failed_names(outcome)
        .map_or(Ok(()), |names| writeln!(out, "{}: {names}", style("failed").red().bold()))?;
    out.flush()
}

fn print_error(outcome: &Outcome) {
    if let Some(error) = &outcome.error {
        let _ = writeln!(std::io::stderr(), "error: {error}");
    }
}

fn counts(outcome: &Outcome, noun: &str) -> String {
    let not_run = outcome.detailed().filter(|(task, _)| task.status == Status::NotRun).count();
    let counts = [
        (outcome.having(Status::Succeeded), "succeeded"),
        (outcome.having(Status::Restored), "restored"),
        (outcome.having(Status::UpToDate), "up to date"),
        (outcome.having(Status::Failed), "failed"),
        (
            outcome.having(Status::Cancelled),
            if outcome.ending == Ending::Interrupted { "stopped" } else { "cancelled" },
        ),
        (not_run + outcome.unplanned.len(), "not run"),
    ];
    let parts: Vec<_> =
        counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    format!("{}: {}", count(counts.iter().map(|(n, _)| n).sum(), noun), parts.join(", "))
}

fn failed_names(outcome: &Outcome) -> Option<String> {
    let failed = outcome.tasks.iter().filter(|task| task.status == Status::Failed);
    let names: Vec<_> = failed.take(LISTED).map(|task| label(&task.name, 60)).collect();
    let more = if outcome.having(Status::Failed) > LISTED { ", ..." } else { "" };
    (!names.is_empty()).then(|| names.join(", ") + more)
}

/// Mean times, for the types and kinds of device that took the most time.
fn print_types(out: &mut impl Write, outcome: &Outcome) -> Result<()> {
    let mut sums = HashMap::<_, (usize, f64, f64)>::new();
    for (_, details) in outcome.detailed() {
        if let Some(last) = details.attempts.last().filter(|last| last.status == Status::Succeeded) {
            let sum = sums.entry((&*details.task_type, outcome.machine[last.device].kind())).or_default();
            *sum = (sum.0 + 1, sum.1 + details.predicted, sum.2 + last.seconds());
        }
    }
    let mut rows: Vec<_> = sums.into_iter().collect();
    rows.sort_unstable_by(|a, b| b.1.2.total_cmp(&a.1.2).then(a.0.cmp(&b.0)));
    rows.truncate(LISTED);
    let width = widest(rows.iter().map(|((name, _), _)| *name).chain(["type"]), 40);
    if !rows.is_empty() {
        writeln!(out, "{}", style(format!("{:width$}  on    tasks  predicted   measured", "type")).dim())?;
    }
    for ((name, kind), (tasks, predicted, measured)) in rows {
        let [predicted, measured] = [predicted, measured].map(|sum| seconds(sum / tasks as f64));
        writeln!(
            out,
            "{}  {} {tasks:>6} {predicted:>10} {measured:>10}",
            padded(name, width),
            padded(kind, 4)
        )?;
    }
    Ok(())
}
