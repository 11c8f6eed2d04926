//! GPU tasks, through cudarc and the test driver.
#![cfg(target_os = "linux")]

mod devices;
mod failures;
mod memory;
mod modules;
mod ordering;
mod parts;
mod planning;
mod replay;
mod residence;
mod sharing;
mod soundness;
mod workload;

use executor::gpu::Gpu;
use executor::gpu::cudarc::driver::DevicePtr;
use executor::{BoxError, Builder, Data, Executor, Graph, Read, TaskMut, Write};
use test_driver::{Kernels, Setup};

type Words = Data<[u32]>;
type MixAccess = (Write<[u32]>, Read<[u32]>);

/// Small devices have their links measured quickly.
fn machine() -> Setup {
    Setup::new().memory(1 << 20)
}

fn builder() -> Builder {
    Executor::builder().workers(2).pin(false)
}

fn kernels(gpu: &Gpu<'_>) -> Result<std::rc::Rc<Kernels>, BoxError> {
    Ok(gpu.per_stream(|stream| Kernels::load(stream.context()))?)
}

fn mix(
    gpu: &Gpu<'_>,
    to: &impl DevicePtr<u32>,
    from: &impl DevicePtr<u32>,
    salt: u32,
) -> Result<(), BoxError> {
    Ok(kernels(gpu)?.mix(gpu.stream(), to, from, salt)?)
}

/// Adds [`test_driver::mix`] with both bodies.
fn add_mix<'graph, 'env>(
    graph: &'graph mut Graph<'env>,
    to: Words,
    from: Words,
    salt: u32,
) -> TaskMut<'graph, 'env, MixAccess> {
    graph
        .add_with((to.write(), from.read()), move |(to, from)| test_driver::mix(to, from, salt))
        .gpu(move |gpu, (to, from)| mix(gpu, &to, &from, salt))
}

/// The device on which each task of a traced run ran.
fn places(executor: &Executor, graph: &Graph<'_>) -> Vec<String> {
    let trace = graph.trace().unwrap();
    trace.spans().iter().map(|span| executor.machine()[span.device].name().to_owned()).collect()
}
