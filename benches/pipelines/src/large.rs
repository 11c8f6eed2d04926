//! Pipelines of 100,000 tasks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use bench_support::{Row, workspace};

use crate::project::Project;
use crate::tool::Tool;
use crate::{Suite, compare};

const TASKS: usize = 100_000;
const MEMORY_LIMIT_MIB: f64 = 300.0;
const ROUNDS: usize = 7;

impl Suite {
    /// A folder in which every task of the project is done, and `file` knows that.
    fn finished(&self, name: &str, project: &Project, file: &str) -> Result<PathBuf> {
        let folder = project.write(&self.empty(name)?)?;
        project.outputs().try_for_each(|output| fs::write(folder.join(output), ""))?;
        Tool::hetsched(&self.binary, &format!("run {file} --touch")).run(&folder)?;
        Ok(folder)
    }

    pub fn rerun(&self, peers: &[Tool]) -> Result<()> {
        let ours = [("rerun", "listed.toml"), ("rerun/json", "listed.json")];
        let mut runs = Vec::new();
        for (case, file) in ours {
            let project = Project::chained(TASKS);
            let folder = self.finished(&case.replace('/', "-"), &project, file)?;
            runs.push((Tool::hetsched(&self.binary, &format!("run {file}")), folder));
        }
        let folder = runs[0].1.clone();
        if let Some(ninja) = peers.iter().find(|tool| tool.name == "ninja") {
            // Only ninja knows the first line of its log.
            let sample = self.fresh(&Project::flat(1, "touch OUT"))?;
            ninja.run(&sample)?;
            Project::chained(TASKS)
                .pass_for_ninja(&folder, &fs::read_to_string(sample.join(ninja.state))?)?;
        }
        runs.extend(peers.iter().map(|peer| (peer.clone(), folder.clone())));
        let memory: Vec<_> =
            runs.iter().map(|(tool, folder)| Ok(tool.run(folder)?.mebibytes)).collect::<Result<_>>()?;
        let times = compare(ROUNDS, runs.len(), |who| idle(&runs[who].0, &runs[who].1))?;
        for (index, (case, ..)) in ours.into_iter().enumerate() {
            for (peer, (tool, _)) in runs.iter().enumerate().skip(ours.len()) {
                let row = Row::new(case, tool.name, times[index], times[peer], "s");
                let row = row.note(format!("theirs peaks at {:.0} MiB", memory[peer]));
                if tool.name == "ninja" { row.target(1.2) } else { row }.print();
            }
            Row::new(format!("{case}/memory"), "limit", memory[index], MEMORY_LIMIT_MIB, "MiB")
                .target(1.0)
                .print();
        }
        Ok(())
    }

    pub fn small_rerun(&self, peer: &Tool) -> Result<()> {
        // Snakemake accepts outputs that are newer than their inputs, whoever made them.
        let folder = self.finished("scratch", &Project::chained(2000), "each.toml")?;
        let tools = self.with_ours("each.toml", std::slice::from_ref(peer));
        let times = compare(3, tools.len(), |who| idle(&tools[who], &folder))?;
        Row::new("rerun/2000", peer.name, times[0], times[1], "s").print();
        Ok(())
    }

    pub fn found(&self) -> Result<()> {
        let make_items = format!("mkdir -p items && cd items && seq 0 {} | xargs touch", TASKS - 1);
        let maker = format!("[[tasks]]\nname = 'list'\noutputs = ['items/']\nrun = '{make_items}'\n");
        let users = "[[tasks]]\nname = 'use-{stem}'\neach = 'items/*'\ninputs = ['{item}']\n\
                     outputs = ['out/{stem}']\nrun = 'touch {outputs}'\n";
        let folders = [self.empty("found")?, self.empty("known")?];
        fs::write(folders[0].join("pipeline.toml"), format!("{maker}{users}"))?;
        fs::write(folders[1].join("pipeline.toml"), users)?;
        workspace::run(Command::new("sh").args(["-c", &make_items]).current_dir(&folders[1]))?;
        let tool = Tool::hetsched(&self.binary, "run");
        let first = compare(1, folders.len(), |who| Ok(tool.run(&folders[who])?.seconds))?;
        for folder in &folders {
            ensure!(fs::read_dir(folder.join("out"))?.count() == TASKS, "not every output was made");
        }
        let again = compare(ROUNDS, folders.len(), |who| idle(&tool, &folders[who]))?;
        for (case, times) in [("found", first), ("found/rerun", again)] {
            Row::new(case, "known at the start", times[0], times[1], "s").target(2.0).print();
        }
        Ok(())
    }
}

/// The seconds that a tool takes to find that there is nothing to do.
fn idle(tool: &Tool, folder: &Path) -> Result<f64> {
    let written = || fs::metadata(folder.join("out/0"))?.modified();
    let (before, seconds) = (written()?, tool.run(folder)?.seconds);
    ensure!(written()? == before, "{} redid finished work", tool.name);
    Ok(seconds)
}
