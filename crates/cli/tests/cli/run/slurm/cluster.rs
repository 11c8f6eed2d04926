//! A real Slurm with two nodes, in a network namespace of its own.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::run::{Folder, Started, eventually};

/// Jobs start at once, their memory is looked at every second, and those in `urgent` preempt others.
const SETTINGS: [&str; 10] = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=urgent Nodes=node PriorityTier=2",
    "PartitionName=patient Nodes=node PreemptMode=CANCEL GraceTime=30",
    "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
    "JobAcctGatherFrequency=1",
    "JobAcctGatherParams=OverMemoryKill",
    "MessageTimeout=5",
    "KillWait=5",
    "MaxArraySize=6",
];

pub struct Cluster {
    folder: Folder,
    script: Child,
}

impl Cluster {
    pub fn start() -> Self {
        let folder = Folder::new("");
        let mut command = Command::new("sh");
        command
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/run/slurm/cluster.sh"))
            .arg(folder.path(""));
        let mut script = command.args(SETTINGS).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let cluster = Self { folder, script };
        assert!(said.is_some(), "{}", cluster.folder.read("slurmctld.log"));
        cluster
    }

    /// `hetsched SUBCOMMAND` on a pipeline, with this cluster's commands on its `PATH`.
    pub fn command(&self, pipeline: &Folder, subcommand: &str, args: &[&str]) -> Command {
        let mut command = pipeline.command(subcommand, args);
        command
            .env("PATH", format!("{}:{}", self.folder.path("bin").display(), std::env::var("PATH").unwrap()));
        command
    }

    /// Starts `hetsched run --slurm`.
    pub fn run(&self, pipeline: &Folder, args: &[&str]) -> Started {
        Started::new(self.command(pipeline, "run", args).arg("--slurm"))
    }

    /// The output of one of Slurm's commands, given as words with spaces between.
    pub fn ask(&self, line: &str) -> String {
        let mut words = line.split(' ');
        let output =
            Command::new(self.folder.path("bin").join(words.next().unwrap())).args(words).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a line of shell beside the daemons.
    pub fn inside(&mut self, line: &str) {
        writeln!(self.script.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// The calls of a program so far.
    pub fn calls(&self, program: &str) -> Vec<String> {
        self.folder.read("calls").lines().filter(|line| line.starts_with(program)).map(Into::into).collect()
    }

    /// The jobs that `sbatch` was asked for, whether or not it took them.
    pub fn jobs_asked_for(&self) -> usize {
        let last = |line: &str| line.split_once("--array=0-")?.1.split(' ').next()?.parse::<usize>().ok();
        self.calls("sbatch").iter().map(|line| last(line).map_or(1, |last| last + 1)).sum()
    }

    pub fn await_empty_queue(&self) {
        eventually("the queue to empty", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            self.ask("squeue --noheader").is_empty()
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.script.wait();
    }
}
