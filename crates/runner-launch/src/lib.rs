#![doc = include_str!("../README.md")]

mod cpus;
mod matching;
mod placement;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod ranks;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, SystemTime};

pub use placement::{Placement, Rank};
use topo::LocalRank;

use host::Host;

/// The most ranks that can be placed on one host.
pub const MAX_RANKS: usize = 4096;

/// Why ranks could not be placed or started. A rank that fails is an [`Ending`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The number of ranks is out of range.
    #[error("cannot place {0} ranks; the number must be from 1 to {MAX_RANKS}")]
    Ranks(usize),
    /// CPUs could not be chosen or bound.
    #[error(transparent)]
    Affinity(#[from] affinity::Error),
    /// GPUs could not be shared out.
    #[error(transparent)]
    Gpus(#[from] device_select::Error),
    /// The program could not be started.
    #[error("cannot start `{}`", program.display())]
    Start {
        /// The program.
        program: OsString,
        /// The system's answer.
        source: std::io::Error,
    },
    /// The ranks could not be watched.
    #[error(transparent)]
    Supervise(#[from] supervise::Error),
    /// Signals could not be listened for.
    #[error("cannot catch signals")]
    Signals(#[source] std::io::Error),
    /// Processes cannot be bound on this operating system.
    #[error("launching needs Linux")]
    Unsupported,
}

/// How a launch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every rank succeeded.
    Done,
    /// A rank failed, and the rest were ended.
    Failed {
        /// The first rank seen to fail.
        rank: usize,
        /// How it ended.
        exit: supervise::Exit,
    },
    /// A signal told the launcher to stop, and the ranks were ended.
    Interrupted,
}

/// A program, and the machine to start it on.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The machine.
    pub host: &'a Host,
    /// Each rank's share of it.
    pub placement: &'a Placement,
    /// The program.
    pub program: &'a OsString,
    /// Its arguments.
    pub arguments: &'a [OsString],
    /// Whether the caller needs standard output for itself. The ranks' then goes to standard error.
    pub keep_stdout: bool,
}

impl Launch<'_> {
    /// Starts every rank and waits for them. Ranks that are told to stop are killed after `grace`.
    ///
    /// # Errors
    ///
    /// If a rank cannot be bound or started. None is left running.
    pub fn run(&self, grace: Duration) -> Result<Ending, Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let job = format!("{}-{:x}", std::process::id(), now.as_nanos());
        let commands = self.placement.ranks.iter().map(|rank| self.command(rank, Some(&job)));
        ranks::run(commands.collect::<Result<_, Error>>()?, grace)
    }

    /// Becomes the placement's first rank, and so returns only if that fails.
    pub fn exec(&self) -> Error {
        self.command(&self.placement.ranks[0], None).map_or_else(|error| error, ranks::exec)
    }

    fn command(&self, rank: &Rank, job: Option<&str>) -> Result<Command, Error> {
        let mut command = Command::new(self.program);
        command.args(self.arguments);
        if self.keep_stdout {
            command.stdout(std::io::stderr());
        }
        LocalRank::announce(&mut command, rank.rank, self.placement.size, job);
        command.env("OMP_NUM_THREADS", rank.threads.to_string());
        if self.placement.controls_gpus {
            command.envs(self.host.gpu_env(self.placement.shown_gpus.as_ref().unwrap_or(&rank.gpus)));
        }
        affinity::bind_command(&mut command, &rank.cpus)?;
        affinity::prefer_local_memory_for(&mut command, self.host.topology(), &rank.cpus);
        Ok(command)
    }
}
