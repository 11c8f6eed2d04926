//! The machine, and questions about it.

use serde::{Deserialize, Serialize};

use crate::{Builder, Cache, Core, CoreKind, CpuId, CpuSet, Error, Gpu, NumaNode, Package, PciAddress};

const VERSION: u32 = 1;

/// The part of a machine that a process may use.
///
/// It has at least one CPU and one NUMA node, and every CPU is in exactly one core and one package.
/// Ids are the operating system's, and may have gaps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parts", into = "Parts")]
pub struct Topology(pub(crate) Parts);

/// What a source found, in any order and with gaps. It is also the stored form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parts {
    version: u32,
    pub cpus: CpuSet,
    pub cpu_quota: Option<f64>,
    pub memory_limit: Option<u64>,
    pub packages: Vec<Package>,
    pub numa_nodes: Vec<NumaNode>,
    pub caches: Vec<Cache>,
    pub cores: Vec<Core>,
    /// Fastest first.
    pub core_kinds: Vec<CoreKind>,
    pub gpus: Vec<Gpu>,
}

impl Parts {
    pub fn new(cpus: CpuSet) -> Self {
        Self {
            version: VERSION,
            cpus,
            cpu_quota: None,
            memory_limit: None,
            packages: Vec::new(),
            numa_nodes: Vec::new(),
            caches: Vec::new(),
            cores: Vec::new(),
            core_kinds: Vec::new(),
            gpus: Vec::new(),
        }
    }
}

impl TryFrom<Parts> for Topology {
    type Error = Error;

    fn try_from(parts: Parts) -> Result<Self, Error> {
        if parts.version != VERSION {
            let reason = format!("it is stored as version {}, and only {VERSION} is known", parts.version);
            return Err(Error::Impossible(reason));
        }
        parts.finish(None, None)
    }
}

impl From<Topology> for Parts {
    fn from(topology: Topology) -> Self {
        topology.0
    }
}

impl Topology {
    /// Starts to describe a made-up machine.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The hardware threads that are online and allowed.
    pub fn cpus(&self) -> &CpuSet {
        &self.0.cpus
    }

    /// The packages that hold an allowed CPU, by id.
    pub fn packages(&self) -> &[Package] {
        &self.0.packages
    }

    /// The allowed NUMA nodes, by id, with those that have no CPUs.
    pub fn numa_nodes(&self) -> &[NumaNode] {
        &self.0.numa_nodes
    }

    /// The data and unified caches, by level and then by lowest CPU.
    pub fn caches(&self) -> &[Cache] {
        &self.0.caches
    }

    /// The caches of the highest level: the groups within which CPUs exchange data fastest.
    pub fn cache_groups(&self) -> &[Cache] {
        self.caches().chunk_by(|a, b| a.level == b.level).next_back().unwrap_or_default()
    }

    /// The cores that hold an allowed CPU, by lowest CPU.
    pub fn cores(&self) -> &[Core] {
        &self.0.cores
    }

    /// The kinds of core, fastest first. Empty if the source says nothing of them.
    pub fn core_kinds(&self) -> &[CoreKind] {
        &self.0.core_kinds
    }

    /// The GPUs, by PCI address.
    pub fn gpus(&self) -> &[Gpu] {
        &self.0.gpus
    }

    /// How many CPUs' worth of time the process's cgroups allow, if they limit it.
    pub fn cpu_quota(&self) -> Option<f64> {
        self.0.cpu_quota
    }

    /// How many bytes the process's cgroups allow, if they limit them.
    pub fn memory_limit(&self) -> Option<u64> {
        self.0.memory_limit
    }

    /// How many workers can be busy at once: the allowed CPUs, capped by the quota rounded up.
    pub fn parallelism(&self) -> usize {
        self.cpu_quota().map_or(usize::MAX, |quota| quota.ceil() as usize).clamp(1, self.cpus().len())
    }

    /// The bytes in the allowed NUMA nodes, apart from GPUs' own, capped by the memory limit.
    pub fn memory(&self) -> Option<u64> {
        let of_host = self.numa_nodes().iter().filter(|node| !node.is_gpu_memory);
        let installed = of_host.filter_map(|node| node.memory).reduce(u64::saturating_add);
        installed.into_iter().chain(self.memory_limit()).min()
    }

    /// The core that holds `cpu`.
    pub fn core_of(&self, cpu: CpuId) -> Option<&Core> {
        self.cores().iter().find(|core| core.cpus.contains(cpu))
    }

    /// The package that holds `cpu`.
    pub fn package_of(&self, cpu: CpuId) -> Option<&Package> {
        self.packages().iter().find(|package| package.cpus.contains(cpu))
    }

    /// The cache of the highest level that `cpu` uses.
    pub fn cache_group_of(&self, cpu: CpuId) -> Option<&Cache> {
        self.cache_groups().iter().find(|cache| cache.cpus.contains(cpu))
    }

    /// The position in [`core_kinds`](Self::core_kinds) of the kind that holds `cpu`.
    pub fn kind_of(&self, cpu: CpuId) -> Option<usize> {
        self.core_kinds().iter().position(|kind| kind.cpus.contains(cpu))
    }

    /// The NUMA node most local to `cpu`. There is none if that node's memory is not allowed.
    pub fn numa_node_of(&self, cpu: CpuId) -> Option<&NumaNode> {
        self.0.numa_node_of(cpu)
    }

    /// The ids of the NUMA nodes most local to any of `cpus`, rising.
    pub fn numa_nodes_of(&self, cpus: &CpuSet) -> Vec<u32> {
        let mut ids: Vec<_> = cpus.iter().filter_map(|cpu| Some(self.numa_node_of(cpu)?.id)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The GPU at an address.
    pub fn gpu(&self, pci: PciAddress) -> Option<&Gpu> {
        self.gpus().iter().find(|gpu| gpu.pci == pci)
    }

    /// All allowed CPUs in groups, nearest to `origin` first: `origin` itself, then by NUMA
    /// distance, then by whether they share its package.
    pub fn cpus_by_distance(&self, origin: &CpuSet) -> Vec<CpuSet> {
        self.0.cpus_by_distance(origin, self.cpus())
    }

    /// The same machine with only `cpus` allowed.
    ///
    /// # Errors
    ///
    /// If `cpus` is empty, or holds a CPU that is not allowed now.
    pub fn restrict(&self, cpus: &CpuSet) -> Result<Self, Error> {
        let refused = cpus.difference(self.cpus());
        if !refused.is_empty() {
            return Err(Error::NotAllowed { refused, allowed: self.cpus().clone() });
        }
        self.0.clone().finish(Some(cpus), None)
    }

    /// The same machine with a quota of at most `cpus` CPUs' worth of time, and at least one.
    #[must_use]
    pub fn limit_parallelism(mut self, cpus: usize) -> Self {
        self.0.cpu_quota = Some(self.cpu_quota().unwrap_or(f64::INFINITY).min(cpus.max(1) as f64));
        self
    }

    /// The same machine with a memory limit of at most `bytes`.
    #[must_use]
    pub fn limit_memory(mut self, bytes: u64) -> Self {
        self.0.memory_limit = Some(self.memory_limit().unwrap_or(u64::MAX).min(bytes));
        self
    }
}
