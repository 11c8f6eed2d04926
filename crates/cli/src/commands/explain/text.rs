//! An explanation, for a person.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use taskgraph::Plan;

use super::{ChainStep, Explanation, Spread};
use crate::terminal::{count, headline, label, padded, seconds, widest};

/// Longer lists lose their middle.
const LISTED: usize = 20;

pub fn write(out: &mut impl Write, plan: &Plan, explanation: &Explanation<'_>) -> Result<()> {
    writeln!(out, "{}", headline(plan))?;
    if explanation.chain.is_empty() {
        return Ok(());
    }
    chain(out, &explanation.chain)?;

    let path = &explanation.critical_path;
    let has_limit = explanation.chain.iter().any(|step| step.waited_for_resource.is_some());
    let unlimited = if has_limit { "cores, memory and resources" } else { "cores and memory" };
    writeln!(out, "\nWith unlimited {unlimited} it would still take {}, along:", seconds(path.length))?;
    let step = |step: &super::PathStep<'_>| format!("{} on {}", label(step.task, 32), label(step.device, 16));
    writeln!(out, "  {}", shortened(&path.steps, 8, step).join(" → "))?;

    let mut spare: Vec<_> = explanation.tasks.iter().filter(|task| task.slack > 0.0).collect();
    let tight = count(explanation.tasks.len() - spare.len(), "task");
    writeln!(out, "\nSlack: none for {tight} of {}.", explanation.tasks.len())?;
    spare.sort_by(|a, b| a.slack.total_cmp(&b.slack));
    let width = widest(spare.iter().map(|task| task.name).take(1000), 40);
    let late = |task: &&super::Slack<'_>| {
        format!("{} can end {} later", padded(task.name, width), seconds(task.slack))
    };
    shortened(&spare, LISTED / 2, late).iter().try_for_each(|line| writeln!(out, "  {line}"))?;

    if !explanation.what_if.is_empty() {
        writeln!(out, "\nWhat would help:")?;
    }
    let width = widest(explanation.what_if.iter().map(|what_if| what_if.change.as_str()), 48);
    for what_if in &explanation.what_if {
        let percent = 100.0 * what_if.saving / explanation.makespan;
        let saving = match what_if.saving {
            0.0 => "nothing".into(),
            saving => format!("{} ({percent:.1}%), to {}", seconds(saving), seconds(what_if.makespan)),
        };
        writeln!(out, "  {}  saves {saving}", padded(&what_if.change, width))?;
    }

    let Spread { cost_error_percent, runs, p5, median, p95 } = explanation.spread;
    let [p5, median, p95] = [p5, median, p95].map(seconds);
    writeln!(
        out,
        "\nWith each cost off by up to {cost_error_percent}%: {p5} to {p95}, median {median} \
         (5th to 95th percentile of {runs} replays)."
    )
}

fn chain(out: &mut impl Write, steps: &[ChainStep<'_>]) -> Result<()> {
    let tasks: f64 = steps.iter().map(|step| step.end - step.start).sum();
    let transfers: f64 = steps.iter().map(|step| step.transfer).sum();
    let waits = steps.iter().filter(|step| step.waited_for_device.is_some()).count();
    let mut limits = BTreeMap::new();
    for limit in steps.iter().filter_map(|step| step.waited_for_resource) {
        *limits.entry(limit).or_insert(0) += 1;
    }
    let mut parts = vec![format!("{} of tasks", seconds(tasks))];
    if transfers > 0.0 {
        parts.push(format!("{} of transfers", seconds(transfers)));
    }
    for (limit, waits) in limits.into_iter().take(LISTED) {
        parts.push(format!("{} for the limit {}", count(waits, "wait"), label(limit, 16)));
    }
    if waits > 0 {
        parts.push(format!("{} for a busy device", count(waits, "wait")));
    }
    writeln!(out, "\nThe chain that sets it has {}:", parts.join(", "))?;
    let names = widest(steps.iter().map(|step| step.task), 40);
    let devices = widest(steps.iter().map(|step| step.device), 16);
    let line = |step: &ChainStep<'_>| {
        let wait = match step.waited_for_device.or(step.waited_for_resource) {
            Some(holder) if holder == runner::waiting_limit(step.device) => {
                ", once there is room for another waiting task".into()
            }
            Some(holder) => format!(", once {} is free", label(holder, 16)),
            None if step.transfer > 0.0 => format!(", after a transfer of {}", seconds(step.transfer)),
            None => String::new(),
        };
        let (task, device) = (padded(step.task, names), padded(step.device, devices));
        let cores =
            step.cores.map_or(String::new(), |cores| format!(" on {}", count(cores as usize, "core")));
        format!(
            "{:>9}  {task}  {device}  {}{cores}{wait}",
            seconds(step.start),
            seconds(step.end - step.start)
        )
    };
    shortened(steps, LISTED, line).iter().try_for_each(|line| writeln!(out, "  {line}"))
}

/// At most `most` items as text, with a count in place of the middle ones.
fn shortened<T>(items: &[T], most: usize, show: impl Fn(&T) -> String) -> Vec<String> {
    if items.len() <= most + 1 {
        return items.iter().map(show).collect();
    }
    let (first, last) = (&items[..most / 2], &items[items.len() - most / 2..]);
    let gap = format!("… {} more", items.len() - first.len() - last.len());
    first.iter().map(&show).chain([gap]).chain(last.iter().map(&show)).collect()
}
