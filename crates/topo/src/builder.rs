//! Made-up machines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::topology::Parts;
use crate::{
    Cache, Core, CoreKind, CpuId, CpuSet, Error, Gpu, NumaNode, Package, PciAddress, Topology, Vendor,
};

const MAX_NUMA_NODES: u64 = 1024;

/// Describes a regular machine, from the outside in. Every count starts at 1.
///
/// CPUs are numbered in order, the threads of a core side by side. For gaps in the ids, use
/// [`Topology::restrict`] on the result.
///
/// ```
/// let laptop = topo::Topology::builder().cores_at(8, 2, 5400).cores_at(8, 1, 4200).build()?;
/// assert_eq!((laptop.cores().len(), laptop.cpus().len(), laptop.core_kinds().len()), (16, 24, 2));
/// # Ok::<(), topo::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    packages: u32,
    nodes_per_package: u32,
    caches_per_node: u32,
    runs: Vec<CoreRun>,
    gpu_nodes: Vec<u32>,
    node_memory: Option<u64>,
    cpu_quota: Option<f64>,
    memory_limit: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
struct CoreRun {
    cores: u32,
    threads: u32,
    max_mhz: Option<u32>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            packages: 1,
            nodes_per_package: 1,
            caches_per_node: 1,
            runs: Vec::new(),
            gpu_nodes: Vec::new(),
            node_memory: None,
            cpu_quota: None,
            memory_limit: None,
        }
    }
}

impl Builder {
    /// Sets the number of packages.
    pub fn packages(self, packages: u32) -> Self {
        Self { packages, ..self }
    }

    /// Sets the number of NUMA nodes in each package.
    pub fn numa_nodes(self, nodes_per_package: u32) -> Self {
        Self { nodes_per_package, ..self }
    }

    /// Sets the number of level-3 caches in each NUMA node.
    pub fn cache_groups(self, caches_per_node: u32) -> Self {
        Self { caches_per_node, ..self }
    }

    /// Adds `cores` cores, of `threads` hardware threads each, to each cache group.
    pub fn cores(mut self, cores: u32, threads: u32) -> Self {
        self.runs.push(CoreRun { cores, threads, max_mhz: None });
        self
    }

    /// Like [`cores`](Self::cores), with a highest clock rate. Each rate is a kind of core.
    pub fn cores_at(mut self, cores: u32, threads: u32, max_mhz: u32) -> Self {
        self.runs.push(CoreRun { cores, threads, max_mhz: Some(max_mhz) });
        self
    }

    /// Adds an NVIDIA GPU beside a NUMA node. The first is at `0000:01:00.0`, the next at `0000:02:00.0`.
    pub fn gpu(mut self, numa_node: u32) -> Self {
        self.gpu_nodes.push(numa_node);
        self
    }

    /// Sets the size of each NUMA node.
    pub fn node_memory(self, bytes: u64) -> Self {
        Self { node_memory: Some(bytes), ..self }
    }

    /// Allows only this many CPUs' worth of time, as a cgroup would.
    pub fn cpu_quota(self, cpus: f64) -> Self {
        Self { cpu_quota: Some(cpus), ..self }
    }

    /// Allows only this much memory, as a cgroup would.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Makes the machine.
    ///
    /// # Errors
    ///
    /// If it has no CPUs, more than 65,536, more than 1,024 NUMA nodes, a GPU beside a node that
    /// it lacks, or a quota that is not positive.
    pub fn build(mut self) -> Result<Topology, Error> {
        if self.runs.is_empty() {
            self = self.cores(1, 1);
        }
        let cpus = self.count_cpus()?;
        let nodes = self.packages * self.nodes_per_package;
        let caches = nodes * self.caches_per_node;
        let slices = |count: u32| {
            (0..count).map(move |at| (at, (at * (cpus / count)..(at + 1) * (cpus / count)).collect()))
        };

        let mut parts = Parts::new((0..cpus).collect());
        (parts.cpu_quota, parts.memory_limit) = (self.cpu_quota, self.memory_limit);
        parts.packages = slices(self.packages).map(|(id, cpus)| Package { id, cpus }).collect();
        parts.caches = slices(caches).map(|(_, cpus)| Cache { level: 3, bytes: None, cpus }).collect();
        parts.numa_nodes = slices(nodes).map(|(id, cpus)| self.numa_node(id, cpus)).collect();
        self.add_cores(&mut parts, caches);
        for (slot, &node) in (1u32..).zip(&self.gpu_nodes) {
            let missing = || Error::Impossible(format!("a GPU is beside NUMA node {node}, of only {nodes}"));
            let cpus = parts.numa_nodes.get(node as usize).ok_or_else(missing)?.cpus.clone();
            parts.gpus.push(Gpu::new(PciAddress::new(slot >> 8, slot as u8, 0, 0), Vendor::Nvidia, cpus));
        }
        parts.finish(None, None)
    }

    fn count_cpus(&self) -> Result<u32, Error> {
        let nodes = u64::from(self.packages) * u64::from(self.nodes_per_package);
        let runs = self.runs.iter().map(|run| u64::from(run.cores) * u64::from(run.threads));
        let per_cache = runs.fold(0, u64::saturating_add);
        let cpus = nodes.saturating_mul(self.caches_per_node.into()).saturating_mul(per_cache);
        let most = u64::from(CpuId::MAX.0) + 1;
        if !(1..=most).contains(&cpus) || nodes > MAX_NUMA_NODES {
            return Err(Error::Impossible(format!(
                "it has {cpus} CPUs in {nodes} NUMA nodes; the limits are 1 to {most} CPUs and {MAX_NUMA_NODES} nodes"
            )));
        }
        Ok(cpus as u32)
    }

    fn numa_node(&self, id: u32, cpus: CpuSet) -> NumaNode {
        let distance =
            |other: u32| match (other == id, other / self.nodes_per_package == id / self.nodes_per_package) {
                (true, _) => 10,
                (false, true) => 12,
                (false, false) => 32,
            };
        let distances =
            (0..self.packages * self.nodes_per_package).map(|other| (other, distance(other))).collect();
        NumaNode { id, cpus, memory: self.node_memory, distances, is_gpu_memory: false }
    }

    fn add_cores(&self, parts: &mut Parts, caches: u32) {
        let mut kinds = BTreeMap::<_, Vec<u32>>::new();
        let mut next = 0;
        for run in (0..caches).flat_map(|_| &self.runs).filter(|run| run.threads > 0) {
            for _ in 0..run.cores {
                let threads = next..next + run.threads;
                next = threads.end;
                if run.max_mhz.is_some() {
                    kinds.entry(Reverse(run.max_mhz)).or_default().extend(threads.clone());
                }
                parts.cores.push(Core { cpus: threads.collect(), max_mhz: run.max_mhz });
            }
        }
        for (Reverse(max_mhz), cpus) in kinds {
            parts.core_kinds.push(CoreKind { cpus: CpuSet::from_iter(cpus), max_mhz, ..CoreKind::default() });
        }
    }
}
