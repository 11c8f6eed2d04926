//! Plans that leave most devices idle.
//!
//! A list scheduler spreads the first tasks over every device, and pays for it at each later join.
//! Where transfers are dear, that is slower than one device alone, and no small move leads from it
//! to a plan on few.

use critical_path::Direction::Forward;
use taskgraph::{DeviceId, Options, Plan, Problem, TaskId};

use super::NAME;
use crate::board::Board;
use crate::cores::Wishes;
use crate::timeline::GapSearch;

/// About how many tasks a device is judged by.
const SAMPLED_TASKS: usize = 50_000;

/// Sets of 1, 2, 4... devices: the one that does the whole graph soonest, and those best linked to it.
/// It leaves out sets that have too much work to end before `makespan`.
pub(super) fn sets(problem: &Problem, makespan: f64) -> Vec<Vec<bool>> {
    let bytes = problem.edges().take(SAMPLED_TASKS).map(|(_, _, bytes)| bytes).fold(0.0, f64::max);
    if problem.edge_count() == 0 || problem.mean_link().time(bytes) == 0.0 {
        return Vec::new();
    }
    // For each device, the tasks that it can run and the seconds that they fill it.
    let mut loads = vec![(0_usize, 0.0); problem.device_count()];
    let stride = (problem.task_count() / SAMPLED_TASKS) | 1;
    for task in problem.tasks().step_by(stride) {
        for (device, cost) in problem.costs(task) {
            let share =
                f64::from(problem.needs(task, device).cores) / f64::from(problem.machine()[device].cores());
            let (tasks, seconds) = &mut loads[device.index()];
            (*tasks, *seconds) = (*tasks + 1, *seconds + cost * share * stride as f64);
        }
    }
    let load = |device: &DeviceId| loads[device.index()];
    let mut devices: Vec<_> = problem.devices().filter(|device| load(device).0 > 0).collect();
    devices.sort_by(|a, b| load(b).0.cmp(&load(a).0).then(load(a).1.total_cmp(&load(b).1)));
    let first = devices[0];
    let distance = |&device: &DeviceId| problem.link(first, device).time(bytes);
    devices.sort_by(|a, b| distance(a).total_cmp(&distance(b)));

    let sizes = (0..).map(|power| 1 << power).take_while(|&size| size < devices.len());
    let in_time = |set: &&[DeviceId]| set.iter().map(|device| makespan / load(device).1).sum::<f64>() > 1.0;
    let flags = |set: &[DeviceId]| {
        let mut flags = vec![false; problem.device_count()];
        set.iter().for_each(|device| flags[device.index()] = true);
        flags
    };
    sizes.map(|size| &devices[..size]).filter(in_time).map(flags).collect()
}

/// HEFT on a set of devices, but for tasks that run on none of them. `None` if it ran out of memory
/// or was stopped.
pub(super) fn plan(
    problem: &Problem,
    order: &[TaskId],
    set: &[bool],
    wishes: &Wishes,
    options: &Options<'_>,
) -> Option<Plan> {
    let mut board = Board::new(problem, Forward, GapSearch::Bounded, wishes);
    let place = |board: &mut Board<'_>, task: TaskId| {
        let stays = problem.costs(task).any(|(device, _)| set[device.index()]);
        board.place_best(task, |device, _| if stays && !set[device.index()] { f64::INFINITY } else { 0.0 })
    };
    board.place_all(order, options, place).ok()?;
    Some(Plan::new(NAME, board.into_placements()))
}
