//! Bounds from named limits.

use taskgraph::{Problem, TaskId};

use super::window::Windows;

/// The most time that the holders of any one limit need, given each task's head and tail.
pub(super) fn bound(problem: &Problem, margins: impl Fn(TaskId) -> (f64, f64)) -> f64 {
    let mut holders = vec![Vec::new(); problem.resources().len()];
    for task in problem.tasks() {
        for &(resource, units) in problem.holdings(task) {
            let seconds = problem.costs(task).map(|(_, cost)| cost).fold(f64::INFINITY, f64::min);
            if seconds > 0.0 {
                holders[resource.index()].push(Holder { units, seconds, margins: margins(task) });
            }
        }
    }
    let bounds = problem.resources().zip(holders).map(|(resource, mut holders)| {
        let units = problem.resource_units(resource);
        by_work(&holders, units).max(by_turns(&mut holders, units))
    });
    bounds.fold(0.0, f64::max)
}

#[derive(Clone, Debug)]
struct Holder {
    units: u32,
    seconds: f64,
    margins: (f64, f64),
}

/// From all their work, and from the time of those that hold over half, of which no two run together.
fn by_work(holders: &[Holder], units: u32) -> f64 {
    let windows = Windows::new(holders.iter().map(|holder| holder.margins));
    let shares: Vec<_> =
        holders.iter().map(|it| it.seconds * f64::from(it.units) / f64::from(units)).collect();
    let large: Vec<_> =
        holders.iter().map(|it| if it.units > units / 2 { it.seconds } else { 0.0 }).collect();
    windows.bound(&shares).max(windows.bound(&large))
}

/// If at most four run together, three of the nine longest run one after another.
fn by_turns(holders: &mut [Holder], units: u32) -> f64 {
    let Some(fewest) = holders.iter().map(|holder| holder.units).min() else { return 0.0 };
    let at_once = (units / fewest) as usize;
    holders.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let (mut head, mut tail, mut sums, mut bound) = (f64::INFINITY, f64::INFINITY, vec![0.0], 0.0_f64);
    for (longer, holder) in holders.iter().enumerate() {
        (head, tail) = (head.min(holder.margins.0), tail.min(holder.margins.1));
        sums.push(sums[longer] + holder.seconds);
        let shortest_in_a_row = sums[longer + 1] - sums[longer - longer / at_once];
        bound = bound.max(head + shortest_in_a_row + tail);
    }
    bound
}
