//! What a running task can learn about its surroundings.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use affinity::CpuSet;

use crate::stop::Stop;

/// The `Executor`, as seen by the modules that it is built from.
pub(crate) type Owner<'a> = &'a (dyn Any + Sync);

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
    pub(crate) stop: &'a Stop<'a>,
    pub(crate) owner: AssertUnwindSafe<Owner<'a>>,
    /// The [`thread_key`] of the thread that runs the task.
    pub(crate) thread: usize,
}

impl Context<'_> {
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
        self.stop.is_requested()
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
