//! Several runs on one GPU.

use executor::Graph;

use super::workload::{Options, Workload};
use crate::{add_call, add_mix, builder, machine};

pub fn several_threads_run_gpu_graphs_at_once_even_in_little_memory() {
    machine().devices(2).orders(3).run_on_any_driver(|| {
        for memory in [1 << 19, 2 * 64] {
            let executor = &builder().gpu_memory(memory).build().unwrap();
            std::thread::scope(|scope| {
                for seed in 0..5 {
                    scope.spawn(move || {
                        let options = Options { varied: seed % 2 == 0, replays: seed == 4 };
                        let mut workload = Workload::with(seed, executor, &[16, 16, 16, 12, 8], 40, options);
                        (0..4).for_each(|round| {
                            assert!(workload.run_on(executor, round).unwrap(), "seed {seed}")
                        });
                    });
                }
            });
        }
    });
}

pub fn a_cpu_task_of_a_gpu_graph_runs_another_gpu_graph() {
    machine().run_on_any_driver(|| {
        let (executor, mut inner) = (builder().workers(1).build().unwrap(), Graph::new());
        let (inner_value, one) = (inner.buffer(vec![0]), inner.buffer(vec![1]));
        add_mix(&mut inner, inner_value, one, 0).on("gpu");
        let mut outer = Graph::new();
        let (value, one) = (outer.buffer(vec![0]), outer.buffer(vec![1]));
        let first = add_mix(&mut outer, value, one, 0).on("gpu").id();
        let nested = outer.add_graph(&mut inner).after([first]).id();
        add_mix(&mut outer, value, one, 0).on("gpu").after([nested]);
        executor.run(&mut outer).unwrap();
        assert_eq!(outer.get(value), [32]);
        drop(outer);
        assert_eq!(inner.get(inner_value), [1]);
    });
}

pub fn a_gpu_body_that_would_wait_for_its_own_gpu_gets_an_error() {
    machine().run_on_any_driver(|| {
        let (executor, mut outer) = (&builder().build().unwrap(), Graph::new());
        add_call(&mut outer, (), || {
            let mut inner = Graph::new();
            add_call(&mut inner, (), || Ok(()));
            Ok(executor.run(inner).map(drop)?)
        });
        assert!(executor.run(outer).unwrap_err().to_string().ends_with("do that in a CPU task"));
    });
}

pub fn a_gpu_graph_is_submitted_and_outlives_its_executor() {
    machine().run_on_any_driver(|| {
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        graph.make_resident(value);
        (0..2).for_each(|_| _ = add_mix(&mut graph, value, one, 0).on("gpu"));
        let future = builder().build().unwrap().submit(graph);
        let (graph, outcome) =
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future);
        assert_eq!((outcome.is_ok(), graph.get(value)), (true, &[32][..]));
    });
}
