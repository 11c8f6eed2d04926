//! Tasks on CUDA GPUs. Add them with [`TaskMut::gpu`] and [`Graph::add_gpu`].

use std::sync::Arc;

pub use device_select::cuda::find_library;
use offload_cuda::Cuda;
use offload_cuda::cudarc::driver::CudaContext;
pub use offload_cuda::{Element, Gpu, Module, cudarc};

use crate::graph::gpu_access::LendOnGpu;
use crate::{Access, BoxError, Executor, Graph, TaskMut};

/// An [`Access`] that a CUDA body can be given. Its handles hold a `[T]` or a single `T`, which is seen as one
/// element, or a [`Tile<T>`](crate::Tile), which is seen as its rows with no gap between them. `T` is an [`Element`].
///
/// | access | view |
/// |---|---|
/// | [`data.read()`](crate::Data::read) | [`CudaView<T>`](cudarc::driver::CudaView) |
/// | [`data.write()`](crate::Data::write) | [`CudaViewMut<T>`](cudarc::driver::CudaViewMut), holding the present value |
/// | [`data.overwrite()`](crate::Data::overwrite) | the same, holding anything |
/// | [`WithContext`](crate::WithContext) | `()` |
/// | a tuple, an array or a `Vec` of accesses | the same of their views |
pub trait GpuAccess: Access + for<'a> LendOnGpu<'a, Cuda> {}

impl<A: Access + for<'a> LendOnGpu<'a, Cuda>> GpuAccess for A {}

/// What a CUDA body receives for the access `A`, for the length of one call.
pub type GpuView<'a, A> = <A as LendOnGpu<'a, Cuda>>::OnGpu;

impl<'env, A> TaskMut<'_, 'env, A> {
    /// Gives the task a body for NVIDIA's GPUs. The plan chooses which of its bodies runs.
    ///
    /// The body queues work on [`Gpu::stream`], and should not wait for it. It sees the task's
    /// handles in device memory, and must not keep their addresses.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let samples = graph.buffer(vec![1f32; 1000]);
    /// graph
    ///     .add_with(samples.write(), |samples| samples.fill(0.0))
    ///     .gpu(|gpu, mut samples| Ok(gpu.stream().memset_zeros(&mut samples)?));
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.get(samples), [0.0; 1000]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    pub fn gpu<F>(self, body: F) -> Self
    where
        A: GpuAccess + 'env,
        F: for<'a> FnMut(&'a Gpu<'a>, GpuView<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        self.set_body::<Cuda>(body)
    }
}

impl<'env> Graph<'env> {
    /// Adds a task that runs only on a GPU, with a body like that of [`TaskMut::gpu`].
    ///
    /// An executor with no GPU refuses the graph.
    #[track_caller]
    pub fn add_gpu<A, F>(&mut self, access: A, body: F) -> TaskMut<'_, 'env, A>
    where
        A: GpuAccess + 'env,
        F: for<'a> FnMut(&'a Gpu<'a>, GpuView<'a, A>) -> Result<(), BoxError> + Send + 'env,
    {
        self.push::<F, _>(access, None).gpu(body)
    }

    /// Sets whether each stretch of tasks on one GPU is captured as a CUDA Graph, which one call launches.
    ///
    /// The next run calls the bodies as usual, and the one after it captures what they queue. **From
    /// then on they are not called**, so their kernels and arguments stay as they were. The plan is kept too.
    ///
    /// A change to the graph starts this over. A stretch that cannot be captured is launched as
    /// usual, though that one run may call its bodies twice. Both are logged through `tracing`.
    pub fn set_replay(&mut self, on: bool) {
        self.tasks.gpu.replays = on;
    }
}

impl Executor {
    /// The context of the device `gpu0`, `gpu1` and so on, if CUDA reaches it: the one that its bodies' streams belong to.
    pub fn gpu_context(&self, index: usize) -> Option<&Arc<CudaContext>> {
        offload_cuda::context_of(self.runtime().gpus.cuda_ordinal(index)?)
    }
}
