//! The executor: every way of giving work to its pool.

use std::borrow::BorrowMut;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use taskgraph::{CostModel, Machine, Problem};

use crate::fork::{self, Items, Scope};
use crate::pool::Threads;
use crate::run::{self, Request, RunMode};
use crate::runtime::Runtime;
use crate::{Builder, CancelToken, Context, Data, Error, Graph, Stream, Submitted, TaskMut, WithContext};

/// A pool of workers that runs [`Graph`]s, [`Stream`]s and fork-join work, and learns what tasks cost.
///
/// Any number of threads may use it at once, and so may its own tasks. Idle workers sleep.
/// Dropping the executor ends them, once any [submitted](Self::submit) graphs have ended.
pub struct Executor {
    inner: Arc<Inner>,
}

struct Inner {
    _threads: Threads,
    runtime: Runtime,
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
    /// - [`Error::Cancelled`] if a task calls this, and that task's own run is cancelled or fails.
    pub fn run<'env>(&self, mut graph: impl BorrowMut<Graph<'env>>) -> Result<Summary, Error> {
        self.request(None, RunMode::Alone).run(graph.borrow_mut())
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
        self.request(Some(token), RunMode::Alone).run(graph.borrow_mut())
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
        graph.assert_present(tested);
        let mut runs = 0;
        loop {
            self.request(None, RunMode::InLoop { tested: tested.key.index, is_first: runs == 0 })
                .run(graph)?;
            runs += 1;
            if is_done(graph.get(tested)) {
                return graph.tasks.fetch_ordinary().map(|()| runs);
            }
        }
    }

    /// Starts a run, and returns a future for its end that works under any async runtime.
    ///
    /// The run goes on whether or not the future is polled, and is cancelled if that is dropped.
    /// The graph must own what it uses, since a future can be leaked.
    pub fn submit(&self, graph: Graph<'static>) -> Submitted {
        crate::submit::submit(self, graph)
    }

    /// Passes every item of a stream through its stages. Returns how many there were.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). A failure is named by its stage and item, and no more items are read after it.
    pub fn stream(&self, stream: Stream<'_>) -> Result<u64, Error> {
        crate::stream::run(&self.runtime().pool, &stream)
    }

    /// Calls both closures, at the same time if a worker is idle.
    ///
    /// ```
    /// # use executor::Executor;
    /// fn fibonacci(executor: &Executor, n: u64) -> u64 {
    ///     if n < 2 {
    ///         return n;
    ///     }
    ///     let (a, b) = executor.join(|| fibonacci(executor, n - 1), || fibonacci(executor, n - 2));
    ///     a + b
    /// }
    /// assert_eq!(fibonacci(&Executor::new()?, 10), 55);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If a closure does, once neither is running.
    #[inline]
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        fork::on_worker(&self.runtime().pool, |here, worker| fork::join(here, worker, first, |_| second()))
    }

    /// Calls `body`, and waits for all that it [spawns](Scope::spawn), which may borrow from the stack.
    ///
    /// ```
    /// let mut squares = [0; 4];
    /// executor::Executor::new()?.scope(|scope| {
    ///     for (index, square) in squares.iter_mut().enumerate() {
    ///         scope.spawn(move |_| *square = index * index);
    ///     }
    /// })?;
    /// assert_eq!(squares, [0, 1, 4, 9]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Cancelled`] if a task calls this, and its run is cancelled or fails. Closures that
    /// had not started are then dropped.
    ///
    /// # Panics
    ///
    /// If a closure does, once none is running. No more start after a panic.
    pub fn scope<'env, R: Send>(&self, body: impl FnOnce(&Scope<'env>) -> R + Send) -> Result<R, Error> {
        fork::on_worker(&self.runtime().pool, |here, _| fork::scope(here, body))
    }

    /// Calls `body` for each item of a range or slice, which is split up as workers fall idle.
    ///
    /// # Errors
    ///
    /// As for [`scope`](Self::scope): some items were then left out. Panics are treated as there, too.
    pub fn for_each<I: Items>(&self, items: I, body: impl Fn(I::Item) + Sync) -> Result<(), Error> {
        self.reduce(items, || (), body, |(), ()| ())
    }

    /// Maps the items of a range or slice, and combines the results in their order.
    ///
    /// `combine` must be associative, and leave a value alone when the other is `identity()`.
    ///
    /// ```
    /// let words = ["one", "two", "three"];
    /// let letters = executor::Executor::new()?.reduce(&words, || 0, |word| word.len(), |a, b| a + b)?;
    /// assert_eq!(letters, 11);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`for_each`](Self::for_each).
    pub fn reduce<I: Items, T: Send>(
        &self,
        items: I,
        identity: impl Fn() -> T + Sync,
        map: impl Fn(I::Item) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, Error> {
        let (items, identity, map, combine) = (items.into_splittable(), &identity, &map, &combine);
        fork::on_worker(&self.runtime().pool, move |here, _| {
            fork::reduce(here, items, identity, map, combine)
        })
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

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.runtime().layout().workers()
    }

    /// Whether each worker is bound to its CPU; see [`Builder::pin`].
    pub fn is_pinned(&self) -> bool {
        self.runtime().layout().pinned
    }

    pub(crate) fn from_parts(runtime: Runtime, threads: Threads) -> Self {
        Self { inner: Arc::new(Inner { _threads: threads, runtime }) }
    }

    /// Another owner of the same workers.
    pub(crate) fn share(&self) -> Self {
        Self { inner: self.inner.clone() }
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.inner.runtime
    }

    pub(crate) fn request<'a>(&'a self, token: Option<&'a CancelToken>, mode: RunMode) -> Request<'a> {
        Request { runtime: self.runtime(), owner: self, token, mode }
    }
}

impl Context<'_> {
    /// The executor that runs the task, for the work that the task makes.
    pub fn executor(&self) -> &Executor {
        (self.owner.0 as &dyn std::any::Any).downcast_ref().expect("an executor owns every run")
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
