//! Why a job ended before its task did.

/// Slurm's reason for ending a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Time,
    Memory,
    Preempted,
    NodeLost,
    Cancelled,
    /// It ended by itself, or Slurm no longer knows it and it has left no word.
    Other,
}

impl Ending {
    /// From its last state in `squeue`, and from what Slurm wrote to its output. That outlasts the
    /// listing, and is the only sign of a kill for memory where Slurm uses no cgroups.
    pub fn of(state: Option<&str>, output: &str) -> Self {
        let output = output.to_lowercase();
        let said = |words: &[&str]| words.iter().any(|words| output.contains(words));
        match state {
            Some("TIMEOUT" | "DEADLINE") => Self::Time,
            Some("OUT_OF_MEMORY") => Self::Memory,
            Some("PREEMPTED") => Self::Preempted,
            Some("NODE_FAIL" | "BOOT_FAIL") => Self::NodeLost,
            _ if said(&["memory limit", "oom-kill", "oom_kill"]) => Self::Memory,
            _ if said(&["due to time limit"]) => Self::Time,
            _ if said(&["due to preemption", "due to job requeue"]) => Self::Preempted,
            _ if said(&["due to node failure"]) => Self::NodeLost,
            Some("CANCELLED") => Self::Cancelled,
            None if said(&["cancelled at"]) => Self::Cancelled,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_tells_what_the_state_does_not() {
        let cancelled = "slurmstepd: error: *** JOB 8 ON node CANCELLED AT 2026-12-26T12:25:45";
        for (state, output, expected) in [
            (
                Some("FAILED"),
                format!("{cancelled} ***\nslurmstepd: error: Exceeded job memory limit"),
                Ending::Memory,
            ),
            (None, "slurmstepd: error: Detected 1 oom_kill event in StepId=8.batch.".into(), Ending::Memory),
            (None, format!("{cancelled} DUE TO TIME LIMIT ***"), Ending::Time),
            (Some("CANCELLED"), format!("{cancelled} DUE TO PREEMPTION ***"), Ending::Preempted),
            (None, format!("{cancelled} ***"), Ending::Cancelled),
            (Some("NODE_FAIL"), String::new(), Ending::NodeLost),
            (None, String::new(), Ending::Other),
        ] {
            assert_eq!(Ending::of(state, &output), expected, "{output}");
        }
    }
}
