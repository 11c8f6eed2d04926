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
use bench_support::{Contender, Sample, interleave, missing, setup, workspace};

use crate::project::Project;
use crate::tool::Tool;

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
    setup(format!("Peers: {}.", versions.join(", ")));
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
