//! Turning what a source found into a [`Topology`]: cut to what is allowed, completed and sorted.

use std::collections::{BTreeMap, BTreeSet};

use crate::topology::Parts;
use crate::{Core, CpuId, CpuSet, Error, NumaNode, Package, Topology};

impl Parts {
    /// Keeps only `cpus` and the NUMA `nodes`, where they are given.
    pub fn finish(mut self, cpus: Option<&CpuSet>, nodes: Option<&CpuSet>) -> Result<Topology, Error> {
        let allowed = cpus.map_or_else(|| self.cpus.clone(), |cpus| self.cpus.intersection(cpus));
        if allowed.is_empty() {
            return Err(Error::Impossible("it has no CPU that is online and allowed".into()));
        }
        if let Some(quota) = self.cpu_quota.filter(|quota| !quota.is_finite() || *quota <= 0.0) {
            return Err(Error::Impossible(format!(
                "its CPU quota is {quota}, which is not a positive number"
            )));
        }
        // This comes first because it needs the surroundings of CPUs that are about to go.
        self.settle_gpus(&allowed);
        self.cpus = allowed;
        self.settle_numa_nodes(nodes)?;

        keep(&mut self.caches, |cache| &mut cache.cpus, &self.cpus);
        self.caches.sort_by_key(|cache| (cache.level, cache.cpus.first()));
        self.caches.dedup();

        keep(&mut self.core_kinds, |kind| &mut kind.cpus, &self.cpus);
        uncovered("core kinds", self.core_kinds.iter().map(|kind| &kind.cpus), &self.cpus)?;

        keep(&mut self.packages, |package| &mut package.cpus, &self.cpus);
        let cpus = uncovered("packages", self.packages.iter().map(|package| &package.cpus), &self.cpus)?;
        if !cpus.is_empty() {
            let id = self.packages.iter().map(|package| package.id.saturating_add(1)).max().unwrap_or(0);
            self.packages.push(Package { id, cpus });
        }
        self.packages.sort_by_key(|package| package.id);

        self.settle_cores()?;
        Ok(Topology(self))
    }

    fn settle_gpus(&mut self, allowed: &CpuSet) {
        let mut gpus = std::mem::take(&mut self.gpus);
        for gpu in &mut gpus {
            gpu.cpus = gpu.cpus.intersection(allowed);
            gpu.nearest_cpus = self.cpus_by_distance(&gpu.nearest_cpus, allowed).swap_remove(0);
        }
        gpus.sort_by_key(|gpu| gpu.pci);
        gpus.dedup_by_key(|gpu| gpu.pci);
        self.gpus = gpus;
    }

    fn settle_numa_nodes(&mut self, allowed: Option<&CpuSet>) -> Result<(), Error> {
        self.numa_nodes.retain(|node| allowed.is_none_or(|allowed| allowed.contains(CpuId(node.id))));
        if self.numa_nodes.is_empty() {
            self.numa_nodes.push(NumaNode { cpus: self.cpus.clone(), ..NumaNode::default() });
        }
        self.numa_nodes.sort_by_key(|node| node.id);
        let mut ids = BTreeSet::new();
        if let Some(node) = self.numa_nodes.iter().find(|node| !ids.insert(node.id)) {
            return Err(Error::Impossible(format!("it has two NUMA nodes numbered {}", node.id)));
        }
        for node in &mut self.numa_nodes {
            node.cpus = node.cpus.intersection(&self.cpus);
            node.distances.retain(|id, _| ids.contains(id));
        }
        Ok(())
    }

    fn settle_cores(&mut self) -> Result<(), Error> {
        keep(&mut self.cores, |core| &mut core.cpus, &self.cpus);
        let alone = uncovered("cores", self.cores.iter().map(|core| &core.cpus), &self.cpus)?;
        self.cores.extend(alone.iter().map(|cpu| Core { cpus: cpu.into(), max_mhz: None }));
        self.cores.sort_by_key(|core| core.cpus.first());
        for core in self.cores.iter_mut().filter(|core| core.max_mhz.is_none()) {
            let kind = self.core_kinds.iter().find(|kind| !kind.cpus.is_disjoint(&core.cpus));
            core.max_mhz = kind.and_then(|kind| kind.max_mhz);
        }
        Ok(())
    }

    /// Several nodes can be local to one CPU, as with high-bandwidth or expansion memory. Ordinary
    /// memory is the one that serves the fewest CPUs, and among equals the one numbered first.
    pub fn numa_node_of(&self, cpu: CpuId) -> Option<&NumaNode> {
        let local = self.numa_nodes.iter().filter(|node| !node.is_gpu_memory && node.cpus.contains(cpu));
        local.min_by_key(|node| (node.cpus.len(), node.id))
    }

    /// `candidates` in groups, nearest to `origin` first.
    pub fn cpus_by_distance(&self, origin: &CpuSet, candidates: &CpuSet) -> Vec<CpuSet> {
        let homes: BTreeMap<_, _> =
            origin.iter().filter_map(|cpu| self.numa_node_of(cpu)).map(|node| (node.id, node)).collect();
        let packages: Vec<_> =
            self.packages.iter().filter(|package| !package.cpus.is_disjoint(origin)).collect();
        let mut groups = BTreeMap::<_, CpuSet>::new();
        for cpu in candidates {
            let distance = self.numa_node_of(cpu).and_then(|node| {
                let listed = || homes.values().filter_map(|home| home.distances.get(&node.id).copied()).min();
                if homes.contains_key(&node.id) { Some(0) } else { listed() }
            });
            let other_package = !packages.iter().any(|package| package.cpus.contains(cpu));
            let remoteness = (!origin.contains(cpu)).then_some((distance.unwrap_or(u32::MAX), other_package));
            groups.entry(remoteness).or_default().insert(cpu);
        }
        groups.into_values().collect()
    }
}

/// Cuts each part down to the allowed CPUs, and drops those left with none.
fn keep<T>(parts: &mut Vec<T>, cpus: impl Fn(&mut T) -> &mut CpuSet, allowed: &CpuSet) {
    parts.retain_mut(|part| {
        let cpus = cpus(part);
        *cpus = cpus.intersection(allowed);
        !cpus.is_empty()
    });
}

/// The CPUs of `all` that are in none of `sets`, which must not overlap.
fn uncovered<'a>(what: &str, sets: impl Iterator<Item = &'a CpuSet>, all: &CpuSet) -> Result<CpuSet, Error> {
    let mut seen = BTreeSet::new();
    match sets.flatten().find(|&cpu| !seen.insert(cpu)) {
        Some(cpu) => Err(Error::Impossible(format!("CPU {cpu} is in two {what}"))),
        None => Ok(all.iter().filter(|cpu| !seen.contains(cpu)).collect()),
    }
}
