use std::sync::mpsc;

use executor::Graph;

use crate::{add_mix, builder, machine, mix};

#[test]
fn leaving_out_one_wait_gives_a_wrong_result() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        for (left_out, salt) in [(0..0, 10), (0..1, 20)] {
            let mut graph = Graph::new();
            let (value, input) = (graph.buffer(vec![1]), graph.buffer(vec![2]));
            graph.add_gpu((value.write(), input.read()), |gpu, (value, input)| {
                // The next wait is that of the download for this kernel.
                driver.ignore("cuStreamWaitEvent", left_out.clone());
                mix(gpu, &value, &input, salt)
            });
            executor.run(&mut graph).unwrap();
            assert_eq!(graph.get(value) == [31 + 2 + salt], left_out.is_empty());
        }
    });
}

#[test]
fn a_chain_over_two_gpus_is_issued_before_any_of_it_has_run() {
    machine().devices(2).run(|driver| {
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        for gpu in ["gpu0", "gpu0", "gpu1", "gpu0"] {
            add_mix(&mut graph, value, one, 0).on(gpu);
        }
        graph
            .add_gpu(value.read(), |_, _| {
                driver.resume();
                Ok(())
            })
            .on("gpu1");
        let executor = builder().build().unwrap();
        driver.pause();
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.get(value), [((31 + 1) * 31 + 1) * 31 + 1]);
    });
}

#[test]
fn an_edge_with_no_data_orders_two_gpus() {
    machine().devices(2).run(|driver| {
        let (send, receive) = mpsc::channel();
        let mut graph = Graph::new();
        let value = graph.buffer(vec![1u32]);
        let first =
            graph.add_gpu(value.read(), |gpu, _| Ok(send.send(gpu.stream().clone())?)).on("gpu0").id();
        let second = graph.add_gpu((), move |gpu, ()| {
            let first = receive.recv()?;
            assert!(driver.queued(&first) > 0);
            driver.resume();
            gpu.stream().synchronize()?;
            assert_eq!(driver.queued(&first), 0);
            Ok(())
        });
        second.after([first]).on("gpu1");
        let executor = builder().build().unwrap();
        driver.pause();
        executor.run(graph).unwrap();
    });
}

#[test]
fn explicit_edges_order_work_on_memory_that_the_executor_does_not_know() {
    machine().orders(6).run_on_any_driver(|| {
        let executor = builder().gpus([0]).build().unwrap();
        let (send, receive) = mpsc::channel();
        let mut graph = Graph::new();
        graph.add_gpu((), |gpu, ()| Ok(send.send(gpu.stream().clone())?));
        executor.run(graph).unwrap();
        let stream = receive.recv().unwrap();
        let [a, b, zero] = [(); 3].map(|()| stream.alloc_zeros::<u32>(1).unwrap());
        stream.synchronize().unwrap();

        let mut graph = Graph::new();
        let parts = [(&a, 1), (&b, 2)].map(|(part, salt)| {
            let zero = &zero;
            graph.add_gpu((), move |gpu, ()| mix(gpu, part, zero, salt)).id()
        });
        graph.add_gpu((), |gpu, ()| mix(gpu, &a, &b, 0)).after(parts);
        executor.run(graph).unwrap();
        assert_eq!(stream.clone_dtoh(&a).unwrap(), [31 + 2]);
    });
}

#[test]
fn a_body_may_fork_its_stream_and_use_single_values_and_lists() {
    machine().orders(4).run_on_any_driver(|| {
        let mut graph = Graph::new();
        let seed = graph.data(5u32);
        let parts: Vec<_> = (0..3).map(|_| graph.buffer(vec![0u32])).collect();
        let writes: Vec<_> = parts.iter().map(|part| part.write()).collect();
        graph.add_gpu((seed.read(), writes), |gpu, (seed, parts)| {
            let kernels = crate::kernels(gpu)?;
            Ok(stream_pool::scope(gpu.stream(), parts.len(), |streams| {
                (0..parts.len()).try_for_each(|i| kernels.mix(&streams[i], &parts[i], &seed, i as u32))
            })??)
        });
        builder().build().unwrap().run(&mut graph).unwrap();
        assert_eq!(Vec::from_iter(parts.iter().map(|&part| graph.get(part)[0])), [5, 6, 7]);
    });
}

#[test]
fn short_tasks_need_few_driver_calls_beyond_their_launches() {
    const TASKS: u64 = 2000;
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        for chains in [1, 7, 101] {
            let mut graph = Graph::new();
            let input = graph.buffer(vec![1]);
            let values: Vec<_> = (0..chains).map(|_| graph.buffer(vec![0])).collect();
            for &value in values.iter().cycle().take(TASKS as usize) {
                add_mix(&mut graph, value, input, 0).on("gpu");
            }
            let ordering = || driver.calls("cuEventRecord") + driver.calls("cuStreamWaitEvent");
            let before = ordering();
            executor.run(&mut graph).unwrap();
            // Each chain's upload and download take an event and a wait at each end.
            let calls = (ordering() - before).saturating_sub(5 * chains);
            assert!(calls < TASKS / 4, "{calls} calls for {chains} chains");
        }
    });
}

#[test]
fn a_gpu_whose_only_task_follows_a_cpu_may_end_before_it_is_told_to_start() {
    machine().devices(2).run(|_| {
        // The race needs the caller to lose its CPU between two messages. So all share one, and it comes last.
        affinity::bind(&affinity::current().unwrap().iter().take(1).collect()).unwrap();
        let executor = builder().build().unwrap();
        // SAFETY: it has no conditions. On Linux it changes only this thread.
        unsafe { nix::libc::nice(19) };
        let mut graph = Graph::new();
        let (send, receive) = mpsc::channel();
        let first = graph.add_gpu((), |_, ()| Ok(())).on("gpu0").id();
        let second = graph.add_with((), |()| ()).after([first]).id();
        graph.add_gpu((), move |_, ()| Ok(send.send(())?)).after([second]).on("gpu1");
        for _ in 0..200 {
            executor.run(&mut graph).unwrap();
            assert_eq!(receive.try_iter().count(), 1);
        }
    });
}
