//! `hetsched history`.

use std::io::{BufWriter, Result, Write};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use console::style;
use runner::{Ending, PastRun, TypeHistory};

use crate::exit::Outcome;
use crate::pipeline;
use crate::terminal::{self, count, label, padded, seconds, widest};

/// Runs shown to a person. JSON has them all.
const SHOWN: usize = 20;

/// List earlier runs, and the times, peak memory and use of cores of each type of task
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pipeline: pipeline::Args,
}

pub fn main(args: Args, json: bool) -> Outcome {
    let inspection = args.pipeline.inspect()?;
    let (runs, types) = (inspection.runs(), inspection.types());
    if json {
        terminal::print_json(&serde_json::json!({ "version": 1, "runs": runs, "types": types }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    if runs.is_empty() && types.is_empty() {
        writeln!(out, "{} has not been run", args.pipeline.name())?;
    }
    print_runs(&mut out, &runs)?;
    print_types(&mut out, &types)?;
    terminal::learned_cores(&mut out, &types)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn print_runs(out: &mut impl Write, runs: &[PastRun]) -> Result<()> {
    let Some(last) = runs.last() else { return Ok(()) };
    if runs.len() > SHOWN {
        writeln!(out, "({} before these)", count(runs.len() - SHOWN, "run"))?;
    }
    writeln!(
        out,
        "{}",
        style("began                       took  ended        succeeded  failed  up to date  restored").dim()
    )?;
    // Only a parameter that has had several values tells runs apart.
    let varies = |name: &String| runs.iter().any(|run| run.params.get(name) != last.params.get(name));
    for run in &runs[runs.len().saturating_sub(SHOWN)..] {
        let began = humantime::format_rfc3339_seconds(
            UNIX_EPOCH + Duration::from_secs(run.began.min(u32::MAX.into())),
        );
        let ending = match run.ending {
            Ending::Succeeded => "succeeded",
            Ending::Failed => "failed",
            Ending::Interrupted => "interrupted",
        };
        let params =
            run.params.iter().filter(|(name, _)| varies(name)).map(|(name, value)| format!("{name}={value}"));
        let asked = label(&Vec::from_iter(run.targets.iter().cloned().chain(params)).join(" "), 80);
        let PastRun { succeeded, failed, up_to_date, restored, .. } = run;
        let took = seconds(run.seconds);
        let line = format!(
            "{began}  {took:>10}  {ending:11} {succeeded:>10} {failed:>7} {up_to_date:>11} {restored:>9}  {asked}"
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out)
}

fn print_types(out: &mut impl Write, types: &[TypeHistory]) -> Result<()> {
    let width = widest(types.iter().map(|it| &*it.task_type).chain(["type"]), 40);
    let has_gpu = types.iter().any(|it| it.gpu.is_some());
    let gpu = if has_gpu { "   GPU memory  GPU busy  per card" } else { "" };
    if !types.is_empty() {
        writeln!(
            out,
            "{}",
            style(format!("{:width$}  on           runs     median    longest  peak memory{gpu}", "type"))
                .dim()
        )?;
    }
    for TypeHistory { task_type, kind, runs, median_seconds, max_seconds, peak_memory, gpu, .. } in types {
        let gpu = gpu.map_or(String::new(), |gpu| {
            let memory =
                gpu.peak_gpu_memory.map_or("-".into(), |bytes| format!("{} MiB", bytes.div_ceil(1 << 20)));
            let busy = gpu.gpu_busy.map_or("-".into(), |busy| format!("{:.0}%", busy * 100.0));
            format!(" {memory:>12} {busy:>9} {:>9.1}", gpu.tasks_per_gpu)
        });
        let [median, longest] = [median_seconds, max_seconds].map(|time| seconds(*time));
        let memory =
            peak_memory.map_or("-".into(), |bytes| format!("{} MiB", (bytes / f64::from(1 << 20)).ceil()));
        writeln!(
            out,
            "{}  {} {runs:>6} {median:>10} {longest:>10} {memory:>12}{gpu}",
            padded(task_type, width),
            padded(kind, 10)
        )?;
    }
    Ok(())
}
