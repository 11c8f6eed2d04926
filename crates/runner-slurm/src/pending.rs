//! What to make of the reason for which a job is pending.
//!
//! A reason is a hint. A job has only one, which may be that of a partition it does not need, or be
//! left from before the scheduler looked at it.

use crate::partitions::Partitions;
use crate::request::JobRequest;

/// A reason that would never let a job start is believed when it has lasted this many seconds.
pub(crate) const LASTING: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Prospect {
    /// It waits its turn.
    Usual,
    /// It probably does, but the user should hear if the reason lasts.
    Common,
    /// It may start, and the user should hear why it has not.
    Unusual,
    /// It will never start, if the reason lasts.
    Poor,
    /// The same, unless it asks for less time.
    TooLong,
    /// It will never start, and the partitions' own limits say so too.
    Hopeless,
}

const USUAL: [&str; 8] =
    ["", "None", "Priority", "Resources", "BeginTime", "Dependency", "Prolog", "Cleaning"];

const POOR: [&str; 7] = [
    "BadConstraints",
    "InvalidAccount",
    "InvalidQOS",
    "AccountNotAllowed",
    "QOSNotAllowed",
    "MaxMemPerLimit",
    "DependencyNeverSatisfied",
];

pub(crate) fn prospect(reason: &str, request: &JobRequest, partitions: &Partitions) -> Prospect {
    let partition = request.partition.as_deref();
    let is_limit_on_one_job =
        reason.contains("Max") && (reason.contains("PerJob") || reason.contains("PerNode"));
    match reason {
        _ if USUAL.contains(&reason) => Prospect::Usual,
        // Slurm says this of nodes that are only busy, too.
        _ if reason.starts_with("Nodes required for job") => Prospect::Common,
        "PartitionTimeLimit"
            if partitions.limits(partition).minutes.is_some_and(|most| most < request.minutes) =>
        {
            Prospect::Hopeless
        }
        // Another of its partitions may take it.
        _ if partitions.are_several(partition) => Prospect::Unusual,
        "PartitionTimeLimit" => Prospect::TooLong,
        _ if reason.contains("MaxWallDuration") => Prospect::TooLong,
        "PartitionConfig" => Prospect::Poor,
        _ if POOR.contains(&reason) || is_limit_on_one_job || reason.starts_with("QOSMin") => Prospect::Poor,
        _ => Prospect::Unusual,
    }
}

#[cfg(test)]
mod tests {
    use super::Prospect::*;
    use super::*;

    #[test]
    fn only_a_reason_that_no_wait_can_mend_counts_against_a_job() {
        let partitions = Partitions::parse("long*|8|64000|10:00:00|(null)\nshort|8|64000|30:00|(null)");
        for (reason, partition, expected) in [
            ("Priority", "long", Usual),
            ("QOSMaxJobsPerUserLimit", "long", Unusual),
            ("JobHeldAdmin", "long", Unusual),
            ("PartitionNodeLimit", "long", Unusual),
            ("SomethingNew", "long", Unusual),
            ("InvalidAccount", "long", Poor),
            ("QOSMinGRES", "long", Poor),
            ("AssocMaxMemPerJob", "long", Poor),
            ("QOSMaxMemoryPerNode", "long", Poor),
            ("QOSMaxWallDurationPerJobLimit", "long", TooLong),
            ("PartitionTimeLimit", "hidden", TooLong),
            ("PartitionTimeLimit", "short", Hopeless),
            ("PartitionTimeLimit", "long,short", Unusual),
            ("PartitionTimeLimit", "hidden,short", Unusual),
            ("PartitionConfig", "long,short", Unusual),
        ] {
            let request =
                JobRequest { minutes: 120, partition: Some(partition.into()), ..JobRequest::default() };
            assert_eq!(prospect(reason, &request, &partitions), expected, "{reason} in {partition}");
        }
    }
}
