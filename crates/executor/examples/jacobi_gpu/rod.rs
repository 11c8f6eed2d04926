//! The graph of eight Jacobi sweeps over a rod, with CPU and GPU bodies.

use cudarc::driver::{
    CudaFunction, CudaStream, CudaView, CudaViewMut, DriverError, LaunchConfig, PushKernelArg,
};
use executor::{Data, Graph};

pub const PTX: &str = include_str!("rod.ptx");
/// Between two looks at the residual.
pub const SWEEPS: usize = 8;
/// The residual is taken from about this many cells.
const SAMPLES: usize = 64;

pub fn sweep(old: &[f32], new: &mut [f32]) {
    new.copy_from_slice(old);
    new[1..].iter_mut().zip(old.windows(3)).for_each(|(new, old)| *new = (old[0] + old[2]) * 0.5);
}

pub fn change(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).step_by(a.len().div_ceil(SAMPLES)).fold(0.0, |sum, (a, b)| (a - b).mul_add(a - b, sum))
}

pub fn launch_sweep(
    kernel: &CudaFunction,
    stream: &CudaStream,
    old: &CudaView<'_, f32>,
    new: &mut CudaViewMut<'_, f32>,
) -> Result<(), DriverError> {
    let (cells, threads) = (old.len().min(new.len()) as u32, 256);
    let config = LaunchConfig {
        grid_dim: (cells.div_ceil(threads), 1, 1),
        block_dim: (threads, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the arguments match the kernel's, and it touches `cells` elements of each.
    unsafe { stream.launch_builder(kernel).arg(old).arg(new).arg(&cells).launch(config) }.map(drop)
}

pub fn launch_change(
    kernel: &CudaFunction,
    stream: &CudaStream,
    [a, b]: [&CudaView<'_, f32>; 2],
    total: &mut CudaViewMut<'_, f32>,
) -> Result<(), DriverError> {
    assert!(!a.is_empty() && a.len() == b.len() && !total.is_empty());
    let (cells, step) = (a.len() as u32, a.len().div_ceil(SAMPLES) as u32);
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments match the kernel's. It reads below `cells`, and writes one element.
    unsafe { stream.launch_builder(kernel).arg(a).arg(b).arg(total).arg(&cells).arg(&step).launch(config) }
        .map(drop)
}

/// Returns the graph, the rod and the residual. `place` is `cpu` or `gpu`.
pub fn graph(start: Vec<f32>, place: &str) -> (Graph<'static>, Data<[f32]>, Data<f32>) {
    let mut graph = Graph::new();
    let (next, rod, residual) = (graph.scratch::<f32>(start.len()), graph.buffer(start), graph.data(0.0));
    graph.make_resident(rod);
    for (old, new) in [(rod, next), (next, rod)].repeat(SWEEPS / 2) {
        graph
            .add_with((old.read(), new.overwrite()), |(old, new)| sweep(old, new))
            .gpu(|gpu, (old, mut new)| {
                Ok(launch_sweep(&gpu.kernel(PTX, "sweep")?, gpu.stream(), &old, &mut new)?)
            })
            .on(place);
    }
    graph
        .add_with((rod.read(), next.read(), residual.overwrite()), |(a, b, total)| *total = change(a, b))
        .gpu(|gpu, (a, b, mut total)| {
            Ok(launch_change(&gpu.kernel(PTX, "change")?, gpu.stream(), [&a, &b], &mut total)?)
        })
        .on(place);
    (graph, rod, residual)
}
