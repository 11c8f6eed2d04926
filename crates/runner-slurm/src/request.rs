//! What a task's job asks Slurm for.

use pipeline::SlurmOptions;
use serde::{Deserialize, Serialize};

use crate::partitions::{Limits, Partitions};

const MEBIBYTE: f64 = (1 << 20) as f64;
/// A job asks for this many times the expected time, and the most memory that was seen.
const TIME_MARGIN: f64 = 2.0;
const MEMORY_MARGIN: f64 = 1.5;
/// Small figures are mostly noise, such as a cold file system or a peak between two samples.
pub(crate) const LEAST_MINUTES: u64 = 4;
const LEAST_MEBIBYTES: u64 = 256;
/// The time for a task of which nothing is known.
const UNKNOWN_MINUTES: u64 = 60;
/// How much a limit grows when a task has met it. A guess may be further off than a statement.
const GROWTH_OF_STATED: u64 = 2;
const GROWTH_OF_GUESSED: u64 = 4;
/// The memory to try after a job with the site's default, of unknown size, had too little.
const BEYOND_DEFAULT_MEBIBYTES: u64 = 8 << 10;

/// What is stated and learned of a task, on the kind of device that the plan has chosen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    pub cores: u32,
    pub gpus: u32,
    pub stated_bytes: Option<f64>,
    pub learned_bytes: Option<f64>,
    /// The time after which it is stopped, with the time that stopping may take.
    pub timeout: Option<f64>,
    pub expected_seconds: Option<f64>,
}

/// What a task has been found to need at least, by running out of less.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Minimum {
    pub minutes: u64,
    pub mebibytes: u64,
}

/// Tasks with equal requests can run in each other's jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct JobRequest {
    pub cores: u32,
    pub gpus: u32,
    /// With `None`, the site's default.
    pub mebibytes: Option<u64>,
    /// The time that one task may take. A job for several has more.
    pub minutes: u64,
    /// Whether that is neither `slurm.time` nor what a task has been found to need, so that less may do.
    #[serde(default)]
    pub is_time_guessed: bool,
    /// Whether a job goes on to another task when it has ended one.
    pub is_packed: bool,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub flags: Vec<String>,
}

/// The pipeline's `[slurm]` table with a task's own, for one kind of device.
#[derive(Debug, Default)]
pub(crate) struct JobOptions {
    account: Option<String>,
    pub partition: Option<String>,
    flags: Vec<String>,
    seconds: Option<f64>,
}

impl JobOptions {
    pub fn new(pipeline: &SlurmOptions, task: Option<&SlurmOptions>, kind: &str) -> Self {
        let outer_first = || [pipeline].into_iter().chain(task);
        Self {
            account: outer_first().filter_map(|options| options.account.clone()).next_back(),
            partition: outer_first()
                .filter_map(|options| options.partition_for(kind))
                .next_back()
                .map(Into::into),
            flags: outer_first().flat_map(|options| options.flags_for(kind)).cloned().collect(),
            seconds: outer_first().filter_map(|options| options.time).next_back(),
        }
    }
}

impl JobRequest {
    /// `pack` is the seconds of short tasks that a job should hold.
    pub fn new(
        demand: &Demand,
        options: JobOptions,
        minimum: Minimum,
        pack: f64,
        partitions: &Partitions,
    ) -> Self {
        let limits = partitions.limits(options.partition.as_deref());
        let in_minutes = |seconds: f64| (seconds / 60.0).ceil() as u64;
        let guessed = demand.expected_seconds.map_or(UNKNOWN_MINUTES, |seconds| {
            next_step(in_minutes(seconds * TIME_MARGIN).max(LEAST_MINUTES))
        });
        let stated =
            options.seconds.map(in_minutes).or(demand.timeout.map(|seconds| in_minutes(seconds) + 1));
        let most_minutes = limits.minutes.unwrap_or(u64::MAX);
        // A stated time that the partition does not allow is for Slurm to refuse.
        let minutes = match options.seconds {
            Some(seconds) => in_minutes(seconds).max(minimum.minutes.min(most_minutes)),
            None => stated.unwrap_or(guessed).max(minimum.minutes).min(most_minutes),
        };
        Self {
            cores: demand.cores.max(1),
            gpus: demand.gpus,
            mebibytes: if limits.tracks_memory() { memory(demand, minimum, limits) } else { None },
            minutes: minutes.max(1),
            is_time_guessed: options.seconds.is_none() && minimum.minutes == 0,
            // One that has run out of time has all of its next job's.
            is_packed: pack > 0.0
                && minimum.minutes == 0
                && demand.expected_seconds.is_none_or(|seconds| seconds <= pack / 2.0),
            account: options.account,
            partition: options.partition,
            flags: options.flags,
        }
    }

    /// Whether a packed job that was asked for with `self` will do for a short task's `other`.
    pub fn serves(&self, other: &Self) -> bool {
        let default_will_do = self.mebibytes.is_none() && other.mebibytes == Some(LEAST_MEBIBYTES);
        let alike = Self {
            minutes: self.minutes,
            is_time_guessed: self.is_time_guessed,
            mebibytes: self.mebibytes,
            ..other.clone()
        };
        self.is_packed
            && *self == alike
            && self.minutes >= other.minutes
            && (default_will_do || self.mebibytes == other.mebibytes)
    }

    /// The minutes to ask for after `self`'s were too few, if the partition has more.
    pub fn more_minutes(&self, partitions: &Partitions) -> Option<u64> {
        let most = partitions.limits(self.partition.as_deref()).minutes.unwrap_or(u64::MAX);
        Some(self.minutes.saturating_mul(GROWTH_OF_GUESSED).min(most)).filter(|&more| more > self.minutes)
    }

    /// The memory to ask for after a job with `had` ran out, if the partition's nodes have more.
    pub fn more_mebibytes(&self, had: Option<u64>, is_stated: bool, partitions: &Partitions) -> Option<u64> {
        let most = partitions.limits(self.partition.as_deref()).mebibytes.unwrap_or(u64::MAX);
        let growth = if is_stated { GROWTH_OF_STATED } else { GROWTH_OF_GUESSED };
        let had = had.or(self.mebibytes);
        let more = had.map_or(BEYOND_DEFAULT_MEBIBYTES, |had| had.saturating_mul(growth)).min(most);
        (more > had.unwrap_or(0)).then_some(more)
    }

    /// `sbatch`'s options for a job of so many minutes.
    pub fn arguments(&self, minutes: u64) -> Vec<String> {
        let is_given = |starts: &[&str]| {
            self.flags.iter().any(|flag| starts.iter().any(|start| flag.starts_with(start)))
        };
        // Some sites set SBATCH_EXPORT=NONE, which would take the shell's variables from the commands.
        let mut arguments =
            vec!["--export=ALL".into(), "--nodes=1".into(), "--ntasks=1".into(), format!("--time={minutes}")];
        if !is_given(&["--cpus-per-gpu"]) {
            arguments.push(format!("--cpus-per-task={}", self.cores));
        }
        if let Some(size) = self.mebibytes
            && !is_given(&["--mem-per-"])
        {
            arguments.push(format!("--mem={size}M"));
        }
        let gpus = (self.gpus > 0 && !is_given(&["--gpus", "-G"])).then(|| format!("gpu:{}", self.gpus));
        let other_resources = self.stated_resources();
        if other_resources.is_none() {
            arguments.extend(gpus.iter().map(|gpus| format!("--gres={gpus}")));
        }
        arguments.extend(self.account.iter().map(|account| format!("--account={account}")));
        arguments.extend(self.partition.iter().map(|partition| format!("--partition={partition}")));
        // Of two options with one name, `sbatch` takes the later.
        arguments.extend(self.flags.iter().cloned());
        if let Some((gpus, others)) = gpus.zip(other_resources)
            && !others.split(',').any(|resource| resource.split(':').next() == Some("gpu"))
        {
            arguments.push(format!("--gres={others},{gpus}"));
        }
        arguments
    }

    /// The list of generic resources that its flags ask for.
    fn stated_resources(&self) -> Option<&str> {
        self.flags.iter().enumerate().rev().find_map(|(at, flag)| match flag.as_str() {
            "--gres" => self.flags.get(at + 1).map(String::as_str),
            flag => flag.strip_prefix("--gres="),
        })
    }
}

/// To Slurm a job is one task with all of its cores, which is what a program with threads expects. These
/// variables let `mpirun` and `srun` start a process on each of those cores instead.
pub(crate) fn for_launchers(cores: u32) -> [(String, String); 2] {
    [("SLURM_TASKS_PER_NODE".into(), cores.max(1).to_string()), ("SLURM_OVERCOMMIT".into(), "1".into())]
}

fn memory(demand: &Demand, minimum: Minimum, limits: Limits) -> Option<u64> {
    let in_mebibytes = |bytes: f64| (bytes / MEBIBYTE).ceil() as u64;
    let most = limits.mebibytes.unwrap_or(u64::MAX);
    // To Slurm, no memory means all of a node's.
    let stated = demand.stated_bytes.filter(|&bytes| bytes > 0.0);
    let learned = demand.learned_bytes.filter(|&bytes| stated.is_none_or(|stated| bytes > stated));
    let learned =
        learned.map(|bytes| next_step(in_mebibytes(bytes * MEMORY_MARGIN).max(LEAST_MEBIBYTES)).min(most));
    let found = Some(minimum.mebibytes).filter(|&size| size > 0);
    stated.map(in_mebibytes).max(learned).max(found)
}

/// Rounds up to 4, 6, 8, 12, 16 and so on, so that similar tasks make equal requests.
fn next_step(value: u64) -> u64 {
    let power = value.checked_next_power_of_two().unwrap_or(value);
    let between = power / 4 * 3;
    if between >= value { between } else { power }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACK: f64 = 600.0;

    fn cluster() -> Partitions {
        Partitions::parse("main*|8|16000|12:00:00|(null)")
    }

    fn asked(demand: Demand, minimum: Minimum) -> (u64, Option<u64>, bool) {
        let request = JobRequest::new(&demand, JobOptions::default(), minimum, PACK, &cluster());
        (request.minutes, request.mebibytes, request.is_packed)
    }

    #[test]
    fn what_is_stated_comes_before_what_was_learned_and_that_has_a_margin() {
        let learned = Demand {
            expected_seconds: Some(2400.0),
            learned_bytes: Some(1000.0 * MEBIBYTE),
            ..Demand::default()
        };
        let stated =
            Demand { stated_bytes: Some(1100.0 * MEBIBYTE), timeout: Some(3000.0), ..learned.clone() };
        let understated = Demand { stated_bytes: Some(MEBIBYTE), ..learned.clone() };
        assert_eq!(asked(Demand::default(), Minimum::default()), (60, None, true));
        assert_eq!(asked(learned, Minimum::default()), (96, Some(1536), false));
        assert_eq!(asked(stated, Minimum::default()), (51, Some(1100), false));
        assert_eq!(asked(understated, Minimum::default()).1, Some(1536));
    }

    #[test]
    fn margins_and_second_tries_stay_within_the_partition() {
        let large =
            Demand { expected_seconds: Some(36_000.0), learned_bytes: Some(15e9), ..Demand::default() };
        assert_eq!(asked(large.clone(), Minimum::default()), (720, Some(16_000), false));
        let request =
            |demand| JobRequest::new(&demand, JobOptions::default(), Minimum::default(), PACK, &cluster());
        assert_eq!(request(large.clone()).more_minutes(&cluster()), None);
        assert_eq!(request(large).more_mebibytes(None, false, &cluster()), None);

        let unknown = request(Demand::default());
        let minutes = unknown.more_minutes(&cluster()).unwrap();
        let mebibytes = unknown.more_mebibytes(Some(500), false, &cluster()).unwrap();
        assert_eq!(asked(Demand::default(), Minimum { minutes, mebibytes }), (240, Some(2000), false));
    }

    #[test]
    fn generic_resources_in_the_flags_leave_a_job_its_gpus() {
        for (flags, expected) in [
            (&[][..], "--gres=gpu:2"),
            (&["--gres=lscratch:10"], "--gres=lscratch:10,gpu:2"),
            (&["--gres=tmp:1", "--gres", "nvme:1,gpumem:8G"], "--gres=nvme:1,gpumem:8G,gpu:2"),
            (&["--gres=gpu:a100:2"], "--gres=gpu:a100:2"),
        ] {
            let flags = flags.iter().map(|&flag| flag.into()).collect();
            let arguments = JobRequest { gpus: 2, flags, ..JobRequest::default() }.arguments(1);
            assert_eq!(arguments.iter().rfind(|argument| argument.starts_with("--gres")).unwrap(), expected);
        }
    }

    #[test]
    fn a_cluster_that_does_not_track_memory_is_asked_for_none() {
        let demand = Demand { stated_bytes: Some(1e9), ..Demand::default() };
        let partitions = Partitions::parse("main*|8|1|infinite|(null)");
        assert_eq!(
            JobRequest::new(&demand, JobOptions::default(), Minimum::default(), PACK, &partitions).mebibytes,
            None
        );
    }
}
