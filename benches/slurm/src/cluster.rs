//! The tests' one-node Slurm.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use bench_support::workspace;

pub struct Cluster {
    folder: PathBuf,
    script: Child,
}

impl Cluster {
    pub fn start(folder: &Path) -> Result<Self> {
        crate::empty(folder)?;
        let mut command = Command::new("sh");
        command.arg(workspace::root().join("crates/cli/tests/cli/run/slurm/cluster.sh")).arg(folder);
        // Ended jobs stay listed, to be counted.
        let mut script =
            command.arg("MinJobAge=7200").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(script.stdout.take().context("it is piped")?).read_line(&mut line)?;
        let cluster = Self { folder: folder.into(), script };
        ensure!(line == "ready\n", "it needs root, and Debian's slurmctld, slurmd and slurm-client");
        Ok(cluster)
    }

    /// A `PATH` on which Slurm's commands reach this cluster.
    pub fn path(&self) -> Result<OsString> {
        let own = std::env::var_os("PATH").unwrap_or_default();
        Ok(std::env::join_paths([self.folder.join("bin")].into_iter().chain(std::env::split_paths(&own)))?)
    }

    /// How many jobs there have been. Each element of an array is one.
    pub fn jobs(&self) -> Result<usize> {
        let mut list = Command::new(self.folder.join("bin/squeue"));
        let listing = workspace::output(list.args(["--noheader", "--array", "--states=all", "--format=%i"]))?;
        // What is left of an array that was cancelled is one line, such as `7_[2-5]`.
        let count = |line: &str| {
            let (first, last) = line.split_once('[')?.1.trim_end_matches(']').split_once('-')?;
            Some(last.parse::<usize>().ok()? - first.parse::<usize>().ok()? + 1)
        };
        Ok(listing.lines().map(|line| count(line).unwrap_or(1)).sum())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.script.wait();
    }
}
