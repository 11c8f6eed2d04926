//! `hetsched run --slurm` beside Snakemake's Slurm plugin, on a real one-node Slurm.

mod cluster;
mod workload;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use bench_support::{Row, Sample, missing, peers, seconds, workspace};

use crate::cluster::Cluster;
use crate::workload::Workload;

/// Its defaults look at the queue after 40 s, and then every 10 s or less often.
const SNAKEMAKE_OPTIONS: &str = "--executor slurm --jobs 200 --scheduler greedy --slurm-no-account \
    --slurm-status-command squeue --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1 \
    --default-resources mem_mb=256 runtime=10 slurm_partition=main";
const OUR_RUNS: usize = 3;

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let folder = workspace::target().join("bench-slurm");
    let tools = || {
        Ok::<_, anyhow::Error>((
            Cluster::start(&folder.join("cluster"))?,
            peers::pip("snakemake-slurm", &["snakemake", "snakemake-executor-plugin-slurm"])?
                .join("bin/snakemake"),
        ))
    };
    let (cluster, snakemake) = match tools() {
        Ok(tools) => tools,
        Err(why) => {
            missing("Slurm and Snakemake", why);
            return Ok(());
        }
    };
    let suite =
        Suite { cluster, snakemake, hetsched: workspace::release_binary()?, folder: folder.join("work") };
    for (case, workload) in [("short", Workload::short()), ("uneven", Workload::uneven())] {
        if case.contains(&filter) {
            suite.compare(case, &workload)?;
        }
    }
    Ok(())
}

struct Suite {
    cluster: Cluster,
    hetsched: PathBuf,
    snakemake: PathBuf,
    folder: PathBuf,
}

impl Suite {
    fn compare(&self, case: &str, workload: &Workload) -> Result<()> {
        let ours = |_| {
            let mut command = Command::new(&self.hetsched);
            self.measure(
                command.args(["run", "pipeline.json", "--slurm"]),
                "pipeline.json",
                &workload.for_hetsched(),
                workload,
            )
        };
        let (times, jobs): (Vec<_>, Vec<_>) = (0..OUR_RUNS).map(ours).collect::<Result<_>>()?;
        let (times, jobs) = (Sample::of(times), Sample::of(jobs));
        let version = workspace::output(Command::new(&self.snakemake).arg("--version"))?;
        let note = format!("{} tasks; Snakemake {}", workload.tasks(), version.trim());
        for (peer, groups) in
            [("snakemake", Vec::new()), ("snakemake with groups", workload.snakemake_groups())]
        {
            let mut command = Command::new(&self.snakemake);
            command.args(SNAKEMAKE_OPTIONS.split_whitespace()).args(&groups);
            let theirs = self.measure(&mut command, "Snakefile", &workload.for_snakemake(), workload)?;
            let time = Row::new(format!("{case}/time"), peer, times, theirs.0, "s").note(&note);
            let count = Row::new(format!("{case}/jobs"), peer, jobs, theirs.1, "jobs");
            let rows = if groups.is_empty() { [time.target(0.5), count.target(0.2)] } else { [time, count] };
            rows.into_iter().for_each(Row::print);
        }
        Ok(())
    }

    /// The seconds and the jobs of a first run in an empty folder.
    fn measure(
        &self,
        command: &mut Command,
        file: &str,
        text: &str,
        workload: &Workload,
    ) -> Result<(f64, f64)> {
        empty(&self.folder)?;
        fs::write(self.folder.join(file), text)?;
        let path = self.folder.join("printed.txt");
        let printed = File::create(&path)?;
        command
            .current_dir(&self.folder)
            .env("PATH", self.cluster.path()?)
            .stdout(printed.try_clone()?)
            .stderr(printed);
        let before = self.cluster.jobs()?;
        let took = seconds(|| {
            ensure!(command.status()?.success(), "the run failed; see {}", path.display());
            Ok(())
        })?;
        ensure!(
            fs::read_to_string(self.folder.join("all"))?.lines().count() == workload.items(),
            "items are missing"
        );
        Ok((took, (self.cluster.jobs()? - before) as f64))
    }
}

fn empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}
