//! Slurm's commands. Each can take many seconds, so they run in order on a thread of their own.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use crate::fault::{Fault, FaultKind};

/// Slurm's own commands give up on a controller well before this, except when they hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// A job, or an element of an array, as `squeue` lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listed {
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
        let id = fields.next()?.parse().ok()?;
        let element = fields.next()?.parse().unwrap_or(0);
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
pub(crate) fn list() -> Result<Vec<Listed>, Fault> {
    let arguments = ["--me", "--all", "--array", "--noheader", "--states=all", "--format=%F|%K|%T|%r|%j"];
    Ok(run("squeue", &arguments)?.lines().filter_map(Listed::parse).collect())
}

/// Jobs by id, or by `--name`.
pub(crate) fn cancel(arguments: &[String]) -> Result<(), Fault> {
    run("scancel", &[&["--quiet".to_owned()], arguments].concat()).map(drop)
}

/// Whether a running job has been chosen for preemption, and is in its grace time.
pub(crate) fn is_being_preempted(id: &str) -> bool {
    let time = run("squeue", &["--noheader", &format!("--jobs={id}"), "--Format=PreemptTime"]);
    // Otherwise it is `N/A` or `None`.
    time.is_ok_and(|time| time.trim().starts_with(|c: char| c.is_ascii_digit()) && time.contains(':'))
}

fn submit(arguments: &[String]) -> Result<u64, Fault> {
    let answer = run("sbatch", arguments)?;
    // A site's wrapper may print lines of its own, and a cluster's name may follow the id.
    let id = answer.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
    id.ok_or_else(|| Fault::no_answer(format!("sbatch printed no job id, but `{}`", answer.trim())))
}

/// The standard output of one of Slurm's commands.
pub(crate) fn run(program: &str, arguments: &[impl AsRef<str>]) -> Result<String, Fault> {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(AsRef::as_ref));
    let is_in_job = std::env::var_os("SLURM_JOB_ID").is_some();
    for (name, _) in std::env::vars_os() {
        if would_mislead(program, &name.to_string_lossy(), is_in_job) {
            command.env_remove(name);
        }
    }
    // In a group of its own, it is not cut short by Ctrl-C.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => {
            Fault { kind: FaultKind::Refused, text: format!("`{program}` is not on PATH") }
        }
        _ => Fault::no_answer(format!("cannot run `{program}`: {cause}")),
    })?;
    let stdout = read_aside(child.stdout.take());
    let stderr = read_aside(child.stderr.take());
    let Ok(answer) = stdout.recv_timeout(PATIENCE) else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(Fault::no_answer(format!("`{program}` did not end in {} s", PATIENCE.as_secs())));
    };
    match child.wait() {
        Ok(status) if status.success() => Ok(answer),
        Ok(status) => {
            let complaint = stderr.recv_timeout(PATIENCE).ok().filter(|text| !text.trim().is_empty());
            Err(complaint
                .map_or(Fault::no_answer(format!("`{program}` failed ({status})")), |text| Fault::of(&text)))
        }
        Err(cause) => Err(Fault::no_answer(format!("cannot wait for `{program}`: {cause}"))),
    }
}

/// Whether a variable would filter what `program` sees, send a job or its last words out of sight, or
/// pass for a new job's own because hetsched runs in a job. Commands get all others.
fn would_mislead(program: &str, name: &str, is_in_job: bool) -> bool {
    const OF_SBATCH: [&str; 4] = ["CLUSTERS", "ERROR", "WAIT", "ARRAY"];
    const OF_A_JOB: &str = "ARRAY_ CPU_BIND CPU_FREQ CPUS_ DISTRIBUTION EXPORT_ENV GPU GRES GTIDS HET_ JOB LAUNCH_ \
        LOCALID MEM_ NNODES NODE NPROCS NTASKS OVERCOMMIT PRIO_ PROCID PTY_ RESTART_ SHARDS_ SRUN_ STEP SUBMIT_ \
        TASK THREADS_ TOPOLOGY_ TRES_";
    match name.split_once('_') {
        Some(("SLURM", rest)) if program != "sbatch" => rest == "TIME_FORMAT",
        Some(("SLURM", rest)) => {
            is_in_job && OF_A_JOB.split_whitespace().any(|start| rest.starts_with(start))
        }
        Some(("SBATCH", rest)) => OF_SBATCH.iter().any(|start| rest.starts_with(start)),
        Some((owner, _)) => owner.eq_ignore_ascii_case(program),
        None => false,
    }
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
pub(crate) enum Call {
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
pub(crate) enum Answer {
    Submitted { pool: usize, submission: u32, jobs: usize, id: Result<u64, Fault> },
    Listed(Result<Vec<Listed>, Fault>),
    Cancelled(Result<(), Fault>),
}

/// Answers come in the order of the calls, so a listing has every job whose submission was answered before it.
#[derive(Debug)]
pub(crate) struct Client {
    calls: Sender<Call>,
    answers: Receiver<Answer>,
    unanswered: usize,
}

impl Client {
    pub fn start() -> Self {
        let (calls, incoming) = channel();
        let (outgoing, answers) = channel();
        let answer = |call| match call {
            Call::Submit { pool, submission, jobs, arguments } => {
                Answer::Submitted { pool, submission, jobs, id: submit(&arguments) }
            }
            Call::List => Answer::Listed(list()),
            Call::Cancel(arguments) => Answer::Cancelled(cancel(&arguments)),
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
    fn commands_keep_all_of_the_shells_variables_but_those_of_an_enclosing_job() {
        for name in ["SLURM_MPI_TYPE", "SLURM_CONF", "SLURM_CPU_BIND", "SQUEUE_FORMAT", "SBATCH_ACCOUNT"] {
            assert!(!would_mislead("sbatch", name, false), "{name}");
        }
        for name in
            ["SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_MEM_PER_CPU", "SLURM_CPU_BIND", "SBATCH_WAIT"]
        {
            assert!(would_mislead("sbatch", name, true), "{name}");
        }
        assert!(!would_mislead("sbatch", "SLURM_MPI_TYPE", true));
        assert!(would_mislead("squeue", "SQUEUE_PARTITION", false));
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
