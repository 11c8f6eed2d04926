//! The best start times once every task has its device.
//!
//! Among the shortest plans, take one whose starts have the least sum. In it no task could start
//! sooner, so placing its tasks by start time, each in the earliest gap, rebuilds it. The search
//! therefore tries only orders whose starts never fall and that pass over no task that would fit.

use taskgraph::{DeviceId, Placement, Plan, Problem, TaskId};

use super::Goal;
use super::queue::{self, Demand};
use crate::best::NAME;
use crate::memory;
use crate::timeline::Load;

#[derive(Debug)]
pub(super) struct Sequencer<'a> {
    problem: &'a Problem,
    devices: Vec<DeviceId>,
    costs: Vec<f64>,
    work: Vec<[f64; 2]>,
    tails: Vec<f64>,
    /// Where a task is placed, its start; elsewhere, the least that it can be.
    starts: Vec<f64>,
    /// What each device has for running tasks, and then each named limit, with its units as cores.
    room: Vec<Load>,
    /// For each of those, the start, end and load of what is placed.
    held: Vec<Vec<(f64, f64, Load)>>,
    demands: Vec<Demand>,
}

impl<'a> Sequencer<'a> {
    pub fn new(problem: &'a Problem, devices: Vec<DeviceId>) -> Self {
        let pairs = || problem.tasks().zip(devices.iter().copied());
        let costs: Vec<_> =
            pairs().map(|(task, on)| problem.cost(task, on).unwrap_or(f64::INFINITY)).collect();
        let room = |device| Load {
            cores: problem.machine()[device].cores(),
            memory: memory::capacity(problem, device),
        };
        let mut room: Vec<_> = problem.devices().map(room).collect();
        pairs().for_each(|(task, on)| room[on.index()].memory -= problem.needs(task, on).resident);
        room.extend(problem.resources().map(|id| Load { cores: problem.resource_units(id), memory: 0.0 }));
        let mut sequencer = Self {
            problem,
            work: pairs().map(|(task, on)| queue::work(problem, task, on)).collect(),
            tails: vec![0.0; costs.len()],
            starts: vec![0.0; costs.len()],
            held: vec![Vec::new(); room.len()],
            demands: Vec::new(),
            devices,
            costs,
            room,
        };
        for &task in problem.topological_order().iter().rev() {
            let onward = problem.successors(task).map(|(next, bytes)| {
                sequencer.transfer(task, next, bytes)
                    + sequencer.costs[next.index()]
                    + sequencer.tails[next.index()]
            });
            sequencer.tails[task.index()] = onward.fold(0.0, f64::max);
        }
        sequencer
    }

    pub fn search(&mut self, goal: &mut Goal<'_>) {
        if goal.spend(40 * self.costs.len()) {
            self.extend(0, (0.0, 0), goal);
        }
    }

    /// `last` is the latest start, and the topological position from which tasks may share it.
    /// The depth is at most the number of tasks, which is small.
    fn extend(&mut self, placed: u64, last: (f64, usize), goal: &mut Goal<'_>) -> Option<()> {
        let problem = self.problem;
        let is_placed = |task: TaskId| placed >> task.index() & 1 == 1;
        if placed.count_ones() as usize == self.costs.len() {
            let placement = |task: usize| {
                Placement::new(self.devices[task], self.starts[task], self.starts[task] + self.costs[task])
            };
            let plan = Plan::new(NAME, (0..self.costs.len()).map(placement).collect());
            if plan.makespan() <= goal.limit {
                goal.beat(plan.makespan());
                goal.found = Some(plan);
            }
            return None;
        }
        goal.spend(55 * self.costs.len() + 4 * problem.edge_count()).then_some(())?;

        let mut ready = Vec::new();
        for (position, &task) in
            problem.topological_order().iter().enumerate().filter(|(_, task)| !is_placed(**task))
        {
            let arrivals = problem.predecessors(task).map(|(input, bytes)| {
                self.starts[input.index()] + self.costs[input.index()] + self.transfer(input, task, bytes)
            });
            let mut start = self.earliest(task, arrivals.fold(0.0, f64::max))?;
            if problem.predecessors(task).all(|(input, _)| is_placed(input)) {
                ready.push((start, position, task));
            }
            if start < last.0 {
                start = self.earliest(task, last.0)?;
            }
            self.starts[task.index()] = start;
            (start + self.costs[task.index()] + self.tails[task.index()] <= goal.limit).then_some(())?;
        }
        problem.devices().all(|device| self.queue_fits(device, goal.limit)).then_some(())?;

        let length = |task: TaskId| self.costs[task.index()] + self.tails[task.index()];
        ready.sort_by(|a, b| a.0.total_cmp(&b.0).then(length(b.2).total_cmp(&length(a.2))));
        for &(start, position, task) in
            ready.iter().filter(|&&(start, position, _)| (start, position) >= last)
        {
            if ready
                .iter()
                .any(|&(sooner, _, other)| sooner < start && sooner + self.costs[other.index()] <= start)
            {
                break;
            }
            self.starts[task.index()] = start;
            let holds = self.holds(task);
            holds
                .clone()
                .for_each(|(on, load)| self.held[on].push((start, start + self.costs[task.index()], load)));
            self.extend(placed | 1 << task.index(), (start, position + 1), goal);
            holds.for_each(|(on, _)| _ = self.held[on].pop());
        }
        None
    }

    fn transfer(&self, from: TaskId, to: TaskId, bytes: f64) -> f64 {
        self.problem.link(self.devices[from.index()], self.devices[to.index()]).time(bytes)
    }

    fn holds(&self, task: TaskId) -> impl Iterator<Item = (usize, Load)> + Clone + use<'a> {
        let (device, takes_time) = (self.devices[task.index()], self.costs[task.index()] > 0.0);
        let needs = self.problem.needs(task, device);
        let own = (device.index(), Load { cores: needs.cores, memory: needs.memory });
        let host = self
            .problem
            .host(device)
            .map(|host| (host.index(), Load { cores: needs.host_cores, memory: needs.host_memory }));
        let devices = self.problem.device_count();
        let limits = self.problem.holdings(task).iter();
        let limits =
            limits.map(move |&(id, units)| (devices + id.index(), Load { cores: units, memory: 0.0 }));
        host.into_iter().chain([own]).chain(limits).filter(move |_| takes_time)
    }

    /// The earliest start with room, from `start` on; `None` if there never is any.
    fn earliest(&self, task: TaskId, mut start: f64) -> Option<f64> {
        loop {
            let end = start + self.costs[task.index()];
            // The load peaks at the start or where a placed task starts. Past a peak that is too
            // high, the next chance comes when one of its tasks ends.
            let next_chance = self.holds(task).find_map(|(on, own)| {
                let peaks =
                    self.held[on].iter().map(|held| held.0).filter(|&time| start < time && time < end);
                std::iter::once(start).chain(peaks).find_map(|time| {
                    let running = self.held[on].iter().filter(|held| held.0 <= time && time < held.1);
                    let (cores, memory, first_end) =
                        running.fold((u64::from(own.cores), own.memory, f64::INFINITY), |sum, held| {
                            (sum.0 + u64::from(held.2.cores), sum.1 + held.2.memory, sum.2.min(held.1))
                        });
                    (cores > self.room[on].cores.into() || memory > self.room[on].memory).then_some(first_end)
                })
            });
            match next_chance {
                None => return Some(start),
                Some(f64::INFINITY) => return None,
                Some(later) => start = later,
            }
        }
    }

    fn queue_fits(&mut self, device: DeviceId, limit: f64) -> bool {
        let tasks = (0..self.costs.len()).filter(|&task| self.devices[task] == device);
        self.demands.clear();
        self.demands.extend(tasks.map(|task| Demand {
            head: self.starts[task],
            work: self.work[task],
            tail: self.tails[task],
        }));
        queue::fits(&mut self.demands, limit)
    }
}
