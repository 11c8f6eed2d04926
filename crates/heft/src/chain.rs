//! Why a plan takes as long as it does.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use taskgraph::{DeviceId, Plan, Problem, ResourceId, TaskId};

/// What a step of a [`Chain`] waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Wait {
    /// Nothing: it is the first step.
    Start,
    /// The result of the step before, which then took these seconds to reach its device.
    Input(f64),
    /// Cores or memory of this device, which the step before was holding.
    Device(DeviceId),
    /// Units of this named limit, which the step before was holding.
    Resource(ResourceId),
}

/// One task of a [`Chain`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The task.
    pub task: TaskId,
    /// What kept it from starting sooner.
    pub wait: Wait,
    /// Seconds between the end of that wait and its start; 0 unless the plan leaves needless gaps.
    pub idle: f64,
}

/// The tasks, transfers and waits for a busy device or limit that set a plan's length, and each task's slack.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    steps: Vec<Step>,
    slack: Vec<f64>,
}

impl Chain {
    /// Traces a plan back from its last task. The plan may also be a measured one.
    ///
    /// # Panics
    /// If the plan is for another problem.
    pub fn new(problem: &Problem, plan: &Plan) -> Self {
        let order = plan.order(problem);
        let handovers = Handovers::new(problem, plan, &order);
        // Everything that a task waits for, with the delay after it. Inputs come last, to win ties.
        let waits = |position: usize| {
            let task = order[position];
            let holders = handovers.to(position).iter().map(|&(holder, wait)| (holder, 0.0, wait));
            holders.chain(problem.predecessors(task).map(move |(input, bytes)| {
                let transfer = problem.link(plan[input].device, plan[task].device).time(bytes);
                (input, transfer, Wait::Input(transfer))
            }))
        };
        let round = |seconds: f64| if seconds > plan.makespan() * 1e-9 { seconds } else { 0.0 };

        let mut slack: Vec<_> = plan.placements().iter().map(|at| plan.makespan() - at.end).collect();
        let mut next = order.iter().copied().max_by(|&a, &b| plan[a].end.total_cmp(&plan[b].end));
        let mut steps = Vec::new();
        for (position, &task) in order.iter().enumerate().rev() {
            slack[task.index()] = round(slack[task.index()]);
            let latest_start = plan[task].start + slack[task.index()];
            for (before, delay, _) in waits(position) {
                slack[before.index()] = slack[before.index()].min(latest_start - delay - plan[before].end);
            }
            if next == Some(task) {
                let ends = waits(position)
                    .map(|(before, delay, wait)| (plan[before].end + delay, Some(before), wait));
                let (over, before, wait) =
                    ends.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, None, Wait::Start));
                steps.push(Step { task, wait, idle: round(plan[task].start - over) });
                next = before;
            }
        }
        steps.reverse();
        Self { steps, slack }
    }

    /// The steps, first to last. Their tasks, transfers and idle times add up to the makespan.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// How much later the task could end without lengthening the plan, if every device keeps its order.
    ///
    /// # Panics
    /// If the task is from another problem.
    pub fn slack(&self, task: TaskId) -> f64 {
        self.slack[task.index()]
    }
}

/// For each task in start order, the tasks whose cores, memory or units it takes over.
struct Handovers {
    starts: Vec<usize>,
    holders: Vec<(TaskId, Wait)>,
}

impl Handovers {
    fn new(problem: &Problem, plan: &Plan, order: &[TaskId]) -> Self {
        let devices = problem.machine().devices();
        let mut pools: Vec<_> =
            devices.iter().map(|d| [Pool::new(d.cores().into()), Pool::new(d.memory())]).collect();
        for &task in order {
            pools[plan[task].device.index()][1].unused -= problem.needs(task, plan[task].device).resident;
        }
        let mut limits: Vec<_> =
            problem.resources().map(|id| Pool::new(problem.resource_units(id).into())).collect();
        let mut handovers = Self { starts: vec![0], holders: Vec::new() };
        for &task in order {
            let (at, needs) = (plan[task], plan.needs(problem, task));
            let on_host =
                problem.host(at.device).map(|host| (host, [needs.host_cores.into(), needs.host_memory]));
            let held = [(at.device, [needs.cores.into(), needs.memory])].into_iter().chain(on_host);
            for (device, amounts) in held.filter(|_| at.end > at.start) {
                for (pool, amount) in pools[device.index()].iter_mut().zip(amounts) {
                    pool.release(at.start + plan.makespan() * 1e-9);
                    pool.take(task, amount, at.end, |holder| {
                        handovers.holders.push((holder, Wait::Device(device)))
                    });
                }
            }
            for &(resource, units) in problem.holdings(task).iter().filter(|_| at.end > at.start) {
                let pool = &mut limits[resource.index()];
                pool.release(at.start + plan.makespan() * 1e-9);
                pool.take(task, units.into(), at.end, |holder| {
                    handovers.holders.push((holder, Wait::Resource(resource)))
                });
            }
            handovers.starts.push(handovers.holders.len());
        }
        handovers
    }

    fn to(&self, position: usize) -> &[(TaskId, Wait)] {
        &self.holders[self.starts[position]..self.starts[position + 1]]
    }
}

/// A device's cores, its memory, or a named limit. What has been free longest goes first, so a task takes over
/// from one that has only just ended when nothing else was left.
struct Pool {
    unused: f64,
    freed: VecDeque<(TaskId, f64)>,
    /// The end, holder and amount; the numbers as bits, which order as they do.
    held: BinaryHeap<Reverse<(u64, TaskId, u64)>>,
}

impl Pool {
    fn new(amount: f64) -> Self {
        Self { unused: amount, freed: VecDeque::new(), held: BinaryHeap::new() }
    }

    fn release(&mut self, now: f64) {
        while let Some(&Reverse((_, task, amount))) =
            self.held.peek().filter(|top| f64::from_bits(top.0.0) <= now)
        {
            self.held.pop();
            self.freed.push_back((task, f64::from_bits(amount)));
        }
    }

    fn take(&mut self, task: TaskId, amount: f64, until: f64, mut from: impl FnMut(TaskId)) {
        if amount == 0.0 || self.unused == f64::INFINITY {
            return;
        }
        let mut missing = (amount - self.unused).max(0.0);
        self.unused = (self.unused - amount).max(0.0);
        while let Some((holder, freed)) = self.freed.front_mut().filter(|_| missing > amount * 1e-9) {
            from(*holder);
            let taken = freed.min(missing);
            (*freed, missing) = (*freed - taken, missing - taken);
            if *freed == 0.0 {
                self.freed.pop_front();
            }
        }
        self.held.push(Reverse((until.to_bits(), task, amount.to_bits())));
    }
}
