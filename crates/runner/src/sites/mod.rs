//! The sites that there are, and choosing one for planning and running alike.

mod dask;
mod described;
mod here;
mod slurm;

use std::path::PathBuf;

use taskgraph::{Link, Machine};

use self::dask::DaskSite;
pub use self::here::Hardware;
use self::slurm::SlurmSite;
pub(crate) use self::slurm::{RunFacts, earlier_jobs};
use crate::error::{Error, Result};
use crate::model::Target;
use crate::site::Site;

/// Where commands are to start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SiteChoice {
    /// This machine.
    Here(Hardware),
    /// The workers of a Dask scheduler.
    Dask {
        /// Its address, or a scheduler file.
        address: String,
        /// A Python that has Dask's `distributed` package.
        python: PathBuf,
    },
    /// Batch jobs of the Slurm cluster that `sbatch` reaches. Only a run can use it.
    Slurm,
}

impl Default for SiteChoice {
    fn default() -> Self {
        Self::Here(Hardware::default())
    }
}

impl SiteChoice {
    /// The machine to plan for when nothing is run. Described devices need not exist; `network` is
    /// the file's, for devices that come from elsewhere.
    ///
    /// # Errors
    /// This machine cannot be looked at, or the cluster cannot be reached.
    pub fn target(
        &self,
        described: Option<Machine>,
        network: Option<Link>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Target> {
        if let (Self::Here(_), Some(machine)) = (self, &described) {
            return Ok(machine.clone().into());
        }
        let target = self.open_for_planning(described.as_ref(), warn)?.target();
        Ok(Target { machine: target.machine.with_network(network.unwrap_or_default()), ..target })
    }

    fn open_for_planning(
        &self,
        described: Option<&Machine>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Box<dyn Site>> {
        match self {
            Self::Here(hardware) => hardware.open(described, None, warn),
            Self::Dask { address, python } => {
                Ok(Box::new(DaskSite::connect(python, address, described, None, warn)?))
            }
            Self::Slurm => Err(Error::Invalid("only a run of a pipeline can use Slurm".into())),
        }
    }

    pub(crate) fn open_for_run(
        &self,
        run: RunFacts<'_>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Box<dyn Site>> {
        match self {
            Self::Slurm => Ok(Box::new(SlurmSite::find(run)?)),
            Self::Dask { address, python } => {
                let state_folder = &run.store.layout.folder;
                let on_workers = run.store.lock().map(|lock| ::dask::Run { lock, state_folder });
                Ok(Box::new(DaskSite::connect(python, address, run.described, on_workers, warn)?))
            }
            Self::Here(hardware) => hardware.open(run.described, run.store.lock(), warn),
        }
    }

    /// As a person would name it, unless it is this machine.
    pub fn cluster(&self) -> Option<String> {
        match self {
            Self::Here(_) => None,
            Self::Dask { address, .. } => Some(format!("Dask at {address}")),
            Self::Slurm => Some("Slurm".into()),
        }
    }

    /// Whether a run there takes up the attempts that an earlier one left.
    pub(crate) fn adopts(&self) -> bool {
        matches!(self, Self::Slurm)
    }
}
