//! Stretches of GPU tasks as CUDA Graphs.

use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use executor::gpu::Gpu;
use executor::gpu::cudarc::driver::CudaViewMut;
use executor::{BoxError, Graph};
use tracing::{Event, Metadata, span};

use crate::{add_mix, builder, machine, mix};

static LOG: Mutex<String> = Mutex::new(String::new());

/// Keeps the warnings of a process, in which only one test runs.
struct Log;

impl tracing::Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &tracing::field::Field, text: &dyn std::fmt::Debug| {
            writeln!(LOG.lock().unwrap(), "{text:?}").unwrap()
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn take_log() -> String {
    _ = tracing::subscriber::set_global_default(Log);
    std::mem::take(&mut LOG.lock().unwrap())
}

fn after_mixes(count: usize) -> u32 {
    (0..count).fold(0u32, |value, _| value.wrapping_mul(31).wrapping_add(1))
}

#[test]
fn a_replayed_run_of_a_thousand_kernels_makes_at_most_ten_driver_calls() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        for (chains, is_resident) in [(1, false), (1, true), (4, true)] {
            let (called, mut graph) = (&AtomicUsize::new(0), Graph::new());
            let one = graph.buffer(vec![1u32]);
            let values: Vec<_> = (0..chains).map(|_| graph.buffer(vec![0u32])).collect();
            for value in values.iter().cycle().take(1000) {
                graph.add_gpu((value.write(), one.read()), |gpu, (value, one)| {
                    called.fetch_add(1, SeqCst);
                    mix(gpu, &value, &one, 0)
                });
            }
            values.iter().filter(|_| is_resident).for_each(|&value| graph.make_resident(value));
            graph.set_replay(true);
            (0..3).for_each(|_| _ = executor.run(&mut graph).unwrap());
            let before = driver.all_calls();
            executor.run(&mut graph).unwrap();
            let calls = driver.all_calls() - before;
            assert!(calls <= 10, "{calls} calls");
            assert_eq!((called.load(SeqCst), driver.graph_width()), (2000, chains as u64));
            assert!(values.iter().all(|&value| graph.get(value) == [after_mixes(4 * 1000 / chains)]));
        }
    });
}

#[test]
fn cpu_tasks_divide_a_graph_into_stretches_which_see_new_inputs() {
    machine().run(|driver| {
        let (executor, mut graph) = (builder().build().unwrap(), Graph::new());
        let (value, input) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        for place in ["gpu", "gpu", "cpu", "gpu"] {
            add_mix(&mut graph, value, input, 0).on(place);
        }
        graph.set_replay(true);
        for round in 1..5 {
            (graph.get_mut(value)[0], graph.get_mut(input)[0]) = (0, round);
            executor.run(&mut graph).unwrap();
            assert_eq!(graph.get(value), [round * after_mixes(4)]);
        }
        assert_eq!(
            ["cuGraphInstantiateWithFlags", "cuGraphLaunch"].map(|function| driver.calls(function)),
            [2, 6]
        );
    });
}

#[test]
fn a_change_to_the_graph_goes_back_to_the_bodies_and_says_so() {
    machine().run(|driver| {
        let (executor, mut graph) = (builder().build().unwrap(), Graph::new());
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        graph.set_replay(true);
        take_log();
        for _ in 0..2 {
            add_mix(&mut graph, value, one, 0).on("gpu");
            (0..3).for_each(|_| _ = executor.run(&mut graph).unwrap());
        }
        assert_eq!(take_log().matches("their graph or its executor has changed").count(), 1);
        graph.set_replay(false);
        executor.run(&mut graph).unwrap();
        assert_eq!((graph.get(value), driver.calls("cuGraphLaunch")), (&[after_mixes(11)][..], 4));
    });
}

#[test]
fn data_that_has_moved_is_captured_again() {
    machine().run(|_| {
        let executor = builder().gpu_memory(64).build().unwrap();
        let counter = |words| {
            let mut graph = Graph::new();
            let (value, one) = (graph.buffer(vec![0; words]), graph.buffer(vec![1; words]));
            add_mix(&mut graph, value, one, 0).on("gpu");
            (graph, value)
        };
        let (mut graph, value) = counter(4);
        graph.set_replay(true);
        take_log();
        for _ in 0..2 {
            executor.run(counter(8).0).unwrap();
            (0..3).for_each(|_| _ = executor.run(&mut graph).unwrap());
        }
        assert_eq!(take_log().matches("its data has moved").count(), 1);
        assert_eq!(graph.get(value), [after_mixes(6); 4]);
    });
}

#[test]
fn a_body_that_cannot_be_captured_is_launched_as_usual_with_the_reason_in_the_log() {
    type Body = fn(&Gpu<'_>, CudaViewMut<'_, u32>) -> Result<(), BoxError>;
    static KEPT: Mutex<Vec<executor::gpu::cudarc::driver::CudaSlice<u8>>> = Mutex::new(Vec::new());
    static KEYS: AtomicUsize = AtomicUsize::new(0);
    let bodies: [(&str, Body); 5] = [
        ("CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", |gpu, _| Ok(gpu.stream().synchronize()?)),
        ("host memory", |gpu, mut side| Ok(gpu.stream().memcpy_htod(&vec![1], &mut side)?)),
        ("in the capture", |gpu, mut side| {
            let zero = gpu.per_stream(|stream| stream.alloc_zeros::<u32>(1))?;
            Ok(gpu.stream().memcpy_dtod(&*zero, &mut side)?)
        }),
        ("per-stream value", |gpu, _| gpu.per_stream_keyed(KEYS.fetch_add(1, SeqCst), |_| Ok(())).map(drop)),
        ("memory of its own", |gpu, _| {
            KEPT.lock().unwrap().push(gpu.stream().alloc_zeros(1)?);
            Ok(())
        }),
    ];
    machine().run_on_any_driver(|| {
        let executor = builder().gpus([0]).build().unwrap();
        take_log();
        for (reason, body) in bodies {
            let mut graph = Graph::new();
            let (value, one, side) = (graph.buffer(vec![0]), graph.buffer(vec![1]), graph.buffer(vec![0u32]));
            add_mix(&mut graph, value, one, 0).on("gpu");
            graph.add_gpu(side.write(), body);
            graph.set_replay(true);
            (0..4).for_each(|_| _ = executor.run(&mut graph).unwrap());
            assert_eq!(graph.get(value), [after_mixes(4)]);
            let log = take_log();
            assert!(
                log.lines().count() == 1 && log.contains("launched one by one") && log.contains(reason),
                "{log}"
            );
        }
    });
}

#[test]
fn a_capture_that_another_thread_spoils_is_tried_again() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        let context = executor.gpu_context(0).unwrap();
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        let mut calls = 0;
        graph.add_gpu((value.write(), one.read()), move |gpu, (value, one)| {
            calls += 1;
            if calls == 2 {
                assert!(
                    std::thread::scope(|scope| scope.spawn(|| context.synchronize()).join())
                        .unwrap()
                        .is_err()
                );
            }
            mix(gpu, &value, &one, 0)
        });
        graph.set_replay(true);
        take_log();
        (0..4).for_each(|_| _ = executor.run(&mut graph).unwrap());
        assert_eq!((graph.get(value), driver.calls("cuGraphLaunch")), (&[after_mixes(4)][..], 2));
        assert!(take_log().ends_with("the capture will be tried again\n"));
    });
}
