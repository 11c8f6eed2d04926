//! The makespan if cores, memory and named limits were without end.

use formats::write::chart::Chart;
use taskgraph::Problem;

/// The longest path through the measured times, with each task where it ran.
pub fn of_run(problem: &Problem, run: &Chart) -> f64 {
    let mut earliest_ends = vec![0.0; problem.task_count()];
    for span in problem.topological_order().iter().filter_map(|task| run.spans[task.index()]) {
        let arrivals = problem.predecessors(span.task).filter_map(|(input, bytes)| {
            let sent = run.spans[input.index()]?;
            // A run may move data faster than its links promise.
            let transfer =
                problem.link(sent.device, span.device).time(bytes).min((span.start - sent.end).max(0.0));
            Some(earliest_ends[input.index()] + transfer)
        });
        earliest_ends[span.task.index()] = arrivals.fold(0.0, f64::max) + span.end - span.start;
    }
    earliest_ends.into_iter().fold(0.0, f64::max)
}
