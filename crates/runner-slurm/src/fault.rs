//! What it means when one of Slurm's commands fails.

use std::fmt;

/// What follows this is Slurm's own word. What comes before it may be the site's.
const VERDICT: &str = "batch job submission failed:";

/// What a busy, absent or restarting controller makes the commands say.
const PASSING: [&str; 14] = [
    "unable to contact slurm",
    "socket timed out",
    "temporarily unavailable",
    "temporarily unable",
    "zero bytes were transmitted",
    "standby mode",
    "communication ",
    "connection refused",
    "connection reset",
    "connection timed out",
    "unexpected message received",
    "protocol authentication error",
    "unable to create job record",
    "transport endpoint",
];

/// Why a command did not succeed, in its own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// The controller did not answer. It may have done what it was asked all the same.
    NoAnswer,
    /// The user has as many jobs as the site allows.
    UserLimit,
    /// The user's account or group has, with the jobs of others.
    GroupLimit,
    /// The site's arrays are smaller.
    ArrayTooLarge,
    /// The job asks for too much time.
    TooLong,
    /// Anything else.
    Refused,
}

impl Fault {
    pub fn of(complaint: &str) -> Self {
        let lower = complaint.to_lowercase();
        let verdict = lower.rsplit(VERDICT).next().unwrap_or_default();
        let has = |words: &[&str]| words.iter().any(|words| lower.contains(words));
        let kind = if has(&["grpsubmit", "maxsubmitjobsperaccount", "maxsubmitjobperaccount"]) {
            FaultKind::GroupLimit
        } else if has(&["maxsubmit"]) {
            FaultKind::UserLimit
        } else if has(&["invalid job array"]) {
            FaultKind::ArrayTooLarge
        } else if PASSING.iter().any(|words| verdict.contains(words)) {
            FaultKind::NoAnswer
        } else if has(&["maxwall", "walltime", "wall time", "wall-clock", "time limit ", "time limit."]) {
            FaultKind::TooLong
        } else {
            FaultKind::Refused
        };
        let lines = complaint.lines().map(str::trim).filter(|line| !line.is_empty());
        Self { kind, text: Vec::from_iter(lines).join("; ") }
    }

    pub fn no_answer(text: String) -> Self {
        Self { kind: FaultKind::NoAnswer, text }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::FaultKind::*;
    use super::*;

    #[test]
    fn only_slurms_own_words_say_that_a_failure_will_pass() {
        let policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
        for (site, verdict, expected) in [
            ("", "Unable to contact slurm controller (connect failure)", NoAnswer),
            ("", "Socket timed out on send/recv operation", NoAnswer),
            ("", "Unexpected message received", NoAnswer),
            ("", "Invalid partition name specified", Refused),
            ("Scratch is temporarily unavailable to you; try again.", "Access/permission denied", Refused),
            ("", "Invalid job array specification", ArrayTooLarge),
            ("", "Requested time limit is invalid (missing or exceeds some limit)", TooLong),
            ("QOSMaxWallDurationPerJobLimit", policy, TooLong),
            ("QOSMaxSubmitJobPerUserLimit", policy, UserLimit),
            ("AssocGrpSubmitJobsLimit", policy, GroupLimit),
            ("QOSMinGRES", policy, Refused),
        ] {
            let complaint =
                format!("sbatch: error: {site}\nsbatch: error: Batch job submission failed: {verdict}\n");
            assert_eq!(Fault::of(&complaint).kind, expected, "{complaint}");
        }
        assert_eq!(Fault::of("No connection to a project was found. Try again with -A.").kind, Refused);
    }
}
