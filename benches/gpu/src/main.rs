//! `bench-gpu [FILTER]` measures. `--probe` only looks for a GPU, and `--check` runs every case at
//! a tiny size, on any driver, and reports no figures.

mod cholesky;
mod copying;
mod cudastf;
#[path = "../../../crates/executor/examples/cholesky_gpu/factorisation.rs"]
mod factorisation;
mod forking;
#[path = "../../../crates/executor/examples/cholesky_gpu/gpu_kernels.rs"]
mod gpu_kernels;
mod jacobi;
#[path = "../../../crates/executor/examples/cholesky/kernels.rs"]
mod kernels;
mod overhead;
mod replay;
#[path = "../../../crates/executor/examples/jacobi_gpu/rod.rs"]
mod rod;
mod spin;
mod sweep;
#[path = "../../../crates/executor/examples/cholesky/tiles.rs"]
mod tiles;

use anyhow::{Context, Result, ensure};
use bench_support::{Row, missing, setup};
use cudarc::driver::CudaContext;
use device_select::cuda::CudaDevice;

struct Scale {
    warm_up: usize,
    rounds: usize,
    forks: usize,
    /// The steps of a short kernel.
    spin: u32,
    tasks: usize,
    tiles: usize,
    tile_side: usize,
    /// Of a rod, and of a copy.
    bytes: usize,
    /// How many runs of a graph one measurement has.
    batches: usize,
    /// The kernels of a replayed graph.
    replayed: usize,
}

const FULL: Scale = Scale {
    warm_up: 4,
    rounds: 9,
    forks: 1000,
    spin: 4000,
    tasks: 16_000,
    tiles: 20,
    tile_side: 512,
    bytes: 256 << 20,
    batches: 50,
    replayed: 1000,
};
const TINY: Scale = Scale {
    warm_up: 1,
    rounds: 1,
    forks: 10,
    spin: 3,
    tasks: 64,
    tiles: 3,
    tile_side: 4,
    bytes: 400,
    batches: 3,
    replayed: 10,
};

fn first_gpu(allow_stand_in: bool) -> Result<CudaDevice> {
    let gpu = device_select::cuda::devices()?.into_iter().next().context("the driver shows none")?;
    ensure!(allow_stand_in || !gpu.name().contains("test driver"), "the test driver gives no timings");
    Ok(gpu)
}

fn main() -> Result<()> {
    let argument = std::env::args().nth(1).unwrap_or_default();
    if argument == sweep::JOB_FLAG {
        return sweep::job(&first_gpu(true)?, &std::env::args().nth(2).unwrap_or_default());
    }
    let checking = argument == "--check";
    let gpu = match (first_gpu(checking || argument == "--probe"), argument.as_str()) {
        (Ok(gpu), "--probe") => {
            println!("{}", gpu.name());
            return Ok(());
        }
        (Ok(gpu), _) => gpu,
        (Err(why), "--probe" | "--check") => return Err(why.context("no GPU")),
        (Err(why), _) => {
            missing("a GPU", why);
            return Ok(());
        }
    };
    let scale = if checking { &TINY } else { &FULL };
    if !checking {
        let queues = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").unwrap_or("unset".into());
        setup(format!("GPU: {}; `CUDA_DEVICE_MAX_CONNECTIONS` is {queues}.", gpu.name()));
    }

    let context = &CudaContext::new(gpu.ordinal())?;
    // SAFETY: each case orders its own work, and checks its results.
    unsafe { context.disable_event_tracking() };
    let wants_cudastf = !checking && ["jacobi", "cholesky"].iter().any(|case| case.contains(&argument));
    let cudastf = wants_cudastf
        .then(|| cudastf::CudaStf::build().inspect_err(|why| missing("CUDASTF", why)).ok())
        .flatten();
    let one = |row: Result<Row>, target| Ok(vec![row?.target(target)]);
    let sweep = |sweep: sweep::Sweep, case: &str| match checking {
        true => sweep::TINY.fixed(&gpu, 2).map(|_| Vec::new()),
        false => sweep.run(&gpu, case),
    };
    type Case<'a> = (&'static str, &'a dyn Fn(&str) -> Result<Vec<Row>>);
    let cases: [Case<'_>; 11] = [
        ("fork/8-threads", &|case| one(forking::run(context, scale, case, 8), 0.9)),
        ("fork/1-thread", &|case| one(forking::run(context, scale, case, 1), 1.0)),
        ("overhead/chain", &|case| one(overhead::run(context, scale, case, 1), 1.3)),
        ("overhead/16-chains", &|case| one(overhead::run(context, scale, case, 16), 1.3)),
        ("jacobi", &|case| jacobi::run(context, scale, case, cudastf.as_ref())),
        ("replay", &|case| one(replay::run(context, scale, case), 1.1)),
        ("copy/pinned", &|case| one(copying::run(context, scale, case, true), 1.0 / 0.9)),
        ("copy/ordinary", &|case| one(copying::run(context, scale, case, false), 1.0 / 0.7)),
        ("cholesky", &|case| cholesky::run(gpu.ordinal(), scale, case, cudastf.as_ref())),
        ("sweep/launches", &|case| sweep(sweep::LAUNCHES, case)),
        ("sweep/compute", &|case| sweep(sweep::COMPUTE, case)),
    ];
    for (case, run) in cases.into_iter().filter(|(case, _)| checking || case.contains(&argument)) {
        let rows = run(case).context(case)?;
        if checking { println!("{case}: right") } else { rows.into_iter().for_each(Row::print) }
    }
    Ok(())
}
