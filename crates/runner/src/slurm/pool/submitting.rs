//! Asking for a pool's jobs.

use std::io;
use std::path::Path;

use super::jobs::Sent;
use super::{Outcome, Pool};
use crate::slurm::client::Fault;
use crate::slurm::node::SUBCOMMAND;
use crate::slurm::quote;
use crate::slurm::store::{JobKey, Note, Submission};

/// How much of a task's type goes into its job's name.
const LONGEST_LABEL: usize = 24;

impl Pool {
    /// The next submission, and `sbatch`'s arguments for it. A job has the time to end a task that
    /// it takes at the close of its window, unless the partition allows only `most_minutes`.
    pub fn draft(
        &self,
        jobs: u32,
        window: f64,
        most_minutes: u64,
        program: &Path,
        now: f64,
    ) -> (Submission, Vec<String>) {
        let wanted = self.request.minutes.saturating_add((window / 60.0).ceil() as u64);
        let minutes = wanted.min(most_minutes).max(self.request.minutes);
        let spare_minutes = (minutes - self.request.minutes).max(minutes / 2);
        let window = window.min(spare_minutes as f64 * 60.0);
        let number = self.submissions.len();
        let label = label(self.waiting().next().map_or("", |task| &task.task_type));
        let name = format!("{label}.{}.{number}", self.folder().file_name().unwrap_or_default().display());

        let folder = self.folder().to_string_lossy();
        let mut arguments = self.request.arguments(minutes);
        arguments.extend((jobs > 1).then(|| format!("--array=0-{}", jobs - 1)));
        arguments.extend([
            format!("--job-name={name}"),
            // Slurm would start a job again on top of its task's half-written outputs.
            "--no-requeue".into(),
            "--parsable".into(),
            format!(
                "--output={}/{number}-{}.out",
                folder.replace('%', "%%"),
                if jobs > 1 { "%a" } else { "0" }
            ),
            format!(
                "--wrap=exec {} {SUBCOMMAND} {} {number} {window:.0}",
                quote(&program.to_string_lossy()),
                quote(&folder)
            ),
        ]);
        (Submission { name, jobs, window, at: now }, arguments)
    }

    /// Records a submission before it is made, and returns its number.
    pub fn submitting(&mut self, submission: Submission) -> io::Result<u32> {
        let number = self.submissions.len() as u32;
        (0..submission.jobs)
            .try_for_each(|element| self.store.admit(JobKey { submission: number, element }))?;
        self.store.add_notes(&[Note::Submitting(submission.clone())])?;
        self.expect(Sent { submission, id: None, is_answered: false });
        Ok(number)
    }

    /// Takes `sbatch`'s answer.
    pub fn submitted(&mut self, submission: u32, answer: &Result<u64, Fault>) -> io::Result<()> {
        let sent = &mut self.submissions[submission as usize];
        (sent.id, sent.is_answered) = (answer.as_ref().ok().copied(), true);
        // After no answer, the next listing tells whether the jobs exist.
        if matches!(answer, Ok(_) | Err(Fault::NoAnswer(_))) {
            return Ok(());
        }
        for element in 0..sent.submission.jobs {
            self.jobs.remove(&JobKey { submission, element });
            self.store.bar(JobKey { submission, element });
        }
        match answer {
            Err(Fault::Refused(why)) => self.refuse(&format!("Slurm refused its job: {why}")),
            _ => Ok(()),
        }
    }

    pub(super) fn refuse(&mut self, why: &str) -> io::Result<()> {
        self.end_waiting(|_| true, || Outcome::Refused(why.into()))
    }
}

/// What `squeue` shows of a type: `map` for `map-{item.sample}`.
fn label(task_type: &str) -> String {
    let fixed = task_type.split('{').next().unwrap_or_default().trim_end_matches(['-', '_']);
    fixed.chars().filter(|&c| c.is_ascii_alphanumeric() || "-_".contains(c)).take(LONGEST_LABEL).collect()
}
