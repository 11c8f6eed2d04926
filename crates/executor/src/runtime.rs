//! What all the runs of one executor share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pool::raw::{Here, Shared};
use taskgraph::CostModel;

use crate::gpus::Gpus;
use crate::layout::Layout;
use crate::learned::LearnedCosts;

/// Which threads may run the tasks of a graph that they wait for, with no hand-over to the pool.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InlineThreads {
    None,
    /// Other threads' stacks may be too small.
    Workers,
    All,
}

pub(crate) struct Runtime {
    pub id: u64,
    pub pool: Arc<Shared>,
    pub gpus: Gpus,
    layout: Layout,
    inline: InlineThreads,
    model: Mutex<LearnedCosts>,
}

impl Runtime {
    pub fn new(
        pool: Arc<Shared>,
        layout: Layout,
        gpus: Gpus,
        model: CostModel,
        inline: InlineThreads,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let model = Mutex::new(LearnedCosts::new(model));
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), pool, gpus, layout, inline, model }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether the calling thread may run tasks.
    ///
    /// One of rayon's may not. When a task waits there for rayon, that runs unrelated jobs on top of it,
    /// and their calls could not be told from the task's own.
    pub fn may_run_tasks(&self, here: &Here<'_>) -> bool {
        match self.inline {
            InlineThreads::None => false,
            _ if here.worker.is_some() => true,
            InlineThreads::Workers => false,
            InlineThreads::All => rayon_core::current_thread_index().is_none(),
        }
    }

    pub fn model(&self) -> MutexGuard<'_, LearnedCosts> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For measurements that are not worth waiting for.
    pub fn model_if_free(&self) -> Option<MutexGuard<'_, LearnedCosts>> {
        self.model.try_lock().ok()
    }
}
