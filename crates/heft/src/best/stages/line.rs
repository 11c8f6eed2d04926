//! A graph as many small parts that pass through stages, where that describes it.
//!
//! A *pool* is a device, or several interchangeable ones, divided into lanes. A *stage* is a set of tasks on one
//! pool that do not depend on each other, and stages have an order that every edge respects. So a stage can be
//! planned alone, from when its tasks are ready and how much follows each.

use critical_path::Direction::{self, Backward, Forward};
use taskgraph::{DeviceId, Link, Problem, TaskId};

use crate::best::lists::{self, Input, Lists};
use crate::ranks::{mean, ranks};

/// A task with this many successors, or predecessors, does not join them into one part.
const HUB_EDGES: usize = 8;
/// There must be this many tasks in a stage on average, and no part may have more than one task in this many.
const LEAST_PARTS: usize = 6;
pub(super) const MOST_LANES: usize = 128;

#[derive(Debug)]
pub(super) struct Line {
    pub costs: Vec<f64>,
    pub mean_cost: f64,
    /// How many lanes each task holds.
    pub widths: Vec<u32>,
    pub inputs: [Lists<Input>; 2],
    /// The tasks of each stage.
    pub stages: Lists<u32>,
    pub stage_of: Vec<u32>,
    /// The pool of each stage.
    pub pools: Vec<usize>,
    /// How many lanes each pool has.
    pub lanes: Vec<usize>,
    /// For each task, the first task of its part.
    pub part_of: Vec<u32>,
}

impl Line {
    pub fn new(problem: &Problem) -> Option<Self> {
        let (devices, costs) = settled_devices(problem)?;
        let part_of = parts(problem);
        let mut sizes = vec![0; part_of.len()];
        part_of.iter().for_each(|&part| sizes[part as usize] += 1);
        let mut used = devices.clone();
        used.sort_unstable();
        used.dedup();
        if used.len() < 2 || sizes.iter().any(|size| size * LEAST_PARTS > part_of.len()) {
            return None;
        }

        let pool_of: Vec<_> =
            devices.iter().map(|device| used.partition_point(|other| other < device)).collect();
        // Where a part comes back to a pool, each depth of the graph has stages of its own.
        let levels = pool_levels(problem, &pool_of, used.len()).unwrap_or_else(|| {
            ranks(problem, Backward, &vec![1.0; costs.len()], 0.0)
                .iter()
                .map(|&depth| depth as usize)
                .collect()
        });
        let key = |&task: &u32| (levels[task as usize], pool_of[task as usize]);
        let mut tasks: Vec<_> = (0..costs.len() as u32).collect();
        tasks.sort_by_key(key);
        let stages: Lists<u32> =
            tasks.chunk_by(|a, b| key(a) == key(b)).map(|stage| stage.iter().copied()).collect();
        if stages.len() * LEAST_PARTS > costs.len() {
            return None;
        }
        let mut stage_of = vec![0; costs.len()];
        for stage in 0..stages.len() {
            stages.of(stage).iter().for_each(|&task| stage_of[task as usize] = stage as u32);
        }
        let (widths, lanes) = lanes(problem, &used, &pool_of)?;
        Some(Self {
            mean_cost: Some(mean(costs.iter().copied())).filter(|mean| mean.is_normal())?,
            inputs: lists::inputs(problem, &devices),
            pools: (0..stages.len()).map(|stage| pool_of[stages.of(stage)[0] as usize]).collect(),
            costs,
            widths,
            stages,
            stage_of,
            lanes,
            part_of,
        })
    }

    /// The stages in the order that time meets them.
    pub fn in_turn(&self, direction: Direction) -> impl Iterator<Item = usize> + use<> {
        let count = self.stages.len();
        (0..count).map(move |step| if direction == Forward { step } else { count - 1 - step })
    }

    /// When a task's inputs have arrived, given every task's end in that direction.
    #[inline]
    pub fn ready(&self, direction: Direction, task: usize, ends: &[f64]) -> f64 {
        let inputs = self.inputs[direction as usize].of(task).iter();
        inputs.map(|input| ends[input.task as usize] + input.transfer).fold(0.0, crate::later)
    }
}

/// Each task's pool, as its first device, and its cost there. `None` if the choice of device or cores matters.
fn settled_devices(problem: &Problem) -> Option<(Vec<DeviceId>, Vec<f64>)> {
    let is_free = problem.mean_link() == Link::default();
    let settled = problem.tasks().map(|task| {
        let mut choices = problem.costs(task);
        let (first, cost) = choices.next()?;
        choices.all(|(other, _)| is_free && problem.twin(other) == first).then_some((first, cost))
    });
    if problem.chooses_cores() || problem.edge_count() == 0 { None } else { settled.collect() }
}

fn parts(problem: &Problem) -> Vec<u32> {
    const UNSEEN: u32 = u32::MAX;
    let mut part_of = vec![UNSEEN; problem.task_count()];
    let mut stack = Vec::new();
    for first in problem.tasks() {
        stack.push(first);
        while let Some(task) = stack.pop() {
            if part_of[task.index()] != UNSEEN {
                continue;
            }
            part_of[task.index()] = first.index() as u32;
            for later in
                [false, true].into_iter().filter(|&later| problem.neighbours(task, later).len() < HUB_EDGES)
            {
                let neighbours = problem.neighbours(task, later).map(|(other, _)| other);
                stack.extend(neighbours.filter(|&other| problem.neighbours(other, !later).len() < HUB_EDGES));
            }
        }
    }
    part_of
}

/// For each task, its pool's place in an order of the pools that every edge respects, if there is one.
fn pool_levels(problem: &Problem, pool_of: &[usize], pools: usize) -> Option<Vec<usize>> {
    let (mut onward, mut waiting) = (vec![Vec::new(); pools], vec![0; pools]);
    for (from, to, _) in problem.edges() {
        onward[pool_of[from.index()]].push(pool_of[to.index()]);
        waiting[pool_of[to.index()]] += 1;
    }
    let mut ready: Vec<_> = (0..pools).filter(|&pool| waiting[pool] == 0).collect();
    let mut levels = vec![0; pools];
    for level in 0..pools {
        let pool = ready.pop()?;
        levels[pool] = level;
        for &next in &onward[pool] {
            waiting[next] -= 1;
            if waiting[next] == 0 {
                ready.push(next);
            }
        }
    }
    Some(pool_of.iter().map(|&pool| levels[pool]).collect())
}

/// Each task's width, and each pool's lanes. A task that needs a larger share of the memory than of the cores is
/// taken to hold that share of the cores.
fn lanes(problem: &Problem, pools: &[DeviceId], pool_of: &[usize]) -> Option<(Vec<u32>, Vec<usize>)> {
    let width = |task: TaskId| {
        let device = pools[pool_of[task.index()]];
        let (needs, room) = (problem.needs(task, device), &problem.machine()[device]);
        let by_memory = (needs.memory / room.memory() * f64::from(room.cores()) - 1e-9).ceil();
        needs.cores.max(by_memory as u32).min(room.cores())
    };
    let mut widths: Vec<_> = problem.tasks().map(width).collect();
    let (mut units, mut totals, mut sizes) =
        (vec![0; pools.len()], vec![0_u64; pools.len()], vec![0; pools.len()]);
    for (task, (&pool, &width)) in problem.tasks().zip(pool_of.iter().zip(&widths)) {
        units[pool] = common_divisor(units[pool], width);
        totals[pool] += u64::from(width);
        if sizes[pool] == 0 {
            sizes[pool] = problem.costs(task).count() as u64;
        }
    }
    widths.iter_mut().zip(pool_of).for_each(|(width, &pool)| *width /= units[pool].max(1));
    let lanes = (0..pools.len()).map(|pool| {
        let unit = u64::from(units[pool].max(1));
        let lanes = sizes[pool] * (u64::from(problem.machine()[pools[pool]].cores()) / unit);
        let lanes = lanes.min(totals[pool] / unit).max(1);
        (lanes <= MOST_LANES as u64).then_some(lanes as usize)
    });
    Some((widths, lanes.collect::<Option<_>>()?))
}

fn common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
