//! Reading takes time in step with the file, and a million tasks fit in memory.

mod files;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bench_support::{Row, Sample, workspace};
use taskgraph::{Link, Machine};

use crate::files::{DEVICES, Workload};

const ROUNDS: usize = 3;
const SPARSE: [&str; 8] = ["json", "json-by-device", "wfformat", "saga", "dax", "dot", "stg", "toml"];
const DENSE: [&str; 2] = ["matrix", "csv"];

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [job, file] = &args[..] {
        return child(job, Path::new(file));
    }
    let filter = args.first().map_or("", String::as_str);
    for (formats, sizes, power) in [(&SPARSE[..], [100_000, 1_000_000], 1), (&DENSE[..], [1000, 3162], 2)] {
        let workloads = sizes.map(|tasks| (tasks, Workload::new(tasks)));
        let wanted = |format: &&&str| {
            let cases = ["scaling", "time", "memory", "read-and-plan"];
            cases.iter().any(|case| format!("{case}/{format}").contains(filter))
        };
        formats.iter().filter(wanted).try_for_each(|format| compare(format, &workloads, power))?;
    }
    Ok(())
}

fn compare(format: &str, [small, large]: &[(usize, Workload); 2], power: i32) -> Result<()> {
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    let small_file = small.1.write(format, folders[0].path())?;
    let large_file = large.1.write(format, folders[1].path())?;
    let has_peer = format == "json";
    let (mut smalls, mut larges, mut peers) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        smalls.push(measure("read", &small_file, small)?);
        larges.push(measure("read", &large_file, large)?);
        peers.extend(has_peer.then(|| measure("value", &large_file, large)).transpose()?);
    }

    let sample = |runs: &[Run], figure: &dyn Fn(&Run) -> f64| Sample::of(runs.iter().map(figure).collect());
    let (seconds, mebibytes) = (|run: &Run| run.seconds, |run: &Run| run.mebibytes);
    let each = |runs, tasks: usize| sample(runs, &|run| run.seconds * 1e9 / (tasks as f64).powi(power));
    let unit = if power == 1 { "ns/task" } else { "ns/cell" };
    let note = format!(
        "{:.0} MB in {:.2} s and {:.0} MiB",
        large_file.metadata()?.len() as f64 / 1e6,
        sample(&larges, &seconds).median,
        sample(&larges, &mebibytes).median,
    );
    let (ours, theirs) = (each(&larges, large.0), each(&smalls, small.0));
    Row::new(format!("scaling/{format}"), "a tenth of the size", ours, theirs, unit)
        .target(2.0)
        .note(note)
        .print();
    if has_peer {
        let peer = "serde_json::Value";
        Row::new("time/json", peer, sample(&larges, &seconds), sample(&peers, &seconds), "s").print();
        Row::new("memory/json", peer, sample(&larges, &mebibytes), sample(&peers, &mebibytes), "MiB").print();
    }
    if format == "json-by-device" {
        let peak = measure("plan", &large_file, large)?.mebibytes;
        Row::new("read-and-plan/json-by-device", "1 GiB", peak, 1024.0, "MiB").target(1.0).print();
    }
    Ok(())
}

struct Run {
    seconds: f64,
    mebibytes: f64,
}

fn measure(job: &str, file: &Path, (tasks, workload): &(usize, Workload)) -> Result<Run> {
    let printed = workspace::output(Command::new(std::env::current_exe()?).arg(job).arg(file))?;
    let (seconds, mebibytes, counts): (f64, f64, (usize, usize)) = serde_json::from_str(&printed)?;
    ensure!(counts == (*tasks, workload.edge_count()), "{} was read as {counts:?}", file.display());
    Ok(Run { seconds, mebibytes })
}

/// Does one job, and prints its time, its peak memory and the tasks and edges that it found.
fn child(job: &str, file: &Path) -> Result<()> {
    let start = Instant::now();
    let report = |tasks: usize, edges: usize| {
        let seconds = start.elapsed().as_secs_f64();
        println!("{}", serde_json::to_string(&(seconds, peak_mebibytes()?, (tasks, edges)))?);
        Ok(())
    };
    if job == "value" {
        let value: serde_json::Value = serde_json::from_str(&std::fs::read_to_string(file)?)?;
        let count = |key: &str| value[key].as_array().map_or(0, Vec::len);
        return report(count("tasks"), count("edges"));
    }
    let problem =
        formats::read(file)?.into_problem(|| Machine::identical(DEVICES).with_network(Link::new(1e6)))?;
    if job == "plan" {
        std::hint::black_box(taskgraph::Scheduler::plan(&heft::Heft, &problem)?);
    }
    report(problem.task_count(), problem.edge_count())
}

fn peak_mebibytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status").context("peak memory is read from /proc")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM in /proc")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
