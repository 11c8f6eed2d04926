//! Pipelines for large machines, and errors in costs.

use fastrand::Rng;
use taskgraph::{Device, Graph, Machine, Problem};

/// How real costs differ from stated ones. Each task is off by its own factor, on any device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CostError {
    /// By up to this share, uniformly.
    Uniform(f64),
    /// Pareto with index 2 and mean 1: one task in 16 takes over twice its cost, and one in 100 over five times.
    HeavyTails,
}

impl CostError {
    pub fn factors(self, problem: &Problem, seed: u64) -> Vec<f64> {
        let mut rng = Rng::with_seed(seed);
        let factor = |_| match self {
            Self::Uniform(share) => 1.0 + share * (2.0 * rng.f64() - 1.0),
            Self::HeavyTails => 0.5 / (1.0 - rng.f64()).sqrt(),
        };
        problem.tasks().map(factor).collect()
    }
}

/// A step that each item goes through: typical seconds on the CPU, cores, GB, and seconds on a GPU if it can use one.
type Stage = (f64, u32, f64, Option<f64>);

const VARIANT_CALLING: &[Stage] =
    &[(60.0, 2, 2.0, None), (400.0, 8, 16.0, None), (90.0, 4, 24.0, None), (300.0, 1, 6.0, None)];
const SWEEP: &[Stage] = &[(20.0, 1, 1.0, None), (200.0, 1, 2.0, None)];
const INFERENCE: &[Stage] = &[(40.0, 4, 4.0, None), (600.0, 8, 12.0, Some(20.0)), (10.0, 1, 1.0, None)];
const EITHER_DEVICE: &[Stage] =
    &[(15.0, 1, 2.0, None), (120.0, 4, 8.0, Some(30.0)), (60.0, 2, 4.0, Some(25.0))];

/// Each kind of pipeline with few items and with many.
pub fn pipelines(with_gpus: bool) -> Vec<Problem> {
    let kinds = if with_gpus {
        [(INFERENCE, 32, 4), (EITHER_DEVICE, 32, 2)]
    } else {
        [(VARIANT_CALLING, 64, 0), (SWEEP, 32, 0)]
    };
    kinds
        .into_iter()
        .flat_map(|(stages, cores, gpus)| [24, 50, 120].map(|items| pipeline(stages, items, cores, gpus)))
        .collect()
}

/// One step before all items and one after. Items differ in size by a factor of four.
fn pipeline(stages: &[Stage], items: u64, cores: u32, gpus: usize) -> Problem {
    let (mut rng, mut graph) = (Rng::with_seed(items), Graph::new());
    let first = graph.task("prepare").cost_on("cpu", 30.0).id();
    let mut lasts = Vec::new();
    for item in 0..items {
        let (size, mut before) = (0.4 + 1.2 * rng.f64(), first);
        for (number, &(seconds, cores, gigabytes, on_gpu)) in stages.iter().enumerate() {
            let mut task = graph.task(format!("{item}.{number}"));
            task.cost_on("cpu", seconds * size).cores(cores).memory(gigabytes * 1e9).after(before);
            if let Some(seconds) = on_gpu {
                task.cost_on("gpu", seconds * size).host_cores(1);
            }
            before = task.id();
        }
        lasts.push(before);
    }
    let merge = graph.task("merge").cost_on("cpu", 30.0).cores(8).id();
    lasts.into_iter().for_each(|last| graph.edge(last, merge, 0.0));
    let cpu = Device::cpu("cpu0").with_cores(cores).with_memory(f64::from(cores) * 4e9);
    let gpus =
        (0..gpus).map(|number| Device::gpu(format!("gpu{number}")).with_memory(24e9).with_host("cpu0"));
    Problem::new(graph, [cpu].into_iter().chain(gpus).collect::<Machine>()).expect("every stage fits")
}
