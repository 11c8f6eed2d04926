//! The Jacobi example, against a loop that launches the same kernels and reads the same residual.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bench_support::{Row, interleave, seconds};
use cudarc::driver::CudaContext;
use cudarc::nvrtc::Ptx;
use executor::Executor;

use crate::cudastf::CudaStf;
use crate::{Scale, rod};

pub fn run(
    context: &Arc<CudaContext>,
    scale: &Scale,
    case: &str,
    cudastf: Option<&CudaStf>,
) -> Result<Vec<Row>> {
    let (cells, batches) = (scale.bytes / 4, scale.batches);
    let start: Vec<_> = (0..cells).map(|cell| (cell % 7) as f32).collect();
    let per_sweep = 1e6 / (batches * rod::SWEEPS) as f64;

    let executor = Executor::builder().gpus([context.ordinal()]).build()?;
    let (mut graph, ours_rod, residual) = rod::graph(start.clone(), "gpu");
    let mut ours = || {
        let mut left = batches;
        let is_done = |_: &f32| {
            left -= 1;
            left == 0
        };
        Ok(seconds(|| Ok(executor.repeat(&mut graph, residual, is_done)?))? * per_sweep)
    };

    let (module, stream) = (context.load_module(Ptx::from_src(rod::PTX))?, context.new_stream()?);
    let (sweep, change) = (module.load_function("sweep")?, module.load_function("change")?);
    let (mut rod, mut next) = (stream.clone_htod(&start)?, stream.alloc_zeros::<f32>(cells)?);
    let (mut total, mut last_residual) = (stream.alloc_zeros::<f32>(1)?, [0.0]);
    let mut batch = || -> Result<()> {
        for _ in 0..rod::SWEEPS / 2 {
            rod::launch_sweep(&sweep, &stream, &rod.as_view(), &mut next.as_view_mut())?;
            rod::launch_sweep(&sweep, &stream, &next.as_view(), &mut rod.as_view_mut())?;
        }
        rod::launch_change(&change, &stream, [&rod.as_view(), &next.as_view()], &mut total.as_view_mut())?;
        stream.memcpy_dtoh(&total, &mut last_residual)?;
        Ok(stream.synchronize()?)
    };
    let mut by_hand = || Ok(seconds(|| (0..batches).try_for_each(|_| batch()))? * per_sweep);

    interleave(scale.warm_up, &mut [&mut ours, &mut by_hand])?;
    let samples = interleave(scale.rounds, &mut [&mut ours, &mut by_hand])?;
    let mut rows = vec![Row::new(case, "hand-written loop", samples[0], samples[1], "µs/sweep").target(1.05)];
    ensure!(
        graph.get(ours_rod) == stream.clone_dtoh(&rod)? && [*graph.get(residual)] == last_residual,
        "the results differ"
    );

    if let Some(cudastf) = cudastf {
        let theirs =
            cudastf.measure(["jacobi", &cells.to_string(), &batches.to_string()], scale, per_sweep)?;
        rows.push(Row::new(case, "CUDASTF", samples[0], theirs, "µs/sweep"));
    }
    Ok(rows)
}
