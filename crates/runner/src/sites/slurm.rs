//! Batch jobs of a Slurm cluster.

use std::time::Duration;

use backend::{Backend, BatchTask};
use ledger::state::StoredState;
use ledger::state::record::{Last, key};
use pipeline::{Pipeline, TaskSpec};
use taskgraph::{CPU, Machine, Plan, Problem};

use crate::error::Result;
use crate::model::Target;
use crate::site::Site;
use slurm::{Cluster, EarlierJobs, SlurmBackend};

/// What a site may need to know of the run that opens it.
pub(crate) struct RunFacts<'a> {
    pub pipeline: &'a Pipeline,
    pub store: &'a StoredState,
    /// The devices that the file or the user describes.
    pub described: Option<&'a Machine>,
    pub earlier: EarlierJobs,
    pub grace: Duration,
    pub is_dry: bool,
}

#[derive(Debug)]
pub(super) struct SlurmSite {
    cluster: Cluster,
    earlier: EarlierJobs,
    target: Target,
}

/// The jobs of earlier runs that a run takes up, if it `adopts`. Whoever is to write in a folder must ask.
pub(crate) fn earlier_jobs(store: &StoredState, adopts: bool) -> Result<EarlierJobs> {
    let is_open =
        |name: &str| store.history.entry(key(name)).is_some_and(|entry| entry.last == Last::Started);
    Ok(EarlierJobs::take(&store.layout.folder, adopts.then_some(&store.layout.name), &is_open)?)
}

impl SlurmSite {
    pub fn find(run: RunFacts<'_>) -> Result<Self> {
        let layout = &run.store.layout;
        let cluster =
            Cluster::find(run.pipeline.slurm.clone(), &layout.folder, &layout.name, run.grace, run.is_dry)?;
        let needs_gpu =
            |spec: &TaskSpec| !spec.run.is_empty() && spec.run.iter().all(|(kind, _)| kind != CPU);
        let machine = cluster.machine(run.pipeline.tasks.iter().any(needs_gpu));
        let target = Target {
            core_cap: cluster.most_cores(),
            queue_waits: Some(cluster.queue_waits()),
            ..Target::in_place_of(run.described, machine)
        };
        Ok(Self { cluster, earlier: run.earlier, target })
    }
}

impl Site for SlurmSite {
    fn target(&self) -> Target {
        self.target.clone()
    }

    fn preview(&self, tasks: &mut dyn Iterator<Item = BatchTask<'_>>) -> Vec<String> {
        self.cluster.sbatch_lines(tasks)
    }

    fn outlives_run(&self) -> bool {
        true
    }

    fn into_backend(self: Box<Self>, _: &Problem, _: &Plan) -> Result<Box<dyn Backend>> {
        Ok(Box::new(SlurmBackend::new(self.cluster, self.earlier)))
    }
}
