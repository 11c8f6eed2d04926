//! Slurm's commands. Each can take many seconds, so they run in order on a thread of their own.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

/// Slurm's own commands give up on a controller well before this, except when they hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a busy or absent controller makes the commands say.
const NO_ANSWER: [&str; 7] = [
    "unable to contact",
    "timed out",
    "temporarily",
    "zero bytes",
    "standby mode",
    "connection",
    "try again",
];

/// Why a command did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The controller did not answer. It may have done what it was asked all the same.
    NoAnswer(String),
    /// The user has as many jobs as the site allows.
    TooManyJobs(String),
    /// The site's arrays are smaller.
    ArrayTooLarge,
    /// Asking again would not help.
    Refused(String),
}

impl Fault {
    fn of(complaint: &str) -> Self {
        let lines = Vec::from_iter(complaint.lines().map(str::trim).filter(|line| !line.is_empty()));
        let (text, lower) = (lines.join("; "), complaint.to_lowercase());
        if lower.contains("maxsubmit") || lower.contains("grpsubmit") {
            Self::TooManyJobs(text)
        } else if lower.contains("invalid job array") {
            Self::ArrayTooLarge
        } else if NO_ANSWER.iter().any(|words| lower.contains(words)) {
            Self::NoAnswer(text)
        } else {
            Self::Refused(text)
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoAnswer(text) | Self::TooManyJobs(text) | Self::Refused(text) => f.write_str(text),
            Self::ArrayTooLarge => f.write_str("sbatch: invalid job array specification"),
        }
    }
}

/// A job, or an element of an array, as `squeue` lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Listed {
    pub name: String,
    /// The id of the job, or of its array.
    pub id: u64,
    /// Its index in its array, or 0.
    pub element: u32,
    pub state: String,
    pub reason: String,
}

impl Listed {
    /// Whether no process of it is left.
    pub fn is_over(&self) -> bool {
        const FINAL: &str =
            "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT";
        FINAL.split(' ').any(|state| state == self.state)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.trim().splitn(5, '|');
        let (id, element) = (fields.next()?.parse().ok()?, fields.next()?.parse().unwrap_or(0));
        Some(Self {
            id,
            element,
            state: fields.next()?.into(),
            reason: fields.next()?.into(),
            name: fields.next()?.into(),
        })
    }
}

/// All of the user's jobs, with those that have just ended.
pub(super) fn list() -> Result<Vec<Listed>, Fault> {
    let arguments = ["--me", "--all", "--array", "--noheader", "--states=all", "--format=%F|%K|%T|%r|%j"];
    Ok(run("squeue", &arguments)?.lines().filter_map(Listed::parse).collect())
}

fn submit(arguments: &[String]) -> Result<u64, Fault> {
    let answer = run("sbatch", arguments)?;
    // A site's wrapper may print lines of its own, and a cluster's name may follow the id.
    let id = answer.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
    id.ok_or_else(|| Fault::NoAnswer(format!("sbatch printed no job id, but `{}`", answer.trim())))
}

/// The standard output of one of Slurm's commands.
pub(super) fn run(program: &str, arguments: &[impl AsRef<str>]) -> Result<String, Fault> {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(AsRef::as_ref));
    for (name, _) in std::env::vars_os().filter(|(name, _)| would_mislead(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    // In a group of its own, it is not cut short by Ctrl-C.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Fault::Refused(format!("`{program}` is not on PATH")),
        _ => Fault::NoAnswer(format!("cannot run `{program}`: {cause}")),
    })?;
    let (stdout, stderr) = (read_aside(child.stdout.take()), read_aside(child.stderr.take()));
    let Ok(answer) = stdout.recv_timeout(PATIENCE) else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(Fault::NoAnswer(format!("`{program}` did not end in {} s", PATIENCE.as_secs())));
    };
    match child.wait() {
        Ok(status) if status.success() => Ok(answer),
        Ok(status) => {
            let complaint = stderr.recv_timeout(PATIENCE).ok().filter(|text| !text.trim().is_empty());
            Err(complaint
                .map_or(Fault::NoAnswer(format!("`{program}` failed ({status})")), |text| Fault::of(&text)))
        }
        Err(cause) => Err(Fault::NoAnswer(format!("cannot wait for `{program}`: {cause}"))),
    }
}

/// Variables that would filter a listing, send a job or its last words out of sight, or
/// pass for the new jobs' own if hetsched runs in a job.
fn would_mislead(name: &str) -> bool {
    const KEPT: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"];
    const STARTS: [&str; 8] = [
        "SBATCH_CLUSTERS",
        "SBATCH_ERROR",
        "SLURM_",
        "SQUEUE_",
        "SCANCEL_",
        "SINFO_",
        "SBATCH_WAIT",
        "SBATCH_ARRAY",
    ];
    STARTS.iter().any(|start| name.starts_with(start)) && !KEPT.contains(&name)
}

fn read_aside(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, text) = channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    text
}

#[derive(Debug)]
pub(super) enum Call {
    /// `sbatch` with these arguments, for a submission of a pool.
    Submit {
        pool: usize,
        submission: u32,
        jobs: usize,
        arguments: Vec<String>,
    },
    List,
    /// `scancel` with these arguments.
    Cancel(Vec<String>),
}

#[derive(Debug)]
pub(super) enum Answer {
    Submitted { pool: usize, submission: u32, jobs: usize, id: Result<u64, Fault> },
    Listed(Result<Vec<Listed>, Fault>),
    Cancelled(Result<(), Fault>),
}

/// Answers come in the order of the calls, so a listing has every job whose submission was answered before it.
#[derive(Debug)]
pub(super) struct Client {
    calls: Sender<Call>,
    answers: Receiver<Answer>,
    unanswered: usize,
}

impl Client {
    pub fn start() -> Self {
        let ((calls, incoming), (outgoing, answers)) = (channel(), channel());
        let answer = |call| match call {
            Call::Submit { pool, submission, jobs, arguments } => {
                Answer::Submitted { pool, submission, jobs, id: submit(&arguments) }
            }
            Call::List => Answer::Listed(list()),
            Call::Cancel(arguments) => Answer::Cancelled(run("scancel", &arguments).map(drop)),
        };
        thread::spawn(move || incoming.into_iter().try_for_each(|call| outgoing.send(answer(call))));
        Self { calls, answers, unanswered: 0 }
    }

    pub fn call(&mut self, call: Call) {
        self.unanswered += usize::from(self.calls.send(call).is_ok());
    }

    pub fn is_idle(&self) -> bool {
        self.unanswered == 0
    }

    pub fn answer(&mut self, timeout: Duration) -> Option<Answer> {
        self.answers.recv_timeout(timeout).ok().inspect(|_| self.unanswered -= 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_is_final() {
        let failed = |why| Fault::of(&format!("sbatch: error: SlurmBackend job submission failed: {why}\n"));
        assert!(matches!(failed("Unable to contact slurm controller (connect failure)"), Fault::NoAnswer(_)));
        assert!(matches!(failed("Socket timed out on send/recv operation"), Fault::NoAnswer(_)));
        assert!(matches!(failed("Invalid partition name specified"), Fault::Refused(_)));
        assert_eq!(failed("Invalid job array specification"), Fault::ArrayTooLarge);
        let policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
        let for_reason = |reason| Fault::of(&format!("sbatch: error: {reason}\nsbatch: error: {policy}"));
        assert!(matches!(for_reason("QOSMaxSubmitJobPerUserLimit"), Fault::TooManyJobs(_)));
        assert!(matches!(for_reason("QOSMaxWallDurationPerJobLimit"), Fault::Refused(_)));
    }

    #[test]
    fn a_listing_has_plain_jobs_and_elements_and_any_name() {
        let plain = Listed::parse("7|N/A|COMPLETING|None|a|b").unwrap();
        assert_eq!((plain.id, plain.element, &*plain.name, plain.is_over()), (7, 0, "a|b", false));
        let element = Listed::parse("6|3|TIMEOUT|TimeLimit|x").unwrap();
        assert_eq!((element.id, element.element, element.is_over()), (6, 3, true));
        assert_eq!(Listed::parse("CLUSTER: west"), None);
    }
}
