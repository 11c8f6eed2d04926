//! Everything the driver knows, behind its one lock.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use crate::control::Script;
use crate::graphs::Graphs;
use crate::memory::Memory;
use crate::ptx::Kernel;
use crate::queues::Queues;
use crate::status::*;

/// An opaque pointer, as the caller sees it.
pub type Handle = usize;

const FIRST_CONTEXT: Handle = 0x1000;

thread_local!(pub static CURRENT: Cell<Handle> = const { Cell::new(0) });

#[derive(Default)]
pub struct State {
    pub script: Script,
    /// The card behind each ordinal; empty until `cuInit` succeeds.
    pub cards: Vec<usize>,
    pub compute_mode: i32,
    pub memory: Memory,
    pub queues: Queues,
    pub graphs: Graphs,
    /// The pairs of devices of which the first may reach the second's memory.
    pub peer_access: HashSet<(usize, usize)>,
    /// The source of each NVRTC program, and whether it was compiled for a real architecture.
    pub programs: HashMap<Handle, (String, bool)>,
    pub modules: HashMap<Handle, HashMap<String, Handle>>,
    pub functions: HashMap<Handle, (usize, Arc<Kernel>)>,
    /// The stream of each cuBLAS and cuSOLVER handle.
    pub blas: HashMap<Handle, Handle>,
    handles: Handle,
}

pub fn lock() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let mut state = State::default();
        for command in std::env::var("HETSCHED_TEST_DRIVER").unwrap_or_default().split_terminator(';') {
            state.obey(command);
        }
        Mutex::new(state)
    });
    STATE.lock().expect("a panic in the driver aborts")
}

impl State {
    /// Handles are never reused, so a stale one is always caught.
    pub fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        0x10_0000 + self.handles * 16
    }

    pub fn initialised(&self) -> Result {
        require(!self.cards.is_empty(), NOT_INITIALIZED)
    }

    pub fn card(&self, ordinal: i32) -> Result<usize> {
        self.initialised()?;
        self.cards.get(ordinal as usize).copied().ok_or(INVALID_DEVICE)
    }

    pub fn primary_context(&self, ordinal: i32) -> Result<Handle> {
        self.card(ordinal).map(|_| FIRST_CONTEXT + ordinal as Handle)
    }

    pub fn device_of(&self, context: Handle) -> Result<usize> {
        self.initialised()?;
        context.checked_sub(FIRST_CONTEXT).filter(|&device| device < self.cards.len()).ok_or(INVALID_CONTEXT)
    }

    /// The calling thread's device, unless a fault has ruined its context.
    pub fn device(&self) -> Result<usize> {
        let device = self.device_of(CURRENT.get())?;
        self.queues.healthy(device).map(|()| device)
    }

    /// The queue behind a stream handle, where null is the current context's default stream.
    pub fn stream(&mut self, stream: Handle) -> Result<Handle> {
        let queue = if stream == 0 {
            let device = self.device()?;
            self.queues.open(CURRENT.get(), device);
            CURRENT.get()
        } else {
            stream
        };
        self.queues.healthy(self.queues.device_of(queue)?).map(|()| queue)
    }
}
