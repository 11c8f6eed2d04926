//! Tiled Cholesky factorisation on CPUs and GPUs together. With no GPU, it runs on the CPUs.
//!
//! `cargo run --release -p hetsched-executor --features cuda --example cholesky_gpu -- [TILES_A_SIDE [TILE_SIZE]]`

mod factorisation;
mod gpu_kernels;
#[path = "../cholesky/kernels.rs"]
mod kernels;
#[path = "../cholesky/tiles.rs"]
mod tiles;

use std::num::NonZeroUsize;

use executor::{BoxError, Executor};

use crate::factorisation::Factorisation;
use crate::tiles::Tiles;

fn main() -> Result<(), BoxError> {
    let mut sizes = std::env::args().skip(1).map(|text| {
        text.parse::<NonZeroUsize>()
            .map(usize::from)
            .map_err(|_| format!("`{text}` is not a positive number"))
    });
    let matrix = Tiles::random(sizes.next().unwrap_or(Ok(12))?, sizes.next().unwrap_or(Ok(512))?);
    let executor = Executor::new()?;
    let devices: Vec<_> = executor.machine().devices().iter().map(|device| device.name()).collect();
    println!("order {} on {}; GPU kernels: {}", matrix.order(), devices.join(", "), gpu_kernels::name());

    let mut factorisation = Factorisation::new(&executor, &matrix, None);
    for run in 1..=5 {
        println!("run {run}: {:.1} GFLOP/s", matrix.flops() / factorisation.run(&executor)? / 1e9);
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use test_driver::Setup;

    use super::*;

    fn factors(setup: Setup, kernel_call: &str) {
        setup.devices(2).memory(1 << 20).orders(2).run(|driver| {
            let matrix = Tiles::random(5, 7);
            // Room for four of the fifteen tiles.
            let executor = Executor::builder().gpu_memory(4 * 8 * 7 * 7).build().unwrap();
            Factorisation::new(&executor, &matrix, Some("gpu")).run(&executor).unwrap();
            assert!(driver.calls(kernel_call) >= 10);
            Factorisation::new(&executor, &matrix, None).run(&executor).unwrap();

            driver.ignore(kernel_call, 0..1);
            assert!(Factorisation::new(&executor, &matrix, Some("gpu")).run(&executor).is_err());
        });
    }

    #[test]
    fn cublas_factors_a_matrix() {
        factors(Setup::new().with_cublas(), "cublasDgemm");
    }

    #[test]
    fn plain_ptx_factors_a_matrix() {
        factors(Setup::new().env("NO_CUBLAS", "1"), "cuLaunchKernel");
    }
}
