//! A GPU body's way to its device.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::hash::Hash;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use cudarc::driver::{CudaFunction, CudaStream, CudaView, CudaViewMut, DeviceRepr};
use handles::HandleId;
use offload::{COMPUTE, Tasks};
use pool::raw::attempt;
use pool::{BoxError, Cause};
use rustc_hash::FxHashMap;

use crate::context::SharedContext;
use crate::fault::during;
use crate::memory::Block;
use crate::module::{KernelError, Kernels, Module};
use crate::streams::Streams;

/// Plain data that can be copied to a GPU and back, and for which any bytes are a valid value.
pub trait Element: DeviceRepr + bytemuck::Pod {}

impl<T: DeviceRepr + bytemuck::Pod> Element for T {}

/// What one GPU's bodies share.
pub(crate) struct BodyState {
    context: &'static SharedContext,
    kernels: RefCell<Kernels>,
    /// By stream and by the type of a table from keys to values.
    per_stream: RefCell<FxHashMap<(usize, TypeId), Box<dyn Any>>>,
    /// By stream: how many references to it those values have.
    per_stream_references: [Cell<usize>; COMPUTE],
    /// Whether the present body is being captured, and whether it has spoilt that.
    pub capture: Cell<Option<Capture>>,
    /// When the present body last loaded a kernel or made a per-stream value.
    pub set_up_until: Cell<Option<Instant>>,
    /// What the present body's mutable views borrow from.
    views: Bump,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Capture {
    Sound,
    MadePerStreamValue,
}

impl BodyState {
    pub fn new(context: &'static SharedContext) -> Self {
        Self {
            context,
            kernels: RefCell::default(),
            per_stream: RefCell::default(),
            per_stream_references: Default::default(),
            capture: Cell::default(),
            set_up_until: Cell::default(),
            views: Bump::new(),
        }
    }

    /// Whether users have allocated memory on a stream, or may have.
    pub fn has_user_memory(&self, streams: &Streams, stream: usize) -> bool {
        streams.has_user_memory(stream, |stream| self.per_stream_references[stream].get())
    }

    /// Calls the body of one of the tasks.
    pub fn call(
        &mut self,
        streams: &Streams,
        stream: usize,
        tasks: &Tasks<'_, Block>,
        body: impl FnOnce(&Gpu<'_>) -> Result<(), BoxError>,
    ) -> Result<(), Cause> {
        self.views.reset();
        self.set_up_until.set(None);
        let addresses = &|handle| match tasks.place(handle) {
            Some((block, bytes)) => block.address as usize + bytes.start..block.address as usize + bytes.end,
            None => 0..0,
        };
        let gpu = Gpu { index: tasks.gpu, stream, state: self, streams, addresses };
        let outcome = attempt(|| body(&gpu).map_err(stream_pool::printable));
        // cudarc puts aside the errors of its tracking and of its destructors.
        let put_aside = self.context.cuda.check_err().map_err(during("order or free the body's own memory"));
        outcome.and(put_aside.map_err(Cause::from))
    }
}

/// The GPU on which a body runs.
pub struct Gpu<'a> {
    index: usize,
    stream: usize,
    state: &'a BodyState,
    streams: &'a Streams,
    addresses: &'a dyn Fn(HandleId) -> Range<usize>,
}

impl Gpu<'_> {
    /// Its number among the executor's GPUs: 1 for the device `gpu1`.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The stream for the task's work. It already waits for the task's predecessors and inputs.
    ///
    /// cudarc tracks memory that is allocated through it, which any task may then use and drop. It
    /// does not track handles. Work on a handle on any other stream must be joined to this one
    /// before the body returns, as [`stream_pool::scope`] does.
    pub fn stream(&self) -> &Arc<CudaStream> {
        self.streams.get(self.stream)
    }

    /// A kernel of a PTX module, which is loaded once for each GPU.
    ///
    /// # Errors
    ///
    /// As for [`kernel_from`](Self::kernel_from).
    pub fn kernel(&self, ptx: &'static str, name: &str) -> Result<CudaFunction, BoxError> {
        self.kernel_from(&Module::of_static_ptx(ptx), name)
    }

    /// A kernel of a [`Module`], which is compiled and loaded once.
    ///
    /// # Errors
    ///
    /// If the module does not compile or load, or has no such kernel. The error names the kernel.
    pub fn kernel_from(&self, module: &Module, name: &str) -> Result<CudaFunction, BoxError> {
        let mut kernels = self.state.kernels.borrow_mut();
        if let Some(kernel) = kernels.find(module, name) {
            return Ok(kernel);
        }
        let kernel = kernels.load(self.stream().context(), module, name);
        self.state.set_up_until.set(Some(Instant::now()));
        kernel.map_err(|source| {
            KernelError { name: name.to_owned(), source: stream_pool::printable(source) }.into()
        })
    }

    /// The value of type `T` that belongs to this task's stream, such as a cuBLAS handle. It is
    /// created on first use, and lasts as long as the executor.
    ///
    /// There is one for each type. For several, use [`per_stream_keyed`](Self::per_stream_keyed).
    ///
    /// # Errors
    ///
    /// Those of `create`.
    pub fn per_stream<T: 'static, E>(
        &self,
        create: impl FnOnce(Arc<CudaStream>) -> Result<T, E>,
    ) -> Result<Rc<T>, E> {
        self.per_stream_keyed((), create)
    }

    /// Like [`per_stream`](Self::per_stream), with a value for each key, such as a name or a size.
    ///
    /// # Errors
    ///
    /// Those of `create`.
    pub fn per_stream_keyed<K: Hash + Eq + 'static, T: 'static, E>(
        &self,
        key: K,
        create: impl FnOnce(Arc<CudaStream>) -> Result<T, E>,
    ) -> Result<Rc<T>, E> {
        let table = || {
            std::cell::RefMut::map(self.state.per_stream.borrow_mut(), |tables| {
                let table = tables.entry((self.stream, TypeId::of::<(K, T)>()));
                let table = table.or_insert_with(|| Box::new(FxHashMap::<K, Rc<T>>::default()));
                table.downcast_mut::<FxHashMap<K, Rc<T>>>().expect("the table's type is its key")
            })
        };
        if let Some(value) = table().get(&key) {
            return Ok(value.clone());
        }
        let references = &self.state.per_stream_references[self.stream];
        let known = references.get();
        let before = Arc::strong_count(self.stream());
        let value = Rc::new(create(self.stream().clone())?);
        self.state.set_up_until.set(Some(Instant::now()));
        if self.state.capture.get().is_some() {
            // Whatever sets it up was captured, and has not run.
            self.state.capture.set(Some(Capture::MadePerStreamValue));
            return Ok(value);
        }
        references.set((known + Arc::strong_count(self.stream())).saturating_sub(before));
        table().insert(key, value.clone());
        Ok(value)
    }

    /// A handle's addresses, and how many `T` they hold.
    fn place<T>(&self, handle: HandleId) -> (Range<usize>, usize) {
        let addresses = (self.addresses)(handle);
        let length = addresses.len().checked_div(size_of::<T>()).unwrap_or(0);
        (addresses, length)
    }

    /// # Safety
    ///
    /// The task declared the handle, whose elements are `T`s.
    pub(crate) unsafe fn view<T: Element>(&self, handle: HandleId) -> CudaView<'_, T> {
        let (addresses, length) = self.place::<T>(handle);
        let bytes = self.state.context.all_addresses.slice(addresses);
        // SAFETY: any bytes are a valid `T`.
        unsafe { bytes.transmute(length) }.expect("the range has room for them")
    }

    /// # Safety
    ///
    /// As for [`view`](Self::view), and the task has no other view of these elements.
    pub(crate) unsafe fn view_mut<T: Element>(&self, handle: HandleId) -> CudaViewMut<'_, T> {
        let (addresses, length) = self.place::<T>(handle);
        // SAFETY: neither the slice nor this copy of it is ever dropped or changed.
        let all_addresses: &mut ManuallyDrop<_> =
            self.state.views.alloc(unsafe { std::ptr::read(&self.state.context.all_addresses) });
        let mut bytes = all_addresses.slice_mut(addresses);
        // SAFETY: any bytes are a valid `T`. The view refers only to the copy above, and not to `bytes`.
        unsafe {
            let view = bytes.transmute_mut(length).expect("the range has room for them");
            std::mem::transmute::<CudaViewMut<'_, T>, CudaViewMut<'_, T>>(view)
        }
    }
}

impl fmt::Debug for Gpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("index", &self.index()).finish_non_exhaustive()
    }
}
