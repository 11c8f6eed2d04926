//! `bench-wgpu [FILTER]` measures on the first of wgpu's adapters. `--probe` only names it, and `--check` runs
//! every case at a tiny size and reports no figures.

mod by_hand;
mod jacobi;
mod overhead;

use anyhow::{Context, Result};
use bench_support::{Row, missing, setup};
use device_select::Device;

use crate::by_hand::Gpu;

struct Scale {
    warm_up: usize,
    rounds: usize,
    tasks: usize,
    side: usize,
    /// How many runs of the Jacobi graph one measurement has.
    batches: usize,
}

const HARDWARE: Scale = Scale { warm_up: 4, rounds: 9, tasks: 16_000, side: 5760, batches: 50 };
const SOFTWARE: Scale = Scale { warm_up: 3, rounds: 15, tasks: 4000, side: 1024, batches: 3 };
const TINY: Scale = Scale { warm_up: 1, rounds: 1, tasks: 64, side: 20, batches: 3 };

fn main() -> Result<()> {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let is_checking = argument == "--check";
    let Some(adapter) = device_select::wgpu::adapters().into_iter().next() else {
        anyhow::ensure!(!argument.starts_with("--"), "wgpu has no adapter");
        missing("a wgpu adapter", "there is none; Mesa's Vulkan driver gives one on any machine");
        return Ok(());
    };
    let (scale, sort) =
        if adapter.is_software() { (&SOFTWARE, ", a software adapter") } else { (&HARDWARE, "") };
    let name = format!("{}{sort}", adapter.name());
    if argument == "--probe" {
        println!("{name} at `{}`, driver {}", adapter.info().device_pci_bus_id, adapter.info().driver_info);
        return Ok(());
    }
    if !is_checking {
        setup(format!("Adapter: {name}; driver: {}.", adapter.info().driver_info));
    }

    let gpu = Gpu::new(adapter.adapter())?;
    type Case = (&'static str, fn(&Gpu, &Scale, &str) -> Result<Row>, f64);
    let cases: [Case; 2] = [("jacobi", jacobi::run, 1.05), ("overhead/chain", overhead::run, 1.3)];
    for (case, run, target) in cases {
        if is_checking {
            run(&gpu, &TINY, case).context(case)?;
            println!("{case}: right");
        } else if case.contains(&argument) {
            run(&gpu, scale, case).context(case)?.target(target).note(format!("on {name}")).print();
        }
    }
    Ok(())
}
