//! What a run needs to know of a graph. Nothing here changes during a run, but for the closures' own state.

use std::borrow::Cow;

use handles::{Handles, Table, push_frugally};

use super::closures::Closure;
use super::labels::Labels;
use super::residence::GpuSide;
use super::shared::SharedUse;
use crate::spare::{LARGE, Spare, emptied, move_into};
use crate::{BoxError, Context, TaskId};

/// The settings that most tasks leave alone.
#[derive(Clone)]
pub(crate) struct Settings {
    pub name: Option<Cow<'static, str>>,
    pub memory: u64,
    pub cores: u32,
    /// A device kind or name, as an index into [`Tasks::places`].
    pub place: Option<u32>,
    /// The declared seconds on a GPU, or NaN.
    pub gpu_cost: f32,
}

static DEFAULT_SETTINGS: Settings =
    Settings { name: None, memory: 0, cores: 1, place: None, gpu_cost: f32::NAN };

/// Empty `bodies`, `type_of` and `edges`.
type SpareTables = (Vec<Option<Closure>>, Vec<u32>, Vec<(TaskId, TaskId)>);
static SPARE_TABLES: Spare<SpareTables> = Spare::new();

/// The tables that are called short end at the last task that has an entry, so a plain task costs them nothing.
pub(crate) struct Tasks<'env> {
    /// `None` if the task runs only on a GPU.
    bodies: Table<TaskId, Option<Closure>>,
    /// Indices into `types`.
    pub type_of: Table<TaskId, u32>,
    /// Short: the declared seconds on a CPU, or NaN.
    pub costs: Table<TaskId, f32>,
    /// Short: indices into `needs`, or `u32::MAX`.
    settings_of: Table<TaskId, u32>,
    settings: Vec<Settings>,
    /// Explicit and derived edges, which may repeat.
    pub edges: Vec<(TaskId, TaskId)>,
    /// Whether every edge leads to a task added later, so that there can be no cycle.
    pub forward: bool,
    pub types: Labels,
    pub places: Labels,
    pub handles: Handles,
    /// In the order of their handles.
    pub shared: Vec<SharedUse>,
    pub gpu: GpuSide<'env>,
}

impl Tasks<'_> {
    pub fn new() -> Self {
        Self {
            bodies: Table::default(),
            type_of: Table::default(),
            costs: Table::default(),
            settings_of: Table::default(),
            settings: Vec::new(),
            edges: Vec::new(),
            forward: true,
            types: Labels::default(),
            places: Labels::default(),
            handles: Handles::default(),
            shared: Vec::new(),
            gpu: GpuSide::default(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bodies.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = TaskId> + ExactSizeIterator + Clone + use<> {
        handles::indices(self.len())
    }

    #[inline]
    pub(super) fn push(&mut self, body: Option<Closure>, task_type: u32) {
        self.bodies.push(body);
        self.type_of.push(task_type);
    }

    pub(super) fn take_spare_memory(&mut self) {
        let (bodies, type_of, edges) = SPARE_TABLES.take().unwrap_or_default();
        move_into(&mut self.bodies, bodies);
        move_into(&mut self.type_of, type_of);
        move_into(&mut self.edges, edges);
    }

    #[inline]
    pub(super) fn push_edge(&mut self, from: TaskId, to: TaskId) {
        if from >= to {
            self.forward = false;
        }
        push_frugally(&mut self.edges, (from, to));
    }

    /// The declared seconds on a CPU, or NaN.
    #[inline]
    pub fn cost(&self, task: TaskId) -> f32 {
        self.costs.get(task).copied().unwrap_or(f32::NAN)
    }

    #[inline]
    pub fn settings(&self, task: TaskId) -> &Settings {
        self.settings_of
            .get(task)
            .and_then(|&index| self.settings.get(index as usize))
            .unwrap_or(&DEFAULT_SETTINGS)
    }

    pub fn settings_mut(&mut self, task: TaskId) -> &mut Settings {
        let index = self.settings_of.reach(task, u32::MAX);
        if *index == u32::MAX {
            *index = self.settings.len() as u32;
            push_frugally(&mut self.settings, DEFAULT_SETTINGS.clone());
        }
        &mut self.settings[*index as usize]
    }

    /// Whether any task asks for a place, several cores or memory.
    pub fn has_demands(&self) -> bool {
        self.settings
            .iter()
            .any(|settings| settings.place.is_some() || settings.cores > 1 || settings.memory > 0)
    }

    pub fn type_name(&self, task: TaskId) -> &str {
        self.types.name(self.type_of[task])
    }

    /// The name that the task was given, or else its index and type.
    pub fn name(&self, task: TaskId) -> String {
        match &self.settings(task).name {
            Some(name) => name.to_string(),
            None => format!("#{} ({})", task.index(), self.type_name(task)),
        }
    }

    #[inline]
    pub fn has_cpu_body(&self, task: TaskId) -> bool {
        self.bodies[task].is_some()
    }

    /// Starts fetching what `call` will need: for `soon` the closure, and for `later` the way to it.
    #[inline]
    pub fn prefetch(&self, soon: TaskId, later: TaskId) {
        prefetch(std::ptr::from_ref(&self.bodies[later]).cast());
        if let Some(body) = &self.bodies[soon] {
            prefetch(body.state.as_ptr().cast());
        }
    }

    /// Runs a task's closure.
    ///
    /// # Safety
    ///
    /// The graph is exclusively borrowed for a run, in which this task is called at most once, and
    /// only after all of its predecessors have finished.
    #[inline]
    pub unsafe fn call(&self, task: TaskId, context: &Context<'_>) -> Result<(), BoxError> {
        match self.bodies[task] {
            // SAFETY: the graph owns the closure, and the caller promises the only call.
            Some(body) => unsafe { body.call(context) },
            None => Err("it has no CPU body".into()),
        }
    }
}

impl Drop for Tasks<'_> {
    fn drop(&mut self) {
        if self.len() > LARGE {
            let bytes = &mut 0;
            let tables = (
                emptied(&mut self.bodies, bytes),
                emptied(&mut self.type_of, bytes),
                emptied(&mut self.edges, bytes),
            );
            SPARE_TABLES.offer(tables, *bytes);
        }
    }
}

#[inline]
fn prefetch(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes anything.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address, std::arch::x86_64::_MM_HINT_T0);
    }
}
