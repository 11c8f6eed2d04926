//! A Gantt chart that fits a terminal: named bars while they are legible, and load over time beyond that.

use std::io::{Result, Write};

use console::{Term, measure_text_width};
use taskgraph::{Plan, Problem, TaskId};

use super::limits::{LimitUse, busiest_limits};
use super::{label, padded, seconds, widest};

const MOST_ROWS: usize = 32;
const MOST_BARS: usize = 400;
const MOST_LIMITS: usize = 8;

/// A name, and its line of the chart.
type Row = (String, String);

/// Draws the plan as wide as the terminal.
pub fn gantt(out: &mut impl Write, problem: &Problem, plan: &Plan) -> Result<()> {
    if plan.makespan() <= 0.0 {
        return Ok(());
    }
    let columns =
        Term::stdout().size_checked().map_or(100, |(_, columns)| usize::from(columns)).clamp(40, 160);
    let grouped = problem.device_count() > MOST_ROWS;
    let names = problem.machine().devices().iter().map(|device| device.name());
    let margin = if grouped { 2 * widest(names, 8) + 2 } else { widest(names, 16) };
    let limits = busiest_limits(problem, plan, MOST_LIMITS);
    let margin = margin.max(widest(limits.iter().map(|limit| &*limit.label), 16));
    let chart = Chart { problem, plan, width: columns - margin - 3 };
    let (mut rows, legend) = match chart.bars() {
        Some(rows) => (rows, "━ sets the makespan"),
        None => (chart.loads(), "height: share in use"),
    };
    rows.extend(limits.iter().map(|limit| chart.limit_load(limit)));
    writeln!(out)?;
    for (name, line) in rows {
        writeln!(out, "{} │{line}│", padded(&name, margin))?;
    }
    let end = seconds(plan.makespan());
    let between = (chart.width + 1).saturating_sub(end.chars().count());
    writeln!(out, "{:margin$} 0{legend:^between$}{end}", "")
}

struct Chart<'a> {
    problem: &'a Problem,
    plan: &'a Plan,
    width: usize,
}

impl Chart<'_> {
    fn column(&self, time: f64) -> f64 {
        (time / self.plan.makespan() * self.width as f64).clamp(0.0, self.width as f64)
    }

    fn cells(&self, task: TaskId) -> (usize, usize) {
        let at = self.plan[task];
        (self.column(at.start).round() as usize, self.column(at.end).round() as usize)
    }

    /// A row for each task that a device runs at once; `None` if most bars would be too small to name.
    fn bars(&self) -> Option<Vec<Row>> {
        let Self { problem, plan, width } = *self;
        let legible = |&task: &TaskId| self.cells(task).1 >= self.cells(task).0 + 4;
        if problem.task_count() > MOST_BARS
            || problem.tasks().filter(legible).count() * 3 < problem.task_count()
        {
            return None;
        }
        let critical: Vec<_> = heft::Chain::new(problem, plan).steps().iter().map(|step| step.task).collect();
        let mut lanes = vec![vec![(0, String::new())]; problem.device_count()];
        for task in plan.order(problem) {
            let (start, end) = self.cells(task);
            if end <= start {
                continue;
            }
            let lanes = &mut lanes[plan[task].device.index()];
            let lane = lanes.iter().position(|&(filled, _)| filled <= start).unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(lane + 1), (0, String::new()));
            let (filled, line) = &mut lanes[lane];
            *line += &" ".repeat(start - *filled);
            *line += &bar(problem.task_name(task), end - start, critical.contains(&task));
            *filled = end;
        }
        let rows = problem.machine().devices().iter().zip(lanes).flat_map(|(device, lanes)| {
            let names = std::iter::once(device.name()).chain(std::iter::repeat(""));
            names.zip(lanes).map(|(name, (filled, line))| (name.into(), line + &" ".repeat(width - filled)))
        });
        Some(rows.collect::<Vec<_>>()).filter(|rows| rows.len() <= MOST_ROWS)
    }

    /// A row for each device, or group of devices.
    fn loads(&self) -> Vec<Row> {
        let Self { problem, plan, width } = *self;
        let group = problem.device_count().div_ceil(MOST_ROWS);
        let mut busy = vec![vec![0.0; width]; problem.device_count().div_ceil(group)];
        for (task, at) in problem.tasks().zip(plan.placements()) {
            let needs = at.needs(problem, task);
            if let Some(host) = problem.host(at.device) {
                self.add_load(&mut busy[host.index() / group], task, needs.host_cores.into());
            }
            // A task of no cores still shows, as the lowest block.
            self.add_load(&mut busy[at.device.index() / group], task, f64::from(needs.cores).max(1e-12));
        }
        let rows = problem.machine().devices().chunks(group).zip(busy).map(|(devices, busy)| {
            let cores: f64 = devices.iter().map(|device| f64::from(device.cores())).sum();
            let name = match devices {
                [first, .., last] => format!("{}..{}", label(first.name(), 8), label(last.name(), 8)),
                _ => devices[0].name().into(),
            };
            (name, blocks(&busy, cores))
        });
        rows.collect()
    }

    fn limit_load(&self, limit: &LimitUse) -> Row {
        let mut busy = vec![0.0; self.width];
        for task in self.problem.tasks() {
            if let Some(&(_, units)) = self.problem.holdings(task).iter().find(|held| held.0 == limit.id) {
                self.add_load(&mut busy, task, units.into());
            }
        }
        (limit.label.clone(), blocks(&busy, limit.units))
    }

    /// Adds an amount to each cell of a row, for as much of it as the task covers.
    fn add_load(&self, busy: &mut [f64], task: TaskId, amount: f64) {
        let (start, end) = (self.column(self.plan[task].start), self.column(self.plan[task].end));
        for (cell, busy) in busy.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize) {
            *busy += amount * (end.min(cell as f64 + 1.0) - start.max(cell as f64));
        }
    }
}

fn blocks(busy: &[f64], capacity: f64) -> String {
    let height = |busy: f64| if busy > 0.0 { (busy / capacity * 8.0).round().clamp(1.0, 8.0) } else { 0.0 };
    busy.iter().map(|&busy| [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][height(busy) as usize]).collect()
}

fn bar(name: &str, width: usize, critical: bool) -> String {
    let (opening, fill) = if critical { ("┣", "━") } else { ("├", "─") };
    let name = if width > 2 { label(name, width - 1) } else { String::new() };
    format!("{opening}{name}{}", fill.repeat((width - 1).saturating_sub(measure_text_width(&name))))
}
