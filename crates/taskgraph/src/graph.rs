use crate::error::amount;
use crate::machine::CPU;
use crate::names::Names;
use crate::settings::{Descriptions, EXCLUSIVE, Field, Setting};
use crate::{Error, TaskId};

/// Marks an edge's end as a position in `Graph::awaited` instead of a task.
const AWAITED: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: u32,
    pub to: u32,
    pub bytes: f64,
}

/// Tasks and their dependencies, for any machine.
///
/// Building never fails: [`Problem::new`](crate::Problem::new) reports what is wrong.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) tasks: Descriptions,
    edges: Vec<Edge>,
    /// Names that an edge used before a task had them.
    awaited: Names,
    duplicate: Option<TaskId>,
}

/// A task, by id or by name. A name may be used before its task is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskRef<'a> {
    /// By id.
    Id(TaskId),
    /// By name.
    Name(&'a str),
}

impl From<TaskId> for TaskRef<'_> {
    fn from(task: TaskId) -> Self {
        Self::Id(task)
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for TaskRef<'a> {
    fn from(name: &'a T) -> Self {
        Self::Name(name.as_ref())
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a task. Unless told otherwise it takes one second and one core, on any device.
    pub fn task(&mut self, name: impl AsRef<str>) -> TaskBuilder<'_> {
        let task = TaskId::new(self.task_count());
        if self.tasks.names.intern(name.as_ref()) != task.0 {
            self.tasks.names.push(name.as_ref());
            self.duplicate.get_or_insert(task);
        }
        TaskBuilder { graph: self, task }
    }

    /// Goes on describing a task. A later value replaces an earlier one under the same key.
    ///
    /// # Panics
    /// If the task is not in this graph.
    pub fn edit(&mut self, task: TaskId) -> TaskBuilder<'_> {
        assert!(task.index() < self.task_count(), "{task:?} is not in this graph");
        TaskBuilder { graph: self, task }
    }

    /// Makes `to` wait for `from`, and for `bytes` to arrive from it. Repeated edges add up.
    pub fn edge<'a>(&mut self, from: impl Into<TaskRef<'a>>, to: impl Into<TaskRef<'a>>, bytes: f64) {
        let (from, to) = (self.end(from.into()), self.end(to.into()));
        self.edges.push(Edge { from, to, bytes });
    }

    /// Adds a named limit with so many units for tasks to [hold](TaskBuilder::holds), or changes its units.
    pub fn resource(&mut self, name: &str, units: u32) -> &mut Self {
        let position = self.tasks.resources.intern(name) as usize;
        self.tasks.units.resize(self.tasks.resources.len(), 0);
        self.tasks.units[position] = units;
        self
    }

    /// The named limits that have been given units, each with those.
    pub fn resources(&self) -> impl Iterator<Item = (&str, u32)> {
        let limits = (0..).zip(&self.tasks.units).map(|(id, &units)| (self.tasks.resources.get(id), units));
        limits.filter(|&(_, units)| units > 0)
    }

    /// Gives every task this plain cost, for want of real ones. See [`Plan::on_assumed_costs`](crate::Plan::on_assumed_costs).
    pub fn assume_costs(&mut self, seconds: f64) {
        for task in 0..self.task_count() {
            self.edit(TaskId::new(task)).cost(seconds);
        }
        self.tasks.costs_are_assumed = true;
    }

    /// Whether any task has been given a cost, other than by [`Self::assume_costs`].
    pub fn has_costs(&self) -> bool {
        let is_cost =
            |setting: &Setting| matches!(setting.field, Field::Cost | Field::CostOn | Field::CostAt);
        !self.tasks.costs_are_assumed && self.tasks.settings.iter().any(is_cost)
    }

    /// How many tasks have been added.
    pub fn task_count(&self) -> usize {
        self.tasks.names.len()
    }

    /// How many edges have been added, counting repeats.
    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// The task with this name.
    pub fn task_id(&self, name: &str) -> Option<TaskId> {
        self.tasks.names.find(name).map(TaskId)
    }

    /// A task's name.
    ///
    /// # Panics
    /// If the task is not in this graph.
    pub fn task_name(&self, task: TaskId) -> &str {
        self.tasks.names.get(task.0)
    }

    fn end(&mut self, task: TaskRef<'_>) -> u32 {
        match task {
            TaskRef::Id(task) => task.0.min(AWAITED - 1),
            TaskRef::Name(name) => {
                self.tasks.names.find(name).unwrap_or_else(|| AWAITED | self.awaited.intern(name))
            }
        }
    }

    fn end_name(&self, end: u32) -> String {
        match end {
            AWAITED.. => self.awaited.get(end - AWAITED).into(),
            _ if (end as usize) < self.task_count() => self.tasks.names.get(end).into(),
            _ => format!("#{end}"),
        }
    }

    /// Checks names and numbers, and gives the edges with a task at each end.
    pub(crate) fn seal(mut self) -> Result<(Descriptions, Vec<Edge>), Error> {
        if let Some(task) = self.duplicate {
            return Err(Error::DuplicateTask { name: self.task_name(task).into() });
        }
        self.tasks.seal()?;
        let awaited: Vec<_> = (0..self.awaited.len() as u32)
            .map(|name| self.tasks.names.find(self.awaited.get(name)))
            .collect();
        let mut edges = std::mem::take(&mut self.edges);
        for edge in &mut edges {
            let Edge { from, to, bytes } = *edge;
            let place = || format!("the edge from `{}` to `{}`", self.end_name(from), self.end_name(to));
            amount(bytes, || format!("the size of {}", place()))?;
            for end in [&mut edge.from, &mut edge.to] {
                let task = if *end >= AWAITED { awaited[(*end - AWAITED) as usize] } else { Some(*end) };
                *end = task
                    .filter(|&task| (task as usize) < self.task_count())
                    .ok_or_else(|| Error::UnknownTask { name: self.end_name(*end), place: place() })?;
            }
        }
        Ok((self.tasks, edges))
    }
}

/// Describes one task of a [`Graph`].
///
/// On each device the cost under the device's name holds as it is; failing that, the cost under
/// its kind, then the plain cost, each divided by the device's speed. A task with some cost, but
/// none of these, cannot run there.
#[derive(Debug)]
pub struct TaskBuilder<'a> {
    graph: &'a mut Graph,
    task: TaskId,
}

impl TaskBuilder<'_> {
    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task
    }

    /// Sets its plain cost: seconds on any device of speed 1.
    pub fn cost(&mut self, seconds: f64) -> &mut Self {
        self.set(Field::Cost, 0, seconds)
    }

    /// Sets its cost on the device with this name, or on devices of this kind.
    pub fn cost_on(&mut self, device_or_kind: &str, seconds: f64) -> &mut Self {
        self.set_on(Field::CostOn, device_or_kind, seconds)
    }

    /// Sets its cost on every device, in the machine's order, as if under the devices' names.
    pub fn costs(&mut self, seconds: impl IntoIterator<Item = impl Into<f64>>) -> &mut Self {
        (0..)
            .zip(seconds)
            .fold(self, |task, (device, seconds)| task.set(Field::CostAt, device, seconds.into()))
    }

    /// Lets it run only on the devices with these names or kinds, whatever its costs.
    pub fn only_on(&mut self, devices_or_kinds: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        self.set(Field::Restricted, 0, 0.0);
        devices_or_kinds
            .into_iter()
            .fold(self, |task, label| task.set_on(Field::AllowedOn, label.as_ref(), 0.0))
    }

    /// Sets the cores it holds on a device of kind `cpu`. A task that only waits may hold none.
    pub fn cores(&mut self, cores: u32) -> &mut Self {
        self.cores_on(CPU, cores)
    }

    /// Sets the cores it holds on a device of this kind.
    pub fn cores_on(&mut self, kind: &str, cores: u32) -> &mut Self {
        self.set_on(Field::CoresOn, kind, cores.into())
    }

    /// Lets the plan choose its cores on a device of kind `cpu`. Its costs there are then its times on one core.
    ///
    /// A `max` above the device's cores, such as `u32::MAX`, means all of them.
    pub fn cores_between(&mut self, min: u32, max: u32) -> &mut Self {
        self.cores(min).set_on(Field::MostCoresOn, CPU, max.into())
    }

    /// Sets the share of its time, from 0 (the default) to 1, that more cores [of a range](Self::cores_between)
    /// do not shorten.
    pub fn serial(&mut self, share: f64) -> &mut Self {
        self.set(Field::Serial, 0, share)
    }

    /// Sets the bytes it holds for each of its cores on a device of kind `cpu`, beside its [memory](Self::memory).
    pub fn memory_per_core(&mut self, bytes: f64) -> &mut Self {
        self.set(Field::MemoryPerCore, 0, bytes)
    }

    /// Sets the units of a [named limit](Graph::resource) that it holds while it runs, on any device.
    pub fn holds(&mut self, resource: &str, units: u32) -> &mut Self {
        self.set_on(Field::Holds, resource, units.into())
    }

    /// Makes it hold every core of its device, however many, on devices of this kind.
    pub fn exclusive_on(&mut self, kind: &str) -> &mut Self {
        self.set_on(Field::CoresOn, kind, EXCLUSIVE)
    }

    /// Sets the bytes it holds while it runs, on every kind that has no figure of its own.
    pub fn memory(&mut self, bytes: f64) -> &mut Self {
        self.set(Field::Memory, 0, bytes)
    }

    /// Sets the bytes it holds while it runs on a device of this kind.
    pub fn memory_on(&mut self, kind: &str, bytes: f64) -> &mut Self {
        self.set_on(Field::MemoryOn, kind, bytes)
    }

    /// Sets the bytes it holds on its device for the whole run.
    pub fn resident(&mut self, bytes: f64) -> &mut Self {
        self.set(Field::Resident, 0, bytes)
    }

    /// Sets the cores it holds on its device's host, if that has one.
    pub fn host_cores(&mut self, cores: u32) -> &mut Self {
        self.set(Field::HostCores, 0, cores.into())
    }

    /// Sets the bytes it holds on its device's host, if that has one.
    pub fn host_memory(&mut self, bytes: f64) -> &mut Self {
        self.set(Field::HostMemory, 0, bytes)
    }

    /// Sets its type: tasks of one type share learned costs.
    pub fn task_type(&mut self, name: &str) -> &mut Self {
        self.set_on(Field::Type, name, 0.0)
    }

    /// Makes it wait for another task, with no data passed.
    pub fn after<'n>(&mut self, task: impl Into<TaskRef<'n>>) -> &mut Self {
        self.graph.edge(task, self.task, 0.0);
        self
    }

    fn set_on(&mut self, field: Field, label: &str, value: f64) -> &mut Self {
        let label = self.graph.tasks.labels.intern(label);
        self.set(field, label, value)
    }

    fn set(&mut self, field: Field, label: u32, value: f64) -> &mut Self {
        // Adding zero turns -0 into 0, so that times can be ordered by their bits.
        self.graph.tasks.settings.push(Setting { task: self.task, field, label, value: value + 0.0 });
        self
    }
}
