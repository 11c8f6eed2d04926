//! From tasks, a machine and what has been measured, to a problem for the planner.

mod devices;
mod estimate;
mod learn;
mod outline;
mod stated;
#[cfg(test)]
mod tests;

use dispatch::Hints;
use ledger::state::record::key;
use pipeline::{PerKind, TaskSpec};
use rustc_hash::FxHashMap;
use taskgraph::{CPU, DeviceId, Graph, Machine, Problem, TaskId, TaskIndex};

use self::devices::Devices;
pub use self::devices::{Target, kind_key};
use self::estimate::Estimate;
use self::learn::{Learned, Subject};
pub use self::outline::{Lesson, Outline, TaskInfo};
use self::stated::{HOST, cores_under};
pub(crate) use self::stated::{holds_no_cores, is_far_above, stated_memory};
use crate::error::{Error, Result};
use crate::gpu::StoredProfiles;

/// A task that has started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Underway {
    pub device: DeviceId,
    pub elapsed: f64,
    pub remaining: f64,
}

/// Some tasks as a problem.
pub(crate) struct Described {
    pub problem: Problem,
    pub hints: Hints,
    /// Whether the costs of at least 19 tasks in 20 were measured or stated.
    pub informed: bool,
    /// As in [`Outline`].
    pub keeps_order: bool,
}

/// What tasks are expected to take and hold on a machine.
#[derive(Debug)]
pub struct Model {
    pub(crate) devices: Devices,
    learned: Learned,
}

impl Model {
    /// With the lessons of earlier runs, oldest first.
    pub fn new(target: Target, lessons: impl IntoIterator<Item = Lesson>, gpu_use: &StoredProfiles) -> Self {
        let mut model = Self { devices: Devices::new(target), learned: Learned::default() };
        model.devices.cards.expect(&gpu_use.profiles);
        for lesson in lessons {
            if let Lesson::Measured(measurement) = lesson {
                model.learned.record_own(measurement);
            }
            model.learn(lesson);
        }
        model
    }

    /// Takes in a lesson of this run, and tells whether it is the first measurement of its type on its kind
    /// of device. A task that has succeeded is over, so only its siblings gain.
    pub(crate) fn learn(&mut self, lesson: Lesson) -> bool {
        match lesson {
            Lesson::Measured(measurement) => self.learned.record_sibling(measurement),
            Lesson::OutOfMemory { task, bytes } => {
                self.learned.record_shortage(task, bytes);
                false
            }
        }
    }

    /// Notes a success of this type, and tells whether its other tasks book less for that.
    pub(crate) fn end_shortage_of_type(&mut self, task_type: &str) -> bool {
        self.learned.end_shortage_of_type(key(task_type))
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.devices.machine
    }

    /// The bytes that the task with this key will write.
    pub(crate) fn output_bytes(&self, task: u64, task_type: &str, input_bytes: Option<f64>) -> Option<f64> {
        let subject = Subject { task, task_type: key(task_type), input_bytes, last: None };
        self.learned.output_bytes(subject, &self.devices.kind_keys)
    }

    /// A task's seconds and bytes of RAM on a kind of device, as far as they are more than guesses.
    pub(crate) fn expectation(
        &self,
        task: TaskInfo<'_>,
        kind: &str,
        input_bytes: Option<u64>,
    ) -> (Option<f64>, Option<f64>) {
        let subject = subject(task, input_bytes.map(|bytes| bytes as f64));
        let stated = || match task.spec.cost.as_ref()? {
            PerKind::Plain(seconds) => Some(*seconds),
            PerKind::Table(costs) => {
                costs.iter().find(|(on, _)| self.devices.label(on) == kind).map(|(_, seconds)| *seconds)
            }
        };
        let seconds = self.learned.seconds(subject, kind_key(kind), &self.devices.kind_keys).or_else(stated);
        let used = self.learned.memory(subject, kind_key(kind));
        (seconds, used.into_iter().chain(self.learned.shortage(subject)).reduce(f64::max))
    }

    /// Describes `tasks`, in that order.
    pub(crate) fn describe<'a>(
        &self,
        tasks: &[TaskIndex],
        info: impl Fn(TaskIndex) -> TaskInfo<'a>,
        outline: Outline,
        underway: &FxHashMap<TaskIndex, Underway>,
    ) -> Result<Described> {
        let (graph, guesses) = self.graph(tasks, &info, &outline, underway);
        let infos = || tasks.iter().map(|&task| info(task));
        let problem = Problem::new(graph, self.devices.for_planner()).map_err(|cause| {
            let taskgraph::Error::NoDeviceFits { task: name, .. } = &cause else {
                return Error::Invalid(cause.to_string());
            };
            let task = infos().find(|task| task.name == name).expect("the problem has no other tasks");
            self.explain_unfit(task.name, task.spec, cause)
        })?;
        let counts = (0..).map(TaskId::new).zip(infos().map(|task| task.spec.extras().gpus));
        let counts = counts.filter(|&(_, count)| count > 1 && !self.devices.is_batch()).collect();
        let wide = self.devices.cards.wide_tasks(problem.machine(), counts);
        let keeps_order = outline.keeps_order;
        let hints = Hints { wide, ..outline.into_hints(infos().map(|task| task.spec)) };
        Ok(Described { problem, hints, informed: guesses <= tasks.len() / 20, keeps_order })
    }

    fn explain_unfit(&self, name: &str, spec: &TaskSpec, cause: taskgraph::Error) -> Error {
        if !self.devices.has_cards_for(spec) {
            let most = self.devices.cards.most_on_a_host(self.machine());
            let wanted = spec.extras().gpus;
            return Error::task(name, format!("it has `gpus = {wanted}`, and no host has more than {most}"));
        }
        let cpus = self.devices.present().filter(|(_, device)| device.kind() == CPU);
        let most = cpus.map(|(_, device)| device.cores()).max();
        let wanted = cores_under(spec, CPU).max(cores_under(spec, HOST));
        Error::Unfit {
            lacks_cores: self.devices.core_cap.is_none() && most.is_some() && wanted > most,
            cause,
        }
    }

    /// The same as a graph, with how many tasks' costs are guesses.
    pub(crate) fn graph<'a>(
        &self,
        tasks: &[TaskIndex],
        info: impl Fn(TaskIndex) -> TaskInfo<'a>,
        outline: &Outline,
        underway: &FxHashMap<TaskIndex, Underway>,
    ) -> (Graph, usize) {
        // A type that has never ended on a kind of device takes at least as long as it has run there.
        let mut floors = FxHashMap::<_, f64>::default();
        for (&task, underway) in underway {
            let floor =
                floors.entry((info(task).task_type, self.machine()[underway.device].kind())).or_default();
            *floor = floor.max(underway.elapsed);
        }
        let mut graph = Graph::new();
        let mut guesses = 0;
        for (position, &index) in tasks.iter().enumerate() {
            let task = info(index);
            let mut builder = graph.task(task.name);
            if task.task_type != task.name || task.spec.task_type.is_some() {
                builder.task_type(task.task_type);
            }
            let subject = subject(task, outline.input_bytes.get(position).copied().flatten());
            let estimate =
                Estimate { devices: &self.devices, learned: &self.learned, spec: task.spec, subject };
            estimate.set_needs(&mut builder);
            if let Some(underway) = underway.get(&index) {
                builder.cost_on(self.machine()[underway.device].name(), underway.remaining);
            } else {
                let floor = |kind: &str| floors.get(&(task.task_type, kind)).copied().unwrap_or(0.0);
                guesses += usize::from(!estimate.set_costs(&mut builder, floor));
            }
        }
        for &(before, after, bytes) in &outline.edges {
            graph.edge(before, after, bytes);
        }
        (graph, guesses)
    }
}

fn subject(task: TaskInfo<'_>, input_bytes: Option<f64>) -> Subject {
    Subject { task: task.key, task_type: key(task.task_type), input_bytes, last: task.last }
}
