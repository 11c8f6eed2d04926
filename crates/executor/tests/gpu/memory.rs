use std::time::Duration;

use executor::Graph;

use crate::workload::Workload;
use crate::{add_mix, builder, machine};

#[test]
fn data_crosses_the_link_once_each_way_and_only_if_it_must() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        let (value, input) = (graph.buffer(vec![0; 8]), graph.buffer(vec![1; 8]));
        for salt in 0..20 {
            add_mix(&mut graph, value, input, salt).on("gpu");
        }
        let copies = || ["cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"].map(|function| driver.calls(function));
        let [up, down] = copies();
        executor.run(&mut graph).unwrap();
        assert_eq!(copies(), [up + 2, down + 1]);
    });
}

#[test]
fn inputs_are_copied_while_the_tasks_predecessor_still_runs() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        let uploads = driver.calls("cuMemcpyHtoDAsync");
        let mut graph = Graph::new();
        let (value, input) = (graph.buffer(vec![0]), graph.buffer(vec![3]));
        graph.add_with(value.write(), |value| {
            while driver.calls("cuMemcpyHtoDAsync") == uploads {
                std::thread::sleep(Duration::from_millis(1));
            }
            value[0] = 1;
        });
        add_mix(&mut graph, value, input, 0).on("gpu");
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.get(value), [31 + 3]);
    });
}

#[test]
fn memory_is_reused_by_later_runs_and_returned_in_the_end() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        let chain = |words| {
            let mut graph = Graph::new();
            let (value, input) = (graph.buffer(vec![0; words]), graph.buffer(vec![1; words]));
            add_mix(&mut graph, value, input, 0).on("gpu");
            graph
        };
        let (mut large, mut small) = (chain(4096), chain(8));
        let allocations = || ["cuMemAlloc", "cuMemHostAlloc"].map(|function| driver.calls(function));
        let before = allocations();
        for _ in 0..6 {
            executor.run(&mut large).unwrap();
        }
        let [device, pinned] = allocations();
        assert_eq!(device - before[0], 2);
        assert!(pinned - before[1] <= 3, "one buffer for each copy of a run is enough");

        for _ in 0..8 {
            executor.run(&mut small).unwrap();
        }
        assert!(driver.allocated(0) < 4096 && driver.pinned() < 4 * 4096);
        drop(executor);
        assert_eq!((driver.allocated(0), driver.pinned()), (0, 0));
    });
}

#[test]
fn eviction_spares_the_handle_that_is_needed_soonest_and_keeps_to_the_budget() {
    machine().run(|driver| {
        let executor = builder().gpu_memory(3 * 64).strict(true).build().unwrap();
        let mut graph = Graph::new();
        let total = graph.buffer(vec![0; 16]);
        let inputs = [1, 2, 3].map(|word| graph.buffer(vec![word; 16]));
        for &input in inputs.iter().cycle().take(30) {
            add_mix(&mut graph, total, input, 0).on("gpu");
        }
        let before = driver.calls("cuMemcpyHtoDAsync");
        executor.run(&mut graph).unwrap();
        // Evicting the least recently used would miss all 30 times. The best is every other time.
        assert_eq!(driver.calls("cuMemcpyHtoDAsync") - before, 1 + 16);
        assert!(driver.allocated(0) <= 3 * 64 + 1);
    });
}

#[test]
fn memory_taken_by_someone_else_is_made_up_for_by_evicting() {
    machine().memory(4096).run(|_| {
        let executor = builder().build().unwrap();
        let stream = executor::gpu::cudarc::driver::CudaContext::new(0).unwrap().default_stream();
        let _hoard = stream.alloc_zeros::<u8>(4096 - 600).unwrap();
        assert!(Workload::new(7, &executor, &[64; 10], 100).run(&executor).unwrap());
    });
}

#[test]
fn making_room_for_a_larger_handle_does_not_block_the_thread_that_feeds_the_gpu() {
    machine().run(|driver| {
        let executor = builder().gpu_memory(64).strict(true).build().unwrap();
        let mut graph = Graph::new();
        let [small, large] = [8, 16].map(|words| graph.scratch::<u32>(words));
        let first = graph.add_gpu(small.overwrite(), |_, _| Ok(())).id();
        let between = graph.add(|| ()).after([first]).id();
        let (send, paused) = std::sync::mpsc::channel();
        let stuck = graph.add_gpu((), move |gpu, ()| {
            driver.pause();
            gpu.stream().alloc_zeros::<u8>(1)?;
            Ok(send.send(())?)
        });
        let stuck = stuck.after([between]).id();
        graph.add_gpu(large.overwrite(), |_, _| Ok(())).after([stuck]);
        std::thread::scope(|scope| {
            scope.spawn(|| executor.run(&mut graph).unwrap());
            paused.recv().unwrap();
            // A thread that is stuck in `cuMemFree` asks nothing.
            let polls = driver.calls("cuEventQuery");
            while driver.calls("cuEventQuery") < polls + 100 {
                std::thread::sleep(Duration::from_millis(1));
            }
            assert_eq!(driver.calls("cuMemFree"), 0);
            driver.resume();
        });
        assert_eq!(driver.calls("cuMemFree"), 1);
    });
}
