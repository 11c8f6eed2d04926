use std::borrow::Cow;
use std::ops::RangeInclusive;

use crate::dependencies::Dependencies;
use crate::network::Network;
use crate::resources::Holdings;
use crate::settings::Descriptions;
use crate::table::Table;
use crate::{DeviceId, Error, Graph, Link, Machine, Needs, Plan, ResourceId, Scaling, TaskId, limits};

/// A graph on a machine, checked once: it has no cycle, no NaN, no dangling name, and no task
/// that fits nowhere.
///
/// It serialises as a problem file with plain numbers. Methods panic on ids from another problem.
#[derive(Clone, Debug)]
pub struct Problem {
    machine: Machine,
    network: Network,
    pub(crate) tasks: Descriptions,
    dependencies: Dependencies,
    pub(crate) table: Table,
    holdings: Holdings,
    twins: Vec<DeviceId>,
    chooses_cores: bool,
}

impl Problem {
    /// Checks a graph against a machine.
    ///
    /// # Errors
    /// The first fault found, naming the task or device that has it.
    pub fn new(graph: Graph, machine: Machine) -> Result<Self, Error> {
        limits::check(graph.task_count(), graph.edge_count(), machine.devices().len())?;
        let network = Network::new(&machine)?;
        let (tasks, edges) = graph.seal()?;
        let slowest = network.slowest();
        let transfers: f64 = edges.iter().map(|edge| slowest.time(edge.bytes)).sum();
        let bytes: f64 = edges.iter().map(|edge| edge.bytes).sum();
        let dependencies = Dependencies::new(&tasks.names, edges)?;
        let table = Table::new(&tasks, &machine, &network)?;
        if table.most_work() + transfers > 1e290 || !bytes.is_finite() || slowest.bandwidth() < 1e-290 {
            return Err(Error::Overflow);
        }
        let (holdings, twins) = (Holdings::new(&tasks)?, table.twins(&network));
        let mut scalings = (0..tasks.names.len()).filter_map(|task| table.scaling(TaskId::new(task)));
        let chooses_cores = scalings.any(|scaling| scaling.min < scaling.max);
        Ok(Self { machine, network, tasks, dependencies, table, holdings, twins, chooses_cores })
    }

    /// A copy of the graph, to change or to put on another machine. Ids stay the same.
    pub fn to_graph(&self) -> Graph {
        let mut graph = Graph::new();
        graph.tasks = self.tasks.clone();
        self.edges().for_each(|(from, to, bytes)| graph.edge(from, to, bytes));
        graph
    }

    /// The graph for a machine with one more device, called `name`, that tasks treat as they do `device`.
    #[doc(hidden)]
    pub fn to_graph_with_copy(&self, device: DeviceId, name: &str) -> Graph {
        let mut graph = self.to_graph();
        graph.tasks.copy_device(device, self.machine[device].name(), name);
        graph
    }

    /// The problem with each range of cores narrowed to the count that a plan gives it. Ids stay the same.
    ///
    /// A count that its device cannot give is changed to the nearest that it can.
    ///
    /// # Panics
    /// If the plan is for another problem.
    pub fn as_planned(&self, plan: &Plan) -> Cow<'_, Self> {
        if !self.chooses_cores {
            return Cow::Borrowed(self);
        }
        let mut graph = self.to_graph();
        for task in self.tasks() {
            let Some(scaling) = self.scaling(task) else { continue };
            let at = plan[task];
            let mut cores = scaling.min;
            if self.table.scaling_on(task, at.device).is_some() && self.cost(task, at.device).is_some() {
                cores = at.cores().unwrap_or(cores).clamp(cores, *self.core_range(task, at.device).end());
            }
            graph.edit(task).cores_between(cores, cores);
        }
        Cow::Owned(Self::new(graph, self.machine.clone()).expect("each task still fits where it did"))
    }

    /// An easier problem, for bounds: each task with a range is as quick as on its most cores, and holds its fewest.
    #[doc(hidden)]
    pub fn relaxed(&self) -> Self {
        let mut relaxed = Self { chooses_cores: false, ..self.clone() };
        relaxed.table.relax(&self.machine);
        relaxed
    }

    /// The machine.
    #[inline]
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// How many tasks there are.
    #[inline]
    pub fn task_count(&self) -> usize {
        self.tasks.names.len()
    }

    /// Whether its costs come from [`Graph::assume_costs`].
    pub fn costs_are_assumed(&self) -> bool {
        self.tasks.costs_are_assumed
    }

    /// How many pairs of tasks have an edge.
    pub fn edge_count(&self) -> usize {
        self.dependencies.successors.len()
    }

    /// How many devices there are; at least one.
    #[inline]
    pub fn device_count(&self) -> usize {
        self.network.hosts.len()
    }

    /// Every task, in the order they were added.
    #[inline]
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = TaskId> + DoubleEndedIterator + Clone + use<> {
        (0..self.task_count() as u32).map(TaskId)
    }

    /// Every device, in the order they were added.
    #[inline]
    pub fn devices(&self) -> impl ExactSizeIterator<Item = DeviceId> + DoubleEndedIterator + Clone + use<> {
        (0..self.device_count() as u32).map(DeviceId)
    }

    /// Every edge as `(from, to, bytes)`, sorted.
    pub fn edges(&self) -> impl Iterator<Item = (TaskId, TaskId, f64)> + Clone {
        self.tasks().flat_map(|from| self.successors(from).map(move |(to, bytes)| (from, to, bytes)))
    }

    /// The task with this name.
    pub fn task_id(&self, name: &str) -> Option<TaskId> {
        self.tasks.names.find(name).map(TaskId)
    }

    /// The device with this name.
    pub fn device_id(&self, name: &str) -> Option<DeviceId> {
        self.network.names.find(name).map(DeviceId)
    }

    /// A task's name.
    pub fn task_name(&self, task: TaskId) -> &str {
        self.tasks.names.get(task.0)
    }

    /// A task's type, or its name if it was given none.
    pub fn task_type(&self, task: TaskId) -> &str {
        self.tasks.stated_type(task).unwrap_or_else(|| self.task_name(task))
    }

    /// The tasks that wait for this one, by rising id, each with the bytes it is sent.
    #[inline]
    pub fn successors(&self, task: TaskId) -> impl ExactSizeIterator<Item = (TaskId, f64)> + Clone {
        self.dependencies.successors.of(task)
    }

    /// The tasks that this one waits for, by rising id, each with the bytes it sends.
    #[inline]
    pub fn predecessors(&self, task: TaskId) -> impl ExactSizeIterator<Item = (TaskId, f64)> + Clone {
        self.dependencies.predecessors.of(task)
    }

    /// Successors or predecessors as one type, for planners that also work backwards.
    #[doc(hidden)]
    #[inline]
    pub fn neighbours(
        &self,
        task: TaskId,
        later: bool,
    ) -> impl ExactSizeIterator<Item = (TaskId, f64)> + Clone {
        if later { &self.dependencies.successors } else { &self.dependencies.predecessors }.of(task)
    }

    /// The order that always takes the lowest-numbered task whose predecessors have been taken.
    #[inline]
    pub fn topological_order(&self) -> &[TaskId] {
        &self.dependencies.order
    }

    /// Seconds that a task takes on a device with its fewest cores; `None` if it has no cost there or does not fit.
    #[inline]
    pub fn cost(&self, task: TaskId, device: DeviceId) -> Option<f64> {
        Some(self.table.cost(task, device)).filter(|&cost| cost < f64::INFINITY)
    }

    /// The devices that can run a task, by rising id, each with its cost. There is at least one.
    #[inline]
    pub fn costs(&self, task: TaskId) -> impl Iterator<Item = (DeviceId, f64)> + Clone {
        self.devices().zip(self.table.costs(task)).filter(|&(_, cost)| cost < f64::INFINITY)
    }

    /// What a task holds when it runs on a device with its fewest cores.
    #[inline]
    pub fn needs(&self, task: TaskId, device: DeviceId) -> Needs {
        self.table.needs(task, device)
    }

    /// Whether any task leaves its number of cores to the plan.
    #[inline]
    pub fn chooses_cores(&self) -> bool {
        self.chooses_cores
    }

    /// How a task uses cores on a CPU, if it has a range of them.
    #[inline]
    pub fn scaling(&self, task: TaskId) -> Option<Scaling> {
        self.table.scaling(task).copied()
    }

    /// The cores that a plan may give a task on a device that can run it. Without a range there is one count.
    #[inline]
    pub fn core_range(&self, task: TaskId, device: DeviceId) -> RangeInclusive<u32> {
        let Needs { cores, resident, .. } = self.needs(task, device);
        match self.table.scaling_on(task, device) {
            Some(scaling) => scaling.range_on(&self.machine[device], resident),
            None => cores..=cores,
        }
    }

    /// As [`Self::cost`], with so many cores if the task has a range there. They need not be within it.
    #[inline]
    pub fn cost_with(&self, task: TaskId, device: DeviceId, cores: u32) -> Option<f64> {
        Some(self.table.cost_with(task, device, cores)).filter(|&cost| cost < f64::INFINITY)
    }

    /// As [`Self::needs`], with so many cores if the task has a range there. They need not be within it.
    #[inline]
    pub fn needs_with(&self, task: TaskId, device: DeviceId, cores: u32) -> Needs {
        let needs = self.needs(task, device);
        self.table.scaling_on(task, device).map_or(needs, |scaling| scaling.resize(needs, cores))
    }

    /// Every named limit, in the order they were added.
    #[inline]
    pub fn resources(&self) -> impl ExactSizeIterator<Item = ResourceId> + Clone + use<> {
        (0..self.tasks.units.len() as u32).map(ResourceId)
    }

    /// A named limit's name.
    pub fn resource_name(&self, resource: ResourceId) -> &str {
        self.tasks.resources.get(resource.0)
    }

    /// How many units a named limit has.
    #[inline]
    pub fn resource_units(&self, resource: ResourceId) -> u32 {
        self.tasks.units[resource.index()]
    }

    /// The named limits that a task holds while it runs, by rising id, each with its units: at least 1.
    #[inline]
    pub fn holdings(&self, task: TaskId) -> &[(ResourceId, u32)] {
        self.holdings.of(task)
    }

    /// The device that feeds this one.
    #[inline]
    pub fn host(&self, device: DeviceId) -> Option<DeviceId> {
        self.network.hosts[device.index()]
    }

    /// The first device that is known to be interchangeable with this one, which may be itself.
    #[inline]
    pub fn twin(&self, device: DeviceId) -> DeviceId {
        self.twins[device.index()]
    }

    /// The link that carries data from one device to another; free within one device.
    #[inline]
    pub fn link(&self, from: DeviceId, to: DeviceId) -> Link {
        self.network.link(from, to)
    }

    /// The link whose times are the mean over ordered pairs of distinct devices; free with one device.
    #[inline]
    pub fn mean_link(&self) -> Link {
        self.network.mean
    }

    /// The link between any two distinct devices, if it is the same for all.
    #[inline]
    pub fn uniform_link(&self) -> Option<Link> {
        self.network.uniform
    }
}
