//! A Gantt chart that fits a terminal: named bars while they are legible, and load over time beyond that.

use std::io::{Result, Write};

use console::{Term, measure_text_width};
use taskgraph::{Plan, Problem, TaskId};

use super::{label, padded, seconds, widest};

const MOST_ROWS: usize = 32;
const MOST_BARS: usize = 400;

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
    let chart = Chart { problem, plan, width: columns - margin - 3 };
    let (rows, legend) = match chart.bars() {
        Some(rows) => (rows, "━ sets the makespan"),
        None => (chart.loads(), "height: share of cores in use"),
    };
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
            let (needs, start, end) = (at.needs(problem, task), self.column(at.start), self.column(at.end));
            let on_host = problem.host(at.device).map(|host| (host, needs.host_cores));
            for (device, cores) in on_host.into_iter().chain([(at.device, needs.cores)]) {
                let cells = busy[device.index() / group].iter_mut().enumerate();
                for (cell, busy) in cells.take(end.ceil() as usize).skip(start as usize) {
                    *busy += f64::from(cores) * (end.min(cell as f64 + 1.0) - start.max(cell as f64));
                }
            }
        }
        let rows = problem.machine().devices().chunks(group).zip(busy).map(|(devices, busy)| {
            let cores: f64 = devices.iter().map(|device| f64::from(device.cores())).sum();
            let height =
                |busy: &f64| if *busy > 0.0 { (busy / cores * 8.0).round().clamp(1.0, 8.0) } else { 0.0 };
            let line =
                busy.iter().map(|busy| [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][height(busy) as usize]);
            let name = match devices {
                [first, .., last] => format!("{}..{}", label(first.name(), 8), label(last.name(), 8)),
                _ => devices[0].name().into(),
            };
            (name, line.collect())
        });
        rows.collect()
    }
}

fn bar(name: &str, width: usize, critical: bool) -> String {
    let (opening, fill) = if critical { ("┣", "━") } else { ("├", "─") };
    let name = if width > 2 { label(name, width - 1) } else { String::new() };
    format!("{opening}{name}{}", fill.repeat((width - 1).saturating_sub(measure_text_width(&name))))
}
