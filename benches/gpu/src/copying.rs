//! A large handle's way to the GPU and back, against plain copies of pinned memory.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bench_support::{Row, interleave, seconds};
use cudarc::driver::CudaContext;
use executor::{Executor, Graph};

use crate::{Scale, spin};

pub fn run(context: &Arc<CudaContext>, scale: &Scale, case: &str, is_pinned: bool) -> Result<Row> {
    let words = scale.bytes / 4;
    let executor = Executor::builder().gpus([context.ordinal()]).build()?;
    let mut graph = Graph::new();
    let handle =
        if is_pinned { graph.pinned_buffer::<u32>(&executor, words) } else { graph.buffer(vec![0; words]) };
    graph.add_gpu(handle.write(), |gpu, mut words| {
        Ok(spin::launch(&gpu.kernel(spin::PTX, "spin")?, gpu.stream(), &mut words, 1)?)
    });
    let mut ours = || {
        (0..).zip(graph.get_mut(handle)).for_each(|(index, word)| *word = index);
        let took = seconds(|| Ok(executor.run(&mut graph)?))?;
        spin::check([graph.get(handle)[0]], 1)?;
        ensure!(
            (0..).zip(graph.get(handle)).skip(1).all(|(index, &word)| word == index),
            "a copy went astray"
        );
        Ok(took * 1e3)
    };

    let stream = context.new_stream()?;
    let mut device = stream.alloc_zeros::<u32>(words)?;
    // SAFETY: it is filled before it is read.
    let mut host = unsafe { context.alloc_pinned_with_flags::<u32>(words, 0) }?;
    let mut plain = || {
        host.as_mut_slice()?.fill(1);
        let took = seconds(|| {
            stream.memcpy_htod(&host, &mut device)?;
            stream.memcpy_dtoh(&device, &mut host)?;
            Ok(stream.synchronize()?)
        })?;
        Ok(took * 1e3)
    };

    interleave(scale.warm_up, &mut [&mut ours, &mut plain])?;
    let samples = interleave(scale.rounds, &mut [&mut ours, &mut plain])?;
    Ok(Row::new(case, "pinned copy", samples[0], samples[1], "ms")
        .note(format!("{} MiB each way", scale.bytes >> 20)))
}
