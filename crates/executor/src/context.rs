//! What a running task can learn about its surroundings.

use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;

use affinity::CpuSet;
use pool::raw::{Frame, Stop};

use crate::Executor;

/// Where a task is running. A task gets it by listing [`WithContext`](crate::WithContext).
///
/// ```
/// use executor::{Executor, Graph, WithContext};
///
/// let executor = Executor::builder().workers(2).build()?;
/// let mut graph = Graph::new();
/// graph.add_with(WithContext, |context| assert_eq!(context.cores(), 2)).cores(2);
/// executor.run(graph)?;
/// # Ok::<(), executor::Error>(())
/// ```
pub struct Context<'a> {
    pub(crate) worker: Option<usize>,
    pub(crate) cores: usize,
    pub(crate) cpus: &'a CpuSet,
    pub(crate) origin: AssertUnwindSafe<Origin<'a>>,
    /// The [`thread_key`] of the thread that runs the task.
    pub(crate) thread: usize,
}

/// What a task's own work is part of.
pub(crate) struct Origin<'a> {
    executor: &'a Executor,
    frame: &'a Frame<'a>,
    /// The executor within that frame. Few tasks ask for it.
    within: OnceLock<Executor>,
}

impl<'a> Origin<'a> {
    /// The frame is one of the executor's.
    pub fn new(executor: &'a Executor, frame: &'a Frame<'a>) -> Self {
        Self { executor, frame, within: OnceLock::new() }
    }
}

impl Context<'_> {
    /// The executor that runs the task, for the work that the task makes.
    ///
    /// Calls through this reference are part of the task on any thread, such as one of rayon's: they
    /// are cancelled with it, and count the cores and memory that it holds.
    pub fn executor(&self) -> &Executor {
        let Origin { executor, frame, within } = &*self.origin;
        // SAFETY: the frame outlives the context, which lends the result only by reference.
        within.get_or_init(|| executor.on_pool(unsafe { executor.pool.within(frame) }))
    }

    /// The index of the worker, or `None` on a thread outside the pool that called [`run`](crate::Executor::run).
    pub fn worker(&self) -> Option<usize> {
        self.worker
    }

    /// How many [cores](crate::TaskMut::cores) the task holds.
    pub fn cores(&self) -> usize {
        self.cores
    }

    /// The CPUs of the workers that this task holds; empty if it is not on a worker.
    ///
    /// If the executor [is pinned](crate::Executor::is_pinned), the task's thread is bound to them.
    pub fn cpus(&self) -> &CpuSet {
        self.cpus
    }

    /// Whether this run, or one that it is part of, was cancelled or has failed. A long task may then give up.
    pub fn is_cancelled(&self) -> bool {
        self.origin.frame.stop.is_some_and(Stop::is_requested)
    }
}

impl<'a> std::fmt::Debug for Context<'a> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context")
            .field("worker", &self.worker)
            .field("cpus", self.cpus)
            .finish_non_exhaustive()
    }
}

/// A number that no other live thread has.
#[inline]
pub(crate) fn thread_key() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}
