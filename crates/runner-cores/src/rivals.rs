//! How many cores a task can take without keeping any other from starting.
//!
//! Tasks are divided into lanes, each a path of the graph, so a lane runs one task at a time. A task's rivals are
//! the lanes that have a task neither before nor after it. If tasks can run at once, they are all each other's
//! rivals. So if each leaves its rivals as much as it takes itself, they fit, whatever their times turn out to be.

use taskgraph::{TaskId, post_order};

/// The most steps along edges: some hundredths of a second. Beyond that, no task gets more than it needs.
const MOST_WORK: usize = 10_000_000;
/// In a longer stretch of a lane, each task is taken to need as much as the lane's neediest.
const STRETCH: usize = 16;

/// For each task, the cores that it can have on `devices` with so many each. It `needs` at least so many.
pub fn fair_shares(needs: &[u32], edges: &[(TaskId, TaskId)], devices: &[u32]) -> Vec<u32> {
    let mut predecessors = vec![Vec::new(); needs.len()];
    for &(before, after) in edges {
        predecessors[after.index()].push(before);
    }
    let order =
        post_order((0..needs.len()).map(TaskId::new), |task| predecessors[task.index()].iter().copied());
    let lanes = lanes(&order, &predecessors);
    if lanes.len().saturating_mul(needs.len() + edges.len()) > MOST_WORK {
        return needs.to_vec();
    }
    let mut demands = Vec::from_iter(needs.iter().map(|&cores| u64::from(cores)));
    for lane in &lanes {
        let wanted = Vec::from_iter(lane.iter().map(|task| needs[task.index()]));
        let neediest = wanted.iter().copied().max().unwrap_or(0);
        for (demand, (start, end)) in demands.iter_mut().zip(stretches(lane, &order, &predecessors)) {
            let beside = wanted.get(start..end).unwrap_or_default();
            let cores =
                if beside.len() > STRETCH { neediest } else { beside.iter().copied().max().unwrap_or(0) };
            *demand += u64::from(cores);
        }
    }
    let share = |(&cores, demand): (&u32, u64)| cores.saturating_mul(multiple(demand, devices));
    needs.iter().zip(demands).map(share).collect()
}

/// Each task goes on from a predecessor that ends a lane, or else begins one.
fn lanes(order: &[TaskId], predecessors: &[Vec<TaskId>]) -> Vec<Vec<TaskId>> {
    let mut lanes: Vec<Vec<TaskId>> = Vec::new();
    let mut ends = vec![None; order.len()];
    for &task in order {
        let continued = predecessors[task.index()].iter().find_map(|before| ends[before.index()].take());
        let lane = continued.unwrap_or(lanes.len());
        if continued.is_none() {
            lanes.push(Vec::new());
        }
        lanes[lane].push(task);
        ends[task.index()] = Some(lane);
    }
    lanes
}

/// For each task, the start and end of the part of a lane that is neither before nor after it.
fn stretches(lane: &[TaskId], order: &[TaskId], predecessors: &[Vec<TaskId>]) -> Vec<(usize, usize)> {
    let mut stretches = vec![(0, lane.len()); order.len()];
    for (position, task) in lane.iter().enumerate() {
        stretches[task.index()] = (position + 1, position);
    }
    for task in order {
        for before in &predecessors[task.index()] {
            stretches[task.index()].0 = stretches[task.index()].0.max(stretches[before.index()].0);
        }
    }
    for task in order.iter().rev() {
        for before in &predecessors[task.index()] {
            stretches[before.index()].1 = stretches[before.index()].1.min(stretches[task.index()].1);
        }
    }
    stretches
}

/// How many times over the devices can meet a demand for cores; at least once.
fn multiple(demand: u64, devices: &[u32]) -> u32 {
    let total: u64 = devices.iter().map(|&cores| u64::from(cores)).sum();
    let largest = devices.iter().copied().max().unwrap_or(1);
    let most = (total / demand.max(1)).min(largest.into()) as u32;
    let fits = |&times: &u32| devices.iter().map(|&cores| u64::from(cores / times)).sum::<u64>() >= demand;
    (2..=most).rev().find(fits).unwrap_or(1)
}
