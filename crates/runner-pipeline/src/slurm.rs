//! How tasks become batch jobs.

use crate::PerKind;

/// The `[slurm]` table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SlurmSettings {
    /// What holds for every task that does not say otherwise.
    pub options: SlurmOptions,
    /// How many seconds of short tasks go into one job.
    pub pack: f64,
    /// The most jobs that are pending or running at once; at least 1.
    pub max_jobs: u32,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { options: SlurmOptions::default(), pack: 600.0, max_jobs: 200 }
    }
}

/// The keys of `[slurm]` that a task's own `slurm` may have too.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SlurmOptions {
    /// The account to charge.
    pub account: Option<String>,
    /// The partition, for every kind of device or by kind.
    pub partition: Option<PerKind<String>>,
    /// More arguments for `sbatch`, for every kind of device or by kind.
    pub flags: Option<PerKind<Vec<String>>>,
    /// The seconds that one task may take; above zero.
    pub time: Option<f64>,
}

impl SlurmOptions {
    /// The partition for a kind of device.
    pub fn partition_for(&self, kind: &str) -> Option<&str> {
        Self::for_kind(self.partition.as_ref(), kind).map(String::as_str)
    }

    /// The flags for a kind of device.
    pub fn flags_for(&self, kind: &str) -> &[String] {
        Self::for_kind(self.flags.as_ref(), kind).map_or(&[], Vec::as_slice)
    }

    fn for_kind<'a, T>(value: Option<&'a PerKind<T>>, kind: &str) -> Option<&'a T> {
        match value? {
            PerKind::Plain(value) => Some(value),
            table => table.entry(kind),
        }
    }
}
