//! Outside planners, which `peers.py` runs. They take equal links, whole bytes and no `resident` memory.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::workspace::{output, root};
use heft::Heft;
use serde::{Deserialize, Serialize};
use serde_json::json;
use taskgraph::{DeviceId, Placement, Plan, Problem, Scheduler, TaskId};

/// A planner that is not ours.
#[derive(Clone, Copy, Debug)]
pub enum Peer<'a> {
    /// These of SAGA's schedulers. Devices have one core, and may differ only in speed.
    Saga(&'a [&'a str]),
    /// CP-SAT, for this many seconds from HEFT's plan.
    CpSat(f64),
}

#[derive(Deserialize)]
struct Answer {
    seconds: f64,
    is_optimal: bool,
    placements: Vec<(usize, u32, f64)>,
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
        let placements = problem.tasks().zip(&self.placements).map(|(task, &(device, cores, start))| {
            let (device, start) = (DeviceId::new(device), start.max(0.0));
            Some(
                Placement::new(device, start, start + problem.cost_with(task, device, cores)?)
                    .with_cores(cores),
            )
        });
        let plan = Plan::new("peer", placements.collect::<Option<_>>()?);
        let bound = if self.is_optimal { plan.makespan() } else { 0.0 };
        Some(plan.with_lower_bound(bound)).filter(|plan| plan.validate(problem).is_ok())
    }
}

/// One way to run a task.
#[derive(Serialize)]
struct Mode {
    device: usize,
    cores: u32,
    seconds: Option<f64>,
    /// Positions in [`capacities`], each with an amount.
    holds: Vec<(usize, u64)>,
}

/// Each device's cores and memory, then each named limit. Unlimited memory is 0, and nothing holds any.
fn capacities(problem: &Problem) -> Vec<u64> {
    let bytes = |memory: f64| if memory.is_finite() { memory as u64 } else { 0 };
    let devices = problem.machine().devices().iter().flat_map(|it| [it.cores().into(), bytes(it.memory())]);
    devices.chain(problem.resources().map(|limit| problem.resource_units(limit).into())).collect()
}

fn modes(problem: &Problem, task: TaskId, capacities: &[u64]) -> Vec<Mode> {
    let mode = |device: DeviceId, cores: u32| {
        let needs = problem.needs_with(task, device, cores);
        let mut holds =
            vec![(2 * device.index(), cores.into()), (2 * device.index() + 1, needs.memory as u64)];
        if let Some(host) = problem.host(device) {
            holds.push((2 * host.index(), needs.host_cores.into()));
            holds.push((2 * host.index() + 1, needs.host_memory as u64));
        }
        let limits = problem.holdings(task).iter();
        holds
            .extend(limits.map(|&(limit, units)| (2 * problem.device_count() + limit.index(), units.into())));
        holds.retain(|&(resource, amount)| amount > 0 && capacities[resource] > 0);
        Mode { device: device.index(), cores, seconds: problem.cost_with(task, device, cores), holds }
    };
    let ways =
        problem.costs(task).flat_map(|(on, _)| problem.core_range(task, on).map(move |cores| (on, cores)));
    ways.map(|(device, cores)| mode(device, cores)).collect()
}

fn describe(problem: &Problem) -> Result<serde_json::Value> {
    let (link, plan) = (problem.uniform_link().context("the links differ")?, Heft.plan(problem)?);
    let capacities = capacities(problem);
    let modes: Vec<_> = problem.tasks().map(|task| modes(problem, task, &capacities)).collect();
    let first_plan = problem.tasks().zip(&modes).map(|(task, modes)| {
        let planned = (plan[task].device.index(), plan.needs(problem, task).cores);
        (modes.iter().position(|mode| (mode.device, mode.cores) == planned), plan[task].start)
    });
    Ok(json!({
        "speeds": Vec::from_iter(problem.machine().devices().iter().map(|device| device.speed())),
        "capacities": capacities,
        "modes": modes,
        "edges": Vec::from_iter(problem.edges().map(|(from, to, bytes)| (from.index(), to.index(), link.time(bytes)))),
        "first_plan": Vec::from_iter(first_plan),
        "order": Vec::from_iter(plan.order(problem).iter().map(|task| task.index())),
    }))
}
