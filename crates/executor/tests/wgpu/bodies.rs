//! The forms that a body takes, and the devices that it gets.

use device_select::Device;
use executor::Graph;
use executor::wgsl::{Binding, wgpu};

use crate::suite::{counter, workload::check_random_graphs};
use crate::{KERNELS, add_copy, add_mix, builder, builder_on, devices, machine, new_device, without_gpus};

#[test]
#[ignore = "needs a wgpu adapter"]
fn handles_are_bound_in_order_whether_uniform_unused_or_in_a_list() {
    const SOURCE: &str = "\u{feff}@group(0) @binding(0) var<uniform> scale: u32;\r
        @group(0) @binding(1) var<storage, read_write> unused: array<u32>;\r
        @group(0) @binding(2) var<storage, read_write> grid: array<u32>;\r
        @compute @workgroup_size(2, 2) fn main(@builtin(global_invocation_id) id: vec3u) {\r
            if id.x < 3 && id.y < 3 { grid[id.y * 3 + id.x] = scale * id.y + id.x; }\r
        }";
    machine().run_on_any_driver(|| {
        let mut graph = Graph::new();
        let scale = graph.data(10u32);
        let [empty, grid] = [0, 9].map(|words| graph.buffer(vec![0u32; words]));
        graph.add_wgsl(
            (scale.read(), vec![empty.overwrite(), grid.overwrite()]),
            SOURCE.to_owned(),
            "main",
            [3, 3],
        );
        builder().build().unwrap().run(&mut graph).unwrap();
        assert_eq!(graph.get(grid), [0, 1, 2, 10, 11, 12, 20, 21, 22]);
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_body_may_record_a_pass_of_its_own_and_bind_a_buffer_of_its_own() {
    machine().run_on_any_driver(|| {
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
        let own = devices()[0].0.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage,
            mapped_at_creation: false,
        });
        devices()[0].1.write_buffer(&own, 0, &5u32.to_le_bytes());
        let (mut graph, value, one) = counter(1);
        graph.add_wgpu((value.write(), one.read()), move |gpu, (value, one)| {
            let pipeline = gpu.pipeline(KERNELS, "mix")?;
            let entries = &[(0, value), (1, one)]
                .map(|(binding, handle)| wgpu::BindGroupEntry { binding, resource: handle.resource() });
            let layout = &pipeline.get_bind_group_layout(0);
            let group =
                gpu.device().create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
            gpu.record(|encoder| {
                let mut pass = encoder.begin_compute_pass(&Default::default());
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &group, &[]);
                pass.dispatch_workgroups(1, 1, 1);
            })?;
            gpu.dispatch(KERNELS, "mix", 1, &[value, Binding::from(&own)])
        });
        builder().build().unwrap().run(&mut graph).unwrap();
        assert_eq!(graph.get(value), [32 * 31 + 5]);
    });
}

/// It grows with each submission to the queue, and with some other calls.
fn submissions() -> u64 {
    let index = format!("{:?}", devices()[0].1.submit([]).unwrap());
    index.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap()
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn many_tasks_go_into_one_submission() {
    machine().run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        let [value, one, copy] = [0, 1, 0].map(|word| graph.buffer(vec![word]));
        let mut expected = [0];
        for _ in 0..500 {
            add_mix(&mut graph, value, one, 0).on("gpu");
            add_copy(&mut graph, copy, value).on("gpu");
            test_driver::mix(&mut expected, &[1], 0);
        }
        let before = submissions();
        executor.run(&mut graph).unwrap();
        let count = submissions() - before;
        assert!(count <= 100, "up to {count} submissions");
        assert_eq!(graph.get(copy), expected);
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn parts_of_one_block_are_read_and_written_side_by_side_at_any_word() {
    machine().run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        for (to, from) in [(0..64, 64..128), (64..128, 0..64), (3..10, 10..17), (128..130, 1..3)] {
            let mut expected = Vec::from_iter(0..200);
            let mut graph = Graph::new();
            let (whole, zero) = (graph.buffer(expected.clone()), graph.buffer(vec![0; 200]));
            let [written, read] = [&to, &from].map(|range| graph.part(whole, range.clone()));
            add_mix(&mut graph, whole, zero, 0).on("gpu");
            add_mix(&mut graph, written, read, 2).on("gpu");
            executor.run(&mut graph).unwrap();
            test_driver::mix(&mut expected, &[0; 200], 0);
            let [to, from] = expected.get_disjoint_mut([to, from]).unwrap();
            test_driver::mix(to, from, 2);
            assert_eq!(graph.get(whole), expected);
        }
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn cpus_use_any_bytes_of_what_a_gpu_uses() {
    const FLIP: &str = "@group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @compute @workgroup_size(64) fn flip(@builtin(global_invocation_id) id: vec3u) {
            if id.x < arrayLength(&x) { x[id.x] = ~x[id.x]; }
        }";
    machine().run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        for (seed, length) in [1, 2, 7, 8, 13, 301, 1030, (5 << 20) + 3].into_iter().enumerate() {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            let mut expected = vec![0u8; length];
            random.fill(&mut expected);
            let mut graph = Graph::new();
            let whole = graph.buffer(expected.clone());
            for _ in 0..if length < 2000 { 6 } else { 1 } {
                let start = random.usize(..length);
                let range = start..length.min(start + random.usize(1..10));
                graph.add_wgsl(whole.write(), FLIP, "flip", length.div_ceil(4));
                let part = graph.part(whole, range.clone());
                graph.add_with(part.write(), |part| part.iter_mut().for_each(|byte| *byte /= 3));
                expected.iter_mut().for_each(|byte| *byte = !*byte);
                expected[range].iter_mut().for_each(|byte| *byte /= 3);
            }
            executor.run(&mut graph).unwrap();
            assert!(graph.get(whole) == expected, "{length} bytes");
        }
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_device_with_no_clock_is_traced_too() {
    machine().devices(0).run_on_any_driver(|| {
        let executor = builder_on(&[new_device(wgpu::Features::empty(), |_| ())]).build().unwrap();
        let (mut graph, ..) = counter(4);
        graph.set_tracing(true);
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.trace().unwrap().spans()[0].status, taskgraph::Status::Succeeded);
        check_random_graphs(&executor, &[8; 3]);
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_software_adapter_is_used_only_on_request() {
    machine().devices(0).run_on_any_driver(|| {
        let adapters = device_select::wgpu::adapters();
        let (graph, ..) = counter(1);
        for on in [false, true] {
            let choices = without_gpus().software_gpu(on).build().unwrap().gpu_choices(&graph);
            let driven = choices.iter().filter(|choice| choice.backend == Some("wgpu"));
            assert_eq!(
                driven.count(),
                adapters.iter().filter(|adapter| on || !adapter.is_software()).count(),
                "{choices:?}"
            );
        }
        check_random_graphs(&without_gpus().software_gpu(true).build().unwrap(), &[8; 3]);
    });
}

#[test]
fn with_no_adapter_the_same_program_runs_on_cpus() {
    test_driver::Setup::new().devices(0).run(|_| {
        let executor = without_gpus().software_gpu(true).build().unwrap();
        assert_eq!(executor.machine().devices().len(), 1);
        check_random_graphs(&executor, &[8; 3]);
    });
}
