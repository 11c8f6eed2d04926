//! Where commands start: choosing the machine, for planning and running alike.

mod described;

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use pipeline::Pipeline;
use taskgraph::{Device, Link, Machine, Plan, Problem};

use self::described::{of_kind, within};
use crate::dask::Cluster;
use crate::error::Result;
use crate::gpu::{Gate, Setting, StoredProfiles, cards_of_enclosing_task};
use crate::machine::{Gpu, GpuChoice, Host, Wanted};
use crate::model::CPU;
use crate::run::Options;
use crate::run::work::Work;
use crate::slurm;
use backend::{Backend, Bind};

/// Where commands start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Site {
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

impl Default for Site {
    fn default() -> Self {
        Self::Here(Hardware::default())
    }
}

/// How much of this machine to use. The default is all that this process may.
#[derive(Clone, Debug, Default)]
pub struct Hardware {
    /// At most this many CPUs at a time. A task that asks for more gets this many.
    pub jobs: Option<NonZeroUsize>,
    /// Only these GPUs.
    pub gpus: GpuChoice,
    /// Book at most this many bytes of RAM at a time.
    pub memory: Option<u64>,
    /// How CPUs are divided into devices.
    pub split: topo::Split,
    /// How commands are bound. By default each has CPUs of its own if the work can fill the machine.
    pub bind: Option<Bind>,
    /// Book cores and RAM in the machine's queue of runs, as GPUs are.
    pub share: bool,
}

/// The machine that a workflow is planned for.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its devices.
    pub machine: Machine,
    /// Devices that the file names and the machine lacks. Costs under their names go to their kinds.
    pub(crate) replaced: Vec<Device>,
    /// A task that asks for more CPU cores than this gets this many.
    pub(crate) core_cap: Option<u32>,
    /// For a batch system, whose GPU device stands for all its cards: the seconds of waiting for each kind.
    pub(crate) queue_waits: Option<Vec<(String, f64)>>,
    /// The cards behind its GPUs, if it is this machine.
    pub(crate) gpus: Vec<Gpu>,
}

impl From<Machine> for Target {
    fn from(machine: Machine) -> Self {
        Self { machine, replaced: Vec::new(), core_cap: None, queue_waits: None, gpus: Vec::new() }
    }
}

/// A site that has been looked at or connected to.
pub(crate) struct OpenSite {
    target: Target,
    place: Place,
}

enum Place {
    Here { host: Box<Host>, bind: Option<Bind>, shares: bool },
    Cluster(Box<Cluster>),
    Slurm(Box<slurm::Cluster>, slurm::EarlierJobs),
}

impl Site {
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
        let target = self.open(described.as_ref(), None, warn)?.target;
        Ok(Target { machine: target.machine.with_network(network.unwrap_or_default()), ..target })
    }

    /// If the runner is killed, `lock` is kept open until its commands have been killed too.
    pub(crate) fn open(
        &self,
        described: Option<&Machine>,
        lock: Option<&File>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<OpenSite> {
        match self {
            Self::Here(hardware) => hardware.open(described, warn),
            Self::Slurm => Err(crate::Error::Slurm("only a run of a pipeline can use Slurm".into())),
            Self::Dask { address, python } => {
                let cluster = Cluster::connect(python, address, lock, warn)?;
                let replaced = described.map_or(Vec::new(), |file| file.devices().into());
                Ok(OpenSite {
                    target: Target { replaced, ..cluster.machine().into() },
                    place: Place::Cluster(cluster.into()),
                })
            }
        }
    }
}

impl Hardware {
    /// The devices that were described, if this machine has them, and otherwise its own.
    fn open(&self, described: Option<&Machine>, warn: &mut dyn FnMut(&str)) -> Result<OpenSite> {
        let (jobs, gpus) = (self.jobs.map(usize::from), self.gpus.clone());
        let wanted = Wanted { jobs, gpus, memory: self.memory, split: self.split, ..Wanted::default() };
        let mut host = Host::discover(&wanted)?;
        if let Some(gpus) = cards_of_enclosing_task(&host) {
            host = Host::discover(&Wanted { gpus, ..wanted })?;
        }
        host.warnings().iter().for_each(|warning| warn(warning));
        let cpus = host.topology().parallelism();
        if jobs.is_some_and(|jobs| jobs > cpus) {
            warn(&format!(
                "--jobs is more than the {} that this process may use",
                described::count(cpus, "CPU")
            ));
        }
        let mut target = Target::from(host.machine());
        match described.map(|described| (described, within(&target.machine, described))) {
            Some((_, Ok(machine))) => target.machine = machine,
            Some((described, Err(lack))) => {
                warn(&format!("planning for this machine, which lacks the devices described: {lack}"));
                target.replaced = described.devices().into();
            }
            None => {}
        }
        target.core_cap = jobs.and_then(|_| of_kind(&target.machine, CPU).map(Device::cores).max());
        target.gpus = host.gpus().into();
        // Runs that share the cores would each bind to the same ones.
        let bind = self.bind.or(self.share.then_some(Bind::Near));
        Ok(OpenSite { target, place: Place::Here { host: host.into(), bind, shares: self.share } })
    }
}

impl OpenSite {
    /// The site of a run.
    pub fn for_run(work: &mut Work, options: &Options<'_>, warn: &mut dyn FnMut(&str)) -> Result<Self> {
        let described = options.described.as_ref();
        if !matches!(options.site, Site::Slurm) {
            return options.site.open(described, work.store.lock(), warn);
        }
        let (pipeline, layout) = (&work.workflow.pipeline, &work.store.layout);
        let cluster = slurm::Cluster::find(
            pipeline.slurm.clone(),
            &layout.folder,
            &layout.name,
            options.grace,
            options.dry_run,
        )?;
        let needs_gpus = pipeline
            .tasks
            .iter()
            .any(|spec| !spec.run.is_empty() && spec.run.iter().all(|(kind, _)| kind != CPU));
        let target = Target {
            replaced: described.map_or(Vec::new(), |file| file.devices().into()),
            core_cap: cluster.most_cores(),
            queue_waits: Some(cluster.queue_waits()),
            ..cluster.machine(needs_gpus).into()
        };
        Ok(Self { target, place: Place::Slurm(cluster.into(), std::mem::take(&mut work.earlier_jobs)) })
    }

    pub fn slurm(&self) -> Option<&slurm::Cluster> {
        if let Place::Slurm(cluster, _) = &self.place { Some(cluster) } else { None }
    }

    pub fn target(&self) -> Target {
        self.target.clone()
    }

    /// What its tasks must pass to start, if any need to.
    pub fn gate(&self, stored: StoredProfiles, pipeline: &Pipeline) -> Option<Gate> {
        let has_wide_tasks = pipeline.tasks.iter().any(|spec| spec.extras().gpus > 1);
        let setting = match &self.place {
            Place::Here { host, shares, .. }
                if *shares || (stored.has_commands() && !host.gpus().is_empty()) =>
            {
                Setting::Here { host: host.clone(), shares: *shares }
            }
            Place::Cluster(_) if stored.has_commands() => Setting::Workers,
            _ => return None,
        };
        Some(Gate::open(setting, &self.target.machine, stored, has_wide_tasks))
    }

    /// Call it after signal handlers are installed.
    pub fn into_backend(
        self,
        problem: &Problem,
        plan: &Plan,
        lock: Option<&File>,
    ) -> Result<Box<dyn Backend>> {
        match self.place {
            Place::Cluster(cluster) => Ok(cluster),
            Place::Slurm(cluster, earlier_jobs) => {
                Ok(Box::new(slurm::SlurmBackend::new(*cluster, earlier_jobs)))
            }
            Place::Here { host, bind, .. } => {
                // Two small runs that each took the first CPUs would share them while the rest idle.
                let fills = || peak_cores(problem, plan) >= topo::process_cpus().len() as i64;
                let bind = bind.unwrap_or_else(|| if fills() { Bind::Core } else { Bind::Near });
                Ok(backend::local(&host, problem.machine(), bind, lock)?)
            }
        }
    }
}

/// The most CPU cores that a plan has in use at once.
fn peak_cores(problem: &Problem, plan: &Plan) -> i64 {
    let changes = problem.tasks().flat_map(|task| {
        let (placed, needs) = (plan[task], problem.needs(task, plan[task].device));
        let cores =
            if problem.machine()[placed.device].kind() == CPU { needs.cores } else { needs.host_cores };
        [(placed.start, i64::from(cores)), (placed.end, -i64::from(cores))]
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    changes.iter().fold((0, 0), |(held, peak), (_, change)| (held + change, peak.max(held + change))).1
}
