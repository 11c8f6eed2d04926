//! The tables under the charts.

use formats::write::chart::{Chart, Legend};
use taskgraph::{Problem, ResourceId, Span, Status, TaskId};

use crate::units::{bytes, percent, seconds};
use crate::usage::{self, Usage};

const LISTED_DEVICES: usize = 16;
const LISTED_TASKS: usize = 10;

pub struct Table {
    pub title: String,
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    pub name: String,
    /// Without the prefix that all tasks share.
    pub shown: String,
    /// The task that a click on the name shows.
    pub task: Option<usize>,
    pub fill: Option<&'static str>,
    pub cells: Vec<String>,
}

fn task_row(problem: &Problem, legend: &Legend<'_>, task: TaskId, cells: Vec<String>) -> Row {
    Row {
        name: problem.task_name(task).into(),
        shown: legend.without_prefix(problem.task_name(task)).into(),
        task: Some(task.index()),
        fill: Some(legend.fill(task)),
        cells,
    }
}

/// Here and in [`types`], `problem` has the tasks to count. A run's chart also has their earlier attempts.
pub fn devices(problem: &Problem, chart: &Chart, usage: &[Usage]) -> Table {
    let mut tasks = vec![0; problem.device_count()];
    chart.spans[..problem.task_count()].iter().flatten().for_each(|span| tasks[span.device.index()] += 1);
    let mut devices: Vec<_> = problem.machine().devices().iter().zip(usage).zip(tasks).collect();
    let mut title = "Devices".into();
    if devices.len() > LISTED_DEVICES {
        title = format!("The {LISTED_DEVICES} busiest of {} devices", devices.len());
        devices.sort_by_cached_key(|((device, usage), _)| {
            std::cmp::Reverse((usage.cores.area() / f64::from(device.cores())).to_bits())
        });
    }
    let rows = devices.into_iter().take(LISTED_DEVICES).map(|((device, usage), tasks)| {
        let cores = f64::from(device.cores());
        let memory = match (usage.memory.peak(), device.memory()) {
            (0.0, _) => "–".into(),
            (peak, f64::INFINITY) => bytes(peak),
            (peak, all) => format!("{} of {}", bytes(peak), bytes(all)),
        };
        let busy = percent(usage.cores.area(), cores * chart.makespan);
        let cells = vec![format!("{tasks}"), busy, format!("{} of {cores}", usage.cores.peak()), memory];
        Row { name: device.name().into(), shown: device.name().into(), cells, ..Row::default() }
    });
    Table { title, columns: &["device", "tasks", "busy", "peak cores", "peak memory"], rows: rows.collect() }
}

/// The named limits that were held, the busiest first. `all` also has the earlier attempts.
pub fn limits(problem: &Problem, all: &Problem, chart: &Chart) -> Table {
    let mut tasks = vec![0; problem.resources().len()];
    for span in chart.spans[..problem.task_count()].iter().flatten() {
        problem.holdings(span.task).iter().for_each(|(limit, _)| tasks[limit.index()] += 1);
    }
    let usage = usage::by_limit(all, chart);
    let mut limits = Vec::from_iter(problem.resources().filter(|limit| tasks[limit.index()] > 0));
    let busy = |limit: ResourceId| usage[limit.index()].area() / f64::from(problem.resource_units(limit));
    limits.sort_by(|&a, &b| busy(b).total_cmp(&busy(a)));
    let title = match limits.len() {
        ..=LISTED_DEVICES => "Limits".into(),
        all => format!("The {LISTED_DEVICES} busiest of {all} limits"),
    };
    let rows = limits.into_iter().take(LISTED_DEVICES).map(|limit| {
        let name = problem.resource_name(limit);
        let peak = format!("{} of {}", usage[limit.index()].peak(), problem.resource_units(limit));
        let cells = vec![tasks[limit.index()].to_string(), percent(busy(limit), chart.makespan), peak];
        Row { name: name.into(), shown: name.into(), cells, ..Row::default() }
    });
    Table { title, columns: &["limit", "tasks", "busy", "peak units"], rows: rows.collect() }
}

pub fn types(problem: &Problem, chart: &Chart, legend: &Legend<'_>) -> Table {
    let mut sums = vec![(0, 0.0, 0.0); legend.entries.len()];
    let entry = |task: TaskId| usize::from(legend.entry_of[task.index()]);
    for span in chart.spans.iter().flatten() {
        sums[entry(span.task)].0 += u32::from(span.task.index() < problem.task_count());
        sums[entry(span.task)].1 += span.end - span.start;
    }
    for span in chart.critical.iter().map(|&task| chart.span(task)) {
        sums[entry(span.task)].2 += span.end - span.start;
    }
    let rows = legend.entries.iter().zip(sums).filter(|(_, sums)| sums.0 > 0);
    let rows = rows.map(|((name, fill), (tasks, time, critical))| {
        let mean = seconds(time / f64::from(tasks));
        let cells = vec![tasks.to_string(), mean, seconds(time), percent(critical, chart.makespan)];
        Row { name: name.clone(), shown: name.clone(), task: None, fill: Some(fill), cells }
    });
    let columns = &["type", "tasks", "mean", "total", "share of chain"];
    Table { title: "Task types".into(), columns, rows: rows.collect() }
}

/// What a task was expected to take where it ran. One that did not succeed says nothing about that.
pub fn estimate(problem: &Problem, span: &Span) -> Option<f64> {
    let cost = match span.cores {
        Some(cores) => problem.cost_with(span.task, span.device, cores),
        None => problem.cost(span.task, span.device),
    };
    cost.filter(|_| span.status == Status::Succeeded)
}

/// The tasks whose estimates were off by the most seconds.
pub fn worst_estimates(problem: &Problem, run: &Chart, legend: &Legend<'_>) -> Table {
    let pairs = run.spans.iter().flatten();
    let pairs = pairs.filter_map(|span| Some((span.task, estimate(problem, span)?, span.end - span.start)));
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_by(|a, b| (b.2 - b.1).abs().total_cmp(&(a.2 - a.1).abs()));
    let rows = pairs.into_iter().take(LISTED_TASKS).map(|(task, planned, measured)| {
        let error =
            format!("{}{}", if measured < planned { "−" } else { "+" }, seconds((measured - planned).abs()));
        let ratio = if planned > 0.0 { format!("{:.2}×", measured / planned) } else { "–".into() };
        task_row(problem, legend, task, vec![seconds(planned), seconds(measured), error, ratio])
    });
    let columns = &["task", "planned", "measured", "error", "ratio"];
    Table { title: "Worst estimates".into(), columns, rows: rows.collect() }
}
