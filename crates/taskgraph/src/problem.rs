use crate::dependencies::Dependencies;
use crate::network::Network;
use crate::settings::Descriptions;
use crate::table::Table;
use crate::{DeviceId, Error, Graph, Link, Machine, Needs, TaskId, limits};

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
    twins: Vec<DeviceId>,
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
        Ok(Self { twins: table.twins(&network), machine, network, tasks, dependencies, table })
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

    /// Seconds that a task takes on a device; `None` if it has no cost there or does not fit.
    #[inline]
    pub fn cost(&self, task: TaskId, device: DeviceId) -> Option<f64> {
        Some(self.table.cost(task, device)).filter(|&cost| cost < f64::INFINITY)
    }

    /// The devices that can run a task, by rising id, each with its cost. There is at least one.
    #[inline]
    pub fn costs(&self, task: TaskId) -> impl Iterator<Item = (DeviceId, f64)> + Clone {
        self.devices().zip(self.table.costs(task)).filter(|&(_, cost)| cost < f64::INFINITY)
    }

    /// What a task holds when it runs on a device.
    #[inline]
    pub fn needs(&self, task: TaskId, device: DeviceId) -> Needs {
        self.table.needs(task, device)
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
