//! Values that stay on a GPU.

use std::time::Duration;

use executor::Graph;

use super::counter;
use crate::{add_call, add_copy, add_mix, builder, machine};

pub fn a_resident_value_survives_eviction_its_executor_and_its_graph() {
    machine().run_on_any_driver(|| {
        let tight = || builder().gpus([0]).gpu_memory(80).build().unwrap();
        let (executor, mut outside) = (tight(), [0; 10]);
        let mut graph = Graph::new();
        let (value, one) = (graph.borrow(&mut outside[..]), graph.buffer(vec![1; 10]));
        add_mix(&mut graph, value, one, 0);
        add_call(&mut graph, value.write(), || Ok(()));
        graph.make_resident(value);
        executor.run(&mut graph).unwrap();
        executor.run(counter(10).0).unwrap();
        executor.run(&mut graph).unwrap();
        let second = tight();
        second.run(&mut graph).unwrap();
        drop(second);
        executor.run(&mut graph).unwrap();
        drop(graph);
        assert_eq!(outside, [((31 + 1) * 31 + 1) * 31 + 1; 10]);
    });
}

pub fn an_executor_without_gpus_takes_over_a_resident_value() {
    machine().run_on_any_driver(|| {
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        add_mix(&mut graph, value, one, 0).cost(Duration::from_secs(100)).gpu_cost(Duration::ZERO);
        graph.make_resident(value);
        let (with, without) = (builder().build().unwrap(), builder().gpus([]).build().unwrap());
        [&with, &without, &with].into_iter().for_each(|executor| _ = executor.run(&mut graph).unwrap());
        assert_eq!(graph.get(value), [32 * 31 + 1]);
    });
}

pub fn a_loop_passes_values_through_scratch_memory_until_its_test_holds() {
    machine().run_on_any_driver(|| {
        let (mut graph, value, _) = counter(10);
        let (between, tested) = (graph.scratch::<u32>(10), graph.buffer(vec![0]));
        add_copy(&mut graph, between, value).on("gpu0");
        add_copy(&mut graph, tested, between).on("gpu0");
        let runs = builder().build().unwrap().repeat(&mut graph, tested, |tested| tested[0] > 500).unwrap();
        assert_eq!((runs, graph.get(value)), (3, &[32 * 31 + 1; 10][..]));
    });
}
