//! From a workflow, a machine and what has been measured, to a problem for the planner.

mod learn;
mod sizes;

use pipeline::{PerKind, TaskSpec};
use rustc_hash::FxHashMap;
use taskgraph::{Device, DeviceId, Graph, Machine, Problem, TaskBuilder, TaskId};

use self::learn::{Learned, Subject};
use self::sizes::Sizes;
use crate::error::{Error, Result};
use crate::gpu::{Cards, GPU, SHARED_GPU};
use crate::site::Target;
use crate::state::journal::History;
use crate::state::record::{Measurement, key};
use crate::workflow::{State, TaskIndex, Workflow, fans_out};
use dispatch::Hints;
use dispatch::Limits;

pub(crate) use taskgraph::CPU;
const HOST: &str = "host";
/// The planner sees a device that has gone as being of this kind, on which no task can run.
const ABSENT: &str = "absent";
const DEFAULT_SECONDS: f64 = 1.0;

/// Where nothing is known of a task, its command for an accelerator is tried first.
const TIE_BREAK: f64 = 1e-10;

/// An untried variant is taken to need this share of a tried one's time, so that it gets a turn.
const OPTIMISM: f64 = 0.5;

/// Measured memory below this is not worth booking.
const NOTABLE_BYTES: f64 = (32 << 20) as f64;

/// A task that used this many times the memory it states is warned of.
const OVERUSE: f64 = 1.25;

/// Whether a task has used much more memory than it states.
pub(crate) fn is_far_above(used: f64, stated: f64) -> bool {
    used > OVERUSE * stated + NOTABLE_BYTES
}

fn memory_under(spec: &TaskSpec, key: &str) -> Option<f64> {
    match spec.memory.as_ref()? {
        PerKind::Plain(bytes) => (key != HOST).then_some(*bytes),
        table => table.entry(key).copied(),
    }
}

fn cores_under(spec: &TaskSpec, key: &str) -> Option<u32> {
    match spec.cores.as_ref()? {
        PerKind::Plain(cores) => (key == CPU).then_some(*cores),
        table => table.entry(key).copied(),
    }
}

/// The RAM that a task says it holds when it runs on a kind of device.
pub(crate) fn stated_memory(spec: &TaskSpec, kind: &str) -> Option<f64> {
    memory_under(spec, if kind == CPU { CPU } else { HOST })
}

pub(crate) fn holds_no_cores(spec: &TaskSpec) -> bool {
    match &spec.cores {
        Some(PerKind::Table(cores)) => cores.iter().any(|(kind, cores)| *cores == 0 && kind != HOST),
        plain => *plain == Some(PerKind::Plain(0)),
    }
}

pub(crate) fn kind_key(kind: &str) -> u32 {
    key(kind) as u32
}

/// A task that has started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Underway {
    pub device: DeviceId,
    pub elapsed: f64,
    pub remaining: f64,
}

/// Some of a workflow's tasks, as a problem.
pub(crate) struct Described {
    pub problem: Problem,
    pub hints: Hints,
    /// Whether the costs of at least 19 tasks in 20 were measured or stated.
    pub informed: bool,
}

/// The devices of one kind.
#[derive(Debug)]
struct Kind {
    name: String,
    least_memory: f64,
}

#[derive(Debug)]
pub(crate) struct Model {
    machine: Machine,
    /// Its devices that have gone; sorted.
    absent: Vec<DeviceId>,
    kinds: Vec<Kind>,
    kind_keys: Vec<u32>,
    learned: Learned,
    /// The kinds of devices that the file names and the machine lacks.
    replaced: FxHashMap<String, String>,
    /// The most CPU cores that any task gets.
    core_cap: u32,
    pub cards: Cards,
    /// The bytes to book for tasks that have run out of memory, by their keys.
    shortages: FxHashMap<u64, u64>,
    /// As in [`Target`].
    queue_waits: Option<Vec<(String, f64)>>,
}

impl Model {
    pub fn new(target: Target, history: &History) -> Self {
        let mut learned = Learned::default();
        history.measurements.iter().for_each(|&measurement| _ = learned.record(measurement));
        let replaced =
            target.replaced.iter().map(|device| (device.name().into(), device.kind().into())).collect();
        let (core_cap, shortages) = (target.core_cap.unwrap_or(u32::MAX), history.shortages.clone());
        let (machine, absent, kinds, kind_keys) = Default::default();
        let mut model = Self {
            machine,
            absent,
            kinds,
            kind_keys,
            learned,
            replaced,
            core_cap,
            cards: Cards::new(target.gpus),
            shortages,
            queue_waits: target.queue_waits,
        };
        model.set_devices(target.machine, Vec::new());
        model
    }

    /// Changes the machine, and tells whether every device that could be used still can, as it was.
    pub fn set_devices(&mut self, machine: Machine, absent: Vec<DeviceId>) -> bool {
        let before: Vec<_> = self.present().map(|(id, device)| (id, device.clone())).collect();
        (self.machine, self.absent) = (machine, absent);
        let mut kinds: Vec<Kind> = Vec::new();
        for (_, device) in self.present() {
            match kinds.iter_mut().find(|kind| kind.name == device.kind()) {
                Some(kind) => kind.least_memory = kind.least_memory.min(device.memory()),
                None => kinds.push(Kind { name: device.kind().into(), least_memory: device.memory() }),
            }
        }
        self.kind_keys = kinds.iter().map(|kind| kind_key(&kind.name)).collect();
        self.kinds = kinds;
        before.iter().all(|(id, device)| self.is_present(*id) && self.machine[*id] == *device)
    }

    pub fn has_devices(&self) -> bool {
        self.present().next().is_some()
    }

    pub fn is_present(&self, device: DeviceId) -> bool {
        self.absent.binary_search(&device).is_err()
    }

    fn present(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        let devices =
            self.machine.devices().iter().enumerate().map(|(id, device)| (DeviceId::new(id), device));
        devices.filter(|&(id, _)| self.is_present(id))
    }

    pub fn set_queue_waits(&mut self, waits: Vec<(String, f64)>) {
        self.queue_waits = Some(waits);
    }

    /// The seconds before a command can begin on a kind of device, or under a key of a cost table.
    fn queue_wait(&self, key: &str) -> f64 {
        let Some(waits) = &self.queue_waits else { return 0.0 };
        let kind = self.device(key).map_or(self.label(key), Device::kind);
        waits.iter().find(|(known, _)| known == kind).map_or(0.0, |(_, seconds)| *seconds)
    }

    /// A task's seconds and bytes of RAM on a kind of device, as far as they are more than guesses.
    pub fn expectation(
        &self,
        workflow: &Workflow,
        task: TaskIndex,
        kind: &str,
        input_bytes: Option<u64>,
    ) -> (Option<f64>, Option<f64>) {
        let (task_type, input_bytes) = (key(workflow.task_type(task)), input_bytes.map(|bytes| bytes as f64));
        let subject = Subject { task: workflow[task].key, task_type, input_bytes };
        let stated = || match workflow.spec(task).cost.as_ref()? {
            PerKind::Plain(seconds) => Some(*seconds),
            PerKind::Table(costs) => {
                costs.iter().find(|(on, _)| self.label(on) == kind).map(|(_, seconds)| *seconds)
            }
        };
        let shortage = self.shortages.get(&subject.task).map(|&bytes| bytes as f64);
        let bytes = self.learned.memory(subject, kind_key(kind)).into_iter().chain(shortage).reduce(f64::max);
        (self.learned.seconds(subject, kind_key(kind), &self.kind_keys).or_else(stated), bytes)
    }

    pub fn note_shortage(&mut self, task: u64, bytes: u64) {
        self.shortages.insert(task, bytes);
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Adds a measurement, and tells whether it is the first of its type on its kind of device.
    pub fn record(&mut self, measurement: Measurement) -> bool {
        self.learned.record(measurement)
    }

    /// Describes `tasks`, in that order. Their other predecessors count as done.
    pub fn describe(
        &self,
        workflow: &mut Workflow,
        tasks: &[TaskIndex],
        underway: &FxHashMap<TaskIndex, Underway>,
    ) -> Result<Described> {
        let (graph, guesses) = self.graph(workflow, tasks, underway);
        let problem = self.problem(graph).map_err(|cause| {
            let taskgraph::Error::NoDeviceFits { task: name, .. } = &cause else {
                return Error::Invalid(cause.to_string());
            };
            let cpus = self.present().filter(|(_, device)| device.kind() == CPU);
            let most = cpus.map(|(_, device)| device.cores()).max();
            let spec =
                tasks.iter().find(|&&task| workflow.name(task) == name).map(|&task| workflow.spec(task));
            if let Some(spec) = spec.filter(|spec| !self.has_cards_for(spec)) {
                let (wanted, most) = (spec.extras().gpus, self.cards.most_on_a_host(&self.machine));
                return Error::task(
                    name,
                    format!("it has `gpus = {wanted}`, and no host has more than {most}"),
                );
            }
            let wanted = spec.and_then(|spec| cores_under(spec, CPU).max(cores_under(spec, HOST)));
            Error::Unfit { lacks_cores: self.core_cap == u32::MAX && most.is_some() && wanted > most, cause }
        })?;
        let counts = (0..).map(TaskId::new).zip(tasks.iter().map(|&task| workflow.spec(task).extras().gpus));
        let counts = counts.filter(|&(_, count)| count > 1 && self.queue_waits.is_none()).collect();
        let hints =
            Hints { wide: self.cards.wide_tasks(problem.machine(), counts), ..hints(workflow, tasks) };
        Ok(Described { problem, hints, informed: guesses <= tasks.len() / 20 })
    }

    fn problem(&self, graph: Graph) -> Result<Problem, taskgraph::Error> {
        let seen = |(id, device): (usize, &Device)| match self.is_present(DeviceId::new(id)) {
            true => device.clone(),
            false => Device::new(device.name(), ABSENT),
        };
        let machine = match self.absent.is_empty() {
            true => self.machine.clone(),
            false => self.machine.devices().iter().enumerate().map(seen).collect(),
        };
        Problem::new(graph, machine)
    }

    /// The same as a graph, with how many tasks' costs are guesses.
    pub fn graph(
        &self,
        workflow: &mut Workflow,
        tasks: &[TaskIndex],
        underway: &FxHashMap<TaskIndex, Underway>,
    ) -> (Graph, usize) {
        let mut ids = vec![None; workflow.len()];
        tasks.iter().enumerate().for_each(|(id, &task)| ids[task.index()] = Some(TaskId::new(id)));
        let sizes = Sizes::new(
            workflow,
            tasks,
            |task| ids[task.index()].is_some(),
            |subject| self.learned.output_bytes(subject, &self.kind_keys),
        );
        // A type that has never ended on a kind of device takes at least as long as it has run there.
        let mut floors = FxHashMap::<_, f64>::default();
        for (&task, underway) in underway {
            let floor =
                floors.entry((workflow.task_type(task), self.machine[underway.device].kind())).or_default();
            *floor = floor.max(underway.elapsed);
        }
        let (mut graph, mut guesses) = (Graph::new(), 0);
        for &task in tasks {
            let (spec, subject) = (workflow.spec(task), sizes.subject(workflow, task));
            let mut builder = graph.task(workflow.name(task));
            if fans_out(spec) || spec.task_type.is_some() {
                builder.task_type(workflow.task_type(task));
            }
            self.set_needs(&mut builder, spec, subject);
            match underway.get(&task) {
                Some(underway) => {
                    _ = builder.cost_on(self.machine[underway.device].name(), underway.remaining)
                }
                None => {
                    let floor =
                        |kind: &str| floors.get(&(workflow.task_type(task), kind)).copied().unwrap_or(0.0);
                    guesses += usize::from(!self.set_costs(&mut builder, spec, subject, floor));
                }
            }
        }
        for (id, &task) in tasks.iter().enumerate() {
            for (before, from) in
                workflow.predecessors(task).filter_map(|before| Some((before, ids[before.index()]?)))
            {
                graph.edge(
                    from,
                    TaskId::new(id),
                    workflow.stated_bytes(before, task) + sizes.passed(before, task),
                );
            }
        }
        (graph, guesses)
    }

    /// Tells whether none of the costs is a guess.
    fn set_costs(
        &self,
        task: &mut TaskBuilder<'_>,
        spec: &TaskSpec,
        subject: Subject,
        floor: impl Fn(&str) -> f64,
    ) -> bool {
        if spec.run.is_empty() {
            let suits = |kind: &str| spec.extras().gpus == 0 || (kind == GPU && self.has_cards_for(spec));
            task.only_on(self.kinds.iter().map(|kind| &kind.name).filter(|kind| suits(kind)));
            // It only gathers other tasks, so it takes no time unless it says so.
            match &spec.cost {
                Some(PerKind::Table(costs)) => {
                    costs.iter().for_each(|(on, cost)| _ = task.cost_on(self.label(on), *cost))
                }
                Some(PerKind::Plain(cost)) => _ = task.cost(*cost),
                None => _ = task.cost(0.0),
            }
            return true;
        }
        task.only_on(
            spec.run.iter().map(|(kind, _)| kind).filter(|&kind| kind != GPU || self.has_cards_for(spec)),
        );
        let measured = |kind: &str| {
            let under = |kind| self.learned.seconds(subject, kind_key(kind), &self.kind_keys);
            match self.cards.level(spec, subject.task_type, kind) {
                Some(_) => under(SHARED_GPU).or_else(|| under(kind)),
                None => under(kind).or_else(|| (kind == GPU).then(|| under(SHARED_GPU))?),
            }
        };
        if let Some(PerKind::Table(costs)) = &spec.cost {
            costs.iter().for_each(|(on, cost)| _ = task.cost_on(self.label(on), *cost));
        }
        let mut informed = true;
        for (kind, _) in &spec.run {
            let listed =
                |name: &str| self.label(name) == kind || self.device(name).is_some_and(|d| d.kind() == kind);
            match (&spec.cost, measured(kind)) {
                (Some(PerKind::Table(costs)), measured) => {
                    // A kind that the table leaves out stays ruled out.
                    for (on, stated) in costs.iter().filter(|(on, _)| listed(on)) {
                        let speed = self.device(on).map_or(1.0, Device::speed);
                        task.cost_on(
                            self.label(on),
                            measured.map_or(stated.max(floor(kind)), |time| time / speed)
                                + self.queue_wait(on),
                        );
                    }
                }
                (_, Some(seconds)) => _ = task.cost_on(kind, seconds + self.queue_wait(kind)),
                (stated, None) => {
                    let tried = spec.run.iter().filter_map(|(other, _)| measured(other)).reduce(f64::min);
                    let stated =
                        if let Some(PerKind::Plain(seconds)) = *stated { Some(seconds) } else { None };
                    let guess =
                        DEFAULT_SECONDS - if kind != CPU && spec.run.len() > 1 { TIE_BREAK } else { 0.0 };
                    let seconds = tried.map(|seconds| seconds * OPTIMISM).or(stated).unwrap_or(guess);
                    task.cost_on(kind, seconds.max(floor(kind)) + self.queue_wait(kind));
                    informed &= (tried.is_none() && stated.is_some()) || self.kind(kind).is_none();
                }
            }
        }
        informed
    }

    fn set_needs(&self, task: &mut TaskBuilder<'_>, spec: &TaskSpec, subject: Subject) {
        // A problem's tasks hold at least one core. The dispatcher knows those that need none.
        let cores = |key: &str| cores_under(spec, key).map(|cores| cores.max(u32::from(key != HOST)));
        // A task that once took more RAM than there is runs alone, not never.
        let most = self.kind(CPU).map_or(0.0, |cpu| cpu.least_memory - spec.resident);
        let ram = |kind: &str| {
            let stated = stated_memory(spec, kind);
            let is_notable =
                |&used: &f64| stated.map_or(used >= NOTABLE_BYTES, |stated| is_far_above(used, stated));
            let kinds = [kind].into_iter().chain((kind == GPU).then_some(SHARED_GPU));
            let used = kinds
                .filter_map(|kind| self.learned.memory(subject, kind_key(kind)))
                .reduce(f64::max)
                .filter(is_notable);
            let wanted = used.into_iter().chain(self.shortages.get(&subject.task).map(|&bytes| bytes as f64));
            wanted.filter(|_| most > 0.0).map(|bytes| bytes.min(most)).chain(stated).reduce(f64::max)
        };
        if spec.resident > 0.0 {
            task.resident(spec.resident);
        }
        for kind in &self.kinds {
            let name = &*kind.name;
            let has_command = spec.run.iter().any(|(known, _)| known == name);
            if !has_command && !spec.run.is_empty() {
                continue;
            }
            let (mut held_cores, mut held_memory) = (cores(name), memory_under(spec, name));
            if name == CPU {
                held_cores = held_cores.map(|cores| cores.min(self.core_cap));
                held_memory = ram(CPU);
            } else if has_command || spec.extras().gpus > 0 {
                if let Some(level) = self.cards.level(spec, subject.task_type, name) {
                    (held_cores, held_memory) = (None, Some((kind.least_memory / f64::from(level)).floor()));
                } else if self.queue_waits.is_none()
                    && (spec.extras().gpus > 0 || held_memory.is_none_or(|bytes| bytes == 0.0))
                {
                    held_cores = None;
                    task.exclusive_on(name);
                }
                task.host_cores(cores(HOST).unwrap_or(1).min(self.core_cap));
                ram(name).map(|bytes| task.host_memory(bytes));
            }
            held_cores.map(|cores| task.cores_on(name, cores));
            held_memory.map(|bytes| task.memory_on(name, bytes));
        }
    }

    /// Whether some host has as many cards as a task wants. A batch system judges that itself.
    fn has_cards_for(&self, spec: &TaskSpec) -> bool {
        let wanted = spec.extras().gpus as usize;
        wanted <= 1 || self.queue_waits.is_some() || wanted <= self.cards.most_on_a_host(&self.machine)
    }

    fn kind(&self, name: &str) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    fn device(&self, name: &str) -> Option<&Device> {
        self.machine
            .devices()
            .iter()
            .find(|device| device.name() == name && !self.replaced.contains_key(name))
    }

    /// What a key of a cost table means on this machine.
    fn label<'a>(&'a self, key: &'a str) -> &'a str {
        self.replaced.get(key).map_or(key, String::as_str)
    }
}

pub(crate) fn hints(workflow: &Workflow, tasks: &[TaskIndex]) -> Hints {
    let limits = &workflow.pipeline.resources;
    let sizes: Vec<_> = limits.iter().map(|&(_, size)| size).collect();
    let mut hints = Hints { limits: Limits::new(&sizes), ..Hints::default() };
    for (id, &task) in (0..).map(TaskId::new).zip(tasks) {
        let (spec, position) =
            (workflow.spec(task), |name| limits.iter().position(|(known, _)| known == name));
        let units: Vec<_> = spec
            .extras()
            .resources
            .iter()
            .filter_map(|(name, units)| Some((position(name)?, *units)))
            .collect();
        if !units.is_empty() {
            hints.limits.add(id, units, holds_no_cores(spec));
        }
        if let Some(temps) = workflow.temp_inputs.get(&task) {
            let outputs = temps.iter().filter_map(|&file| workflow.files.declared(file));
            let writers = outputs.map(|output| workflow[output.writer].state);
            let made = writers.filter(|&state| state.is_done() || state == State::Running).count();
            hints.temp_readers.insert(id, made);
        }
    }
    hints
}

#[cfg(test)]
mod tests;
