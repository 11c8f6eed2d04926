//! The variant-calling example beside the same workflow in Snakemake, with the real programs.

mod join;
mod study;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench_support::{Row, Sample, missing, peers, workspace};

use crate::study::{PIPELINE, SNAKEFILE, Study};

const PROGRAMS: [&str; 4] = ["bwa", "samtools", "bcftools", "wgsim"];
const CORES: &str = "2";
const ROUNDS: usize = 3;
/// How often a run's end, and its temporary files, are looked for.
const LOOK: Duration = Duration::from_millis(20);
const MEBIBYTE: f64 = (1 << 20) as f64;
const PLANTED_IN_A_CONDITION: usize = 10;

struct Case {
    name: &'static str,
    samples: usize,
    conditions: usize,
    trims: bool,
}

const CASES: [Case; 4] = [
    Case { name: "example", samples: 4, conditions: 2, trims: false },
    Case { name: "trimmed", samples: 4, conditions: 2, trims: true },
    Case { name: "200/20", samples: 200, conditions: 20, trims: false },
    Case { name: "200/2", samples: 200, conditions: 2, trims: false },
];

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    if "length".contains(&filter) {
        compare_lengths()?;
    }
    if "join".contains(&filter) {
        join::compare()?;
    }
    let cases = Vec::from_iter(CASES.iter().filter(|case| format!("{}/", case.name).contains(&filter)));
    if cases.is_empty() {
        return Ok(());
    }
    if let Some(program) = PROGRAMS.into_iter().find(|program| peers::which(program).is_none()) {
        missing("the runs", format!("`{program}` is not on PATH"));
        return Ok(());
    }
    let snakemake = match peers::pip("snakemake", &["snakemake"]) {
        Ok(prefix) => prefix.join("bin/snakemake"),
        Err(why) => {
            missing("Snakemake", why);
            return Ok(());
        }
    };
    let version = workspace::output(Command::new(&snakemake).arg("--version"))?;
    let tools = [
        Tool { name: "hetsched", program: workspace::release_binary()?, args: &["run", "--jobs", CORES] },
        Tool { name: "snakemake", program: snakemake.clone(), args: &["--cores", CORES] },
        Tool {
            name: "greedy snakemake",
            program: snakemake,
            args: &["--cores", CORES, "--scheduler", "greedy"],
        },
    ];
    for case in cases {
        compare(case, &tools, &format!("Snakemake {}", version.trim()))?;
    }
    Ok(())
}

/// Counts what is neither blank nor a comment.
fn compare_lengths() -> Result<()> {
    let count = |file| -> Result<[f64; 2]> {
        let text = fs::read_to_string(workspace::root().join(file))?;
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
        let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
        Ok([lines.len(), lines.iter().map(|line| line.len()).sum()].map(|count| count as f64))
    };
    let (ours, theirs) = (count(PIPELINE)?, count(SNAKEFILE)?);
    Row::new("length/lines", "snakemake", ours[0], theirs[0], "lines").print();
    Row::new("length/characters", "snakemake", ours[1], theirs[1], "characters").print();
    Ok(())
}

/// The first tool is ours. Every run must give the calls that the first gave.
fn compare(case: &Case, tools: &[Tool; 3], note: &str) -> Result<()> {
    let study = &Study::create(
        workspace::target().join("bench-workflows"),
        case.samples,
        case.conditions,
        case.trims,
    )?;
    let (mut runs, mut agreed) = (tools.each_ref().map(|_| Vec::new()), None);
    for _ in 0..ROUNDS {
        for (tool, runs) in tools.iter().zip(&mut runs) {
            study.reset()?;
            let (seconds, peak_bytes) = tool.run(study)?;
            let results = study.results()?;
            let depths = results[&study.folder.join("variants.tsv")]
                .lines()
                .skip(1)
                .flat_map(|row| row.split('\t').skip(4));
            let rows = depths.filter(|&depth| depth != ".").count();
            ensure!(rows == case.conditions * PLANTED_IN_A_CONDITION, "{} called {rows} variants", tool.name);
            ensure!(
                *agreed.get_or_insert_with(|| results.clone()) == results,
                "{}'s calls differ",
                tool.name
            );
            runs.push([seconds, peak_bytes as f64 / MEBIBYTE, tool.run(study)?.0]);
        }
    }
    for (index, (figure, unit)) in [("time", "s"), ("scratch", "MiB"), ("rerun", "s")].into_iter().enumerate()
    {
        let sample = |tool: usize| Sample::of(runs[tool].iter().map(|run| run[index]).collect());
        for (peer, tool) in tools.iter().enumerate().skip(1) {
            Row::new(format!("{}/{figure}", case.name), tool.name, sample(0), sample(peer), unit)
                .note(note)
                .print();
        }
    }
    Ok(())
}

struct Tool {
    name: &'static str,
    program: PathBuf,
    args: &'static [&'static str],
}

impl Tool {
    /// The seconds of a run, and the most bytes of temporary files that were seen.
    fn run(&self, study: &Study) -> Result<(f64, u64)> {
        let path = study.folder.join("printed.txt");
        let printed = File::create(&path)?;
        let mut command = Command::new(&self.program);
        command.args(self.args).current_dir(&study.folder).stdout(printed.try_clone()?).stderr(printed);
        let (start, mut child) = (Instant::now(), command.spawn()?);
        let waiting = std::thread::spawn(move || child.wait().map(|status| (status, start.elapsed())));
        let mut peak_bytes = 0;
        while !waiting.is_finished() {
            peak_bytes = study.scratch_bytes().max(peak_bytes);
            std::thread::sleep(LOOK);
        }
        let (status, took) = waiting.join().expect("waiting does not panic")?;
        ensure!(status.success(), "{} failed; see {}", self.name, path.display());
        Ok((took.as_secs_f64(), peak_bytes))
    }
}
