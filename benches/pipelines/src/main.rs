//! `hetsched run` and `map` beside ninja, GNU make, Snakemake, DVC, GNU parallel and xargs.

mod examples;
mod hashing;
mod large;
mod map;
mod project;
mod restoring;
mod results;
mod tool;
mod tracing;
mod trivial;
mod uneven;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bench_support::{Contender, Sample, interleave, method, missing, workspace};

use crate::project::Project;
use crate::tool::Tool;

const METHOD: &str = "Each figure is the wall time of a whole process, with its output in a file and one job per CPU. \
make runs without built-in rules, and Snakemake with its greedy scheduler.

- `trivial`: 2,000 `touch` commands, from no outputs and no stored state. hetsched and make start such a line \
without a shell, and ninja never does. `trivial/shell` is `echo > FILE`, for which all use one: hetsched bash, and \
the others `/bin/sh`, which starts sooner; in `trivial/shell/sh` hetsched is given that too. `trivial/learned` keeps the state, so hetsched plans from 2,000 \
measurements. hetsched also makes a log file and a cache entry per command, and traces it, except in `trivial/untraced`.
- `rerun`: 100,000 finished tasks over 150,000 files, with nothing to do. Every tool reads a file that lists \
them all: ours in TOML, or in JSON for `rerun/json`. The suite makes the files, and hetsched records them with \
`--touch`. ninja is given a log of them and `generator = 1`, which spares it comparing commands.
- `found`: a task makes 100,000 files, and a `touch` follows for each. The peer is the same pipeline with the files \
made beforehand, untimed. `found/rerun` is the next run, with nothing to do.
- `uneven`: items that sleep through two stages for heavy-tailed times, in a random order, with no costs given. \
Medians and ranges are over five seeds. Every tool keeps its state from a first run, which `uneven/first` shows. The \
lower bound is the total sleep over the CPUs, and leaves no time for starting anything.
- `restore`: the sweep example goes back and forth between two values of `samples`, having run with each. DVC has the same \
commands in `benches/pipelines/dvc.yaml`, and takes every stage from its run cache.
- `large-cache`: ten tasks are restored, or in `large-cache/miss` run, beside 100,000 other results, which the suite adds \
through the cache's library. The peer is the same folder without those.
- `results`: the sorted table of 10,000 trials that have really run. In `results/earlier` each has a second row, whose files \
are looked up in the cache.
- `hashing`: a first run of `zstd`, at its default level, over 4 GiB of random words in the page cache, with one CPU left \
free, and then with none.
- `tracing`: `run --force` after a first run, which has hashed what is read. `opens` is one task that reads 100,000 small \
files of the project and does nothing else. In `modules`, 1,000 tasks read the same 500 files: `state` is the size of \
`.hetsched/`, and `idle` a run with nothing to do.
- Snakemake takes too long for the full `trivial` and `rerun`, so both tools run the smaller size in the case's name.";

struct Suite {
    binary: PathBuf,
    folder: PathBuf,
}

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let wanted = |case: &str| case.contains(&filter);
    let suite =
        Suite { binary: workspace::release_binary()?, folder: workspace::target().join("bench-pipelines") };
    let (build_tools, map_tools) = (Tool::build_tools(), Tool::map_tools());
    let snakemake = Tool::snakemake().map_err(|why| missing("Snakemake", why)).ok();
    let peers = build_tools.iter().chain(&snakemake).chain(&map_tools);
    let versions = peers.map(Tool::version).collect::<Result<Vec<_>>>()?;
    method(format!("{METHOD}\n{}\n\nPeers: {}.", map::METHOD, versions.join(", ")));
    for case in trivial::CASES.iter().filter(|case| wanted(case.name)) {
        suite.trivial(case, &build_tools)?;
    }
    suite.map(&map_tools, &wanted)?;
    if wanted("rerun") {
        suite.rerun(&build_tools)?;
    }
    if wanted("found") {
        suite.found()?;
    }
    if wanted("uneven") {
        suite.uneven(&Vec::from_iter(build_tools.iter().chain(&snakemake).cloned()))?;
    }
    if wanted("restore") {
        suite.going_back()?;
    }
    if wanted("large-cache") {
        suite.large_cache()?;
    }
    if wanted("results") {
        suite.results()?;
    }
    if wanted("hashing") {
        suite.hashing()?;
    }
    for (case, measure) in tracing::CASES.into_iter().filter(|(case, _)| wanted(case)) {
        measure(&suite, case)?;
    }
    if let Some(snakemake) = snakemake.filter(|_| wanted("snakemake")) {
        suite.small_rerun(&snakemake)?;
        suite.trivial(&trivial::FEW, &[snakemake])?;
    }
    Ok(())
}

impl Suite {
    /// An empty folder with this name.
    fn empty(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        remove(&folder);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn fresh(&self, project: &Project) -> Result<PathBuf> {
        project.write(&self.empty("scratch")?)
    }

    fn with_ours(&self, file: &str, peers: &[Tool]) -> Vec<Tool> {
        [&[Tool::hetsched(&self.binary, &format!("run {file}"))], peers].concat()
    }
}

/// Medians of `measure` for each of `count` contenders, taking turns.
fn compare(rounds: usize, count: usize, measure: impl Fn(usize) -> Result<f64>) -> Result<Vec<Sample>> {
    let measure = &measure;
    let mut runs: Vec<_> = (0..count).map(|who| move || measure(who)).collect();
    interleave(rounds, &mut runs.iter_mut().map(|run| run as Contender<'_>).collect::<Vec<_>>())
}

fn remove(path: &Path) {
    let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
}

/// The seconds that a tool takes to make every output.
fn build(tool: &Tool, project: &Project, folder: &Path, keep_state: bool) -> Result<f64> {
    if !keep_state {
        remove(&folder.join(tool.state));
    }
    let seconds = tool.run(folder)?.seconds;
    ensure!(project.clear(folder) == project.commands(), "{} did not make every output", tool.name);
    Ok(seconds)
}
