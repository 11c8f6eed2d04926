//! From tasks, a machine and what has been measured, to a problem for the planner.

mod devices;
mod estimate;
mod learn;
mod outline;
mod sizing;
mod stated;
#[cfg(test)]
mod tests;

use cores::{Profile, SpeedUp};
use dispatch::{Hints, Trial};
use ledger::state::record::key;
use pipeline::{PerKind, TaskSpec};
use rustc_hash::FxHashMap;
use taskgraph::{CPU, DeviceId, Graph, Machine, Problem, TaskId, TaskIndex};

use self::devices::Devices;
pub use self::devices::{Target, kind_key};
use self::estimate::Estimate;
use self::learn::{Learned, Novelty, Subject};
pub use self::outline::{Lesson, Outline, TaskInfo};
pub(crate) use self::sizing::hold_place_to_wait;
pub use self::sizing::waiting_limit;
use self::sizing::{Sizer, wish};
pub(crate) use self::stated::{is_far_above, stated_memory};
use crate::error::{Error, Result};
use crate::gpu::StoredProfiles;

/// A task that has started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Underway {
    pub device: DeviceId,
    /// The cores that it holds there, if they are known.
    pub cores: Option<u32>,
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

    /// Takes in a lesson of this run. A task that has succeeded is over, so only its siblings gain.
    pub(crate) fn learn(&mut self, lesson: Lesson) -> Novelty {
        match lesson {
            Lesson::Measured(measurement) => self.learned.record_sibling(measurement),
            Lesson::OutOfMemory { task, bytes } => {
                self.learned.record_shortage(task, bytes);
                Novelty::default()
            }
            Lesson::TimedOut(task, overrun) => {
                self.learned.record_overrun(task, overrun);
                Novelty::default()
            }
        }
    }

    /// Notes a success of this type, and tells whether its other tasks book less for that.
    pub(crate) fn end_shortage_of_type(&mut self, task_type: &str) -> bool {
        self.learned.end_shortage_of_type(key(task_type))
    }

    /// The devices that attempts and placements name.
    pub fn machine(&self) -> &Machine {
        &self.devices.machine
    }

    /// The bytes that the task with this key will write.
    pub(crate) fn output_bytes(&self, task: u64, task_type: &str, input_bytes: Option<f64>) -> Option<f64> {
        let subject = Subject::new(task, key(task_type), input_bytes);
        self.learned.output_bytes(subject, &self.devices.kind_keys)
    }

    /// What is known of a type's use of cores.
    pub(crate) fn profile(&self, task_type: &str) -> Profile {
        self.learned.profile(key(task_type))
    }

    /// A task's seconds and bytes of RAM on a kind of device and so many cores, as far as they are more than guesses.
    pub(crate) fn expectation(
        &self,
        task: TaskInfo<'_>,
        kind: &str,
        cores: u32,
        input_bytes: Option<u64>,
    ) -> (Option<f64>, Option<f64>) {
        let mut subject = self.subject(task, input_bytes.map(|bytes| bytes as f64));
        // A batch job is ended if it takes more, so what has not been seen is not hoped for.
        let mut growth = 1.0;
        if let Some(wish) = subject.wish {
            let profile = self.profile(task.task_type);
            subject.speed_up = profile.speed_up.unwrap_or(SpeedUp::amdahl(wish.serial.unwrap_or(1.0)));
            if profile.bytes_per_core.is_none() && kind == CPU {
                growth = (f64::from(cores) / f64::from(profile.tried[1].max(1))).max(1.0);
            }
        }
        let cores = if kind == CPU { cores } else { 0 };
        let stated = || match task.spec.cost.as_ref()? {
            PerKind::Plain(seconds) => Some(*seconds),
            PerKind::Table(costs) => {
                costs.iter().find(|(on, _)| self.devices.label(on) == kind).map(|(_, seconds)| *seconds)
            }
        };
        let seconds = self.learned.seconds(subject, kind_key(kind), &self.devices.kind_keys).or_else(stated);
        let seconds = seconds.map(|seconds| seconds * subject.speed_up.time_on(cores));
        let used = self.learned.memory(subject, kind_key(kind));
        let used = used.map(|bytes| bytes * growth + subject.bytes_per_core * f64::from(cores));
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
        let (graph, guesses, trials) = self.graph(tasks, &info, &outline, underway);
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
        let hints = Hints { wide, trials, temp_readers: outline.temp_readers };
        Ok(Described { problem, hints, informed: guesses <= tasks.len() / 20, keeps_order })
    }

    fn explain_unfit(&self, name: &str, spec: &TaskSpec, cause: taskgraph::Error) -> Error {
        if !self.devices.has_cards_for(spec) {
            let most = self.devices.cards.most_on_a_host(self.machine());
            let wanted = spec.extras().gpus;
            return Error::task(name, format!("it has `gpus = {wanted}`, and no host has more than {most}"));
        }
        Error::Unfit(cause)
    }

    /// The same as a graph, with how many tasks' costs are guesses, and the types that are worth a trial.
    pub(crate) fn graph<'a>(
        &self,
        tasks: &[TaskIndex],
        info: impl Fn(TaskIndex) -> TaskInfo<'a>,
        outline: &Outline,
        underway: &FxHashMap<TaskIndex, Underway>,
    ) -> (Graph, usize, Vec<Trial>) {
        // A type that has never ended on a kind of device takes at least as long as it has run there.
        let mut floors = FxHashMap::<_, f64>::default();
        for (&task, underway) in underway {
            let floor =
                floors.entry((info(task).task_type, self.machine()[underway.device].kind())).or_default();
            *floor = floor.max(underway.elapsed);
        }
        let mut graph = Graph::new();
        for (name, units) in &outline.resources {
            graph.resource(name, *units);
        }
        let specs = || tasks.iter().map(|&task| info(task).spec).collect();
        let mut sizer = Sizer::new(&self.devices, &self.learned, outline, &specs);
        let mut guesses = 0;
        for (position, &index) in tasks.iter().enumerate() {
            let task = info(index);
            let mut builder = graph.task(task.name);
            if task.task_type != task.name || task.spec.task_type.is_some() {
                builder.task_type(task.task_type);
            }
            let subject = self.subject(task, outline.input_bytes.get(position).copied().flatten());
            let size = sizer.size(builder.id(), task.spec, subject, underway.get(&index));
            let estimate =
                Estimate { devices: &self.devices, learned: &self.learned, spec: task.spec, subject, size };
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
        let trials = sizer.finish(&mut graph);
        (graph, guesses, trials)
    }

    fn subject(&self, task: TaskInfo<'_>, input_bytes: Option<f64>) -> Subject {
        let mut subject =
            Subject { last: task.last, ..Subject::new(task.key, key(task.task_type), input_bytes) };
        if let Some(wish) = wish(task.spec, &self.devices) {
            let profile = self.learned.profile(subject.task_type);
            subject.wish = Some(wish);
            subject.speed_up = profile.expected(&wish);
            subject.bytes_per_core = profile.bytes_per_core.unwrap_or(0.0);
        }
        subject
    }
}
