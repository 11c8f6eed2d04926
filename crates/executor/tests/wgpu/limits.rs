//! What an adapter cannot bind.

use std::time::Duration;

use executor::Graph;
use executor::wgsl::wgpu;

use crate::suite::places;
use crate::{add_call, add_mix, builder, builder_on, machine, new_device};

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_handle_past_the_largest_binding_keeps_its_task_on_a_cpu_or_is_refused() {
    machine().devices(0).run_on_any_driver(|| {
        let device = new_device(wgpu::Features::TIMESTAMP_QUERY, |limits| {
            limits.max_storage_buffer_binding_size = 1024
        });
        let executor = builder_on(&[device]).gpus([0]).build().unwrap();
        let mut graph = Graph::new();
        let [large, fitting, one] = [257, 256, 1].map(|words| graph.buffer(vec![1u32; words]));
        for value in [large, fitting] {
            add_mix(&mut graph, value, one, 0).cost(Duration::from_secs(100)).gpu_cost(Duration::ZERO);
        }
        graph.set_tracing(true);
        executor.run(&mut graph).unwrap();
        assert_eq!(places(&executor, &graph), ["cpu", "gpu0"]);

        add_call(&mut graph, large.read(), || Ok(())).name("t");
        assert_eq!(
            executor.run(graph).unwrap_err().to_string(),
            "task `t` has a handle of 1028 bytes, and the largest binding is 1024 on `gpu0`"
        );
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_part_that_shares_a_word_with_its_neighbour_is_refused() {
    machine().run_on_any_driver(|| {
        let mut graph = Graph::new();
        let whole = graph.buffer(vec![0u8; 16]);
        let part = graph.part(whole, 4..7);
        add_call(&mut graph, whole.write(), || Ok(()));
        add_call(&mut graph, part.write(), || Ok(())).name("t");
        assert_eq!(
            builder().build().unwrap().run(graph).unwrap_err().to_string(),
            "task `t` has a handle at bytes 4..7 of those it overlaps, and bindings are aligned to 4 on `gpu0`"
        );
    });
}
