//! Other tools' rules for choosing the next task, on a simulated clock. They are our own code.
//!
//! All see the stated costs, and learn that a task has ended only when it has.

use heft::Ranks;
use taskgraph::{DeviceId, Placement, Plan, Problem, TaskId};

/// A greedy queue never uses a device that is this many times slower than a task's best. Its user would not
/// list a CPU command for a task that needs a GPU.
const TOO_SLOW: f64 = 4.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// As make and ninja: the first ready task that fits, on the free device where it ends first.
    FileOrder,
    /// The same, by falling upward rank.
    LongestPath,
    /// StarPU's: a task that becomes ready joins the queue of the device where it is expected to end first, and
    /// its inputs set out at once. Each device takes the highest rank whose inputs have arrived.
    Dmdas,
}

struct Simulation<'a> {
    problem: &'a Problem,
    now: f64,
    placements: Vec<Option<Placement>>,
    running: Vec<TaskId>,
    /// Each device's free cores and bytes.
    free: Vec<(f64, f64)>,
    /// The ready tasks by priority, each with its device if the rule has chosen one.
    ready: Vec<(TaskId, Option<DeviceId>)>,
}

impl Rule {
    /// The run, when each task takes `factors` times its cost.
    pub fn run(self, problem: &Problem, factors: &[f64]) -> Plan {
        let ranks = Ranks::new(problem);
        let priority =
            |task: TaskId| if self == Self::FileOrder { -(task.index() as f64) } else { ranks.rank(task) };
        let free = problem.machine().devices().iter().map(|device| (device.cores().into(), device.memory()));
        let placements = vec![None; problem.task_count()];
        let mut run = Simulation {
            problem,
            now: 0.0,
            placements,
            running: Vec::new(),
            free: free.collect(),
            ready: Vec::new(),
        };
        let mut unmet: Vec<_> = problem.tasks().map(|task| problem.predecessors(task).len()).collect();
        let mut released: Vec<_> = problem.tasks().filter(|task| unmet[task.index()] == 0).collect();
        while run.now.is_finite() {
            released.sort_by(|&a, &b| priority(b).total_cmp(&priority(a)));
            for task in released.drain(..) {
                let device = (self == Self::Dmdas).then(|| run.shortest_queue(task));
                run.ready.insert(
                    run.ready.partition_point(|&(other, _)| priority(other) >= priority(task)),
                    (task, device),
                );
            }
            run.start_what_fits(factors);
            for task in run.advance() {
                for (next, _) in problem.successors(task) {
                    unmet[next.index()] -= 1;
                    released.extend(Some(next).filter(|next| unmet[next.index()] == 0));
                }
            }
        }
        Plan::new("rule", run.placements.into_iter().flatten().collect())
    }
}

impl Simulation<'_> {
    fn at(&self, task: TaskId) -> Placement {
        self.placements[task.index()].expect("it has started")
    }

    fn arrival(&self, task: TaskId, device: DeviceId) -> f64 {
        let inputs = self.problem.predecessors(task).map(|(input, bytes)| (self.at(input), bytes));
        inputs
            .map(|(at, bytes)| at.end + self.problem.link(at.device, device).time(bytes))
            .fold(self.now, f64::max)
    }

    /// The cores and bytes that a task holds on a device and on its host.
    fn claims(&self, task: TaskId, device: DeviceId) -> impl Iterator<Item = (DeviceId, f64, f64)> + use<> {
        let needs = self.problem.needs(task, device);
        let on_host =
            self.problem.host(device).map(|host| (host, needs.host_cores.into(), needs.host_memory));
        [(device, needs.cores.into(), needs.memory)].into_iter().chain(on_host)
    }

    fn fits(&self, task: TaskId, device: DeviceId) -> bool {
        self.claims(task, device)
            .all(|(on, cores, memory)| cores <= self.free[on.index()].0 && memory <= self.free[on.index()].1)
    }

    /// Takes a task's room, or gives it back with a `sign` of -1.
    fn hold(&mut self, task: TaskId, sign: f64) {
        for (on, cores, memory) in self.claims(task, self.at(task).device) {
            let free = &mut self.free[on.index()];
            *free = (free.0 - sign * cores, free.1 - sign * memory);
        }
    }

    fn shortest_queue(&self, task: TaskId) -> DeviceId {
        let problem = self.problem;
        let end = |&(device, cost): &(DeviceId, f64)| {
            let room = &problem.machine()[device];
            let share = |task| {
                let needs = problem.needs(task, device);
                (f64::from(needs.cores) / f64::from(room.cores())).max(needs.memory / room.memory())
            };
            let stated = |task| problem.cost(task, device).unwrap_or(0.0);
            let running = self.running.iter().filter(|&&task| self.at(task).device == device);
            let left =
                running.map(|&task| (self.at(task).start + stated(task) - self.now).max(0.0) * share(task));
            let queued = self
                .ready
                .iter()
                .filter(|entry| entry.1 == Some(device))
                .map(|&(task, _)| stated(task) * share(task));
            (self.now + left.chain(queued).sum::<f64>()).max(self.arrival(task, device)) + cost
        };
        let ends = problem.costs(task).map(|choice| (end(&choice), choice.0));
        ends.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a task has a device").1
    }

    fn start_what_fits(&mut self, factors: &[f64]) {
        for (task, queue) in std::mem::take(&mut self.ready) {
            let least = self.problem.costs(task).map(|(_, cost)| cost).fold(f64::INFINITY, f64::min);
            let usable = self.problem.costs(task).filter(|&(device, cost)| match queue {
                Some(queue) => device == queue && self.arrival(task, device) <= self.now,
                None => cost <= TOO_SLOW * least,
            });
            let choices = usable.filter(|&(device, _)| self.fits(task, device));
            let choices = choices.map(|(device, cost)| (device, self.arrival(task, device), cost));
            let Some((device, start, cost)) = choices.min_by(|a, b| (a.1 + a.2).total_cmp(&(b.1 + b.2)))
            else {
                self.ready.push((task, queue));
                continue;
            };
            self.placements[task.index()] =
                Some(Placement::new(device, start, start + cost * factors[task.index()]));
            self.running.push(task);
            self.hold(task, 1.0);
        }
    }

    /// Goes on to the next end or arrival, and returns the tasks that end then.
    fn advance(&mut self) -> Vec<TaskId> {
        let arrivals = self.ready.iter().filter_map(|&(task, queue)| Some(self.arrival(task, queue?)));
        let ends = self.running.iter().map(|&task| self.at(task).end);
        self.now = arrivals.filter(|&time| time > self.now).chain(ends).fold(f64::INFINITY, f64::min);
        let (ended, running): (Vec<_>, _) =
            self.running.iter().partition(|&&task| self.at(task).end <= self.now);
        self.running = running;
        ended.iter().for_each(|&task| self.hold(task, -1.0));
        ended
    }
}
