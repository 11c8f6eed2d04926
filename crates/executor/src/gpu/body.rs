//! Giving tasks their GPU bodies.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::buffers::Buffers;
use super::{Gpu, GpuAccess, GpuView, SharedSide};
use crate::graph::shape::Shape;
use crate::index::{HandleId, Table};
use crate::{BoxError, Graph, TaskId, TaskMut};

type Body<'env> = Box<dyn FnMut(&Gpu<'_>) -> Result<(), BoxError> + Send + 'env>;

/// All that a graph has only for GPUs.
#[derive(Default)]
pub(crate) struct GraphSide<'env> {
    /// It ends at the last task that has one.
    bodies: Table<TaskId, Option<Mutex<Body<'env>>>>,
    pub(super) buffers: Buffers,
    /// By handle that a body uses. It is empty for the others.
    pub(super) piece_of: Table<HandleId, Shape>,
    pub(super) replays: bool,
    /// Whether some plan of the graph has been captured, since the log last said that it was lost.
    pub(super) was_captured: AtomicBool,
}

impl GraphSide<'_> {
    pub fn has(&self, task: TaskId) -> bool {
        matches!(self.bodies.get(task), Some(Some(_)))
    }

    /// Whether no task has a GPU body.
    pub fn is_empty(&self) -> bool {
        self.bodies.is_empty()
    }

    /// Whether a new plan would cost more than it could gain.
    pub fn keeps_plan(&self) -> bool {
        self.replays
    }

    pub fn add_shared(&mut self, handle: HandleId, pieces: &SharedSide) {
        self.buffers.add_shared(handle, pieces);
    }

    /// `gpu` must have been made for this task.
    pub(super) fn call(&self, task: TaskId, gpu: &Gpu<'_>) -> Result<(), BoxError> {
        let body = self.bodies[task].as_ref().expect("only tasks with a GPU body are planned on one");
        body.lock().unwrap_or_else(PoisonError::into_inner)(gpu)
    }
}

impl<'env, A> TaskMut<'_, 'env, A> {
    /// Gives the task a second body, for GPUs. The plan chooses which of the two runs.
    ///
    /// The body queues work on [`Gpu::stream`], and should not wait for it. It sees the task's
    /// handles in device memory, and must not keep their addresses.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let samples = graph.buffer(vec![1f32; 1000]);
    /// graph
    ///     .add_with(samples.write(), |samples| samples.fill(0.0))
    ///     .gpu(|gpu, mut samples| Ok(gpu.stream().memset_zeros(&mut samples)?));
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.get(samples), [0.0; 1000]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    pub fn gpu<F>(self, mut body: F) -> Self
    where
        A: GpuAccess + 'env,
        F: for<'a> FnMut(&'a Gpu<'a>, GpuView<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        let access = self.access.clone();
        access.declare_tiles(&mut |key| {
            // Tasks can lend a tile that they were given to another graph, which does not know its elements.
            if key.graph == self.graph.id && self.graph.tasks.parts.shape(key.index).is_none() {
                self.graph.reject_task(
                    self.task,
                    "has a GPU body for a tile that does not come from this graph's `tile`",
                );
            }
        });
        // SAFETY: a feeder makes `gpu` for this task, whose access this is, in a run of a checked graph.
        let body: Body<'env> = Box::new(move |gpu| body(gpu, unsafe { access.lend_on(gpu) }));
        let bodies = &mut self.graph.tasks.gpu.bodies;
        bodies.resize_with(self.task.index(), || None);
        bodies.push(Some(Mutex::new(body)));
        self
    }

    /// Says how long the task takes on a GPU, without copies. Measurements replace it.
    pub fn gpu_cost(self, cost: Duration) -> Self {
        self.graph.tasks.settings_mut(self.task).gpu_cost = cost.as_secs_f32();
        self
    }
}

impl<'env> Graph<'env> {
    /// Adds a task that runs only on a GPU, with a body like that of [`TaskMut::gpu`].
    ///
    /// An executor with no GPU refuses the graph.
    #[track_caller]
    pub fn add_gpu<A, F>(&mut self, access: A, body: F) -> TaskMut<'_, 'env, A>
    where
        A: GpuAccess + 'env,
        F: for<'a> FnMut(&'a Gpu<'a>, GpuView<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        self.push::<F, _>(access, None).gpu(body)
    }

    /// Sets whether each stretch of tasks on one GPU is captured as a CUDA Graph, which one call launches.
    ///
    /// The next run calls the bodies as usual, and the one after it captures what they queue. **From
    /// then on they are not called**, so their kernels and arguments stay as they were. The plan is kept too.
    ///
    /// A change to the graph starts this over. A stretch that cannot be captured is launched as
    /// usual, though that one run may call its bodies twice. Both are logged through `tracing`.
    pub fn set_replay(&mut self, on: bool) {
        self.tasks.gpu.replays = on;
    }
}
