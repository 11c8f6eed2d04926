#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "affinity")]
pub use affinity;
pub use critical_path;
#[cfg(feature = "device-select")]
pub use device_select;
#[cfg(feature = "executor")]
pub use executor;
#[cfg(feature = "formats")]
pub use formats;
pub use heft;
#[cfg(feature = "shm-trees")]
pub use shm_trees;
#[cfg(any(feature = "stream-pool", feature = "cuda-unpinned"))]
pub use stream_pool;
pub use taskgraph;
#[cfg(feature = "topo")]
pub use topo;

/// Plans with the default planner, [`heft::Best`], and its default amount of work.
///
/// # Errors
///
/// If it finds no way to fit the tasks' `resident` memory.
pub fn plan(problem: &taskgraph::Problem) -> Result<taskgraph::Plan, taskgraph::NoPlan> {
    taskgraph::Scheduler::plan(&heft::Best, problem)
}

/// What this process may use, as a machine to plan for: `cpu0` and, with the `cuda` feature,
/// `gpu0`, `gpu1` and so on. Transfers are free until links are added.
///
/// ```
/// assert_eq!(hetsched::this_machine()?.devices()[0].name(), "cpu0");
/// # Ok::<(), hetsched::topo::Error>(())
/// ```
///
/// # Errors
///
/// If the CPUs cannot be discovered. A missing or broken GPU driver only means no GPUs.
#[cfg(feature = "topo")]
pub fn this_machine() -> Result<taskgraph::Machine, topo::Error> {
    let layout = topo::Layout::new(&topo::Topology::discover()?, topo::Split::default());
    #[cfg(feature = "cuda-unpinned")]
    let layout = {
        let gpus = device_select::cuda::devices().unwrap_or_default();
        let selection = device_select::Selector::automatic().select(&gpus);
        let chosen = selection.iter().flat_map(|selection| selection.chosen()).map(|&at| &gpus[at]);
        chosen.fold(layout, |layout, gpu| layout.with_gpu(gpu.pci().parse().ok(), Some(gpu.memory())))
    };
    Ok(layout.machine())
}
