//! What safe code can do to the GPU back end.
#![forbid(unsafe_code)]

use std::sync::Mutex;

use executor::gpu::cudarc::driver::CudaSlice;
use executor::gpu::cudarc::driver::sys::CUresult;
use executor::{Error, Graph};

use crate::workload::Workload;
use crate::{add_mix, builder, machine};

#[test]
fn a_slice_that_one_body_allocates_may_be_read_by_several_and_dropped_by_another() {
    machine().orders(20).run_on_any_driver(|| {
        let executor = builder().gpus([0]).build().unwrap();
        for (readers, replays) in [(0, false), (3, false), (3, true)] {
            let shared = &Mutex::new(None::<CudaSlice<u32>>);
            let mut graph = Graph::new();
            graph.set_replay(replays);
            let owner = graph.add_gpu((), |gpu, ()| {
                *shared.lock().unwrap() = Some(gpu.stream().clone_htod(&[7; 4])?);
                Ok(())
            });
            let mut earlier = vec![owner.id()];
            // It keeps the first stream busy, so that the others get streams of their own.
            graph.add_gpu((), |_, ()| Ok(())).after([earlier[0]]).gpu_cost(std::time::Duration::from_secs(9));
            let copies: Vec<_> = (0..=readers).map(|_| graph.buffer(vec![0u32; 4])).collect();
            for (index, copy) in copies.iter().enumerate() {
                let task = graph.add_gpu(copy.overwrite(), move |gpu, mut copy| {
                    let mut shared = shared.lock().unwrap();
                    gpu.stream().memcpy_dtod(shared.as_ref().unwrap(), &mut copy)?;
                    shared.take_if(|_| index == readers);
                    Ok(())
                });
                let count = if index == readers { earlier.len() } else { 1 };
                let task =
                    task.gpu_cost(std::time::Duration::from_millis(1)).after(earlier[..count].to_vec()).id();
                earlier.push(task);
            }
            executor.run(&mut graph).unwrap();
            assert!(copies.iter().all(|&copy| graph.get(copy) == [7; 4]));
        }
        executor.gpu_context(0).unwrap().synchronize().unwrap();
    });
}

#[test]
fn handles_cost_no_tracking_although_the_context_has_it_on() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        assert!(executor.gpu_context(0).unwrap().is_event_tracking() && executor.gpu_context(1).is_none());
        let mut graph = Graph::new();
        let (to, from) = (graph.buffer(vec![0u32; 4]), graph.buffer(vec![3u32; 4]));
        graph.add_gpu((to.write(), from.read()), |gpu, (mut to, from)| {
            assert!(std::sync::Arc::ptr_eq(gpu.stream().context(), executor.gpu_context(0).unwrap()));
            let ordering = || driver.calls("cuEventRecord") + driver.calls("cuStreamWaitEvent");
            let before = ordering();
            gpu.stream().memcpy_dtod(&from, &mut to)?;
            assert_eq!(ordering(), before);
            Ok(())
        });
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.get(to), [3; 4]);
    });
}

#[test]
fn a_code_that_cudarc_does_not_know_is_printed_as_a_number() {
    machine().run(|driver| {
        for function in ["cuLaunchKernel", "cuMemcpyHtoDAsync", "cuEventQuery", "cuModuleLoadData"] {
            let executor = builder().build().unwrap();
            let mut graph = Graph::new();
            let (to, from) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
            add_mix(&mut graph, to, from, 0).on("gpu");
            driver.fail_with_code(function, 0..1, 226);
            let error = executor.run(graph).unwrap_err();
            let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            assert!(
                chain.into_iter().all(|error| format!("{error} {error:?}").contains("CUDA error 226")),
                "{error}"
            );
        }
        driver.fail_with_code("cuDevicePrimaryCtxRetain", 0..1, 226);
        driver.fail_with_code("cuMemGetInfo", 0..1, 226);
        assert!(
            builder()
                .gpus([0])
                .build()
                .unwrap_err()
                .to_string()
                .ends_with("cannot use GPU 0: CUDA error 226")
        );
    });
}

#[test]
fn a_toolkits_stub_does_not_hide_the_driver() {
    machine().behind_a_stub().run(|driver| {
        let executor = builder().gpus([0]).build().unwrap();
        assert!(Workload::new(1, &executor, &[8; 4], 30).run(&executor).unwrap());
        assert!(driver.calls("cuLaunchKernel") > 0);
    });
}

#[test]
fn a_bodys_own_driver_error_keeps_its_type() {
    machine().run(|driver| {
        let (executor, mut graph) = (builder().build().unwrap(), Graph::new());
        let (to, from) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        add_mix(&mut graph, to, from, 0).on("gpu");
        driver.fail("cuLaunchKernel", 0..1, CUresult::CUDA_ERROR_INVALID_VALUE);
        let Err(Error::Failed(failures)) = executor.run(graph) else { panic!("it fails") };
        assert!(
            std::error::Error::source(&failures[0])
                .unwrap()
                .is::<executor::gpu::cudarc::driver::DriverError>()
        );
    });
}

#[test]
fn per_stream_values_of_one_type_differ_by_their_keys() {
    machine().run_on_any_driver(|| {
        let mut graph = Graph::new();
        graph.add_gpu((), |gpu, ()| {
            let scratch = |key, length| gpu.per_stream_keyed(key, |stream| stream.alloc_zeros::<f32>(length));
            assert_eq!(
                [scratch("a", 1)?, scratch("b", 2)?, scratch("a", 3)?].map(|slice| slice.len()),
                [1, 2, 1]
            );
            assert_eq!(gpu.per_stream(|stream| stream.alloc_zeros::<f32>(4))?.len(), 4);
            Ok(())
        });
        builder().build().unwrap().run(graph).unwrap();
    });
}
