//! A cluster as the planner sees it, and what a task's job asks of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use backend::{BatchTask, Error};
use pipeline::SlurmSettings;
use taskgraph::{CPU, Device, GPU, Machine};

use crate::caller::JobRules;
use crate::earlier::folder_of;
use crate::partitions::Partitions;
use crate::pool::{Pool, Shortage};
use crate::records::{Summary, Task, now};
use crate::request::{Demand, JobOptions, JobRequest, Minimum};
use crate::waits::Waits;

/// The devices have this many cores, so that every ready task is handed over and can be packed.
const ROOM: u32 = 1 << 16;

/// A cluster, as one pipeline may use it.
#[derive(Debug)]
pub struct Cluster {
    settings: SlurmSettings,
    /// Where this pipeline's pools lie.
    pub(crate) folder: PathBuf,
    pub(crate) rules: JobRules,
    pub(crate) waits: Waits,
    pub(crate) grace: Duration,
}

impl Cluster {
    /// For the pipeline file with this name, whose state is in `state`. A dry run needs no Slurm.
    ///
    /// # Errors
    /// Slurm's commands are missing, or cannot be given the paths of the folder or of this program.
    pub fn find(
        settings: SlurmSettings,
        state: &Path,
        pipeline: &str,
        grace: Duration,
        is_dry: bool,
    ) -> Result<Self, Error> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_missing =
            |name: &&str| !std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        if !is_dry && let Some(name) = ["sbatch", "squeue", "scancel"].into_iter().find(is_missing) {
            return Err(Error::Cluster(format!(
                "`{name}` is not on PATH; run this on a login node of the cluster"
            )));
        }
        let folder = folder_of(state, pipeline);
        let program = std::env::current_exe().map_err(Error::io("find hetsched's own path"))?;
        // Slurm's file name patterns have no way to write a backslash.
        if let Some(path) =
            [&folder, &program].into_iter().find(|path| path.to_str().is_none_or(|text| text.contains('\\')))
        {
            return Err(Error::Cluster(format!(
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

    pub(crate) fn request(&self, task: &BatchTask<'_>, minimum: Minimum) -> JobRequest {
        let demand = Demand {
            cores: task.cpu_cores,
            gpus: task.gpus,
            stated_bytes: task.stated_bytes,
            learned_bytes: task.learned_bytes,
            timeout: task.spec.timeout.map(|seconds| seconds + self.grace.as_secs_f64()),
            expected_seconds: task.expected_seconds,
        };
        let options = JobOptions::new(&self.settings.options, task.spec.extras().slurm.as_ref(), task.kind);
        JobRequest::new(&demand, options, minimum, self.rules.pack, &self.rules.partitions)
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
            pools[index].backlog.add(task.urgency, Task { summary: summary(&task), ..Task::default() });
        }
        let mut lines = Vec::new();
        let largest = self.rules.largest_array();
        for (index, shortage) in self.rules.shortages(&pools, 0.0) {
            for first in (0..shortage.jobs).step_by(largest) {
                let array = Shortage { jobs: largest.min(shortage.jobs - first), ..shortage };
                let arguments = self.rules.draft(&pools[index], array, 0.0).arguments;
                lines.push(format!(
                    "sbatch {}",
                    Vec::from_iter(arguments.iter().map(|argument| shown(argument))).join(" ")
                ));
            }
        }
        lines
    }
}

pub(crate) fn summary(task: &BatchTask<'_>) -> Summary {
    Summary {
        name: task.name.into(),
        task_type: task.task_type.into(),
        expected_seconds: task.expected_seconds,
        receipt: task.receipt.clone(),
    }
}

/// An argument as it would be typed.
fn shown(argument: &str) -> String {
    if argument.split('=').all(shell::is_plain) { argument.into() } else { shell::quote(argument) }
}
