//! The Cholesky example on CPUs and a GPU together, against each alone, and on the GPU against CUDASTF.

use anyhow::{Result, anyhow};
use bench_support::{Row, interleave};
use executor::Executor;

use crate::cudastf::CudaStf;
use crate::factorisation::Factorisation;
use crate::tiles::Tiles;
use crate::{Scale, gpu_kernels};

pub fn run(ordinal: usize, scale: &Scale, case: &str, cudastf: Option<&CudaStf>) -> Result<Vec<Row>> {
    let matrix = &Tiles::random(scale.tiles, scale.tile_side);
    // Each has an executor of its own, and so learns only from its own runs.
    let contender = |gpu: Option<usize>, place| -> Result<_> {
        let executor = Executor::builder().gpus(gpu).build()?;
        let mut factorisation = Factorisation::new(&executor, matrix, place);
        Ok(move || factorisation.run(&executor).map_err(|error| anyhow!(error)))
    };
    let mut together = contender(Some(ordinal), None)?;
    let (mut cpus, mut gpu) = (contender(None, None)?, contender(Some(ordinal), Some("gpu"))?);
    interleave(scale.warm_up, &mut [&mut together, &mut cpus, &mut gpu])?;
    let samples = interleave(scale.rounds, &mut [&mut together, &mut cpus, &mut gpu])?;

    let (cpus, gpu) = (samples[1], samples[2]);
    let (peer, best) = if cpus.median < gpu.median { ("CPUs alone", cpus) } else { ("GPU alone", gpu) };
    let rate = |seconds: f64| matrix.flops() / seconds / 1e9;
    let rates = format!("{:.0} GFLOP/s on CPUs and {:.0} on the GPU", rate(cpus.median), rate(gpu.median));
    let note = format!("order {}, {}; alone, {rates}", matrix.order(), gpu_kernels::name());
    let mut rows = vec![Row::new(case, peer, samples[0], best, "s").note(note).target(1.0)];
    if let Some(cudastf) = cudastf {
        let theirs = cudastf.measure(
            ["cholesky", &scale.tiles.to_string(), &scale.tile_side.to_string()],
            scale,
            1.0,
        )?;
        rows.push(
            Row::new(format!("{case}/gpu"), "CUDASTF", gpu, theirs, "s")
                .note(gpu_kernels::name())
                .target(1.0),
        );
    }
    Ok(rows)
}
