//! The shortest kernels as a chain of tasks, against a loop that dispatches them in one pass.

use anyhow::{Result, ensure};
use bench_support::{Row, interleave, seconds};
use executor::Graph;

use crate::Scale;
use crate::by_hand::Gpu;

const STEP: &str = "
@group(0) @binding(0) var<storage, read_write> state: u32;
@compute @workgroup_size(1) fn step() { state = state * 31 + 1; }";

pub fn run(gpu: &Gpu, scale: &Scale, case: &str) -> Result<Row> {
    let per_task = 1e6 / scale.tasks as f64;
    let expected = (0..scale.tasks).fold(0u32, |state, _| state.wrapping_mul(31).wrapping_add(1));

    let executor = gpu.executor()?;
    let mut graph = Graph::new();
    let handle = graph.data(0u32);
    for _ in 0..scale.tasks {
        graph.add_wgsl(handle.write(), STEP, "step", 1);
    }
    let mut ours = || {
        *graph.get_mut(handle) = 0;
        let took = seconds(|| Ok(executor.run(&mut graph)?))?;
        ensure!(*graph.get(handle) == expected, "our result is wrong");
        Ok(took * per_task)
    };

    let pipeline = gpu.pipeline(STEP, "step");
    let (state, readable) = (gpu.storage(4), gpu.readable(4));
    let group = gpu.bind(&pipeline, &[&state]);
    let mut by_hand = || {
        let mut result = Vec::new();
        let took = seconds(|| {
            gpu.queue.write_buffer(&state, 0, &[0; 4]);
            let mut encoder = gpu.encoder();
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            (0..scale.tasks).for_each(|_| pass.dispatch_workgroups(1, 1, 1));
            drop(pass);
            result = gpu.finish(encoder, &state, &readable)?;
            Ok(())
        })?;
        ensure!(result == [expected], "the peer's result is wrong");
        Ok(took * per_task)
    };

    interleave(scale.warm_up, &mut [&mut ours, &mut by_hand])?;
    let samples = interleave(scale.rounds, &mut [&mut ours, &mut by_hand])?;
    Ok(Row::new(case, "wgpu", samples[0], samples[1], "µs/task"))
}
