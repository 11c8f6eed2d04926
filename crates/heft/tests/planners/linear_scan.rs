//! HEFT as its definition reads, scanning each device's load from time zero. It is the oracle for
//! the indexed planner, and the baseline of its benchmark.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use taskgraph::{DeviceId, Placement, Problem, TaskId};

/// From each time on, the cores and bytes in use.
type Steps = Vec<(f64, u32, f64)>;

#[derive(Clone)]
pub struct Schedule<'a> {
    problem: &'a Problem,
    loads: Vec<Steps>,
    /// Each named limit's units in use, as cores.
    limits: Vec<Steps>,
    pub resident: Vec<f64>,
    peak: Vec<f64>,
    /// Whether `resident` already counts every task.
    pub residents_known: bool,
    pub placements: Vec<Placement>,
}

impl<'a> Schedule<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let count = problem.device_count();
        let placements = vec![Placement::new(DeviceId::new(0), 0.0, 0.0); problem.task_count()];
        Self {
            problem,
            loads: vec![vec![(0.0, 0, 0.0)]; count],
            limits: vec![vec![(0.0, 0, 0.0)]; problem.resources().len()],
            resident: vec![0.0; count],
            peak: vec![0.0; count],
            residents_known: false,
            placements,
        }
    }

    /// The device, cores, bytes and resident bytes of each thing that the task holds.
    fn holds(
        &self,
        task: TaskId,
        device: DeviceId,
    ) -> impl Iterator<Item = (DeviceId, u32, f64, f64)> + Clone + use<> {
        let needs = self.problem.needs(task, device);
        let runs = f64::from(u8::from(self.problem.cost(task, device) != Some(0.0)));
        let host =
            self.problem.host(device).map(|host| (host, needs.host_cores, runs * needs.host_memory, 0.0));
        let resident = if self.residents_known { 0.0 } else { needs.resident };
        [(device, needs.cores, runs * needs.memory, resident)].into_iter().chain(host)
    }

    pub fn earliest(&self, task: TaskId, device: DeviceId) -> Option<Placement> {
        let (problem, cost) = (self.problem, self.problem.cost(task, device)?);
        let arrivals = problem.predecessors(task).map(|(input, bytes)| {
            let input = self.placements[input.index()];
            input.end + problem.link(input.device, device).time(bytes)
        });
        let mut start = arrivals.fold(0.0, f64::max);
        loop {
            let asked = start;
            for (on, cores, memory, resident) in self.holds(task, device) {
                let room = problem.machine()[on].memory() - self.resident[on.index()] - resident;
                if memory.max(self.peak[on.index()]) > room {
                    return None;
                }
                for pair in self.loads[on.index()].windows(2).filter(|_| cost > 0.0) {
                    let ((from, used_cores, used_memory), until) = (pair[0], pair[1].0);
                    if from >= start + cost {
                        break;
                    }
                    if until > start
                        && (used_cores + cores > problem.machine()[on].cores() || used_memory + memory > room)
                    {
                        start = until;
                    }
                }
            }
            let holdings = problem.holdings(task);
            for &(limit, units) in holdings.iter().filter(|_| cost > 0.0) {
                for pair in self.limits[limit.index()].windows(2) {
                    let overlaps = pair[0].0 < start + cost && pair[1].0 > start;
                    if overlaps && pair[0].1 + units > problem.resource_units(limit) {
                        start = pair[1].0;
                    }
                }
            }
            if start == asked || (problem.host(device).is_none() && holdings.is_empty()) {
                return Some(Placement::new(device, start, start + cost));
            }
        }
    }

    pub fn place(&mut self, task: TaskId, at: Placement) {
        for (on, cores, memory, resident) in self.holds(task, at.device) {
            self.resident[on.index()] += resident;
            for step in during(&mut self.loads[on.index()], at) {
                (step.1, step.2) = (step.1 + cores, step.2 + memory);
                self.peak[on.index()] = self.peak[on.index()].max(step.2);
            }
        }
        for &(limit, units) in self.problem.holdings(task) {
            during(&mut self.limits[limit.index()], at).iter_mut().for_each(|step| step.1 += units);
        }
        self.placements[task.index()] = at;
    }
}

/// The steps from a placement's start to its end, which are cut there.
fn during(steps: &mut Steps, at: Placement) -> &mut [(f64, u32, f64)] {
    let [first, past] = [at.start, at.end].map(|time| {
        let last = steps.iter().rposition(|step| step.0 <= time).unwrap();
        if steps[last].0 < time {
            steps.insert(last + 1, (time, steps[last].1, steps[last].2));
        }
        last + usize::from(steps[last].0 < time)
    });
    &mut steps[first..past]
}

pub fn ranks(problem: &Problem) -> Vec<f64> {
    let pairs =
        problem.devices().flat_map(|a| problem.devices().filter(move |&b| a != b).map(move |b| (a, b)));
    let links: Vec<_> = pairs.map(|(a, b)| problem.link(a, b)).collect();
    let mean_transfer =
        |bytes| links.iter().map(|link| link.time(bytes)).sum::<f64>() / links.len().max(1) as f64;
    let mut ranks = vec![0.0; problem.task_count()];
    for &task in problem.topological_order().iter().rev() {
        let mean_cost =
            problem.costs(task).map(|(_, cost)| cost).sum::<f64>() / problem.costs(task).count() as f64;
        let onward = problem.successors(task).map(|(next, bytes)| mean_transfer(bytes) + ranks[next.index()]);
        ranks[task.index()] = mean_cost + onward.fold(0.0, f64::max);
    }
    ranks
}

/// `None` where memory runs out.
pub fn heft(problem: &Problem) -> Option<Vec<Placement>> {
    let ranks = ranks(problem);
    let step = 1e-12 * ranks.iter().copied().fold(0.0, f64::max);
    let entry = |task: TaskId| ((ranks[task.index()] / step).round() as u64, Reverse(task));
    let mut waiting: Vec<_> = problem.tasks().map(|task| problem.predecessors(task).len()).collect();
    let mut ready: BinaryHeap<_> =
        problem.tasks().filter(|task| waiting[task.index()] == 0).map(entry).collect();
    let mut schedule = Schedule::new(problem);
    while let Some((_, Reverse(task))) = ready.pop() {
        let choices = problem.devices().filter_map(|device| schedule.earliest(task, device));
        let first = choices.min_by(|a, b| a.end.total_cmp(&b.end))?;
        schedule.place(task, first);
        for (next, _) in problem.successors(task) {
            waiting[next.index()] -= 1;
            ready.extend((waiting[next.index()] == 0).then(|| entry(next)));
        }
    }
    Some(schedule.placements)
}
