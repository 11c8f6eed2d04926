//! The judge of plans. It shares no code with any planner.

use crate::{DeviceId, Plan, Problem, TaskId};

/// Rounding allowed in times, relative to the makespan, and in sums of memory.
pub(crate) const TOLERANCE: f64 = 1e-9;

/// A way in which a plan breaks its problem's rules.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Violation {
    #[error("the plan places {placed} tasks, and the problem has {tasks}")]
    #[non_exhaustive]
    TaskCount { placed: usize, tasks: usize },
    #[error("the plan lists `{task}`, and no task is called that")]
    #[non_exhaustive]
    UnknownTask { task: String },
    #[error("the plan lists task `{task}` twice")]
    #[non_exhaustive]
    RepeatedTask { task: String },
    #[error("the plan leaves out task `{task}`")]
    #[non_exhaustive]
    MissingTask { task: String },
    #[error("task `{task}` is placed on `{device}`, and no device is called that")]
    #[non_exhaustive]
    UnknownDevice { task: String, device: String },
    #[error("task `{task}` cannot run on `{device}`")]
    #[non_exhaustive]
    CannotRun { task: String, device: String },
    #[error("task `{task}` takes {cost}, but is planned from {start} to {end}")]
    #[non_exhaustive]
    WrongTimes { task: String, cost: f64, start: f64, end: f64 },
    #[error("task `{task}` starts at {start}, but its input from `{input}` arrives at {arrival}")]
    #[non_exhaustive]
    EarlyStart { task: String, start: f64, input: String, arrival: f64 },
    #[error("`{device}` has {}, but the plan uses {used} at {time}", counted(*cores, "core"))]
    #[non_exhaustive]
    TooManyCores { device: String, cores: u32, used: u64, time: f64 },
    #[error("`{device}` has {memory} bytes, but the plan uses {used} at {time}")]
    #[non_exhaustive]
    TooMuchMemory { device: String, memory: f64, used: f64, time: f64 },
    #[error("task `{task}` is given {}, and can have {}", counted(*cores, "core"), counts(*min, *max))]
    #[non_exhaustive]
    WrongCores { task: String, cores: u32, min: u32, max: u32 },
    #[error("`{resource}` has {}, but the plan uses {used} at {time}", counted(*units, "unit"))]
    #[non_exhaustive]
    TooManyUnits { resource: String, units: u32, used: u64, time: f64 },
    #[error("the makespan is given as {stated}, but the last task ends at {actual}")]
    #[non_exhaustive]
    WrongMakespan { stated: f64, actual: f64 },
    #[error("the lower bound {lower_bound} is above the makespan {makespan}")]
    #[non_exhaustive]
    WrongBound { lower_bound: f64, makespan: f64 },
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn counts(min: u32, max: u32) -> String {
    if min == max { min.to_string() } else { format!("{min} to {max}") }
}

/// Whether a task can have so many cores on a device. If it cannot run there at all, that is the fault.
pub(crate) fn check_cores(
    problem: &Problem,
    task: TaskId,
    on: DeviceId,
    cores: u32,
) -> Result<(), Violation> {
    let (min, max) = problem.core_range(task, on).into_inner();
    if (min..=max).contains(&cores) || problem.cost(task, on).is_none() {
        return Ok(());
    }
    Err(Violation::WrongCores { task: problem.task_name(task).into(), cores, min, max })
}

/// A change, at some time, in what a device holds.
struct Change {
    time: f64,
    cores: i64,
    memory: f64,
}

impl Plan {
    /// Checks the plan against its problem, allowing a billionth of the makespan for rounding.
    ///
    /// # Errors
    /// The first of [`Plan::violations`].
    pub fn validate(&self, problem: &Problem) -> Result<(), Violation> {
        self.violations(problem).into_iter().next().map_or(Ok(()), Err)
    }

    /// Everything that is wrong with the plan: at most one fault a task or named limit, and two a device.
    pub fn violations(&self, problem: &Problem) -> Vec<Violation> {
        if self.placements().len() != problem.task_count() {
            return vec![Violation::TaskCount {
                placed: self.placements().len(),
                tasks: problem.task_count(),
            }];
        }
        let mut found = self.misplaced(problem);
        if !found.is_empty() {
            return found;
        }
        let slack = TOLERANCE * self.makespan();
        for task in problem.tasks() {
            let (at, name) = (self[task], || problem.task_name(task).to_owned());
            let inputs = problem.predecessors(task);
            let arrivals = inputs.map(|(input, bytes)| {
                (input, self[input].end + problem.link(self[input].device, at.device).time(bytes))
            });
            if let Some((input, arrival)) = arrivals.max_by(|a, b| a.1.total_cmp(&b.1))
                && at.start < arrival - slack
            {
                let input = problem.task_name(input).into();
                found.push(Violation::EarlyStart { task: name(), start: at.start, input, arrival });
            }
        }
        self.overbooked(problem, slack, &mut found);
        self.over_limits(problem, slack, &mut found);
        if self.lower_bound() > self.makespan() + slack {
            found.push(Violation::WrongBound { lower_bound: self.lower_bound(), makespan: self.makespan() });
        }
        found
    }

    fn misplaced(&self, problem: &Problem) -> Vec<Violation> {
        let faults = problem.tasks().filter_map(|id| {
            let (at, task) = (self[id], || problem.task_name(id).to_owned());
            if at.device.index() >= problem.device_count() {
                return Some(Violation::UnknownDevice {
                    task: task(),
                    device: format!("#{}", at.device.index()),
                });
            }
            if let Some(Err(fault)) = at.cores().map(|cores| check_cores(problem, id, at.device, cores)) {
                return Some(fault);
            }
            let Some(cost) = at.cost(problem, id) else {
                return Some(Violation::CannotRun {
                    task: task(),
                    device: problem.machine()[at.device].name().into(),
                });
            };
            let lasts = (at.end - at.start - cost).abs() <= TOLERANCE * self.makespan();
            let right = at.start >= 0.0 && at.end.is_finite() && lasts;
            (!right).then(|| Violation::WrongTimes { task: task(), cost, start: at.start, end: at.end })
        });
        faults.collect()
    }

    fn over_limits(&self, problem: &Problem, slack: f64, found: &mut Vec<Violation>) {
        let mut changes: Vec<Vec<(f64, i64)>> = problem.resources().map(|_| Vec::new()).collect();
        for task in problem.tasks() {
            let (start, end) = (self[task].start, self[task].end - slack);
            for &(resource, held) in problem.holdings(task).iter().filter(|_| end > start) {
                changes[resource.index()].extend([(start, i64::from(held)), (end, -i64::from(held))]);
            }
        }
        for (resource, mut changes) in problem.resources().zip(changes) {
            changes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let (mut held, mut most) = (0, (0, 0.0));
            for (time, change) in changes {
                held += change;
                if held > most.0 {
                    most = (held, time);
                }
            }
            let units = problem.resource_units(resource);
            if most.0 > units.into() {
                let resource = problem.resource_name(resource).into();
                found.push(Violation::TooManyUnits { resource, units, used: most.0 as u64, time: most.1 });
            }
        }
    }

    fn overbooked(&self, problem: &Problem, slack: f64, found: &mut Vec<Violation>) {
        let mut changes: Vec<Vec<Change>> = problem.devices().map(|_| Vec::new()).collect();
        let mut resident = vec![0.0; problem.device_count()];
        for task in problem.tasks() {
            let at = self[task];
            let needs = at.needs(problem, task);
            resident[at.device.index()] += needs.resident;
            let mut hold = |device: DeviceId, cores: u32, memory: f64| {
                let (cores, end) = (i64::from(cores), at.end - slack);
                if end > at.start {
                    changes[device.index()].push(Change { time: at.start, cores, memory });
                    changes[device.index()].push(Change { time: end, cores: -cores, memory: -memory });
                }
            };
            hold(at.device, needs.cores, needs.memory);
            if let Some(host) = problem.host(at.device) {
                hold(host, needs.host_cores, needs.host_memory);
            }
        }
        for ((device, mut changes), resident) in problem.machine().devices().iter().zip(changes).zip(resident)
        {
            changes.sort_unstable_by(|a, b| {
                a.time.total_cmp(&b.time).then(a.cores.cmp(&b.cores)).then(a.memory.total_cmp(&b.memory))
            });
            let (mut cores, mut memory) = (0, resident);
            let (mut most_cores, mut most_memory) = ((0, 0.0), (resident, 0.0));
            for change in changes {
                (cores, memory) = (cores + change.cores, memory + change.memory);
                if cores > most_cores.0 {
                    most_cores = (cores, change.time);
                }
                if memory > most_memory.0 {
                    most_memory = (memory, change.time);
                }
            }
            let name = || device.name().to_owned();
            if most_cores.0 > device.cores().into() {
                let (used, time) = (most_cores.0 as u64, most_cores.1);
                found.push(Violation::TooManyCores { device: name(), cores: device.cores(), used, time });
            }
            if most_memory.0 > device.memory() * (1.0 + TOLERANCE) {
                let (used, time) = most_memory;
                found.push(Violation::TooMuchMemory { device: name(), memory: device.memory(), used, time });
            }
        }
    }
}
