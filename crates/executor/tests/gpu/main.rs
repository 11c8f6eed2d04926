//! GPU tasks, through cudarc and the test driver.
#![cfg(target_os = "linux")]

mod devices;
mod failures;
mod memory;
mod modules;
mod ordering;
mod parts;
mod replay;
mod residence;
mod soundness;
#[macro_use]
#[path = "../gpu_suite/mod.rs"]
mod suite;

use executor::gpu::cudarc::driver::DevicePtr;
use executor::gpu::{Gpu, GpuAccess};
use executor::{BoxError, Builder, Executor, Graph, TaskMut};
use test_driver::{Kernels, Setup};

use crate::suite::{CopyAccess, MixAccess, TileAccess, Words, workload};

suite!(#[test]);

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

/// Adds a task with both bodies that fills `to` from the start of `from`.
fn add_copy<'graph, 'env>(
    graph: &'graph mut Graph<'env>,
    to: Words,
    from: Words,
) -> TaskMut<'graph, 'env, CopyAccess> {
    graph
        .add_with((to.overwrite(), from.read()), |(to, from)| to.copy_from_slice(&from[..to.len()]))
        .gpu(|gpu, (mut to, from)| Ok(gpu.stream().memcpy_dtod(&from.slice(..to.len()), &mut to)?))
}

fn add_mix_of_tiles<'graph, 'env>(
    graph: &'graph mut Graph<'env>,
    access: TileAccess,
    salt: u32,
) -> TaskMut<'graph, 'env, TileAccess> {
    graph.add_gpu(access, move |gpu, (to, from)| mix(gpu, &to, &from, salt))
}

/// Adds a task with only a GPU body, which queues nothing.
fn add_call<'graph, 'env, A: GpuAccess + 'env>(
    graph: &'graph mut Graph<'env>,
    access: A,
    mut body: impl FnMut() -> Result<(), BoxError> + Send + 'env,
) -> TaskMut<'graph, 'env, A> {
    graph.add_gpu(access, move |_, _| body())
}
