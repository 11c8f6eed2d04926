//! Where data stays between runs, and what it takes to move it.

use executor::{Error, Executor, Graph};
use test_driver::{Driver, Setup};

use crate::suite::{counter, places};
use crate::{add_mix, builder, kernels, machine};

/// The bytes that go up, down and between GPUs meanwhile.
pub fn moved<T>(driver: Driver, work: impl FnOnce() -> T) -> [u64; 3] {
    let before = driver.bytes_moved();
    work();
    std::array::from_fn(|way| driver.bytes_moved()[way] - before[way])
}

#[test]
fn only_what_has_changed_is_uploaded_again() {
    machine().run(|driver| {
        let (executor, (mut graph, value, one)) = (builder().build().unwrap(), counter(10));
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [80, 40, 0]);
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [0, 40, 0]);
        graph.get_mut(one)[0] = 2;
        // Nor does a new plan change where the data is.
        graph.add(|| ());
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [40, 40, 0]);
        assert_eq!(graph.get(value)[..2], [32 * 31 + 2, 32 * 31 + 1]);
    });
}

#[test]
fn a_resident_handle_comes_home_only_for_the_user_or_a_cpu_task() {
    machine().run(|driver| {
        let (executor, (mut graph, value, _)) = (builder().build().unwrap(), counter(10));
        graph.make_resident(value);
        assert_eq!(moved(driver, || (0..2).for_each(|_| _ = executor.run(&mut graph).unwrap())), [80, 0, 0]);
        assert_eq!(moved(driver, || (0..2).for_each(|_| assert_eq!(graph.get(value), [32; 10]))), [0, 40, 0]);
        graph.add_with(value.read(), |value| assert_eq!(value[9], 32 * 31 + 1));
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [0, 40, 0]);
    });
}

#[test]
fn overwritten_and_scratch_handles_are_not_uploaded_and_scratch_never_comes_home() {
    machine().run(|driver| {
        let (executor, mut graph) = (builder().build().unwrap(), Graph::new());
        let (input, between, output) =
            (graph.buffer(vec![5u32; 10]), graph.scratch::<u32>(10), graph.buffer(vec![0u32; 10]));
        for (to, from) in [(between, input), (output, between)] {
            graph.add_gpu((to.overwrite(), from.read()), |gpu, (mut to, from)| {
                Ok(gpu.stream().memcpy_dtod(&from, &mut to)?)
            });
        }
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [40, 40, 0]);
        assert_eq!(
            moved(driver, || (executor.run(&mut graph).unwrap(), graph.get(between).len())),
            [0, 40, 0]
        );
        assert_eq!(graph.get(output), [5; 10]);

        let unset = graph.scratch::<u32>(1);
        graph.add_with(unset.write(), |_| ()).name("t");
        assert!(
            executor
                .run(graph)
                .unwrap_err()
                .to_string()
                .starts_with("task `t` is the first to use a scratch buffer")
        );
    });
}

#[test]
fn a_loop_brings_home_only_what_it_tests_until_it_ends() {
    machine().run(|driver| {
        let (executor, (mut graph, value, _)) = (builder().build().unwrap(), counter(10));
        let tested = graph.buffer(vec![0]);
        add_mix(&mut graph, tested, value, 0).on("gpu");
        let mut totals = vec![driver.bytes_moved()];
        let is_done = |_: &[u32]| {
            totals.push(driver.bytes_moved());
            totals.len() == 4
        };
        assert_eq!(executor.repeat(&mut graph, tested, is_done).unwrap(), 3);
        totals.push(driver.bytes_moved());
        let steps: Vec<_> =
            totals.windows(2).map(|pair| [0, 1].map(|way| pair[1][way] - pair[0][way])).collect();
        assert_eq!(steps, [[84, 4], [0, 4], [0, 4], [0, 40]]);
        assert_eq!(graph.get(value), [32 * 31 + 1; 10]);
    });
}

#[test]
fn parts_and_their_whole_share_one_block_and_move_apart() {
    machine().run(|driver| {
        let (executor, (mut graph, value, one)) = (builder().build().unwrap(), counter(10));
        graph.make_resident(value);
        let parts = graph.split(value, 4);
        add_mix(&mut graph, parts[1], one, 0).on("gpu");
        graph.add_with(parts[2].write(), |part| part.fill(9));
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [80, 8, 0]);
        assert_eq!(graph.take(value), [1, 1, 1, 1, 32, 32, 32, 32, 9, 9]);
    });
}

#[test]
fn a_value_that_a_fault_has_lost_is_reported_once() {
    machine().run(|_| {
        let (executor, (mut graph, value, _)) = (builder().build().unwrap(), counter(1));
        graph.make_resident(value);
        executor.run(&mut graph).unwrap();
        let mut crash = Graph::new();
        crash.add_gpu((), |gpu, ()| Ok(kernels(gpu)?.crash(gpu.stream())?));
        assert!(matches!(executor.run(crash), Err(Error::Failed(_))));
        let message = graph.fetch(value).unwrap_err().to_string();
        assert_eq!(message, "cannot bring a value home from a GPU: a fault has ruined the GPU that had it");
        assert_eq!(graph.get(value), [0]);
    });
}

#[test]
fn the_plan_sends_a_task_to_where_its_data_is() {
    Setup::new().devices(2).run(|_| {
        let executor: Executor = builder().build().unwrap();
        for place in ["gpu0", "gpu1"] {
            let mut graph = Graph::new();
            let value = graph.buffer(vec![0u8; 8 << 20]);
            graph.make_resident(value);
            graph.add_gpu(value.write(), |_, _| Ok(())).on(place);
            executor.run(&mut graph).unwrap();
            let reader = graph.add_with(value.read(), |_| ()).gpu(|_, _| Ok(())).task_type(place).id();
            let problem = executor.problem(&mut graph).unwrap();
            let cheapest = problem.costs(reader).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0;
            assert_eq!(executor.machine()[cheapest].name(), place);
            graph.set_tracing(true);
            executor.run(&mut graph).unwrap();
            assert_eq!(places(&executor, &graph), [place; 2]);
        }
    });
}

fn passes_between_gpus(setup: Setup, directly: u64) {
    setup.devices(2).run(|driver| {
        let (executor, (mut graph, value, _)) = (builder().build().unwrap(), counter(10));
        graph.add_gpu(value.write(), |_, _| Ok(())).on("gpu1");
        assert_eq!(moved(driver, || executor.run(&mut graph).unwrap()), [80, 40, directly]);
        assert_eq!(graph.get(value), [1; 10]);
    });
}

#[test]
fn gpus_copy_to_each_other_directly() {
    passes_between_gpus(machine(), 40);
}

#[test]
fn or_else_the_driver_finds_a_way() {
    passes_between_gpus(machine().without_peer_access(), 0);
}

fn copy_on_gpu(graph: &mut Graph<'_>, to: executor::Data<[u64]>, from: executor::Data<[u64]>) {
    graph.add_gpu((to.overwrite(), from.read()), |gpu, (mut to, from)| {
        Ok(gpu.stream().memcpy_dtod(&from, &mut to)?)
    });
}

#[test]
fn a_large_handle_is_staged_in_pieces_through_bounded_memory() {
    const WORDS: usize = (9 << 20) + 5;
    Setup::new().memory(256 << 20).run(|driver| {
        let (executor, mut graph) = (builder().build().unwrap(), Graph::new());
        let (from, to) = (graph.buffer((0..WORDS as u64).collect()), graph.buffer(vec![0; WORDS]));
        copy_on_gpu(&mut graph, to, from);
        let before = driver.calls("cuMemcpyHtoDAsync");
        executor.run(&mut graph).unwrap();
        assert!(graph.get(to) == graph.get(from));
        assert_eq!(driver.calls("cuMemcpyHtoDAsync") - before, 37);
        assert!(driver.pinned() <= 64 << 20);
    });
}

#[test]
fn a_pinned_buffer_needs_no_staging_and_works_with_no_gpu() {
    Setup::new().run(|driver| {
        let (executor, mut graph) = (builder().build().unwrap(), Graph::new());
        let [from, to] = [(); 2].map(|()| graph.pinned_buffer::<u64>(&executor, 1 << 20));
        graph.get_mut(from)[12_345] = 6;
        copy_on_gpu(&mut graph, to, from);
        let calls = || {
            ["cuMemHostAlloc", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"]
                .map(|function| driver.calls(function))
        };
        let [allocations, up, down] = calls();
        executor.run(&mut graph).unwrap();
        assert_eq!((calls(), graph.get(to).iter().sum::<u64>()), ([allocations, up + 1, down + 1], 6));
        drop(graph);
        assert_eq!(driver.pinned(), 0);

        let mut graph = Graph::new();
        let plain = graph.pinned_buffer::<u8>(&builder().gpus([]).build().unwrap(), 3);
        assert_eq!(graph.get(plain), [0; 3]);
    });
}
