//! The cores that were chosen for tasks which left that to the plan.

use std::collections::BTreeMap;

use formats::write::chart::{Chart, Legend};
use taskgraph::{CPU, Problem, TaskId};

use crate::Subject;
use crate::tables::{Row, Table};
use crate::units::seconds;
use crate::usage::needs;

const LISTED_TYPES: usize = 32;

/// The cores that each such task allows, in words.
pub fn allowed(Subject { problem, commands, .. }: Subject<'_>) -> BTreeMap<usize, String> {
    let of_task = |task: TaskId| {
        // A pipeline's problem has ranges that were narrowed by what was learned, or chosen.
        let (min, max) = match commands.get(task.index()) {
            Some(spec) => spec.extras().core_range.map(|range| (range.min, range.max))?,
            None => {
                problem.scaling(task).map(|it| (Some(it.min), Some(it.max).filter(|&max| max < u32::MAX)))?
            }
        };
        let text = match (min.unwrap_or(1), max) {
            (1, None) => "any".into(),
            (min, None) => format!("{min} or more"),
            (min, Some(max)) => range(min, max),
        };
        Some((task.index(), text))
    };
    problem.tasks().filter_map(of_task).collect()
}

fn range(fewest: u32, most: u32) -> String {
    if fewest == most { most.to_string() } else { format!("{fewest}–{most}") }
}

/// A row for each type that had such tasks on a CPU.
pub fn table(
    problem: &Problem,
    chart: &Chart,
    legend: &Legend<'_>,
    allowed: &BTreeMap<usize, String>,
) -> Table {
    let mut types = BTreeMap::<_, Vec<_>>::new();
    for (&task, allowed) in allowed {
        if let Some(span) = chart.spans[task].filter(|span| problem.machine()[span.device].kind() == CPU) {
            types.entry((problem.task_type(span.task), allowed)).or_default().push(span);
        }
    }
    let title = match types.len() {
        ..=LISTED_TYPES => "Chosen cores".into(),
        all => format!("Chosen cores of {LISTED_TYPES} of {all} types"),
    };
    let rows = types.into_iter().take(LISTED_TYPES).map(|((name, allowed), spans)| {
        let cores = spans.iter().map(|span| needs(problem, span).cores);
        let chosen = range(cores.clone().min().unwrap_or(0), cores.max().unwrap_or(0));
        let mean = spans.iter().map(|span| span.end - span.start).sum::<f64>() / spans.len() as f64;
        let cells = vec![spans.len().to_string(), allowed.clone(), chosen, seconds(mean)];
        let shown = legend.without_prefix(name).into();
        Row { name: name.into(), shown, task: None, fill: Some(legend.fill(spans[0].task)), cells }
    });
    Table { title, columns: &["type", "tasks", "allowed", "chosen", "mean time"], rows: rows.collect() }
}
