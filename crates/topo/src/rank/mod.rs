//! A process's place among those that a launcher started on its host, and what the launcher has
//! divided among them already.

mod divided;
mod job;
mod process;
mod variables;

use std::fmt;
use std::process::Command;

pub use divided::Divided;
use variables::Environment;

use crate::Error;

/// A program that starts several processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Launcher {
    /// `hetsched launch`.
    Hetsched,
    /// PyTorch's `torchrun`.
    Torchrun,
    /// Open MPI's `mpirun`.
    OpenMpi,
    /// Hydra, the `mpiexec` of MPICH and Intel MPI.
    Mpich,
    /// Slurm's `srun`.
    Slurm,
    /// MVAPICH's `mpirun_rsh`.
    Mvapich,
    /// `flux run`.
    Flux,
    /// The `mpiexec` and `aprun` of HPE's Parallel Application Launch Service.
    Pals,
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hetsched => "hetsched launch",
            Self::Torchrun => "torchrun",
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPICH",
            Self::Slurm => "Slurm",
            Self::Mvapich => "MVAPICH",
            Self::Flux => "Flux",
            Self::Pals => "PALS",
        })
    }
}

/// A process's rank among those on its host, and how many they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalRank {
    rank: usize,
    size: usize,
    launcher: Launcher,
    /// The variable that gave the rank.
    variable: &'static str,
}

impl LocalRank {
    /// The variable in which `hetsched launch` gives the rank.
    pub const RANK_VARIABLE: &str = "HETSCHED_RANK";
    /// The variable in which `hetsched launch` gives the number of ranks.
    pub const SIZE_VARIABLE: &str = "HETSCHED_SIZE";

    /// Reads this process's environment. `None` means that no launcher started it. Where launchers
    /// nest, the innermost counts.
    ///
    /// # Errors
    ///
    /// If a launcher's variable is not a number, the rank is not below the size, or the launcher
    /// does not say how many processes this host has.
    pub fn from_env() -> Result<Option<Self>, Error> {
        Environment::OWN.innermost()
    }

    /// Like [`from_env`](Self::from_env), with `variable` in place of the environment.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        Environment(&variable).innermost()
    }

    /// This process's position, from 0.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// How many processes there are on this host.
    pub fn size(self) -> usize {
        self.size
    }

    /// Whose variables these are.
    pub fn launcher(self) -> Launcher {
        self.launcher
    }

    /// A name that this process and its peers agree on, and that no other running launch has.
    ///
    /// # Errors
    ///
    /// If the launcher has not left what tells its job from others.
    pub fn job(self) -> Result<String, Error> {
        job::name(self, Environment::OWN)
    }

    /// Whether the CPUs and the `visible_gpus` that this process sees are its own share already.
    pub fn divided(self, visible_gpus: usize) -> Divided {
        divided::of_this_process(self, visible_gpus)
    }

    /// Tells `command` that it is `rank` of `size`, with its own share of the machine. `job` names
    /// a new launch; with `None`, the command takes this process's place in the present one.
    pub fn announce(command: &mut Command, rank: usize, size: usize, job: Option<&str>) {
        let environment = Environment::OWN;
        command.env(Self::RANK_VARIABLE, rank.to_string()).env(Self::SIZE_VARIABLE, size.to_string());
        command.env(variables::OUTER, environment.other_launchers()).env_remove(divided::OVERRIDE);
        if let Some(job) = job {
            command.env(variables::JOB, job);
        } else if !matches!(environment.innermost(), Ok(Some(Self { launcher: Launcher::Hetsched, .. }))) {
            // It names a launch further out.
            command.env_remove(variables::JOB);
        }
    }
}
