use std::time::Duration;

use executor::gpu::cudarc::driver::sys::CUresult::{CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN};
use executor::{Error, Graph};

use crate::suite::places;
use crate::workload::Workload;
use crate::{add_mix, builder, kernels, machine};

#[test]
fn a_kernel_that_faults_fails_by_name_and_cpu_work_goes_on() {
    machine().orders(3).run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        let value = graph.buffer(vec![5u32]);
        graph.add_gpu(value.write(), |gpu, _| Ok(kernels(gpu)?.crash(gpu.stream())?)).name("crash");
        graph.add_with(value.write(), |value| value[0] = 6);
        let message = executor.run(&mut graph).unwrap_err().to_string();
        assert!(message.starts_with("task `crash` failed: ") && message.contains("CUDA_ERROR_"), "{message}");
        assert_eq!(graph.get(value), [5]);
        assert!(Workload::new(1, &builder().gpus([]).build().unwrap(), &[8; 4], 30).run(&executor).unwrap());
    });
}

#[test]
fn plans_keep_off_a_gpu_that_a_fault_has_ruined() {
    machine().devices(2).with_local_faults().run(|_| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        graph.set_tracing(true);
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        add_mix(&mut graph, value, one, 6).cost(Duration::from_secs(100)).gpu_cost(Duration::ZERO);
        for (ruined, next) in [("gpu0", "gpu1"), ("gpu1", "cpu")] {
            // The graph has a plan from before the fault.
            executor.run(&mut graph).unwrap();
            let mut crash = Graph::new();
            crash.add_gpu((), |gpu, ()| Ok(kernels(gpu)?.crash(gpu.stream())?)).name("crash").on(ruined);
            assert!(matches!(executor.run(&mut crash), Err(Error::Failed(_))));
            assert_eq!(
                executor.run(&mut crash).unwrap_err().to_string(),
                format!("task `crash` needs `{ruined}`, which an earlier fault has put out of use until the process ends")
            );
            graph.get_mut(value)[0] = 0;
            executor.run(&mut graph).unwrap();
            assert_eq!((graph.get(value), places(&executor, &graph)), (&[7][..], vec![next.to_owned()]));
        }
    });
}

#[test]
fn one_fault_that_ruins_every_gpu_fails_one_run() {
    machine().devices(3).run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        let mut crash = Graph::new();
        crash.add_gpu((), |gpu, ()| Ok(kernels(gpu)?.crash(gpu.stream())?)).on("gpu0");
        assert!(matches!(executor.run(crash), Err(Error::Failed(_))));
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        add_mix(&mut graph, value, one, 6).cost(Duration::from_secs(100)).gpu_cost(Duration::ZERO);
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.get(value), [7]);
    });
}

#[test]
fn any_one_failed_call_gives_a_named_error_or_the_right_result() {
    const FUNCTIONS: [&str; 12] = [
        "cuMemAlloc",
        "cuMemHostAlloc",
        "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync",
        "cuEventCreate",
        "cuEventRecord",
        "cuEventQuery",
        "cuEventSynchronize",
        "cuEventElapsedTime",
        "cuStreamWaitEvent",
        "cuLaunchKernel",
        "cuCtxGetCurrent",
    ];
    machine().devices(2).memory(4096).orders(2).run(|driver| {
        let mut failed = 0;
        for function in FUNCTIONS {
            for call in [0, 1, 2, 3, 5, 8, 13, 21, 34] {
                let executor = builder().gpu_memory(3 * 64).build().unwrap();
                let mut workload = Workload::new(call, &executor, &[16, 16, 16, 12, 8], 25);
                let error = if call % 2 == 0 { CUDA_ERROR_OUT_OF_MEMORY } else { CUDA_ERROR_UNKNOWN };
                driver.fail(function, call..call + 1, error);
                match workload.run(&executor) {
                    Ok(right) => assert!(right, "call {call} of {function} spoiled the result unseen"),
                    Err(Error::Failed(failures)) => {
                        let message = failures[0].to_string();
                        assert!(message.starts_with("task `mix ") && message.contains(&format!("{error:?}")));
                        failed += 1;
                    }
                    Err(other) => panic!("{other}"),
                }
                driver.restore();
                assert!(workload.run(&executor).unwrap(), "no recovery from call {call} of {function}");
            }
        }
        assert!(failed > 30, "only {failed} runs met their failure");
    });
}

#[test]
fn a_gpu_with_no_memory_left_fails_the_task_that_needs_it() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        driver.fail("cuMemAlloc", 0..u64::MAX, CUDA_ERROR_OUT_OF_MEMORY);
        assert_eq!(
            Workload::new(7, &executor, &[8; 2], 1).run(&executor).unwrap_err().to_string(),
            "task `mix 0` failed: cannot fit the task's data into GPU memory: CUDA_ERROR_OUT_OF_MEMORY"
        );
    });
}
