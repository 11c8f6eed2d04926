//! Which CPUs a command gets.

use std::cmp::Reverse;

use affinity::Policy;
use topo::{CpuId, CpuSet, Topology};

/// The CPUs that no command holds. Positions count along [`Policy::Compact`].
pub(super) struct CpuPool {
    cpus: Vec<Cpu>,
    /// Cache groups, then NUMA nodes, packages and the whole machine.
    levels: Vec<Vec<Vec<usize>>>,
}

struct Cpu {
    id: CpuId,
    /// The positions of its core's threads, its own included.
    core: Vec<usize>,
    /// 0 for the fastest kind of core.
    kind: usize,
    free: bool,
}

impl CpuPool {
    pub fn new(topology: &Topology) -> Self {
        let ids = Policy::Compact.order(topology).unwrap_or_else(|_| topology.cpus().iter().collect());
        let positions = |set: &CpuSet| Vec::from_iter((0..ids.len()).filter(|&at| set.contains(ids[at])));
        let cpu = |(at, &id): (usize, &CpuId)| Cpu {
            id,
            core: topology.core_of(id).map_or(vec![at], |core| positions(&core.cpus)),
            kind: topology.kind_of(id).unwrap_or(0),
            free: true,
        };
        let levels = vec![
            topology.cache_groups().iter().map(|group| positions(&group.cpus)).collect(),
            topology.numa_nodes().iter().map(|node| positions(&node.cpus)).collect(),
            topology.packages().iter().map(|package| positions(&package.cpus)).collect(),
            vec![positions(topology.cpus())],
        ];
        Self { cpus: ids.iter().enumerate().map(cpu).collect(), levels }
    }

    /// Takes `count` free CPUs, or all if fewer are free: those in `near` first, and as close
    /// together as they can be.
    pub fn take(&mut self, count: usize, near: Option<&CpuSet>) -> CpuSet {
        let mut taken = CpuSet::default();
        for within in near.map(Some).into_iter().chain([None]) {
            for at in self.choose(count - taken.len(), within) {
                self.cpus[at].free = false;
                taken.insert(self.cpus[at].id);
            }
        }
        taken
    }

    /// Notes that running commands have these, as far as they are in the pool.
    pub fn hold(&mut self, cpus: &CpuSet) {
        self.cpus.iter_mut().filter(|cpu| cpus.contains(cpu.id)).for_each(|cpu| cpu.free = false);
    }

    pub fn give_back(&mut self, cpus: &CpuSet) {
        self.cpus.iter_mut().filter(|cpu| cpus.contains(cpu.id)).for_each(|cpu| cpu.free = true);
    }

    fn choose(&self, count: usize, within: Option<&CpuSet>) -> Vec<usize> {
        let usable =
            |&at: &usize| self.cpus[at].free && within.is_none_or(|set| set.contains(self.cpus[at].id));
        // A thread whose core is busy is worth less than one of a slower, idle core.
        let flaws =
            |at: usize| (self.cpus[at].core.iter().any(|&other| !self.cpus[other].free), self.cpus[at].kind);
        let best_in = |domain: &Vec<usize>| {
            let mut free: Vec<_> = domain.iter().copied().filter(usable).collect();
            let room = free.len();
            free.sort_by_key(|&at| flaws(at));
            free.truncate(count);
            (free, room)
        };
        // Of domains that serve equally well the fullest is taken, which keeps others whole.
        let best_of = |domains: &Vec<Vec<usize>>| {
            let rank = |(chosen, room): &(Vec<usize>, usize)| {
                (Reverse(chosen.len()), chosen.last().map(|&worst| flaws(worst)), *room)
            };
            domains.iter().map(best_in).min_by_key(rank).unwrap_or_default().0
        };
        let mut chosen = Vec::new();
        for level in &self.levels {
            if chosen.len() < count {
                chosen = best_of(level);
            }
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of two cache groups, each with two cores of two threads: CPUs 0-15.
    fn server() -> CpuPool {
        CpuPool::new(&Topology::builder().packages(2).cache_groups(2).cores(2, 2).build().unwrap())
    }

    #[test]
    fn a_command_gets_the_smallest_part_of_the_machine_that_holds_it() {
        let mut pool = server();
        let taken = [2, 4, 8, 2].map(|count| pool.take(count, None).to_string());
        assert_eq!(taken, ["0-1", "4-7", "8-15", "2-3"]);
    }

    #[test]
    fn single_cpus_come_from_idle_cores_while_there_are_any() {
        let mut pool = server();
        let first_eight = (0..8).fold(CpuSet::default(), |all, _| all.union(&pool.take(1, None)));
        assert_eq!(first_eight.to_string(), "0,2,4,6,8,10,12,14");
    }

    #[test]
    fn cpus_near_the_gpu_come_first_and_come_back() {
        let mut pool = server();
        let near = "8-15".parse().unwrap();
        let first = pool.take(6, Some(&near));
        assert_eq!(first.to_string(), "8-13");
        assert_eq!(pool.take(4, Some(&near)).to_string(), "0-1,14-15");
        pool.give_back(&first);
        assert_eq!(pool.take(4, Some(&near)).to_string(), "8-11");
    }
}
