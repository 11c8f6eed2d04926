//! A machine as lanes, where that describes it.
//!
//! A lane runs one task at a time. A device has several if all its tasks take the same share of it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use taskgraph::{DeviceId, Plan, Problem, TaskId};

use crate::cores::Wishes;
use crate::ranks::mean_costs;
use crate::{memory, zero_unless};

/// With more lanes than this, annealing does the search: each copy of a schedule has a sequence for each.
const MOST_LANES: usize = 4 * taskgraph::limits::DEVICES;

/// An edge as one of its ends sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Neighbour {
    pub task: u32,
    /// Seconds between distinct devices if all links are equal, and bytes otherwise.
    pub weight: f64,
}

#[derive(Debug)]
pub(super) struct Neighbours {
    starts: Vec<u32>,
    neighbours: Vec<Neighbour>,
}

impl Neighbours {
    fn new(problem: &Problem, later: bool) -> Self {
        let (mut starts, mut neighbours) = (vec![0], Vec::with_capacity(problem.edge_count()));
        for task in problem.tasks() {
            neighbours.extend(problem.neighbours(task, later).map(|(task, bytes)| Neighbour {
                task: task.index() as u32,
                weight: problem.uniform_link().map_or(bytes, |link| link.time(bytes)),
            }));
            starts.push(neighbours.len() as u32);
        }
        Self { starts, neighbours }
    }

    #[inline]
    pub fn of(&self, task: usize) -> &[Neighbour] {
        &self.neighbours[self.starts[task] as usize..self.starts[task + 1] as usize]
    }
}

/// A device that can run some task.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub first_lane: u32,
    pub lanes: u32,
    pub cost: f64,
}

/// A machine's lanes, and the graph in the form that a search over them reads fastest.
#[derive(Debug)]
pub(super) struct Layout {
    /// The device of each lane.
    pub devices: Vec<DeviceId>,
    pub inputs: Neighbours,
    pub outputs: Neighbours,
    pub has_transfers: bool,
    /// Whether any task could go to more than one lane.
    pub has_choices: bool,
    equal_links: bool,
    /// For each lane, how many seconds of an average device one of its seconds is worth.
    speeds: Vec<f64>,
    choices: Vec<Vec<Choice>>,
}

impl Layout {
    /// `None` if tasks differ in the cores they hold, or could be kept apart by memory, a host or a named limit.
    pub fn new(problem: &Problem) -> Option<Self> {
        if problem.chooses_cores() || problem.tasks().any(|task| !problem.holdings(task).is_empty()) {
            return None;
        }
        let mut devices = Vec::new();
        let mut lanes = vec![0; problem.device_count()];
        for device in problem.devices() {
            let twin = problem.twin(device);
            lanes[device.index()] =
                if twin == device { Self::lane_count(problem, device)? } else { lanes[twin.index()] };
            devices.extend(std::iter::repeat_n(device, lanes[device.index()]));
        }
        (devices.len() <= MOST_LANES).then_some(())?;
        let choice = |(device, cost): (DeviceId, f64)| {
            let first_lane = devices.partition_point(|&other| other < device) as u32;
            Choice { first_lane, lanes: lanes[device.index()] as u32, cost }
        };
        let (inputs, equal_links) = (Neighbours::new(problem, false), problem.uniform_link().is_some());
        let speeds = speeds(problem);
        let choices: Vec<Vec<_>> =
            problem.tasks().map(|task| problem.costs(task).map(choice).collect()).collect();
        Some(Self {
            has_choices: choices.iter().any(|own| own.len() > 1 || own[0].lanes > 1),
            choices,
            has_transfers: !equal_links || inputs.neighbours.iter().any(|neighbour| neighbour.weight > 0.0),
            equal_links,
            speeds: devices.iter().map(|device| speeds[device.index()]).collect(),
            devices,
            inputs,
            outputs: Neighbours::new(problem, true),
        })
    }

    #[inline]
    pub fn choices(&self, task: usize) -> &[Choice] {
        &self.choices[task]
    }

    /// Seconds on a lane as seconds of an average device. A task is the same work everywhere if devices
    /// differ only in speed, and less where it suits the device.
    #[inline]
    pub fn work(&self, seconds: f64, lane: u32) -> f64 {
        seconds * self.speeds[lane as usize]
    }

    /// The seconds that an edge of this [`Neighbour::weight`] takes between two devices.
    #[inline]
    pub fn transfer(&self, problem: &Problem, weight: f64, from: DeviceId, to: DeviceId) -> f64 {
        if self.equal_links { zero_unless(from != to, weight) } else { problem.link(from, to).time(weight) }
    }

    fn lane_count(problem: &Problem, device: DeviceId) -> Option<usize> {
        let (mut lanes, mut tasks, mut resident, mut memory) = (None, 0, 0.0, 0.0_f64);
        for task in problem.tasks().filter(|&task| problem.cost(task, device).is_some()) {
            let needs = problem.needs(task, device);
            let at_once = problem.machine()[device].cores().checked_div(needs.cores)? as usize;
            if *lanes.get_or_insert(at_once) != at_once || needs.host_cores > 0 || needs.host_memory > 0.0 {
                return None;
            }
            (tasks, resident, memory) = (tasks + 1, resident + needs.resident, memory.max(needs.memory));
        }
        let lanes = lanes.unwrap_or(0).min(tasks);
        (resident + memory * lanes as f64 <= memory::capacity(problem, device)).then_some(lanes)
    }

    /// A lane for each task, so that a plan's tasks do not overlap on any.
    pub fn lanes_of(&self, plan: &Plan, order: &[TaskId]) -> Vec<u32> {
        let mut free = vec![BinaryHeap::new(); self.devices.last().map_or(0, |device| device.index() + 1)];
        (0..).zip(&self.devices).for_each(|(lane, device)| free[device.index()].push(Reverse((0, lane))));
        let mut lanes = vec![0; order.len()];
        for &task in order {
            if let Some(mut first) = free[plan[task].device.index()].peek_mut() {
                lanes[task.index()] = first.0.1;
                first.0.0 = first.0.0.max(plan[task].end.to_bits());
            }
        }
        lanes
    }
}

/// For each device, its tasks' mean costs over their costs there.
fn speeds(problem: &Problem) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); problem.device_count()];
    for (task, mean) in problem.tasks().zip(mean_costs(problem, &Wishes::default())) {
        for (device, cost) in problem.costs(task) {
            let (means, costs) = &mut sums[device.index()];
            (*means, *costs) = (*means + mean, *costs + cost);
        }
    }
    sums.into_iter().map(|(means, costs)| if costs > 0.0 { means / costs } else { 1.0 }).collect()
}
