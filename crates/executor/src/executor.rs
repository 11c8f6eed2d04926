//! The executor: every way of giving work to its pool.

use std::borrow::BorrowMut;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pool::Pool;
use pool::raw::{Settings, either_token};
use taskgraph::{CostModel, Machine, Problem};

use crate::gpus::{GpuChoice, Gpus};
use crate::layout::Layout;
use crate::run::{self, Request, RunMode};
use crate::runtime::{InlineThreads, Runtime};
use crate::{Builder, CancelToken, Data, Error, Graph, Submitted, TaskMut, WithContext};

/// A pool of workers that runs [`Graph`]s, [`Stream`](crate::Stream)s and fork-join work, and learns what tasks cost.
///
/// Any number of threads may use it at once, and so may its own tasks. Idle workers sleep. Clones share
/// the workers, which end with the last clone, once any [submitted](Self::submit) work has ended.
#[derive(Clone)]
pub struct Executor {
    pub(crate) pool: Pool,
    runtime: Arc<Runtime>,
}

/// What happened in a run that succeeded.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The time spent on tasks, without planning.
    pub elapsed: Duration,
    /// How many workers ran tasks.
    pub workers: usize,
    /// Whether the calling thread ran tasks in place of the workers; see [`Builder::inline`].
    pub inline: bool,
    /// Whether the run was the graph's first, or made a new plan because the costs had moved.
    pub planned: bool,
}

impl Executor {
    /// Starts one worker for each CPU that the process may use.
    ///
    /// # Errors
    ///
    /// [`Error::Setup`] if the system refuses a thread.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Settings for an executor.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Runs every task of a graph once. Pass `&mut graph` to run it again later.
    ///
    /// Any thread may call this, and so may a task, which then works while it waits. All runs share the workers.
    ///
    /// # Errors
    ///
    /// - [`Error::Failed`] if tasks returned errors or panicked. No task starts after that, and those
    ///   that are running are waited for. The executor and the graph can be used again.
    /// - [`Error::Graph`] if the graph has a cycle, misuses a handle, or has a task that fits no device
    ///   or needs what the calling task holds.
    /// - [`Error::InUse`] if a [`Shared`](crate::Shared) buffer is in use.
    /// - [`Error::Cancelled`] if a task calls this, and that task's own run is cancelled or fails.
    pub fn run<'env>(&self, mut graph: impl BorrowMut<Graph<'env>>) -> Result<Summary, Error> {
        self.request(RunMode::Alone).run(graph.borrow_mut())
    }

    /// Like [`run`](Self::run), until the token is cancelled.
    ///
    /// # Errors
    ///
    /// As for `run`, and [`Error::Cancelled`] once the tasks that were running have returned.
    pub fn run_until<'env>(
        &self,
        mut graph: impl BorrowMut<Graph<'env>>,
        token: &CancelToken,
    ) -> Result<Summary, Error> {
        let token = either_token(token, self.pool.token());
        Request { token: Some(&token), ..self.request(RunMode::Alone) }.run(graph.borrow_mut())
    }

    /// Runs a graph again and again on one plan, until `is_done` accepts the value of a handle after a run.
    /// Returns the number of runs. Until the last, only that handle comes home from a GPU.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let root = graph.data(1.0_f64);
    /// graph.add_with(root.write(), |root| *root = (*root + 2.0 / *root) / 2.0);
    /// let steps = Executor::new()?.repeat(&mut graph, root, |root| (root * root - 2.0).abs() < 1e-12)?;
    /// assert_eq!(steps, 5);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of the first [`run`](Self::run) that has any.
    ///
    /// # Panics
    ///
    /// As for [`Graph::get`].
    #[track_caller]
    pub fn repeat<T: ?Sized>(
        &self,
        graph: &mut Graph<'_>,
        tested: Data<T>,
        mut is_done: impl FnMut(&T) -> bool,
    ) -> Result<u64, Error> {
        graph.assert_reachable(tested);
        let mut runs = 0;
        loop {
            self.request(RunMode::InLoop { tested: tested.key.index, is_first: runs == 0 }).run(graph)?;
            runs += 1;
            if is_done(graph.get(tested)) {
                return graph.tasks.fetch_ordinary().map(|()| runs);
            }
        }
    }

    /// Starts a run, and returns a future for its end that works under any async runtime.
    ///
    /// The run goes on whether or not the future is polled, and is cancelled if that is dropped. To
    /// cancel it and get the graph back, call the future's `cancel` and await it.
    /// The graph must own what it uses, since a future can be leaked.
    pub fn submit(&self, graph: Graph<'static>) -> Submitted {
        crate::submit::submit(self, graph)
    }

    /// Calls `body` on a worker, and returns a future for its result. This is the async form of
    /// [`stream`](Self::stream), [`repeat`](Self::repeat) and the loops.
    ///
    /// Dropping or cancelling the future cancels the calls that `body` makes. A panic comes out of the future.
    pub fn spawn<R: Send + 'static>(&self, body: impl FnOnce(&Self) -> R + Send + 'static) -> Submitted<R> {
        let runtime = self.runtime.clone();
        self.pool.spawn(move |pool| body(&Self { pool: pool.clone(), runtime }))
    }

    /// The same executor, on which the token cancels every call, with all the work that the call makes.
    ///
    /// ```
    /// # use executor::{CancelToken, Error, Executor};
    /// let token = CancelToken::new();
    /// let outcome = Executor::new()?.with_token(&token).for_each(0..u64::MAX, |_| token.cancel());
    /// assert!(matches!(outcome, Err(Error::Cancelled)));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn with_token(&self, token: &CancelToken) -> Self {
        self.on_pool(self.pool.with_token(token))
    }

    /// The graph as the planner sees it: tasks with their expected costs, edges with their bytes, and devices.
    ///
    /// Its ids are those of the graph and of its [traces](Graph::trace).
    ///
    /// # Errors
    ///
    /// [`Error::Graph`], as for [`run`](Self::run).
    pub fn problem(&self, graph: &mut Graph<'_>) -> Result<Problem, Error> {
        run::problem(graph, self.runtime())
    }

    /// A copy of the costs learned so far, to save with serde and give to [`Builder::costs`].
    pub fn costs(&self) -> CostModel {
        self.runtime().model().clone()
    }

    /// The devices, with those that have workers first.
    pub fn machine(&self) -> &Machine {
        &self.runtime().layout().machine
    }

    /// For each GPU: which backend would drive it for a graph, and why.
    pub fn gpu_choices(&self, graph: &Graph<'_>) -> Vec<GpuChoice> {
        self.runtime().gpus.choices(&graph.tasks)
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.runtime().layout().workers()
    }

    /// Whether each worker is bound to its CPU; see [`Builder::pin`].
    pub fn is_pinned(&self) -> bool {
        self.runtime().layout().pinned
    }

    pub(crate) fn start(
        settings: Settings,
        layout: Layout,
        gpus: Gpus,
        costs: CostModel,
        inline: InlineThreads,
    ) -> Result<Self, Error> {
        let pool = Pool::start(settings).map_err(Error::of_pool)?;
        let runtime = Arc::new(Runtime::new(pool.shared().clone(), layout, gpus, costs, inline));
        Ok(Self { pool, runtime })
    }

    /// The same executor, through another handle to its pool.
    pub(crate) fn on_pool(&self, pool: Pool) -> Self {
        Self { pool, runtime: self.runtime.clone() }
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(crate) fn request(&self, mode: RunMode) -> Request<'_> {
        Request { runtime: self.runtime(), owner: self, token: self.pool.token(), mode }
    }
}

impl<'env> Graph<'env> {
    /// Adds a task that runs another graph, whose tasks share the workers with all others.
    ///
    /// Pass `&mut graph` to have it back afterwards. If it fails, its [`Error`] is this task's cause.
    #[track_caller]
    pub fn add_graph<'inner: 'env>(
        &mut self,
        mut graph: impl BorrowMut<Graph<'inner>> + Send + 'env,
    ) -> TaskMut<'_, 'env, WithContext> {
        let task_type = format!("graph at {}", std::panic::Location::caller());
        let task = self.try_add_with(WithContext, move |context| {
            context.executor().run(BorrowMut::<Graph<'inner>>::borrow_mut(&mut graph))?;
            Ok(())
        });
        task.task_type(&task_type)
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor")
            .field("devices", &self.machine().devices())
            .field("pinned", &self.is_pinned())
            .finish_non_exhaustive()
    }
}
