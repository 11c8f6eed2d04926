//! CUDA's stand-in and wgpu in one executor.

use executor::{Builder, Graph};
use test_driver::{Kernels, Setup};

use crate::suite::Words;
use crate::{adapter, add_mix, builder_on, new_device};

fn cards(count: usize) -> Setup {
    Setup::new().memory(1 << 20).devices(count).env("WGPU_BACKEND", "vulkan")
}

fn builder() -> Builder {
    builder_on(&[new_device(executor::wgsl::wgpu::Features::TIMESTAMP_QUERY, |_| ())])
}

/// Adds [`test_driver::mix`] with all three bodies.
fn add_any_mix(graph: &mut Graph<'_>, to: Words, from: Words, salt: u32, place: &str) {
    add_mix(graph, to, from, salt).on(place).gpu(move |gpu, (to, from)| {
        let kernels = gpu.per_stream(|stream| Kernels::load(stream.context()))?;
        Ok(kernels.mix(gpu.stream(), &to, &from, salt)?)
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn random_graphs_on_cards_of_different_backends_match_a_serial_run() {
    cards(2).orders(2).run(|_| {
        for (seed, memory) in (0..8).zip([1 << 19, 3 * 64].into_iter().cycle()) {
            let executor = builder().gpu_memory(memory).build().unwrap();
            let mut random = fastrand::Rng::with_seed(seed);
            let mut expected = Vec::from_iter((0..5).map(|buffer| vec![buffer; 16]));
            let mut graph = Graph::new();
            graph.set_replay(seed % 4 == 0);
            let handles = Vec::from_iter(expected.iter().map(|words| graph.buffer(words.clone())));
            handles[..3].iter().for_each(|&handle| graph.make_resident(handle));
            let steps = Vec::from_iter((0..40).map(|salt| (random.usize(..5), random.usize(1..5), salt)));
            for &(to, offset, salt) in &steps {
                let place = random.choice(["cpu", "gpu0", "gpu1", "gpu2", "gpu2"]).unwrap();
                add_any_mix(&mut graph, handles[to], handles[(to + offset) % 5], salt, place);
            }
            let backends =
                Vec::from_iter(executor.gpu_choices(&graph).iter().map(|choice| choice.backend.unwrap()));
            assert_eq!(backends, ["cuda", "cuda", "wgpu"]);
            for _ in 0..4 {
                executor.run(&mut graph).unwrap();
                for &(to, offset, salt) in &steps {
                    let [to, from] = expected.get_disjoint_mut([to, (to + offset) % 5]).unwrap();
                    test_driver::mix(to, from, salt);
                }
            }
            assert_eq!(
                Vec::from_iter(handles.iter().map(|&handle| graph.get(handle))),
                expected,
                "seed {seed}"
            );
        }
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_card_that_both_reach_is_one_device_driven_by_the_best_backend_that_has_bodies() {
    cards(1).run(|driver| {
        let info = adapter().get_info();
        driver.pose_as(
            &info.name,
            if info.device_pci_bus_id.is_empty() { "0000:01:00.0" } else { &info.device_pci_bus_id },
        );
        let executor = builder().build().unwrap();
        assert_eq!(executor.machine().devices().len(), 2);
        let value = executor::Shared::new(vec![0u32]);
        for (has_cuda, says, expected) in [
            (false, "is driven by wgpu: no task has a body for cuda", 1),
            (true, "is driven by cuda: it is the best backend for this card", 32),
            (false, "is driven by wgpu: no task has a body for cuda", 993),
        ] {
            let mut graph = Graph::new();
            let (to, one) = (graph.share(&value), graph.buffer(vec![1]));
            if has_cuda {
                add_any_mix(&mut graph, to, one, 0, "gpu0");
            } else {
                add_mix(&mut graph, to, one, 0).on("gpu0");
            }
            assert_eq!(executor.gpu_choices(&graph)[0].to_string(), format!("gpu0 ({}) {says}", info.name));
            let launches = driver.calls("cuLaunchKernel");
            executor.run(graph).unwrap();
            assert_eq!(driver.calls("cuLaunchKernel") - launches, u64::from(has_cuda));
            // The second value stays on the card, for the other backend to find.
            assert!(has_cuda || value.read(|value| value[0]).unwrap() == expected);
        }

        let mut graph = Graph::new();
        graph.add_gpu((), |_, ()| Ok(()));
        graph.add_wgpu((), |_, ()| Ok(())).name("t");
        assert_eq!(
            executor.run(graph).unwrap_err().to_string(),
            "task `t` has a GPU body only for wgpu, and `gpu0` is driven by cuda for this graph"
        );
    });
}
