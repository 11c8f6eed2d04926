//! The whole way: discover, select devices, plan, run on workers and streams, and draw the run.
//! With no GPU it all runs on the CPUs.
//!
//!     cargo run -p hetsched --features cuda --example tour -- tour.svg

use std::path::Path;
use std::time::Duration;

use hetsched::affinity::Policy;
use hetsched::device_select::{Selector, cuda};
use hetsched::executor::{BoxError, Executor, Graph};
use hetsched::topo::Topology;

const BLOCKS: usize = 8;
const LENGTH: usize = 1 << 16;

fn main() -> Result<(), BoxError> {
    tour(Path::new(&std::env::args_os().nth(1).ok_or("name the SVG file to write")?))
}

fn tour(chart: &Path) -> Result<(), BoxError> {
    let topology = Topology::discover()?;
    let gpus = cuda::devices().unwrap_or_default();
    let selection = Selector::automatic().select(&gpus);
    let ordinals = selection.iter().flat_map(|selection| selection.chosen()).map(|&at| gpus[at].ordinal());
    let executor = Executor::builder().policy(Policy::FastestFirst).gpus(ordinals).build()?;
    println!("{} workers on CPUs {}, and {} GPUs", executor.workers(), topology.cpus(), gpus.len());

    // Each block is filled, copied by a CPU or a GPU as the plan chooses, and added to the total.
    let mut graph = Graph::new();
    let total = graph.data(0);
    for block in 0..BLOCKS {
        let [original, copy] = [(); 2].map(|()| graph.buffer(vec![0_u32; LENGTH]));
        graph
            .add_with(original.write(), move |values| values.fill(block as u32))
            .name(format!("fill {block}"));
        graph
            .add_with((original.read(), copy.write()), |(original, copy)| copy.copy_from_slice(original))
            .gpu(|gpu, (original, mut copy)| Ok(gpu.stream().memcpy_dtod(&original, &mut copy)?))
            .cost(Duration::from_millis(100))
            .name(format!("copy {block}"));
        graph
            .add_with((copy.read(), total.write()), |(copy, total)| {
                *total += copy.iter().map(|&n| n as usize).sum::<usize>()
            })
            .name(format!("add {block}"));
    }

    graph.set_tracing(true);
    executor.run(&mut graph)?;
    assert_eq!(*graph.get(total), LENGTH * (0..BLOCKS).sum::<usize>());
    let trace = graph.trace().ok_or("the run left no trace")?;

    // The first run went by guesses. The next is planned from what it measured.
    let problem = executor.problem(&mut graph)?;
    println!(
        "ran in {:.6} s; the next run is planned at {:.6} s",
        trace.makespan(),
        hetsched::plan(&problem)?.makespan()
    );
    Ok(hetsched::formats::write::run_svg(std::fs::File::create(chart)?, &problem, &trace, &[])?)
}

#[cfg(target_os = "linux")]
#[test]
fn the_tour_uses_a_gpu_and_draws_it() {
    test_driver::Setup::new().devices(1).memory(1 << 28).run(|driver| {
        let folder = tempfile::tempdir().unwrap();
        tour(&folder.path().join("tour.svg")).unwrap();
        assert!(std::fs::read_to_string(folder.path().join("tour.svg")).unwrap().contains("gpu0"));
        assert!(driver.calls("cuMemcpyDtoDAsync") > 0);
        assert_eq!(hetsched::this_machine().unwrap().devices()[1].host(), Some("cpu0"));
    });
}
