//! Outside planners, which `peers.py` runs. They take one-core devices and equal links.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::workspace::{output, root};
use heft::Heft;
use serde::Deserialize;
use serde_json::json;
use taskgraph::{DeviceId, Placement, Plan, Problem, Scheduler};

/// A planner that is not ours.
#[derive(Clone, Copy, Debug)]
pub enum Peer<'a> {
    /// These of SAGA's schedulers. Devices may differ only in speed.
    Saga(&'a [&'a str]),
    /// CP-SAT, for this many seconds from HEFT's plan.
    CpSat(f64),
}

#[derive(Deserialize)]
struct Answer {
    seconds: f64,
    placements: Vec<(usize, f64)>,
}

impl Peer<'_> {
    /// For each problem, the shortest of the peer's plans that pass our checker, and the seconds that it took.
    /// The peer is installed on first use.
    pub fn plan(self, problems: &[&Problem]) -> Result<Vec<(Plan, f64)>> {
        let (name, package, arguments) = match self {
            Self::Saga(names) => {
                ("saga", "anrg-saga==2.0.2", names.iter().map(|&name| name.into()).collect())
            }
            Self::CpSat(seconds) => ("cp-sat", "ortools==9.15.6755", vec![seconds.to_string()]),
        };
        let mut file = tempfile::NamedTempFile::new()?;
        for problem in problems {
            writeln!(file, "{}", describe(problem)?)?;
        }
        let mut python = Command::new(bench_support::peers::pip(name, &[package])?.join("bin/python"));
        python.arg(root().join("benches/planner/peers.py")).arg(file.path()).arg(name).args(arguments);
        // SAGA breaks ties by the order of sets.
        let lines = output(python.env("PYTHONHASHSEED", "0"))?;
        let shortest = |(line, problem): (&str, &&Problem)| {
            let answers: Vec<Answer> = serde_json::from_str(line)?;
            let valid = answers.iter().filter_map(|answer| Some((answer.plan(problem)?, answer.seconds)));
            valid
                .min_by(|a, b| a.0.makespan().total_cmp(&b.0.makespan()))
                .context("no plan of the peer's is valid")
        };
        lines.lines().zip(problems).map(shortest).collect()
    }
}

impl Answer {
    fn plan(&self, problem: &Problem) -> Option<Plan> {
        let placements = problem.tasks().zip(&self.placements).map(|(task, &(device, start))| {
            let (device, start) = (DeviceId::new(device), start.max(0.0));
            Some(Placement::new(device, start, start + problem.cost(task, device)?))
        });
        Some(Plan::new("peer", placements.collect::<Option<_>>()?))
            .filter(|plan| plan.validate(problem).is_ok())
    }
}

fn describe(problem: &Problem) -> Result<serde_json::Value> {
    let (link, plan) = (problem.uniform_link().context("the links differ")?, Heft.plan(problem)?);
    let costs = |task| problem.devices().map(|device| problem.cost(task, device)).collect::<Vec<_>>();
    Ok(json!({
        "speeds": Vec::from_iter(problem.machine().devices().iter().map(|device| device.speed())),
        "costs": Vec::from_iter(problem.tasks().map(costs)),
        "edges": Vec::from_iter(problem.edges().map(|(from, to, bytes)| (from.index(), to.index(), link.time(bytes)))),
        "first_plan": Vec::from_iter(plan.placements().iter().map(|at| (at.device.index(), at.start))),
        "order": Vec::from_iter(plan.order(problem).iter().map(|task| task.index())),
    }))
}
