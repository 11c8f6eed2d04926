//! Each rank's share of the machine.

use affinity::Policy;
use device_select::{Description, Notice, Selector};
use topo::{CpuSet, Divided, Launcher, LocalRank, Topology};

use crate::{Error, MAX_RANKS, cpus};
use host::Host;

/// What one process gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Its number on this host.
    pub rank: usize,
    /// Its hardware threads.
    pub cpus: CpuSet,
    /// Its GPUs, as positions in [`Host::gpus`].
    pub gpus: Vec<usize>,
    /// How many threads it should run: one a core, within its share of the CPU quota.
    pub threads: usize,
}

/// The shares of the ranks to start.
#[derive(Clone, Debug)]
pub struct Placement {
    pub(crate) ranks: Vec<Rank>,
    pub(crate) size: usize,
    /// False where no GPUs were found, so that a runtime unknown to us keeps its own.
    pub(crate) controls_gpus: bool,
    /// The GPUs that every rank sees, if that is more than its own.
    pub(crate) shown_gpus: Option<Vec<usize>>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl Placement {
    /// Shares `host` among `size` ranks.
    ///
    /// # Errors
    ///
    /// If `size` is 0 or over [`MAX_RANKS`], or the policy names a GPU that is not there.
    pub fn new(host: &Host, size: usize, policy: Policy) -> Result<Self, Error> {
        let mut placement = Self::empty(host, size)?;
        let gpus =
            (0..size).map(|rank| placement.gpu_share(host, rank, size)).collect::<Result<Vec<_>, _>>()?;
        let cpus = placement.cpu_shares(host, &gpus, policy)?;
        let shares = cpus.into_iter().zip(gpus).enumerate();
        placement.ranks =
            shares.map(|(rank, (cpus, gpus))| Rank::new(host.topology(), rank, size, cpus, gpus)).collect();
        Ok(placement)
    }

    /// The share of one rank that another launcher started. Its peers work out theirs alike. What
    /// is `divided` already, CPUs or GPUs, is not divided again.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn of_local_rank(
        host: &Host,
        local: LocalRank,
        divided: Divided,
        policy: Policy,
    ) -> Result<Self, Error> {
        let rank = local.rank();
        let size = local.size();
        let launcher = local.launcher();
        let mut placement = Self::empty(host, size)?;
        let gpu_sharers = if divided.gpus { 1 } else { size };
        let gpus = (0..size).map(|rank| placement.gpu_share(host, rank % gpu_sharers, gpu_sharers));
        let mut gpus = gpus.collect::<Result<Vec<_>, _>>()?;
        let count = host.gpus().len();
        if launcher == Launcher::Torchrun && !divided.gpus && count > 0 {
            // Its programs call `set_device(LOCAL_RANK)`, so that is the rank's GPU, and all stay visible.
            gpus = (0..size).map(|rank| vec![rank % count]).collect();
            placement.shown_gpus = Some((0..count).collect());
            placement.notes.clear();
        }
        let cpus = if divided.cpus {
            if launcher != Launcher::Hetsched {
                placement.warnings.push(format!(
                    "{launcher} has bound the ranks already, so they keep those CPUs; to have them chosen \
                     here, use `mpirun --bind-to none` or `srun --cpu-bind=none`"
                ));
            }
            host.topology().cpus().clone()
        } else if divided.gpus && size > 1 {
            // A rank cannot see where its peers' GPUs are, so only an even cut is the same for all.
            placement.cpu_shares(host, &vec![Vec::new(); size], policy)?.swap_remove(rank)
        } else {
            placement.cpu_shares(host, &gpus, policy)?.swap_remove(rank)
        };
        placement.ranks = vec![Rank::new(host.topology(), rank, size, cpus, gpus.swap_remove(rank))];
        Ok(placement)
    }

    /// Hides every GPU from the ranks, found or not.
    pub fn hide_gpus(&mut self) {
        self.controls_gpus = true;
        self.shown_gpus = None;
        self.ranks.iter_mut().for_each(|rank| rank.gpus.clear());
    }

    /// The ranks to start.
    pub fn ranks(&self) -> &[Rank] {
        &self.ranks
    }

    /// Where the machine could not give each rank its own local cores and GPUs.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Advice for the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    fn empty(host: &Host, size: usize) -> Result<Self, Error> {
        if !(1..=MAX_RANKS).contains(&size) {
            return Err(Error::Ranks(size));
        }
        let controls_gpus = !host.gpus().is_empty();
        Ok(Self {
            ranks: Vec::new(),
            size,
            controls_gpus,
            shown_gpus: None,
            warnings: Vec::new(),
            notes: Vec::new(),
        })
    }

    fn gpu_share(&mut self, host: &Host, rank: usize, size: usize) -> Result<Vec<usize>, Error> {
        if host.gpus().is_empty() {
            return Ok(Vec::new());
        }
        // The host has vetted them, and commands bring their own runtimes, so all count as one backend.
        let gpus: Vec<_> = host.gpus().iter().map(|gpu| Description::gpu(&gpu.name, "any")).collect();
        let selection = Selector::automatic().among(rank, size).select(&gpus)?;
        let (warnings, notes): (Vec<_>, Vec<_>) =
            selection.notices().iter().partition(|notice| notice.is_warning());
        let texts = |notices: Vec<&Notice>| notices.into_iter().map(Notice::to_string).collect();
        self.warnings = texts(warnings);
        self.notes = texts(notes);
        Ok(selection.chosen().to_vec())
    }

    fn cpu_shares(&mut self, host: &Host, gpus: &[Vec<usize>], policy: Policy) -> Result<Vec<CpuSet>, Error> {
        let near = |gpus: &Vec<usize>| gpus.iter().map(|&at| &host.gpus()[at].near).collect();
        Ok(cpus::share(host.topology(), &Vec::from_iter(gpus.iter().map(near)), policy, &mut self.warnings)?)
    }
}

impl Rank {
    fn new(topology: &Topology, rank: usize, size: usize, cpus: CpuSet, gpus: Vec<usize>) -> Self {
        let cores = topology.cores().iter().filter(|core| !core.cpus.is_disjoint(&cpus)).count();
        let quota = topology.cpu_quota().map_or(usize::MAX, |quota| quota.ceil() as usize / size);
        Self { rank, cpus, gpus, threads: cores.min(quota).max(1) }
    }
}
