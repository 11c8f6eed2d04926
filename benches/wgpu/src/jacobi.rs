//! Jacobi sweeps over a plate, against a loop that dispatches the same kernels and reads the same residual.

use anyhow::{Result, ensure};
use bench_support::{Row, interleave, seconds};
use executor::Graph;

use crate::Scale;
use crate::by_hand::Gpu;

/// Between two looks at the residual.
const SWEEPS: usize = 8;

/// It lacks only the constant `SIDE`.
const KERNELS: &str = "
@group(0) @binding(0) var<storage> old: array<f32>;
@group(0) @binding(1) var<storage, read_write> next: array<f32>;
@group(0) @binding(2) var<storage, read_write> residual: f32;

@compute @workgroup_size(32, 8) fn sweep(@builtin(global_invocation_id) id: vec3u) {
    let cell = id.y * SIDE + id.x;
    if all(id.xy > vec2u(0)) && all(id.xy < vec2u(SIDE - 1)) {
        next[cell] = (old[cell - 1] + old[cell + 1] + old[cell - SIDE] + old[cell + SIDE]) * 0.25;
    } else if all(id.xy < vec2u(SIDE)) {
        next[cell] = old[cell];
    }
}

@compute @workgroup_size(1) fn change() {
    var sum = 0.0;
    for (var row = 0u; row < SIDE; row += SIDE / 16) {
        sum += abs(old[row * SIDE + row] - next[row * SIDE + row]);
    }
    residual = sum;
}";

pub fn run(gpu: &Gpu, scale: &Scale, case: &str) -> Result<Row> {
    let Scale { side, batches, .. } = *scale;
    let source = &format!("const SIDE = {side}u;{KERNELS}");
    let start: Vec<_> = (0..side * side).map(|cell| (cell % 7) as f32).collect();
    let per_sweep = 1e6 / (batches * SWEEPS) as f64;

    let executor = gpu.executor()?;
    let mut graph = Graph::new();
    let (plate, next, residual) =
        (graph.buffer(start.clone()), graph.scratch::<f32>(start.len()), graph.data(0f32));
    graph.make_resident(plate);
    for (old, next) in [(plate, next), (next, plate)].repeat(SWEEPS / 2) {
        graph.add_wgsl((old.read(), next.overwrite()), source, "sweep", [side, side]);
    }
    graph.add_wgsl((plate.read(), next.read(), residual.overwrite()), source, "change", 1);
    let mut ours = || {
        let mut left = batches;
        let is_done = |_: &f32| {
            left -= 1;
            left == 0
        };
        Ok(seconds(|| Ok(executor.repeat(&mut graph, residual, is_done)?))? * per_sweep)
    };

    let (sweep, change) = (gpu.pipeline(source, "sweep"), gpu.pipeline(source, "change"));
    let bytes = size_of_val(&start[..]);
    let (own_plate, own_next, total, readable) =
        (gpu.storage(bytes), gpu.storage(bytes), gpu.storage(4), gpu.readable(4));
    gpu.queue.write_buffer(&own_plate, 0, bytemuck::cast_slice(&start));
    let sweeps = [gpu.bind(&sweep, &[&own_plate, &own_next]), gpu.bind(&sweep, &[&own_next, &own_plate])];
    let all = gpu.bind(&change, &[&own_plate, &own_next, &total]);
    let mut last_residual = Vec::new();
    let mut batch = || -> Result<()> {
        let mut encoder = gpu.encoder();
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&sweep);
        for group in sweeps.iter().cycle().take(SWEEPS) {
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(side.div_ceil(32) as u32, side.div_ceil(8) as u32, 1);
        }
        pass.set_pipeline(&change);
        pass.set_bind_group(0, &all, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        last_residual = gpu.finish(encoder, &total, &readable)?;
        Ok(())
    };
    let mut by_hand = || Ok(seconds(|| (0..batches).try_for_each(|_| batch()))? * per_sweep);

    interleave(scale.warm_up, &mut [&mut ours, &mut by_hand])?;
    let samples = interleave(scale.rounds, &mut [&mut ours, &mut by_hand])?;
    let theirs = gpu.finish(gpu.encoder(), &own_plate, &gpu.readable(bytes))?;
    let is_same = bytemuck::cast_slice::<_, u32>(graph.get(plate)) == theirs
        && last_residual == [graph.get(residual).to_bits()];
    ensure!(is_same && graph.get(plate) != start, "the results differ");
    Ok(Row::new(case, "wgpu", samples[0], samples[1], "µs/sweep"))
}
