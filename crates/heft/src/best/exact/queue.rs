//! The bound from tasks that must share one device.

use taskgraph::{DeviceId, Problem, TaskId};

/// A task that is sure to hold part of a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub head: f64,
    /// Seconds of the whole device that it uses, by each way of counting.
    pub work: [f64; 2],
    pub tail: f64,
}

/// Seconds of a whole device: by the share of its cores, and with shares rounded so that those
/// which fit together still add up to at most 1.
pub(super) fn work(problem: &Problem, task: TaskId, device: DeviceId) -> [f64; 2] {
    let cost = problem.cost(task, device).unwrap_or(f64::INFINITY);
    let share = f64::from(problem.needs(task, device).cores) / f64::from(problem.machine()[device].cores());
    let rounded = match share {
        0.5 => cost / 2.0,
        ..0.5 => 0.0,
        _ => cost,
    };
    [cost * share, rounded]
}

/// Whether every subset, from its least head to its least tail, ends within `limit`.
pub(super) fn fits(demands: &mut [Demand], limit: f64) -> bool {
    demands.sort_unstable_by(|a, b| b.tail.total_cmp(&a.tail));
    demands.iter().all(|first| {
        let mut work = [0.0; 2];
        demands.iter().filter(|demand| demand.head >= first.head).all(|demand| {
            work = [work[0] + demand.work[0], work[1] + demand.work[1]];
            first.head + work[0].max(work[1]) + demand.tail <= limit
        })
    })
}
