//! Tasks on the GPUs of any maker, through wgpu. Add them with [`TaskMut::wgsl`] and [`TaskMut::wgpu`].

use std::panic::Location;

use offload::Lends;
use offload_wgpu::Wgpu;
pub use offload_wgpu::{Binding, Gpu, Size, wgpu};

use crate::graph::gpu_access::LendOnGpu;
use crate::{Access, BoxError, Builder, Graph, TaskMut};

/// An [`Access`] that a wgpu body can be given. Its handles hold a `[T]`, a `T` or a [`Tile<T>`](crate::Tile),
/// whose rows have no gap between them on a GPU. `T` is `bytemuck::Pod`.
///
/// The body sees each as a [`Binding`], in a tuple, an array or a `Vec` where the access has one.
pub trait WgpuAccess: Access + for<'a> LendOnGpu<'a, Wgpu> {}

impl<A: Access + for<'a> LendOnGpu<'a, Wgpu>> WgpuAccess for A {}

/// What a wgpu body receives for the access `A`, for the length of one call.
pub type WgpuView<'a, A> = <A as LendOnGpu<'a, Wgpu>>::OnGpu;

impl<'env, A: WgpuAccess + 'env> TaskMut<'_, 'env, A> {
    /// Gives the task a body for any GPU: `size` invocations of an entry point. The plan chooses which of its bodies runs.
    ///
    /// The task's handles are the bindings of `@group(0)`, in order.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// const DOUBLE: &str = "
    ///     @group(0) @binding(0) var<storage, read_write> x: array<f32>;
    ///     @compute @workgroup_size(64) fn twice(@builtin(global_invocation_id) id: vec3u) {
    ///         if id.x < arrayLength(&x) { x[id.x] *= 2.0; }
    ///     }";
    /// let mut graph = Graph::new();
    /// let x = graph.buffer(vec![1f32; 1000]);
    /// graph.add_with(x.write(), |x| x.iter_mut().for_each(|x| *x *= 2.0)).wgsl(DOUBLE, "twice", 1000);
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.get(x), [2.0; 1000]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    pub fn wgsl(
        self,
        source: impl AsRef<str> + Send + 'env,
        entry: &'env str,
        size: impl Into<Size>,
    ) -> Self {
        let size = size.into();
        let mut handles = Vec::new();
        self.access.declare(&mut |key, _| handles.push(key.index));
        self.wgpu(move |gpu, _| {
            // SAFETY: the task declared them, and a binding has no type.
            let bindings = Vec::from_iter(
                handles.iter().map(|&handle| unsafe { <Wgpu as Lends<u8>>::view(gpu, handle) }),
            );
            gpu.dispatch(source.as_ref(), entry, size, &bindings)
        })
    }

    /// Like [`wgsl`](Self::wgsl), with a closure that may [dispatch](Gpu::dispatch) several times, or [record](Gpu::record) any commands.
    pub fn wgpu<F>(self, body: F) -> Self
    where
        F: for<'a> FnMut(&'a Gpu<'a>, WgpuView<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        self.set_body::<Wgpu>(body)
    }
}

impl<'env> Graph<'env> {
    /// Adds a task that runs only on a GPU, with a body like that of [`TaskMut::wgsl`].
    #[track_caller]
    pub fn add_wgsl<A: WgpuAccess + 'env>(
        &mut self,
        access: A,
        source: impl AsRef<str> + Send + 'env,
        entry: &'env str,
        size: impl Into<Size>,
    ) -> TaskMut<'_, 'env, A> {
        let task_type = format!("{entry} at {}", Location::caller());
        self.push::<Size, _>(access, None).task_type(&task_type).wgsl(source, entry, size)
    }

    /// Adds a task that runs only on a GPU, with a body like that of [`TaskMut::wgpu`].
    #[track_caller]
    pub fn add_wgpu<A, F>(&mut self, access: A, body: F) -> TaskMut<'_, 'env, A>
    where
        A: WgpuAccess + 'env,
        F: for<'a> FnMut(&'a Gpu<'a>, WgpuView<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        self.push::<F, _>(access, None).wgpu(body)
    }
}

impl Builder {
    /// Uses a device that the program has already, and looks for no adapter. Call it again for each further device.
    ///
    /// With `Features::TIMESTAMP_QUERY`, tasks are timed by its clock. Without, each that is timed is submitted alone.
    pub fn wgpu_device(mut self, device: wgpu::Device, queue: wgpu::Queue) -> Self {
        self.gpu.wgpu_devices.push((device, queue));
        self
    }

    /// Sets whether adapters that imitate a GPU on the CPUs are used too, which suits tests.
    /// By default they are only if `HETSCHED_SOFTWARE_GPU` is 1.
    pub fn software_gpu(mut self, on: bool) -> Self {
        self.gpu.software = Some(on);
        self
    }
}
