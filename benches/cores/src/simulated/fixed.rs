//! Finding the best fixed cores for each step, by list scheduling with the true times.

use super::workload::{BYTES_PER_CORE, Workload};
use crate::combinations;

/// So many of the best choices, each with a number for each step. A download gets none.
pub fn best(workload: &Workload, count: usize) -> Vec<Vec<u32>> {
    let widths = (0..8).flat_map(|power| [1 << power, 3 << power]).filter(|&cores| cores <= workload.cores);
    let lists = workload.steps.iter().map(|step| match (step.waits, step.has_threads()) {
        (true, _) => vec![0],
        (_, true) => widths.clone().collect(),
        (_, false) => vec![1],
    });
    let mut best: Vec<(f64, Vec<u32>)> = Vec::new();
    for choice in combinations(&Vec::from_iter(lists)) {
        let to_beat = best.get(count - 1).map_or(f64::INFINITY, |(length, _)| *length);
        if let Some(length) = length(workload, &choice, to_beat) {
            best.insert(best.partition_point(|(other, _)| *other <= length), (length, choice));
        }
    }
    best.into_iter().take(count).map(|(_, choice)| choice).collect()
}

/// If ready tasks start as soon as they fit, those with the most work after them first; unless that is too long.
fn length(workload: &Workload, choice: &[u32], to_beat: f64) -> Option<f64> {
    let tasks = &workload.tasks;
    let seconds = Vec::from_iter(
        tasks.iter().map(|task| task.seconds * workload.steps[task.step].times(choice[task.step]).0),
    );
    let needs = |task: usize| {
        let step = tasks[task].step;
        [f64::from(choice[step]), workload.steps[step].memory(choice[step]), f64::from(choice[step] == 0)]
    };
    let mut ranks = seconds.clone();
    for (index, task) in tasks.iter().enumerate().rev() {
        for &before in &task.after {
            ranks[before] = ranks[before].max(seconds[before] + ranks[index]);
        }
    }
    let cores = f64::from(workload.cores);
    let work: f64 = (0..tasks.len()).map(|task| seconds[task] * needs(task)[0]).sum();
    if ranks.iter().copied().fold(work / cores, f64::max) >= to_beat {
        return None;
    }
    let mut unstarted = Vec::from_iter(0..tasks.len());
    unstarted.sort_by(|&a, &b| ranks[b].total_cmp(&ranks[a]));
    let mut free = [cores, cores * BYTES_PER_CORE, cores::waiting_slots(workload.cores).into()];
    let mut ends = vec![f64::INFINITY; tasks.len()];
    let mut running = Vec::new();
    let mut now = 0.0;
    loop {
        unstarted.retain(|&task| {
            let fits = needs(task).iter().zip(free).all(|(&need, free)| need <= free);
            if !fits || tasks[task].after.iter().any(|&before| ends[before] > now) {
                return true;
            }
            free = std::array::from_fn(|at| free[at] - needs(task)[at]);
            ends[task] = now + seconds[task];
            running.push(task);
            false
        });
        running.sort_by(|&a, &b| ends[b].total_cmp(&ends[a]));
        let Some(task) = running.pop() else { return (unstarted.is_empty() && now < to_beat).then_some(now) };
        free = std::array::from_fn(|at| free[at] + needs(task)[at]);
        now = ends[task];
    }
}
