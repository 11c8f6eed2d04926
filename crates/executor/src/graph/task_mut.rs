//! The settings of a task that was just added.

use std::borrow::Cow;
use std::time::Duration;

use super::Graph;
use crate::TaskId;

/// A task that was just added, to describe further. Every setting is optional.
#[derive(Debug)]
pub struct TaskMut<'graph, 'env, A = ()> {
    pub(crate) graph: &'graph mut Graph<'env>,
    pub(crate) task: TaskId,
    #[cfg_attr(
        not(any(feature = "cuda-unpinned", feature = "wgpu")),
        allow(dead_code, reason = "a GPU body shares the accesses")
    )]
    pub(crate) access: A,
}

impl<A> TaskMut<'_, '_, A> {
    /// The id by which other tasks, plans and traces refer to this one.
    pub fn id(&self) -> TaskId {
        self.task
    }

    /// Makes the task wait for others. An id is only a place in its graph, so one from another
    /// graph is noticed only if this graph has no task there.
    pub fn after(self, tasks: impl IntoIterator<Item = TaskId>) -> Self {
        let id = self.id();
        tasks.into_iter().for_each(|before| self.graph.edge(before, id));
        self
    }

    /// Names the task in errors, plans and traces.
    pub fn name(self, name: impl Into<Cow<'static, str>>) -> Self {
        self.graph.tasks.settings_mut(self.task).name = Some(name.into());
        self
    }

    /// Sets the type under which costs are learned and saved.
    ///
    /// The default is the closure's type, named by the place in the source where it was added.
    pub fn task_type(self, name: &str) -> Self {
        let tasks = &mut self.graph.tasks;
        tasks.type_of[self.task] = tasks.types.of_name(name);
        self
    }

    /// Says how long the task takes on a CPU. Measurements replace it.
    pub fn cost(self, cost: Duration) -> Self {
        *self.graph.tasks.costs.reach(self.task, f32::NAN) = cost.as_secs_f32();
        self
    }

    /// Says how long the task takes on a GPU, without copies. Measurements replace it.
    pub fn gpu_cost(self, cost: Duration) -> Self {
        self.graph.tasks.settings_mut(self.task).gpu_cost = cost.as_secs_f32();
        self
    }

    /// Reserves this many workers' CPUs while the task runs, for threads of its own.
    ///
    /// [`Context::cpus`](crate::Context::cpus) lists them. In a pinned pool, threads that the task starts
    /// inherit them. [`join`](crate::Executor::join) and the parallel loops need no reservation.
    pub fn cores(self, cores: usize) -> Self {
        if cores == 0 {
            self.graph.reject_task(self.task, "asks for 0 cores; it needs at least 1");
        }
        self.graph.tasks.settings_mut(self.task).cores = u32::try_from(cores).unwrap_or(u32::MAX);
        self
    }

    /// Holds this many bytes of its device's memory while the task runs.
    pub fn memory(self, bytes: u64) -> Self {
        self.graph.tasks.settings_mut(self.task).memory = bytes;
        self
    }

    /// Confines the task to the [devices](crate::Device) of a kind, or to the one with this name.
    ///
    /// Without it, a closure runs on devices of the kind `cpu`.
    pub fn on(self, kind_or_name: &str) -> Self {
        let place = self.graph.tasks.places.of_name(kind_or_name);
        self.graph.tasks.settings_mut(self.task).place = Some(place);
        self
    }
}
