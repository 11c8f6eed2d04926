//! The path that would set the makespan if cores and memory were unlimited.

use critical_path::CriticalPath;
use formats::write::chart::Chart;
use taskgraph::{DeviceId, Problem, TaskId};

pub struct Step {
    pub task: TaskId,
    pub device: DeviceId,
    /// Seconds that its input from the step before takes to arrive.
    pub transfer: f64,
    pub seconds: f64,
}

pub fn length(path: &[Step]) -> f64 {
    path.iter().map(|step| step.transfer + step.seconds).sum()
}

/// The critical path that `hetsched explain` gives.
pub fn of_costs(problem: &Problem) -> Vec<Step> {
    let (path, mut before) = (CriticalPath::new(problem), None);
    let step = |&(task, device): &(TaskId, DeviceId)| {
        let transfer = before.replace((task, device)).map_or(0.0, |(input, from)| {
            let bytes = problem.predecessors(task).find(|edge| edge.0 == input).map_or(0.0, |edge| edge.1);
            problem.link(from, device).time(bytes)
        });
        Step { task, device, transfer, seconds: problem.cost(task, device).unwrap_or(0.0) }
    };
    path.steps().iter().map(step).collect()
}

/// The longest path through the measured times, with each task where it ran.
pub fn of_run(problem: &Problem, run: &Chart) -> Vec<Step> {
    // For each task: when it could have ended, the input that it would have waited for, and that transfer.
    let mut earliest = vec![(0.0, None, 0.0); problem.task_count()];
    for span in problem.topological_order().iter().filter_map(|task| run.spans[task.index()]) {
        let arrivals = problem.predecessors(span.task).filter_map(|(input, bytes)| {
            let sent = run.spans[input.index()]?;
            // A run may move data faster than its links promise.
            let transfer =
                problem.link(sent.device, span.device).time(bytes).min((span.start - sent.end).max(0.0));
            Some((earliest[input.index()].0 + transfer, Some(input), transfer))
        });
        let (ready, input, transfer) =
            arrivals.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, None, 0.0));
        earliest[span.task.index()] = (ready + span.end - span.start, input, transfer);
    }
    let ran = run.spans.iter().flatten().map(|span| span.task);
    let last = ran.max_by(|a, b| earliest[a.index()].0.total_cmp(&earliest[b.index()].0));
    let step = |task: TaskId| {
        let span = run.span(task);
        Step { task, device: span.device, transfer: earliest[task.index()].2, seconds: span.end - span.start }
    };
    let mut path: Vec<_> = std::iter::successors(last, |task| earliest[task.index()].1).map(step).collect();
    path.reverse();
    path
}
