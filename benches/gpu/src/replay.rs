//! A replayed chain of the shortest kernels, against the same chain as a CUDA Graph made by hand.

use std::sync::Arc;

use anyhow::Result;
use bench_support::{Row, interleave, seconds};
use cudarc::driver::{CudaContext, result, sys};
use executor::{Executor, Graph};

use crate::{Scale, spin};

pub fn run(context: &Arc<CudaContext>, scale: &Scale, case: &str) -> Result<Row> {
    let (kernels, launches) = (scale.replayed, scale.batches);
    let per_launch = 1e6 / launches as f64;

    let executor = Executor::builder().gpus([context.ordinal()]).build()?;
    let mut graph = Graph::new();
    let state = graph.data(0u32);
    for _ in 0..kernels {
        graph.add_gpu(state.write(), |gpu, mut state| {
            Ok(spin::launch(&gpu.kernel(spin::PTX, "spin")?, gpu.stream(), &mut state, 1)?)
        });
    }
    graph.make_resident(state);
    graph.set_replay(true);
    let mut ours = || {
        Ok(seconds(|| Ok((0..launches).try_for_each(|_| executor.run(&mut graph).map(drop))?))? * per_launch)
    };

    let (kernel, stream) = (spin::load(context)?, context.new_stream()?);
    let (mut theirs, mut executable) = (stream.alloc_zeros::<u32>(1)?, std::ptr::null_mut());
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    (0..kernels).try_for_each(|_| spin::launch(&kernel, &stream, &mut theirs, 1))?;
    // SAFETY: this thread began the capture, and an executable graph does not need its source.
    unsafe {
        let captured = result::stream::end_capture(stream.cu_stream())?;
        sys::cuGraphInstantiateWithFlags(&mut executable, captured, 0).result()?;
        result::graph::destroy(captured)?;
    }
    let launch = |_| {
        // SAFETY: the kernel and its word outlive every launch.
        unsafe { result::graph::launch(executable, stream.cu_stream()) }?;
        stream.synchronize()
    };
    let mut by_hand = || Ok(seconds(|| Ok((0..launches).try_for_each(launch)?))? * per_launch);

    interleave(scale.warm_up, &mut [&mut ours, &mut by_hand])?;
    let samples = interleave(scale.rounds, &mut [&mut ours, &mut by_hand])?;
    // SAFETY: it is not launched again.
    unsafe { result::graph::exec_destroy(executable) }?;
    spin::check(
        [*graph.get(state), stream.clone_dtoh(&theirs)?[0]],
        kernels * launches * (scale.warm_up + scale.rounds),
    )?;
    Ok(Row::new(case, "hand-built CUDA Graph", samples[0], samples[1], "µs/run"))
}
