//! GPU tasks on the first of wgpu's adapters, which may be a software one.
#![cfg(target_os = "linux")]

mod bodies;
#[cfg(feature = "cuda")]
mod both;
mod failures;
mod limits;
#[macro_use]
#[path = "../gpu_suite/mod.rs"]
mod suite;

use std::sync::{Mutex, OnceLock};

use executor::wgsl::{WgpuAccess, wgpu};
use executor::{BoxError, Builder, Executor, Graph, TaskMut};
use test_driver::Setup;

use crate::suite::{CopyAccess, MixAccess, TileAccess, Words};

suite!(#[test] #[ignore = "needs a wgpu adapter"]);

/// [`test_driver::mix`], whose salt is one less than the size along the second axis.
const KERNELS: &str = "
@group(0) @binding(0) var<storage, read_write> to: array<u32>;
@group(0) @binding(1) var<storage> source: array<u32>;

@compute @workgroup_size(64) fn mix(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    if id.y == 0 && id.x < min(arrayLength(&to), arrayLength(&source)) {
        to[id.x] = to[id.x] * 31 + source[id.x] + groups.y - 1;
    }
}";

type Device = (wgpu::Device, wgpu::Queue);

/// Each test has a process of its own.
static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();
static COMPLAINTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Keeps what Vulkan's validation layers say, where they are installed.
struct Log;

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let text = record.args().to_string();
        // Layers from before 2024 do not know the name that debug builds give to WGSL.
        if text.starts_with("VALIDATION") && !text.contains("Invalid source language operand") {
            COMPLAINTS.lock().unwrap().push(text);
        }
    }

    fn flush(&self) {}
}

/// So many devices of one adapter, which share nothing.
struct Machine(usize);

fn machine() -> Machine {
    Machine(1)
}

impl Machine {
    fn devices(self, count: usize) -> Self {
        Self(count)
    }

    /// A real driver chooses its own order.
    fn orders(self, _: u64) -> Self {
        self
    }

    fn memory(self, _: usize) -> Self {
        self
    }

    fn run_on_any_driver(self, body: impl FnOnce()) {
        Setup::new().env("WGPU_VALIDATION", "1").run_alone(|| {
            log::set_logger(&Log).unwrap();
            log::set_max_level(log::LevelFilter::Error);
            DEVICES.get_or_init(|| {
                (0..self.0).map(|_| new_device(wgpu::Features::TIMESTAMP_QUERY, |_| ())).collect()
            });
            body();
            assert_eq!(*COMPLAINTS.lock().unwrap(), [""; 0]);
        });
    }
}

fn adapter() -> wgpu::Adapter {
    device_select::wgpu::adapters().first().expect("wgpu has no adapter").adapter().clone()
}

fn new_device(features: wgpu::Features, lower: impl FnOnce(&mut wgpu::Limits)) -> Device {
    let adapter = adapter();
    let mut required_limits = adapter.limits();
    lower(&mut required_limits);
    let descriptor = wgpu::DeviceDescriptor {
        required_features: features & adapter.features(),
        required_limits,
        ..Default::default()
    };
    pollster::block_on(adapter.request_device(&descriptor)).unwrap()
}

fn devices() -> &'static [Device] {
    DEVICES.get().expect("the test runs on a machine")
}

fn without_gpus() -> Builder {
    Executor::builder().workers(2).pin(false)
}

fn builder_on(devices: &[Device]) -> Builder {
    devices
        .iter()
        .cloned()
        .fold(without_gpus(), |builder, (device, queue)| builder.wgpu_device(device, queue))
}

fn builder() -> Builder {
    builder_on(devices())
}

/// Adds [`test_driver::mix`] with both bodies.
fn add_mix<'graph, 'env>(
    graph: &'graph mut Graph<'env>,
    to: Words,
    from: Words,
    salt: u32,
) -> TaskMut<'graph, 'env, MixAccess> {
    graph.add_with((to.write(), from.read()), move |(to, from)| test_driver::mix(to, from, salt)).wgpu(
        move |gpu, (to, from)| {
            let words = to.size().min(from.size()) as usize / 4;
            gpu.dispatch(KERNELS, "mix", [words, salt as usize + 1], &[to, from])
        },
    )
}

/// Adds a task with both bodies that fills `to` from the start of `from`.
fn add_copy<'graph, 'env>(
    graph: &'graph mut Graph<'env>,
    to: Words,
    from: Words,
) -> TaskMut<'graph, 'env, CopyAccess> {
    graph.add_with((to.overwrite(), from.read()), |(to, from)| to.copy_from_slice(&from[..to.len()])).wgpu(
        |gpu, (to, from)| {
            gpu.record(|encoder| {
                encoder.copy_buffer_to_buffer(
                    from.buffer(),
                    from.offset(),
                    to.buffer(),
                    to.offset(),
                    to.size(),
                )
            })
        },
    )
}

fn add_mix_of_tiles<'graph, 'env>(
    graph: &'graph mut Graph<'env>,
    access: TileAccess,
    salt: u32,
) -> TaskMut<'graph, 'env, TileAccess> {
    graph.add_wgsl(access, KERNELS, "mix", [64, salt as usize + 1])
}

/// Adds a task with only a GPU body, which records nothing.
fn add_call<'graph, 'env, A: WgpuAccess + 'env>(
    graph: &'graph mut Graph<'env>,
    access: A,
    mut body: impl FnMut() -> Result<(), BoxError> + Send + 'env,
) -> TaskMut<'graph, 'env, A> {
    graph.add_wgpu(access, move |_, _| body())
}
