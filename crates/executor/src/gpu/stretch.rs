//! Which tasks are launched together as one CUDA Graph, and on which streams. It needs no driver.

use rustc_hash::FxHashMap;
use taskgraph::TaskId;

use super::streams::COMPUTE;
use crate::index::{Position, Table};
use crate::plan::Schedule;

/// By position: how often a path to the task changes between the CPUs and a GPU, or between GPUs, at most.
///
/// The tasks of one GPU and one phase form a stretch. A path that leaves it comes back only in a
/// later phase, so stretches never wait for each other in a cycle.
pub fn phases(schedule: &Schedule) -> Table<Position, u32> {
    let mut phases = Table::filled(schedule.len(), 0);
    for position in schedule.all() {
        for next in schedule
            .successors(position)
            .iter()
            .copied()
            .chain(schedule.placements[position].next_in_turn.some())
        {
            let crosses = schedule.gpu_at(position) != schedule.gpu_at(next);
            phases[next] = phases[next].max(phases[position] + u32::from(crosses));
        }
    }
    phases
}

/// A task of a stretch.
pub struct Member {
    pub task: TaskId,
    pub stream: usize,
    /// The members on other streams that it must wait for, by their place in the stretch.
    pub waits: Vec<usize>,
    /// Whether another member waits for it.
    pub is_awaited: bool,
}

/// Gives a stream to each of these tasks, which are in planned order. A chain keeps its stream, and a branch takes the least recently used.
pub fn lay_out(schedule: &Schedule, tasks: &[TaskId]) -> Vec<Member> {
    let place_of: FxHashMap<_, _> = tasks.iter().enumerate().map(|(place, &task)| (task, place)).collect();
    let mut predecessors = vec![Vec::new(); tasks.len()];
    let mut members: Vec<Member> = Vec::with_capacity(tasks.len());
    // By stream: its last member, and the last member of each stream that it waits for.
    let (mut last, mut awaited) = ([None; COMPUTE], [[None; COMPUTE]; COMPUTE]);
    for (place, &task) in tasks.iter().enumerate() {
        let before: Vec<usize> = std::mem::take(&mut predecessors[place]);
        let continued =
            before.iter().rev().find_map(|&earlier| last.iter().position(|&last| last == Some(earlier)));
        let stream = continued.or((0..COMPUTE).min_by_key(|&stream| last[stream])).unwrap_or(0);
        let mut waits = Vec::new();
        for &earlier in before.iter().rev() {
            let other = members[earlier].stream;
            if other != stream && awaited[stream][other] < Some(earlier) {
                awaited[stream][other] = Some(earlier);
                members[earlier].is_awaited = true;
                waits.push(earlier);
            }
        }
        last[stream] = Some(place);
        members.push(Member { task, stream, waits, is_awaited: false });
        let successors = schedule.successors(schedule.position(task)).iter();
        successors
            .filter_map(|&next| place_of.get(&schedule.task(next)))
            .for_each(|&next| predecessors[next].push(place));
    }
    members
}
