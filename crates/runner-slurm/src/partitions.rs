//! What the cluster's partitions allow, so that no job asks for what it would wait for in vain.

use crate::client;

/// Slurm gives a node this many MiB when it does not keep track of memory.
const UNTRACKED_MEMORY: u64 = 1;

/// The most that a job can have. What is `None` has no known limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub cores: Option<u32>,
    pub mebibytes: Option<u64>,
    pub minutes: Option<u64>,
    pub has_gpus: Option<bool>,
}

impl Limits {
    pub fn tracks_memory(&self) -> bool {
        self.mebibytes != Some(UNTRACKED_MEMORY)
    }
}

/// One row for each kind of node in each partition. With no rows, nothing is known.
#[derive(Debug, Default)]
pub(crate) struct Partitions(Vec<Row>);

#[derive(Debug)]
struct Row {
    name: String,
    is_default: bool,
    limits: Limits,
}

impl Partitions {
    /// Some sites keep `sinfo` from their users, and a run can do without it.
    pub fn ask() -> Self {
        let table = client::run("sinfo", &["--all", "--exact", "--noheader", "--format=%P|%c|%m|%l|%G"]);
        let mut partitions = Self::parse(&table.unwrap_or_default());
        if let Ok(chosen) = std::env::var("SBATCH_PARTITION") {
            for row in &mut partitions.0 {
                row.is_default = chosen.split(',').any(|name| name == row.name);
            }
        }
        partitions
    }

    pub fn parse(table: &str) -> Self {
        let row = |line: &str| {
            let [name, cores, memory, time, resources] = Vec::from_iter(line.trim().split('|'))[..] else {
                return None;
            };
            let has_gpus = Some(resources.split(',').any(|resource| resource.starts_with("gpu")));
            let limits = Limits {
                cores: cores.parse().ok(),
                mebibytes: memory.parse().ok(),
                minutes: minutes(time),
                has_gpus,
            };
            Some(Row { name: name.trim_end_matches('*').into(), is_default: name.ends_with('*'), limits })
        };
        Self(table.lines().filter_map(row).collect())
    }

    /// For a job in any of the partitions that `names` lists, or else in the default one.
    pub fn limits(&self, names: Option<&str>) -> Limits {
        let is_named =
            |row: &&Row| names.map_or(row.is_default, |names| names.split(',').any(|name| name == row.name));
        let is_known = |name: &str| self.0.iter().any(|row| row.name == name);
        if !names.is_none_or(|names| names.split(',').all(is_known)) {
            return Limits::default();
        }
        Self::combined(self.0.iter().filter(is_named))
    }

    /// Whether a job for `names`, or else for the default, is in more than one partition.
    pub fn are_several(&self, names: Option<&str>) -> bool {
        let mut defaults = self.0.iter().filter(|row| row.is_default).map(|row| &row.name);
        let first = defaults.next();
        names.map_or_else(|| defaults.any(|name| Some(name) != first), |names| names.contains(','))
    }

    /// For a job anywhere.
    pub fn widest(&self) -> Limits {
        Self::combined(self.0.iter())
    }

    fn combined<'a>(rows: impl Iterator<Item = &'a Row>) -> Limits {
        fn larger<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.zip(b).map(|(a, b)| a.max(b))
        }
        let wider = |a: Limits, b: Limits| Limits {
            cores: larger(a.cores, b.cores),
            mebibytes: larger(a.mebibytes, b.mebibytes),
            minutes: larger(a.minutes, b.minutes),
            has_gpus: larger(a.has_gpus, b.has_gpus),
        };
        rows.map(|row| row.limits).reduce(wider).unwrap_or_default()
    }
}

/// Slurm writes `30:00`, `4:00:00`, `2-00:00:00` or `infinite`.
fn minutes(time: &str) -> Option<u64> {
    let (days, clock) = time.split_once('-').unwrap_or(("0", time));
    let seconds =
        clock.split(':').try_fold(0, |sum: u64, part| Some(sum * 60 + part.parse::<u64>().ok()?))?;
    Some(days.parse::<u64>().ok()? * 24 * 60 + seconds / 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_may_have_the_most_that_any_node_of_its_partitions_has() {
        let partitions = Partitions::parse(
            "short*|32|64000|30:00|(null)\nshort*|16|128000|30:00|(null)\nlong|8|1000|2-12:00:00|(null)\n\
             ai|64|512000|infinite|nvme:1,gpu:a100:4(S:0-1)",
        );
        let of = |names| {
            let Limits { cores, mebibytes, minutes, has_gpus } = partitions.limits(names);
            (cores, mebibytes, minutes, has_gpus)
        };
        assert_eq!(of(None), (Some(32), Some(128_000), Some(30), Some(false)));
        assert_eq!(of(Some("long,short")), (Some(32), Some(128_000), Some(3600), Some(false)));
        assert_eq!(of(Some("ai")), (Some(64), Some(512_000), None, Some(true)));
        assert_eq!(of(Some("hidden")), (None, None, None, None));
    }
}
