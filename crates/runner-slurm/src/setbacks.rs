//! What follows when Slurm ends a task's job.

use backend::Exit;

use crate::ending::Ending;
use crate::partitions::Partitions;
use crate::request::{JobRequest, Minimum};

/// How often a task may meet a limit, and how often lose its node, before that uses its `retries`.
const FREE: u32 = 2;

/// What has happened to one task's jobs in this run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Setbacks {
    pub minimum: Minimum,
    limits: u32,
    losses: u32,
}

/// A job that Slurm has ended while it ran a task.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CutOff<'a> {
    pub ending: &'a Ending,
    pub id: &'a str,
    pub request: &'a JobRequest,
    /// The memory that it had, if it could tell.
    pub mebibytes: Option<u64>,
    pub states_memory: bool,
}

impl Setbacks {
    /// Notes what the task must have next time, and says how this attempt ended.
    pub fn add(&mut self, job: CutOff<'_>, partitions: &Partitions) -> Exit {
        let (count, what, next) = match job.ending {
            Ending::Time => {
                // In a job of its own, it has all of the partition's time.
                let alone = job.request.is_packed.then_some(job.request.minutes);
                let Some(minutes) = job.request.more_minutes(partitions).or(alone) else {
                    return Exit::Error(format!(
                        "its Slurm job {} ran out of time, with all that its partition allows",
                        job.id
                    ));
                };
                self.minimum.minutes = minutes;
                (&mut self.limits, "ran out of time", format!("; the next gets {minutes} min"))
            }
            Ending::Memory => {
                let Some(mebibytes) =
                    job.request.more_mebibytes(job.mebibytes, job.states_memory, partitions)
                else {
                    return Exit::Error(format!(
                        "its Slurm job {} ran out of memory, with all that a node has",
                        job.id
                    ));
                };
                self.minimum.mebibytes = mebibytes;
                (&mut self.limits, "ran out of memory", format!("; the next gets {mebibytes} MiB"))
            }
            Ending::Preempted => (&mut self.losses, "was preempted", String::new()),
            Ending::NodeLost => (&mut self.losses, "lost its node", String::new()),
            Ending::Other => (&mut self.losses, "ended without a word", String::new()),
            Ending::Cancelled => return Exit::Error(format!("its Slurm job {} was cancelled", job.id)),
        };
        let cure = match job.ending {
            Ending::Time => "; state what it needs in `slurm.time`",
            Ending::Memory => "; state what it needs in `memory`",
            _ => "",
        };
        *count += 1;
        match *count {
            ..=FREE => Exit::Displaced(format!("its Slurm job {} {what}{next}", job.id)),
            _ => Exit::Error(format!("its Slurm job {} {what}{cure}", job.id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_limits_and_two_losses_are_free_and_only_limits_raise_the_request() {
        let request = JobRequest { minutes: 5, mebibytes: Some(100), ..JobRequest::default() };
        let mut setbacks = Setbacks::default();
        let mut is_free = |ending| {
            let job =
                CutOff { ending: &ending, id: "7", request: &request, mebibytes: None, states_memory: true };
            (matches!(setbacks.add(job, &Partitions::default()), Exit::Displaced(_)), setbacks.minimum)
        };
        assert_eq!(is_free(Ending::Preempted), (true, Minimum::default()));
        assert_eq!(is_free(Ending::NodeLost), (true, Minimum::default()));
        assert_eq!(is_free(Ending::Time), (true, Minimum { minutes: 20, mebibytes: 0 }));
        assert_eq!(is_free(Ending::Memory), (true, Minimum { minutes: 20, mebibytes: 200 }));
        assert!(
            ![Ending::Time, Ending::Preempted, Ending::Cancelled].into_iter().any(|ending| is_free(ending).0)
        );
    }
}
