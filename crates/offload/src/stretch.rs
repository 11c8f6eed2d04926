//! Which tasks are launched together for replay, and on which streams. It needs no driver.

use std::any::Any;
use std::sync::Mutex;

use handles::Table;
use pool::raw::Position;
use rustc_hash::FxHashMap;
use taskgraph::TaskId;

use crate::COMPUTE;

/// A task in the order of its plan.
pub struct Step {
    pub task: TaskId,
    pub task_type: u32,
    /// `None` on a CPU.
    pub gpu: Option<usize>,
    pub waits_for_cpus: bool,
    pub successors: Vec<Position>,
    /// In a strict plan, the task that starts next on the same CPUs.
    pub next_in_turn: Option<Position>,
}

/// Tasks that a driver captures, and then launches with one call.
pub struct Stretch {
    pub members: Vec<Member>,
    /// What the driver remembers from run to run.
    pub recording: Mutex<Option<Box<dyn Any + Send>>>,
}

/// By position: how often a path to the task changes between the CPUs and a GPU, or between GPUs, at most.
///
/// The tasks of one GPU and one phase form a stretch. A path that leaves it comes back only in a
/// later phase, so stretches never wait for each other in a cycle.
pub(crate) fn phases(steps: &Table<Position, Step>) -> Table<Position, u32> {
    let mut phases = Table::filled(steps.len(), 0);
    for position in steps.indices() {
        let step = &steps[position];
        for next in step.successors.iter().copied().chain(step.next_in_turn) {
            let crosses = step.gpu != steps[next].gpu;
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
pub(crate) fn lay_out(steps: &Table<Position, Step>, tasks: &[Position]) -> Stretch {
    let place_of: FxHashMap<_, _> =
        tasks.iter().enumerate().map(|(place, position)| (position.0, place)).collect();
    let mut predecessors = vec![Vec::new(); tasks.len()];
    let mut members: Vec<Member> = Vec::with_capacity(tasks.len());
    // By stream: its last member, and the last member of each stream that it waits for.
    let (mut last, mut awaited) = ([None; COMPUTE], [[None; COMPUTE]; COMPUTE]);
    for (place, &position) in tasks.iter().enumerate() {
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
        let step = &steps[position];
        members.push(Member { task: step.task, stream, waits, is_awaited: false });
        step.successors
            .iter()
            .filter_map(|next| place_of.get(&next.0))
            .for_each(|&next| predecessors[next].push(place));
    }
    Stretch { members, recording: Mutex::default() }
}
