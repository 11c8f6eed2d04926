//! Jacobi sweeps until they converge, with the data kept on a GPU and the kernels replayed. With no GPU, it runs on the CPUs.

mod rod;

use executor::{Error, Executor};

/// A rod with one hot end.
fn cold_rod(cells: usize) -> Vec<f32> {
    (0..cells).map(|cell| f32::from(cell == 0)).collect()
}

fn main() -> Result<(), Error> {
    let executor = Executor::new()?;
    let place = if executor.gpu_context(0).is_some() { "gpu" } else { "cpu" };
    let (mut graph, rod, residual) = rod::graph(cold_rod(201), place);
    graph.set_replay(true);
    let runs = executor.repeat(&mut graph, residual, |&residual| residual < 1e-12)?;
    let middle = graph.get(rod)[100];
    println!("after {} sweeps on the {place}, the middle is at {middle:.3}", runs * rod::SWEEPS as u64);
    assert!((middle - 0.5).abs() < 0.01);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn after_its_first_sweep_it_moves_only_its_residual() {
    test_driver::Setup::new().memory(1 << 20).orders(2).run(|driver| {
        let executor = Executor::new().unwrap();
        let (mut on_cpu, expected, residual) = rod::graph(cold_rod(9), "cpu");
        let runs = executor.repeat(&mut on_cpu, residual, |&residual| residual < 1e-8).unwrap();
        for replays in [false, true] {
            let (mut graph, rod, residual) = rod::graph(cold_rod(9), "gpu");
            graph.set_replay(replays);
            let [up, down, _] = driver.bytes_moved();
            assert_eq!(executor.repeat(&mut graph, residual, |&residual| residual < 1e-8).unwrap(), runs);
            assert_eq!(driver.bytes_moved(), [up + 4 * 9, down + 4 * runs, 0]);
            assert!(runs > 5 && graph.get(rod) == on_cpu.get(expected));
        }
    });
}
