use std::io::{Result, Write};

use console::style;
use taskgraph::{Plan, Problem};

use super::limits::busiest_limits;
use super::{count, padded, seconds, widest};

const LISTED_DEVICES: usize = 16;

/// The makespan and its distance from the lower bound.
pub fn headline(plan: &Plan) -> String {
    let (makespan, bound) = (plan.makespan(), plan.lower_bound());
    let distance = if plan.is_optimal() {
        "optimal".into()
    } else if plan.costs_are_assumed() {
        "on assumed costs".into()
    } else if bound > 0.0 {
        let percent = (makespan / bound - 1.0) * 100.0;
        let percent = if percent < 0.05 { "under 0.1".into() } else { format!("{percent:.1}") };
        format!("{percent}% above the lower bound of {}", seconds(bound))
    } else {
        "with no lower bound".into()
    };
    format!("makespan {}, {distance}", style(seconds(makespan)).bold())
}

/// The headline, then the tasks of each device and named limit, and the share of it that they use.
pub fn summary(out: &mut impl Write, problem: &Problem, plan: &Plan) -> Result<()> {
    let (tasks, devices) = (count(problem.task_count(), "task"), count(problem.device_count(), "device"));
    writeln!(out, "{tasks} on {devices}, planned by {}\n{}\n", plan.algorithm(), headline(plan))?;

    let mut uses = vec![(0, 0.0); problem.device_count()];
    for (task, at) in problem.tasks().zip(plan.placements()) {
        let (needs, length) = (at.needs(problem, task), at.end - at.start);
        uses[at.device.index()].0 += 1;
        uses[at.device.index()].1 += length * f64::from(needs.cores);
        if let Some(host) = problem.host(at.device) {
            uses[host.index()].1 += length * f64::from(needs.host_cores);
        }
    }
    let devices = problem.machine().devices();
    let (listed, others) = devices.split_at(devices.len().min(LISTED_DEVICES));
    let limits = busiest_limits(problem, plan, LISTED_DEVICES);
    let names = listed.iter().map(|device| device.name()).chain(limits.iter().map(|limit| &*limit.label));
    let width = widest(names, 24).max(9);
    let mut line = |name: &str, cores: f64, (tasks, busy): (usize, f64)| {
        let percent = if busy > 0.0 { 100.0 * busy / (cores * plan.makespan()) } else { 0.0 };
        let noun = if tasks == 1 { "task" } else { "tasks" };
        writeln!(out, "{} {tasks:>8} {noun:5} {percent:>4.0}% busy", padded(name, width))
    };
    for (device, &used) in listed.iter().zip(&uses) {
        line(device.name(), device.cores().into(), used)?;
    }
    if !others.is_empty() {
        let used = uses[listed.len()..].iter().fold((0, 0.0), |sum, used| (sum.0 + used.0, sum.1 + used.1));
        line(
            &format!("{} more", others.len()),
            others.iter().map(|device| f64::from(device.cores())).sum(),
            used,
        )?;
    }
    limits.iter().try_for_each(|limit| line(&limit.label, limit.units, (limit.tasks, limit.busy)))
}
