//! `hetsched queue`.

use std::io::{BufWriter, Result, Write};
use std::process::ExitCode;

use console::style;
use gpu_share::queue::{Booking, QueuedRun};
use gpu_share::{CardState, Overview};
use host::{Host, Wanted};

use crate::exit::Outcome;
use crate::terminal::{self, count, label, seconds, warn};

/// Show this machine's GPUs, the tasks of your runs on each, and the runs that wait
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn main(_: Args, json: bool) -> Outcome {
    let host = Host::discover(&Wanted::default())?;
    host.warnings().iter().for_each(|text| warn(text));
    let overview = Overview::of(host.gpus())?;
    overview.warning.iter().for_each(|why| warn(&format!("GPU use is not measured, because {why}")));
    if json {
        terminal::print_json(
            &serde_json::json!({ "version": 1, "cards": overview.cards, "runs": overview.runs }),
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    if overview.cards.is_empty() {
        writeln!(out, "no GPU is visible")?;
    }
    overview.cards.iter().try_for_each(|card| print_card(&mut out, card, &overview.runs))?;
    match overview.runs.is_empty() {
        true => writeln!(out, "\nno run is in the queue")?,
        false => writeln!(out, "\n{}", style("runs, in order of arrival").bold())?,
    }
    overview.runs.iter().try_for_each(|run| print_run(&mut out, run))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn print_card(out: &mut impl Write, card: &CardState, runs: &[QueuedRun]) -> Result<()> {
    let used =
        card.used.zip(card.memory).map(|(used, all)| format!("{} of {} MiB in use", used >> 20, all >> 20));
    let busy = card.busy.map(|busy| format!("{:.0}% busy", busy * 100.0));
    let facts = Vec::from_iter([card.model.clone(), used, busy].into_iter().flatten()).join(", ");
    writeln!(
        out,
        "{}  {}",
        style(label(card.device.as_ref().unwrap_or(&card.card), 60)).bold(),
        label(&facts, 120)
    )?;
    for (run, task) in runs.iter().flat_map(|run| run.tasks.iter().map(move |task| (run, task))) {
        for held in task.cards.iter().filter(|held| held.card == card.card) {
            let (name, pid, booked) =
                (label(&task.task, 60), run.pid, held.booked.min(card.memory.unwrap_or(u64::MAX)));
            let memory =
                card.used.map(|_| format!(", holds {} of {} MiB booked", held.used >> 20, booked >> 20));
            writeln!(out, "  {name}: run {pid}, for {}{}", age(task), memory.unwrap_or_default())?;
        }
    }
    for process in &card.other_processes {
        let name = label(process.name.as_deref().unwrap_or("another program"), 60);
        let memory = process.used.map(|bytes| format!(", holds {} MiB", bytes >> 20)).unwrap_or_default();
        writeln!(out, "  {name}: process {}, not in the queue{memory}", process.pid)?;
    }
    Ok(())
}

fn age(task: &Booking) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    seconds((now - task.since).max(0.0))
}

fn print_run(out: &mut impl Write, run: &QueuedRun) -> Result<()> {
    writeln!(out, "  {}  {}", run.pid, label(&run.command, 100))?;
    write!(out, "    {} running", count(run.tasks.len(), "task"))?;
    if run.shares {
        let cores = count(run.tasks.iter().map(|task| task.cores as usize).sum(), "core");
        let mebibytes: u64 = run.tasks.iter().map(|task| task.memory >> 20).sum();
        write!(out, " on {cores} and {mebibytes} MiB of RAM")?;
    }
    if let Some(waiting) = &run.waiting {
        let what = if waiting.for_gpu { "a GPU" } else { "cores or RAM" };
        write!(out, "; {} waits for {what}", label(&waiting.task, 60))?;
    }
    writeln!(out)
}
