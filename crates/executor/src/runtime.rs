//! What all the runs of one executor share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use taskgraph::CostModel;

use crate::gpu;
use crate::layout::Layout;
use crate::pool::Pool;

/// What a thread outside the pool may do for the graph that it runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallerRole {
    Waits,
    RunsTasks,
    /// Its own stack may be too small. If no worker comes, it starts a thread to stand in.
    StartsThread {
        stack_size: usize,
    },
}

pub(crate) struct Runtime {
    pub id: u64,
    pub pool: Arc<Pool>,
    pub gpus: gpu::Gpus,
    pub caller: CallerRole,
    model: Mutex<CostModel>,
}

impl Runtime {
    pub fn new(pool: Arc<Pool>, gpus: gpu::Gpus, model: CostModel, caller: CallerRole) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), pool, gpus, caller, model: model.into() }
    }

    pub fn layout(&self) -> &Layout {
        &self.pool.layout
    }

    pub fn model(&self) -> MutexGuard<'_, CostModel> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For measurements that are not worth waiting for.
    pub fn model_if_free(&self) -> Option<MutexGuard<'_, CostModel>> {
        self.model.try_lock().ok()
    }
}
