//! A sweep of processes on one card: `hetsched map --gpu` against every fixed number at a time.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{output, release_binary};
use bench_support::{Row, seconds};
use cudarc::driver::CudaContext;
use device_select::cuda::{CudaDevice, VISIBLE_DEVICES};

use crate::spin;

/// The first argument of this program when it is a job. The second is a [`Sweep`]'s name.
pub const JOB_FLAG: &str = "--job";
const MOST_PER_CARD: usize = 8;

pub struct Sweep {
    pub name: &'static str,
    jobs: usize,
    /// A job holds one part in this many of the card's memory.
    memory_parts: u64,
    kernels: usize,
    /// The steps of each.
    spin: u32,
    /// What stands for the host's work between two kernels.
    pause: Duration,
}

pub const LAUNCHES: Sweep = Sweep {
    name: "launches",
    jobs: 16,
    memory_parts: 20,
    kernels: 2000,
    spin: 150_000,
    pause: Duration::from_millis(3),
};
pub const COMPUTE: Sweep = Sweep {
    name: "compute",
    jobs: 12,
    memory_parts: 4,
    kernels: 1000,
    spin: 1_500_000,
    pause: Duration::ZERO,
};
pub const TINY: Sweep =
    Sweep { name: "tiny", jobs: 2, memory_parts: 4, kernels: 2, spin: 3, pause: Duration::ZERO };

/// Is one job of the sweep with this name.
pub fn job(gpu: &CudaDevice, name: &str) -> Result<()> {
    let sweep =
        [LAUNCHES, COMPUTE, TINY].into_iter().find(|sweep| sweep.name == name).context("no such sweep")?;
    let context = CudaContext::new(gpu.ordinal())?;
    let (kernel, stream) = (spin::load(&context)?, context.default_stream());
    let _model = stream.alloc_zeros::<u8>((gpu.memory() / sweep.memory_parts) as usize)?;
    let mut state = stream.alloc_zeros::<u32>(1)?;
    for _ in 0..sweep.kernels {
        stream.memset_zeros(&mut state)?;
        spin::launch(&kernel, &stream, &mut state, sweep.spin)?;
        stream.synchronize()?;
        std::thread::sleep(sweep.pause);
    }
    spin::check(stream.clone_dtoh(&state)?, sweep.spin as usize)
}

/// The one in the bundle, which is known by its script `run`, or else one that is built now.
fn hetsched(this_program: &Path) -> Result<PathBuf> {
    let beside = this_program.with_file_name("hetsched");
    if this_program.with_file_name("run").exists() { Ok(beside) } else { release_binary() }
}

impl Sweep {
    /// The seconds that it takes with so many jobs at a time. It is an error if any fails, as for memory.
    pub fn fixed(&self, gpu: &CudaDevice, at_a_time: usize) -> Result<f64> {
        let (program, started) = (std::env::current_exe()?, AtomicUsize::new(0));
        let run_jobs = || {
            while started.fetch_add(1, Ordering::Relaxed) < self.jobs {
                let mut job = Command::new(&program);
                job.args([JOB_FLAG, self.name]).env(VISIBLE_DEVICES, gpu.visible_id()).stdout(Stdio::null());
                let ended = job.output()?;
                if !ended.status.success() {
                    started.store(self.jobs, Ordering::Relaxed);
                }
                ensure!(ended.status.success(), "a job failed: {}", String::from_utf8_lossy(&ended.stderr));
            }
            Ok(())
        };
        seconds(|| {
            std::thread::scope(|scope| {
                let threads = Vec::from_iter((0..at_a_time).map(|_| scope.spawn(run_jobs)));
                threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
            })
        })
    }

    /// The seconds that `map --gpu` takes, from no history. It is an error if any task is lost.
    fn packed(&self, gpu: &CudaDevice) -> Result<f64> {
        let (program, state) = (std::env::current_exe()?, tempfile::tempdir()?);
        let mut map = Command::new(hetsched(&program)?);
        map.args(["map", "--gpu", &format!("\"$PROGRAM\" {JOB_FLAG} {}", self.name), ":::"]);
        map.args((0..self.jobs).map(|job| job.to_string()));
        map.env("PROGRAM", &program)
            .env("XDG_STATE_HOME", state.path())
            .env(VISIBLE_DEVICES, gpu.visible_id());
        seconds(|| output(&mut map))
    }

    pub fn run(&self, gpu: &CudaDevice, case: &str) -> Result<Vec<Row>> {
        let (packed, alone) = (self.packed(gpu)?, self.fixed(gpu, 1)?);
        let most = MOST_PER_CARD.min(std::thread::available_parallelism()?.get());
        // If some number does not fit in memory, no higher one does.
        let others = (2..=most).map_while(|count| Some((count, self.fixed(gpu, count).ok()?)));
        let (count, best) =
            others.fold((1, alone), |best, tried| if tried.1 < best.1 { tried } else { best });
        Ok(vec![
            Row::new(case, "best fixed number", packed, best, "s")
                .target(1.15)
                .note(format!("{count} per card")),
            Row::new(case, "one per card", packed, alone, "s").target(1.05),
        ])
    }
}
