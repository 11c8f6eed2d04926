//! A graph as its user wrote it. Nothing here knows of plans or runs.

pub(crate) mod access;
mod closures;
pub(crate) mod data;
#[cfg(any(feature = "cuda-unpinned", feature = "wgpu"))]
pub(crate) mod gpu_access;
mod labels;
mod order;
mod parts;
mod per_worker;
mod residence;
mod shared;
mod task_mut;
pub(crate) mod tasks;
mod tile;

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use handles::{HandleId, Table};

use self::access::{Access, View};
use self::closures::{Closure, Closures};
pub use self::data::Owned;
pub use self::per_worker::PerWorker;
pub use self::shared::Shared;
pub(crate) use self::shared::SharedLocks;
pub use self::task_mut::TaskMut;
pub(crate) use self::tasks::Tasks;
pub use self::tile::Tile;
use crate::{BoxError, Context, Error, TaskId, spare};

const MAX_TASKS: usize = 20_000_000;
const MAX_EDGES: usize = 200_000_000;

/// Closures, and the order that they must keep. Build it once and [run](crate::Executor::run) it often.
///
/// The closures may borrow anything that outlives `'env`. Building never fails: the first mistake,
/// such as a cycle, is returned by `run` before any task starts.
pub struct Graph<'env> {
    pub(crate) id: u64,
    pub(crate) tasks: Tasks<'env>,
    closures: Closures<'env>,
    users: Table<HandleId, order::Users>,
    values: Table<HandleId, data::Value>,
    reductions: per_worker::Reductions<'env>,
    /// The first mistake in building, and the task that it concerns.
    mistake: Option<(Option<TaskId>, String)>,
    /// The first `FnOnce` task that was called.
    spent: Option<Arc<OnceLock<TaskId>>>,
    /// Whatever an executor keeps from one run to the next. Any change to the graph discards it.
    pub(crate) history: Option<Box<dyn Any + Send>>,
    pub(crate) tracing: bool,
}

impl<'env> Graph<'env> {
    /// An empty graph.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            tasks: Tasks::new(),
            closures: Closures::default(),
            users: Table::default(),
            values: Table::default(),
            reductions: per_worker::Reductions::default(),
            mistake: None,
            spent: None,
            history: None,
            tracing: false,
        }
    }

    /// Adds a task.
    #[track_caller]
    #[inline]
    pub fn add<F>(&mut self, mut body: F) -> TaskMut<'_, 'env>
    where
        F: FnMut() + Send + 'env,
    {
        let body = self.closures.store(move |_| {
            body();
            Ok(())
        });
        self.push::<F, _>((), Some(body))
    }

    /// Adds a task that can fail.
    #[track_caller]
    #[inline]
    pub fn try_add<F>(&mut self, mut body: F) -> TaskMut<'_, 'env>
    where
        F: FnMut() -> Result<(), BoxError> + Send + 'env,
    {
        let body = self.closures.store(move |_| body());
        self.push::<F, _>((), Some(body))
    }

    /// Adds a task that uses data handles or its [`Context`](crate::Context).
    ///
    /// The graph computes what calling such tasks one by one, in the order added, would compute.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let (samples, total) = (graph.buffer(vec![0; 100]), graph.data(0));
    /// graph.add_with(samples.write(), |samples| samples.fill(2));
    /// graph.add_with((samples.read(), total.write()), |(samples, total)| *total = samples.iter().sum());
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(*graph.get(total), 200);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// A view cannot outlive the call that received it:
    ///
    /// ```compile_fail,E0521
    /// # use executor::Graph;
    /// let mut kept = None;
    /// let mut graph = Graph::new();
    /// let number = graph.data(0);
    /// graph.add_with(number.write(), |number| kept = Some(number));
    /// ```
    #[track_caller]
    pub fn add_with<A, F>(&mut self, access: A, mut body: F) -> TaskMut<'_, 'env, A>
    where
        A: Access + 'env,
        F: for<'a> FnMut(View<'a, A>) + Send + 'env,
    {
        let body = self.store_lending(access.clone(), move |view| {
            body(view);
            Ok(())
        });
        self.push::<F, _>(access, Some(body))
    }

    /// Like [`add_with`](Self::add_with), for a task that can fail.
    #[track_caller]
    pub fn try_add_with<A, F>(&mut self, access: A, body: F) -> TaskMut<'_, 'env, A>
    where
        A: Access + 'env,
        F: for<'a> FnMut(View<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        let body = self.store_lending(access.clone(), body);
        self.push::<F, _>(access, Some(body))
    }

    /// Like [`try_add_with`](Self::try_add_with), for a closure that can be called only once.
    ///
    /// After it has been, the graph is refused.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let (line, lines) = (String::from("moved, not cloned"), graph.data(Vec::new()));
    /// graph.add_once(lines.write(), move |lines| Ok(lines.push(line)));
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.take(lines), ["moved, not cloned"]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    #[track_caller]
    pub fn add_once<A, F>(&mut self, access: A, body: F) -> TaskMut<'_, 'env, A>
    where
        A: Access + 'env,
        F: for<'a> FnOnce(View<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        self.close_reductions_of(&access);
        let task = TaskId::new(self.len());
        let spent = self.spent.get_or_insert_default().clone();
        let mut body = Some(body);
        let body = self.store_lending(access.clone(), move |view| {
            spent.get_or_init(|| task);
            body.take().expect("a graph with a spent task is refused")(view)
        });
        self.push::<F, _>(access, Some(body))
    }

    /// Makes `after` wait for `before`.
    #[inline]
    pub fn edge(&mut self, before: TaskId, after: TaskId) {
        self.note_change();
        let last = before.index().max(after.index());
        if last < self.len() && self.tasks.edges.len() < MAX_EDGES {
            self.tasks.push_edge(before, after);
        } else {
            self.reject_edge(last);
        }
    }

    /// The number of tasks.
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Whether there are no tasks.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name that a task has in errors, or `None` if this graph has no such task.
    pub fn name(&self, task: TaskId) -> Option<String> {
        (task.index() < self.len()).then(|| self.tasks.name(task))
    }

    /// Sets whether runs record a [`trace`](Self::trace), which costs two clock readings a task.
    pub fn set_tracing(&mut self, on: bool) {
        self.tracing = on;
    }

    /// Adds a task whose default type is `F`.
    #[track_caller]
    #[inline]
    pub(crate) fn push<F, A: Access>(&mut self, access: A, body: Option<Closure>) -> TaskMut<'_, 'env, A> {
        self.note_change();
        self.close_reductions_of(&access);
        let task = TaskId::new(self.len());
        match self.len() {
            spare::LARGE => self.take_spare_memory(),
            MAX_TASKS => self.reject_size(),
            _ => {}
        }
        self.declare(task, &access);
        let task_type = self.tasks.types.of_type::<F>();
        self.tasks.push(body, task_type);
        TaskMut { graph: self, task, access }
    }

    fn store_lending<A: Access + 'env>(
        &mut self,
        access: A,
        mut body: impl for<'a> FnMut(View<'a, A>) -> Result<(), BoxError> + Send + 'env,
    ) -> Closure {
        self.closures.store(move |context: &Context<'_>| {
            // SAFETY: bodies run only through `Tasks::call`, on a graph that passed `check`. So the
            // handles are this graph's and still in it, none is both written and listed twice, and
            // the edges from `declare` keep every conflicting task away until this call returns.
            body(unsafe { access.lend(context) })
        })
    }

    #[inline]
    pub(crate) fn note_change(&mut self) {
        if self.history.is_some() {
            self.discard_history();
        }
    }

    #[cold]
    fn discard_history(&mut self) {
        self.history = None;
    }

    #[cold]
    fn take_spare_memory(&mut self) {
        self.tasks.take_spare_memory();
        self.closures.take_spare_memory();
    }

    #[cold]
    fn reject(&mut self, problem: String) {
        self.mistake.get_or_insert((None, problem));
    }

    #[cold]
    fn reject_size(&mut self) {
        self.reject(format!("a graph holds at most {MAX_TASKS} tasks"));
    }

    #[cold]
    fn reject_edge(&mut self, last: usize) {
        self.reject(if last < self.len() {
            format!("a graph holds at most {MAX_EDGES} edges")
        } else {
            format!("an edge names task #{last}, which this graph has not issued")
        });
    }

    /// The task's name is looked up later, because it may not have one yet.
    #[cold]
    pub(crate) fn reject_task(&mut self, task: TaskId, problem: &str) {
        self.mistake.get_or_insert_with(|| (Some(task), problem.to_owned()));
    }

    /// Completes the graph, and returns the first mistake made in building. Views are sound only if there was none.
    pub(crate) fn check(&mut self) -> Result<(), Error> {
        self.close_all_reductions();
        if let Some(&task) = self.spent.as_ref().and_then(|spent| spent.get()) {
            self.reject_task(task, "has run, and was added to run only once");
        }
        match &self.mistake {
            None if self.history.is_some() => Ok(()),
            None => {
                self.tasks.survey_shared();
                self.tasks.cut_into_pieces()
            }
            Some((None, problem)) => Err(Error::Graph(problem.clone())),
            Some((Some(task), problem)) => Err(Error::about(&self.tasks.name(*task), problem)),
        }
    }
}

impl Default for Graph<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("tasks", &self.len())
            .field("edges", &self.tasks.edges.len())
            .field("handles", &self.users.len())
            .finish_non_exhaustive()
    }
}
