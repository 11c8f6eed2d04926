//! A call of `sbatch`, before it is made.

use std::path::Path;

use super::{Pool, Shortage};
use crate::records::{SUBCOMMAND, Submission};

/// How much of a task's type goes into its job's name.
const LONGEST_LABEL: usize = 24;
/// When Slurm has said of this many failures that they were not for memory, jobs stop ending to ask.
const MOST_DOUBTS: u32 = 3;

#[derive(Debug)]
pub(crate) struct Draft {
    pub submission: Submission,
    pub arguments: Vec<String>,
}

impl Draft {
    /// The pool's next submission, of jobs that run `program`. A job has the time to end a task that it
    /// takes at the close of its window, unless the partition allows only `most_minutes`.
    pub fn new(pool: &Pool, shortage: Shortage, most_minutes: Option<u64>, program: &Path, now: f64) -> Self {
        let Shortage { jobs, window, .. } = shortage;
        let of_task = pool.request.minutes;
        let wanted = of_task.saturating_add((window / 60.0).ceil() as u64);
        let allowed = wanted.min(most_minutes.unwrap_or(u64::MAX)).max(of_task);
        let minutes = allowed.min(pool.rebuffs.most_minutes.unwrap_or(u64::MAX));
        let spare_minutes = minutes.saturating_sub(of_task).max(minutes / 2);
        let window = window.min(spare_minutes as f64 * 60.0);

        let number = pool.jobs.sent.len();
        let label = label(pool.backlog.tasks().next().map_or("", |task| &task.task_type));
        let name = format!("{label}.{}.{number}", pool.path().file_name().unwrap_or_default().display());
        let folder = pool.path().to_string_lossy();
        let element = if jobs > 1 { "%a" } else { "0" };
        let program = shell::quote(&program.to_string_lossy());

        let mut arguments = pool.request.arguments(minutes);
        if jobs > 1 {
            arguments.push(format!("--array=0-{}", jobs - 1));
        }
        arguments.extend([
            format!("--job-name={name}"),
            // Slurm would start a job again on top of its task's half-written outputs.
            "--no-requeue".into(),
            "--parsable".into(),
            format!("--output={}/{number}-{element}.out", folder.replace('%', "%%")),
            format!("--wrap=exec {program} {SUBCOMMAND} {} {number} {window:.0}", shell::quote(&folder)),
        ]);
        let doubts_failures = pool.idle_doubts < MOST_DOUBTS;
        Self {
            submission: Submission { name, jobs: jobs as u32, window, at: now, minutes, doubts_failures },
            arguments,
        }
    }
}

/// What `squeue` shows of a type: `map` for `map-{item.sample}`.
fn label(task_type: &str) -> String {
    let fixed = task_type.split('{').next().unwrap_or_default().trim_end_matches(['-', '_']);
    fixed.chars().filter(|&c| c.is_ascii_alphanumeric() || "-_".contains(c)).take(LONGEST_LABEL).collect()
}
