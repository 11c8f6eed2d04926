//! What goes wrong on wgpu fails a task by name.

use std::time::Duration;

use executor::wgsl::{Binding, Gpu, wgpu};
use executor::{BoxError, Error, Graph};

use crate::suite::{counter, places};
use crate::{KERNELS, add_mix, builder, devices, machine};

fn own_buffer(gpu: &Gpu<'_>, size: u64) -> wgpu::Buffer {
    let usage = wgpu::BufferUsages::STORAGE;
    gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_mistake_in_a_body_fails_that_task_alone_and_keeps_earlier_results() {
    type Body = fn(&Gpu<'_>, [Binding<'_>; 2]) -> Result<(), BoxError>;
    const LARGE: &str = "@group(0) @binding(0) var<storage, read_write> x: array<u32, 99>; @compute @workgroup_size(1) fn f() { x[9] = 1; }";
    const ELSEWHERE: &str = "@group(1) @binding(0) var<storage, read_write> x: u32; @compute @workgroup_size(1) fn f() { x = 1; }";
    let mistakes: [(&str, Body); 12] = [
        ("its shader does not compile:\nerror: expected", |gpu, _| gpu.dispatch("fn f( {", "f", 1, &[])),
        ("its shader does not compile:", |gpu, _| gpu.dispatch("fn f() -> u32 { }", "f", 1, &[])),
        ("cannot compile its shader: ", |gpu, _| {
            gpu.dispatch("@compute @workgroup_size(9999) fn f() {}", "f", 1, &[])
        }),
        ("its shader has no `@compute` function `stir`", |gpu, both| gpu.dispatch(KERNELS, "stir", 1, &both)),
        ("`mix` uses `@binding(1)`, and is given 1 handles", |gpu, both| {
            gpu.dispatch(KERNELS, "mix", 1, &both[..1])
        }),
        ("`mix` writes `@binding(0)`, whose handle the task lists with `read()`", |gpu, [to, from]| {
            gpu.dispatch(KERNELS, "mix", 1, &[from, to])
        }),
        ("`mix` gets one buffer as bindings 0 and 1", |gpu, [to, _]| {
            gpu.dispatch(KERNELS, "mix", 1, &[to, to])
        }),
        ("`mix` would need [", |gpu, both| gpu.dispatch(KERNELS, "mix", usize::MAX, &both)),
        ("`f` uses a variable outside `@group(0)`", |gpu, both| gpu.dispatch(ELSEWHERE, "f", 1, &both)),
        ("cannot bind the task's handles: ", |gpu, both| gpu.dispatch(LARGE, "f", 1, &both)),
        ("cannot record its commands: ", |gpu, [to, _]| {
            gpu.record(|encoder| encoder.clear_buffer(to.buffer(), 1, None))
        }),
        ("cannot use the GPU: ", |gpu, _| {
            own_buffer(gpu, u64::MAX / 2 + 1);
            Ok(())
        }),
    ];
    machine().run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        for (reason, body) in mistakes {
            let (mut graph, value, one) = counter(2);
            graph
                .add_wgpu((value.write(), one.read()), move |gpu, (value, one)| body(gpu, [value, one]))
                .name("bad");
            add_mix(&mut graph, value, one, 0).on("gpu");
            let Err(Error::Failed(failures)) = executor.run(&mut graph) else {
                panic!("no failure for {reason}")
            };
            let [failure] = &failures[..] else { panic!("{failures:?}") };
            assert!(failure.to_string().starts_with(&format!("task `bad` failed: {reason}")), "{failure}");
            assert_eq!(graph.get(value), [1, 1]);
        }
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_submission_that_is_refused_costs_only_the_work_in_flight() {
    machine().run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let (mut earlier, kept, _) = counter(2);
        earlier.make_resident(kept);
        executor.run(&mut earlier).unwrap();

        let mut graph = Graph::new();
        let value = graph.buffer(vec![3u32]);
        let task = graph.add_wgpu(value.write(), |gpu, value| {
            let own = own_buffer(gpu, 4);
            gpu.dispatch(KERNELS, "mix", 1, &[value, Binding::from(&own)])?;
            own.destroy();
            Ok(())
        });
        task.name("bad");
        let message = executor.run(&mut graph).unwrap_err().to_string();
        assert!(message.starts_with("task `bad` failed: ") && message.contains("destroyed"), "{message}");
        assert_eq!(graph.get(value), [3]);
        executor.run(&mut earlier).unwrap();
        assert_eq!(earlier.get(kept), [32, 32]);
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_lost_device_fails_the_task_and_later_plans_keep_off_it() {
    machine().devices(2).run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let (mut resident, value, _) = counter(2);
        resident.make_resident(value);
        executor.run(&mut resident).unwrap();

        let mut graph = Graph::new();
        let task = graph.add_wgpu((), |gpu, ()| {
            gpu.device().destroy();
            Ok(())
        });
        task.name("during").on("gpu0");
        let message = executor.run(graph).unwrap_err().to_string();
        assert!(
            message.starts_with("task `during` failed: ") && message.ends_with("the device is lost"),
            "{message}"
        );
        assert!(resident.fetch(value).is_err());

        devices()[1].0.destroy();
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        add_mix(&mut graph, value, one, 0)
            .cost(Duration::from_secs(100))
            .gpu_cost(Duration::ZERO)
            .name("after");
        graph.set_tracing(true);
        let message = executor.run(&mut graph).unwrap_err().to_string();
        assert!(
            message.starts_with("task `after` failed: ") && message.ends_with("the device is lost"),
            "{message}"
        );
        executor.run(&mut graph).unwrap();
        assert_eq!((graph.get(value), places(&executor, &graph)), (&[1][..], vec!["cpu".to_owned()]));
    });
}

#[test]
#[ignore = "needs wgpu's first adapter to be a software one"]
fn software_with_no_memory_left_fails_the_task_that_needs_it() {
    use nix::sys::resource::{Resource, setrlimit};

    machine().run_on_any_driver(|| {
        assert_eq!(devices()[0].0.adapter_info().device_type, wgpu::DeviceType::Cpu);
        let executor = builder().build().unwrap();
        let (mut small, value, _) = counter(1);
        executor.run(&mut small).unwrap();
        let mut graph = Graph::new();
        let large = graph.scratch::<u8>(120 << 20);
        graph.add_wgpu(large.overwrite(), |_, _| Ok(())).name("large");

        // Its memory is the process's own.
        let sizes = std::fs::read_to_string("/proc/self/status").unwrap();
        let size =
            sizes.lines().find_map(|line| line.strip_prefix("VmSize:")?.trim().strip_suffix(" kB")).unwrap();
        let limit = (size.parse::<u64>().unwrap() << 10) + (100 << 20);
        setrlimit(Resource::RLIMIT_AS, limit, limit).unwrap();
        assert_eq!(
            executor.run(graph).unwrap_err().to_string(),
            "task `large` failed: cannot fit the task's data into GPU memory: out of memory"
        );
        executor.run(&mut small).unwrap();
        assert_eq!(small.get(value), [32]);
    });
}
