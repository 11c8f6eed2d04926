//! Tasks' GPU bodies, and what a driver needs in order to call them.

use std::any::TypeId;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Mutex;

use handles::{HandleId, Handles, Table, Use};
use pool::BoxError;
use taskgraph::TaskId;

use crate::driver::Driver;
use crate::lock;

/// Its argument points to the `Gpu` of the driver under which it is stored.
type Body<'env> = Box<dyn FnMut(NonNull<()>) -> Result<(), BoxError> + Send + 'env>;

struct OfDriver<'env> {
    driver: TypeId,
    name: &'static str,
    /// It ends at the last task that has one.
    bodies: Table<TaskId, Option<Mutex<Body<'env>>>>,
}

/// One graph's GPU bodies.
#[derive(Default)]
pub struct Bodies<'env>(Vec<OfDriver<'env>>);

impl<'env> Bodies<'env> {
    /// Gives the latest task its body for a driver.
    pub fn set<D: Driver>(
        &mut self,
        task: TaskId,
        mut body: impl for<'a> FnMut(&'a D::Gpu<'a>) -> Result<(), BoxError> + Send + 'env,
    ) {
        let driver = TypeId::of::<D>();
        let place = self.0.iter().position(|known| known.driver == driver).unwrap_or_else(|| {
            self.0.push(OfDriver { driver, name: D::NAME, bodies: Table::default() });
            self.0.len() - 1
        });
        // SAFETY: only `Tasks::call` calls it, with a reference of this type that outlives the call.
        let body: Body<'env> = Box::new(move |gpu| body(unsafe { gpu.cast().as_ref() }));
        let bodies = &mut self.0[place].bodies;
        bodies.resize_with(task.index(), || None);
        bodies.push(Some(Mutex::new(body)));
    }

    /// Whether no task has one.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the drivers for which a task has a body.
    pub fn of(&self, task: TaskId) -> impl Iterator<Item = &'static str> {
        let having = self.0.iter().filter(move |known| matches!(known.bodies.get(task), Some(Some(_))));
        having.map(|known| known.name)
    }

    pub fn has(&self, task: TaskId, driver: &str) -> bool {
        self.of(task).any(|name| name == driver)
    }

    pub fn has_any(&self, task: TaskId) -> bool {
        self.of(task).next().is_some()
    }
}

/// A run's tasks, for a driver whose blocks are `B`s. The GPU has the handles of those that it is asked to call.
pub struct Tasks<'a, B> {
    /// The GPU's number in its executor.
    pub gpu: usize,
    pub(crate) bodies: &'a Bodies<'static>,
    pub(crate) handles: &'a Handles,
    pub(crate) place: &'a dyn Fn(HandleId) -> Option<(&'a B, Range<usize>)>,
    pub(crate) name: &'a dyn Fn(TaskId) -> String,
}

impl<'a, B> Tasks<'a, B> {
    pub fn uses(&self, task: TaskId) -> &'a [Use] {
        self.handles.uses(task)
    }

    /// A handle's block, and its bytes there. An empty handle has none.
    pub fn place(&self, handle: HandleId) -> Option<(&'a B, Range<usize>)> {
        (self.place)(handle)
    }

    pub fn name(&self, task: TaskId) -> String {
        (self.name)(task)
    }

    /// Calls a task's body, which may panic.
    ///
    /// # Safety
    ///
    /// `gpu` was made for this task.
    pub unsafe fn call<'g, D: Driver>(&self, task: TaskId, gpu: &'g D::Gpu<'g>) -> Result<(), BoxError> {
        let of_driver = self.bodies.0.iter().find(|known| known.driver == TypeId::of::<D>());
        let body = of_driver.and_then(|known| known.bodies[task].as_ref());
        // A body that has panicked may be called again, as a CPU's may.
        lock(body.expect("a task is planned only where it has a body"))(NonNull::from(gpu).cast())
    }
}
