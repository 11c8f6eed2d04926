//! Commands as batch jobs on a Slurm cluster that shares this machine's files.
//!
//! | Module | Its job |
//! |---|---|
//! | `request`, `partitions`, `setbacks` | what a task's job asks for, at first and after Slurm has ended one |
//! | `pool`, `packing`, `ending` | tasks with one request, how many jobs they get, and what becomes of those |
//! | `caller`, `client` | when Slurm is called, and how |
//! | `store`, `node` | the files between a run and its jobs, and the job's side of them |
//! | `backend`, `earlier` | the run's side, and what it finds of an earlier run |

mod backend;
mod caller;
mod client;
mod earlier;
mod ending;
mod node;
mod packing;
mod partitions;
mod pool;
mod request;
mod setbacks;
mod store;
mod waits;

use std::path::{Path, PathBuf};
use std::time::Duration;

use pipeline::SlurmSettings;
use taskgraph::{CPU, Device, GPU, Machine};

pub(crate) use self::backend::SlurmBackend;
use self::caller::JobRules;
pub(crate) use self::earlier::{EarlierJobs, Stage, survey};
pub use self::node::{SUBCOMMAND, serve};
use self::partitions::Partitions;
use self::pool::Pool;
use self::request::{Demand, Minimum, Options, Request};
use self::store::{Summary, Task, now};
use self::waits::Waits;
use crate::error::{Error, Result};
use ::backend::BatchTask;

/// The devices have this many cores, so that every ready task is handed over and can be packed.
const ROOM: u32 = 1 << 16;

/// A cluster, as one pipeline may use it.
#[derive(Debug)]
pub(crate) struct Cluster {
    settings: SlurmSettings,
    /// Where this pipeline's pools lie.
    folder: PathBuf,
    rules: JobRules,
    waits: Waits,
    grace: Duration,
}

impl Cluster {
    /// For the pipeline file with this name, whose state is in `state`. A dry run needs no Slurm.
    pub fn find(
        settings: SlurmSettings,
        state: &Path,
        pipeline: &str,
        grace: Duration,
        is_dry: bool,
    ) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_missing =
            |name: &&str| !std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        if let Some(name) = ["sbatch", "squeue", "scancel"].into_iter().find(is_missing).filter(|_| !is_dry) {
            return Err(Error::Slurm(format!(
                "`{name}` is not on PATH; run this on a login node of the cluster"
            )));
        }
        let folder = earlier::folder_of(state, pipeline);
        let program = std::env::current_exe().map_err(Error::io("find hetsched's own path"))?;
        // Slurm's file name patterns have no way to write a backslash.
        if let Some(path) =
            [&folder, &program].into_iter().find(|path| path.to_str().is_none_or(|text| text.contains('\\')))
        {
            return Err(Error::Slurm(format!(
                "Slurm cannot be given {}: it has a backslash, or is not Unicode",
                path.display()
            )));
        }
        let rules = JobRules {
            pack: settings.pack,
            most_jobs: settings.max_jobs as usize,
            program,
            partitions: Partitions::ask(),
        };
        Ok(Self { settings, waits: Waits::read(&folder, now()), folder, rules, grace })
    }

    /// One device for the cluster's CPUs, and one for its GPUs if it has any or some task `needs_gpus`.
    pub fn machine(&self, needs_gpus: bool) -> Machine {
        let partition = self.settings.options.partition_for(GPU);
        let is_own = partition != self.settings.options.partition_for(CPU);
        let has_gpus = self.rules.partitions.limits(partition).has_gpus.unwrap_or(is_own);
        let gpus =
            (has_gpus || needs_gpus).then(|| Device::gpu("slurm/gpu").with_cores(ROOM).with_host("slurm"));
        [Device::cpu("slurm").with_cores(ROOM)].into_iter().chain(gpus).collect()
    }

    /// The cores of the largest node, if that is known.
    pub fn most_cores(&self) -> Option<u32> {
        self.rules.partitions.widest().cores
    }

    /// The seconds that a job for each kind of device has lately waited.
    pub fn queue_waits(&self) -> Vec<(String, f64)> {
        [CPU, GPU].map(|kind| (kind.into(), self.waits.typical(kind))).into()
    }

    fn request(&self, task: &BatchTask<'_>, minimum: Minimum) -> Request {
        let demand = Demand {
            cores: task.cpu_cores,
            gpus: task.gpus,
            stated_bytes: task.stated_bytes,
            learned_bytes: task.learned_bytes,
            timeout: task.spec.timeout.map(|seconds| seconds + self.grace.as_secs_f64()),
            expected_seconds: task.expected_seconds,
        };
        let options = Options::new(&self.settings.options, task.spec.extras().slurm.as_ref(), task.kind);
        Request::new(&demand, options, minimum, self.rules.pack, &self.rules.partitions)
    }

    /// The `sbatch` lines for these tasks if all were ready at once, the most urgent first.
    pub fn sbatch_lines<'a>(&self, tasks: impl Iterator<Item = BatchTask<'a>>) -> Vec<String> {
        let mut pools = Vec::<Pool>::new();
        for task in tasks {
            let request = self.request(&task, Minimum::default());
            let index = pools.iter().position(|pool| pool.request == request).unwrap_or_else(|| {
                pools.push(Pool::new(self.folder.join(format!("POOL{}", pools.len() + 1)), request));
                pools.len() - 1
            });
            pools[index].add(task.urgency, Task { summary: summary(&task), ..Task::default() });
        }
        let mut shortages = Vec::from_iter(
            pools.iter().filter_map(|pool| Some((pool, pool.shortage(self.rules.pack, 0.0)?))),
        );
        shortages.sort_by(|a, b| b.1.urgency.total_cmp(&a.1.urgency));
        let (mut lines, largest) = (Vec::new(), self.rules.largest_array());
        for (pool, shortage) in shortages {
            for first in (0..shortage.jobs).step_by(largest) {
                let jobs = largest.min(shortage.jobs - first) as u32;
                let (_, arguments) = pool.draft(
                    jobs,
                    shortage.window,
                    self.rules.most_minutes(pool),
                    &self.rules.program,
                    0.0,
                );
                lines.push(format!(
                    "sbatch {}",
                    Vec::from_iter(arguments.iter().map(|argument| quote(argument))).join(" ")
                ));
            }
        }
        lines
    }
}

fn summary(task: &BatchTask<'_>) -> Summary {
    let (name, task_type, receipt) = (task.name.into(), task.task_type.into(), task.receipt.clone());
    Summary { name, task_type, expected_seconds: task.expected_seconds, receipt }
}

/// A word as the shell must be given it.
fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=+%:,./@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
