//! Strikes out the devices that a task cannot have in any plan that meets the goal.

use critical_path::Direction;
use taskgraph::{DeviceId, Problem, TaskId};

use super::queue::{self, Demand};
use super::{Goal, members};
use crate::memory;

/// The tables are by task and device.
#[derive(Debug)]
pub(super) struct Narrower<'a> {
    problem: &'a Problem,
    devices: usize,
    costs: Vec<f64>,
    work: Vec<[f64; 2]>,
    /// The least time before a task can start, and after it ends.
    heads: Vec<f64>,
    tails: Vec<f64>,
    /// Each device's weight in the sum of all work.
    prices: Vec<f64>,
    demands: Vec<Demand>,
}

impl<'a> Narrower<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let pairs = || problem.tasks().flat_map(|task| problem.devices().map(move |device| (task, device)));
        let costs: Vec<_> =
            pairs().map(|(task, device)| problem.cost(task, device).unwrap_or(f64::INFINITY)).collect();
        let price = |device| {
            let work = problem.tasks().map(|task| queue::work(problem, task, device)[0]);
            let price = crate::ranks::mean(work.filter(|work| work.is_finite())).recip();
            if price.is_finite() { price } else { 0.0 }
        };
        Self {
            problem,
            devices: problem.device_count(),
            work: pairs().map(|(task, device)| queue::work(problem, task, device)).collect(),
            heads: costs.clone(),
            tails: costs.clone(),
            costs,
            prices: problem.devices().map(price).collect(),
            demands: Vec::new(),
        }
    }

    /// `None` if some task is left with no device.
    pub fn narrow(&mut self, choices: &mut [u16], goal: &mut Goal<'_>) -> Option<()> {
        let count = |choices: &[u16]| choices.iter().map(|set| set.count_ones() as usize).sum::<usize>();
        loop {
            let before = count(choices);
            goal.spend(
                before * (30 + 14 * self.problem.edge_count() / choices.len())
                    + 12 * self.problem.edge_count(),
            );
            self.measure(choices, Direction::Backward);
            self.measure(choices, Direction::Forward);
            let mut spare = 0.0;
            for device in 0..self.devices {
                spare += self.prices[device] * self.narrow_device(choices, device, goal.limit)?;
            }
            self.narrow_by_total_work(choices, spare * (1.0 + 1e-12))?;
            if count(choices) == before {
                return Some(());
            }
        }
    }

    /// Fills in the tails going forward, and the heads going backward.
    fn measure(&mut self, choices: &[u16], direction: Direction) {
        let (problem, width) = (self.problem, self.devices);
        let table = if direction == Direction::Forward { &mut self.tails } else { &mut self.heads };
        for task in direction.last_first(problem) {
            for device in members(choices[task.index()]) {
                let onward = direction.after(problem, task).map(|(next, bytes)| {
                    let lengths = members(choices[next.index()]).map(|to| {
                        let (at, link) = (
                            next.index() * width + to,
                            direction.link(problem, DeviceId::new(device), DeviceId::new(to)),
                        );
                        link.time(bytes) + self.costs[at] + table[at]
                    });
                    lengths.fold(f64::INFINITY, f64::min)
                });
                table[task.index() * width + device] = onward.fold(0.0, f64::max);
            }
        }
    }

    /// Checks the tasks that must run here, and turns away others that no longer fit beside them.
    /// Returns the longest that the device can be at work.
    fn narrow_device(&mut self, choices: &mut [u16], device: usize, limit: f64) -> Option<f64> {
        let (problem, id, bit) = (self.problem, DeviceId::new(device), 1 << device);
        let demand = |task: usize| {
            let at = task * self.devices + device;
            Demand { head: self.heads[at], work: self.work[at], tail: self.tails[at] }
        };
        let memory = |task: usize| {
            let needs = problem.needs(TaskId::new(task), id);
            (needs.resident, if self.costs[task * self.devices + device] > 0.0 { needs.memory } else { 0.0 })
        };
        let joined = |a: Demand, b: Demand| Demand {
            head: a.head.min(b.head),
            work: [a.work[0] + b.work[0], a.work[1] + b.work[1]],
            tail: a.tail.min(b.tail),
        };
        let none = Demand { head: f64::INFINITY, work: [0.0; 2], tail: f64::INFINITY };
        let (mut fixed, mut free, mut running) = (none, memory::capacity(problem, id), 0.0_f64);
        self.demands.clear();
        for task in (0..choices.len()).filter(|&task| choices[task] == bit) {
            self.demands.push(demand(task));
            (fixed, free, running) =
                (joined(fixed, demand(task)), free - memory(task).0, running.max(memory(task).1));
        }
        if running > free || !queue::fits(&mut self.demands, limit) {
            return None;
        }
        let mut all = none;
        for (task, set) in choices.iter_mut().enumerate().filter(|(_, set)| **set & bit != 0) {
            let (demand, (resident, memory)) = (demand(task), memory(task));
            let with = joined(fixed, demand);
            let crowded = with.head + with.work[0].max(with.work[1]) + with.tail > limit
                || running.max(memory) > free - resident;
            if demand.head + self.costs[task * self.devices + device] + demand.tail > limit
                || (*set != bit && crowded)
            {
                *set = Some(*set & !bit).filter(|&set| set != 0)?;
            } else {
                all = joined(all, demand);
            }
        }
        Some((limit - all.head - all.tail).max(0.0))
    }

    fn price(&self, task: usize, device: usize) -> f64 {
        self.prices[device] * self.work[task * self.devices + device][0]
    }

    fn least_price(&self, task: usize, set: u16) -> f64 {
        members(set).map(|device| self.price(task, device)).fold(f64::INFINITY, f64::min)
    }

    fn narrow_by_total_work(&self, choices: &mut [u16], available: f64) -> Option<()> {
        let needed: f64 = choices.iter().enumerate().map(|(task, &set)| self.least_price(task, set)).sum();
        let spare = Some(available - needed).filter(|&spare| spare >= 0.0)?;
        for (task, set) in choices.iter_mut().enumerate() {
            let most = self.least_price(task, *set) + spare;
            *set = members(*set)
                .filter(|&device| self.price(task, device) <= most)
                .fold(0, |set, device| set | 1 << device);
        }
        Some(())
    }

    /// The open task whose device matters most, and its devices with the likeliest last.
    pub fn decision(&self, choices: &[u16]) -> Option<(usize, Vec<usize>)> {
        let link = self.problem.mean_link();
        let weight = |task: usize| {
            let id = TaskId::new(task);
            let ties = self.problem.predecessors(id).chain(self.problem.successors(id));
            let transfers: f64 = ties
                .map(|(other, bytes)| link.time(bytes) / f64::from(choices[other.index()].count_ones()))
                .sum();
            let cost = members(choices[task])
                .map(|device| self.costs[task * self.devices + device])
                .fold(f64::INFINITY, f64::min);
            (cost + transfers / 2.0) / f64::from(choices[task].count_ones())
        };
        let open = (0..choices.len()).filter(|&task| choices[task].count_ones() > 1);
        let (_, task) = open.map(|task| (weight(task), task)).max_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut devices: Vec<_> = members(choices[task]).collect();
        devices.sort_by(|&a, &b| self.price(task, b).total_cmp(&self.price(task, a)));
        Some((task, devices))
    }
}
