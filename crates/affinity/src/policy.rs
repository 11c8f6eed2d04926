//! Orders in which workers take a machine's CPUs.

use std::cmp::Reverse;
use std::str::FromStr;

use topo::{Core, CpuId, PciAddress, Topology};

use crate::{Error, Pinning, speed};

/// An order in which workers take CPUs. It parses from the name given with each variant.
///
/// ```
/// use affinity::{Policy, Topology};
///
/// // CPUs 0-3 are one package and 4-7 the other; 0 and 1 are the threads of one core.
/// let machine = Topology::builder().packages(2).cores(2, 2).build()?;
/// let order = |policy: Policy| policy.order(&machine).map(|cpus| Vec::from_iter(cpus.iter().map(|cpu| cpu.0)));
/// assert_eq!(order(Policy::Compact)?, [0, 1, 2, 3, 4, 5, 6, 7]);
/// assert_eq!(order(Policy::Spread)?, [0, 4, 2, 6, 1, 5, 3, 7]);
/// assert_eq!(order(Policy::PhysicalCores)?, [0, 2, 4, 6]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// `compact`: fill a core, then its cache group, its NUMA node and its package.
    Compact,
    /// `spread`: take turns among packages, NUMA nodes and cache groups. Second threads come last.
    Spread,
    /// `cores`: one thread of each physical core, fastest first, and no second threads.
    PhysicalCores,
    /// `fastest`: one thread of each core from the fastest to the slowest, then the second threads.
    #[default]
    FastestFirst,
    /// `gpu:0000:34:00.0`: the CPUs nearest to a GPU, fastest first, then ever farther ones.
    NearGpu(PciAddress),
    /// `fastest-only`: as `fastest`, with only the fastest kind of core. Cores of that design that
    /// are within 10% of its speed count too.
    FastestOnly,
}

impl Policy {
    /// The allowed CPUs in this order. Worker i takes the i-th.
    ///
    /// # Errors
    ///
    /// If the policy names a GPU that the machine lacks.
    pub fn order(self, topology: &Topology) -> Result<Vec<CpuId>, Error> {
        let mut cores = compact(topology);
        if !matches!(self, Self::Compact | Self::Spread) {
            cores.sort_by_cached_key(|core| (speed::kind(topology, core), Reverse(core.max_mhz)));
        }
        Ok(match self {
            Self::Compact => cores.iter().flat_map(|core| &core.cpus).collect(),
            Self::Spread => first_threads_first(&spread(topology, &cores, 0)),
            Self::PhysicalCores => cores.iter().filter_map(|core| core.cpus.first()).collect(),
            Self::FastestFirst => first_threads_first(&cores),
            Self::FastestOnly => {
                let fastest = speed::fastest_cpus(topology);
                cores.retain(|core| !core.cpus.is_disjoint(&fastest));
                first_threads_first(&cores)
            }
            Self::NearGpu(pci) => {
                let rings =
                    topology.cpus_by_distance(&topology.gpu(pci).ok_or(Error::UnknownGpu(pci))?.nearest_cpus);
                let mut cpus = first_threads_first(&cores);
                cpus.sort_by_cached_key(|&cpu| rings.iter().position(|ring| ring.contains(cpu)));
                cpus
            }
        })
    }

    /// Places `workers` workers on this machine, each with memory local to its CPU.
    ///
    /// # Errors
    ///
    /// As for [`order`](Self::order) and [`Pinning::new`].
    pub fn pin(self, topology: &Topology, workers: usize) -> Result<Pinning, Error> {
        Ok(Pinning::new(self.order(topology)?, workers)?.with_local_memory(topology))
    }

    /// Like [`pin`](Self::pin), with as many workers as the policy and the CPU quota allow.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn fill(self, topology: &Topology) -> Result<Pinning, Error> {
        self.pin(topology, self.order(topology)?.len().min(topology.parallelism()))
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let near_gpu = || text.strip_prefix("gpu:")?.parse().ok().map(Self::NearGpu);
        match text {
            "compact" => Ok(Self::Compact),
            "spread" => Ok(Self::Spread),
            "cores" => Ok(Self::PhysicalCores),
            "fastest" => Ok(Self::FastestFirst),
            "fastest-only" => Ok(Self::FastestOnly),
            _ => near_gpu().ok_or_else(|| Error::UnknownPolicy(text.into())),
        }
    }
}

const LEVELS: usize = 3;

/// Identifies a core's package, NUMA node and cache group.
fn place(topology: &Topology, core: &Core) -> [Option<u32>; LEVELS] {
    let Some(cpu) = core.cpus.first() else { return [None; LEVELS] };
    [
        topology.package_of(cpu).map(|package| package.id),
        topology.numa_node_of(cpu).map(|node| node.id),
        topology.cache_group_of(cpu).and_then(|cache| cache.cpus.first()).map(|first| first.0),
    ]
}

fn compact(topology: &Topology) -> Vec<&Core> {
    let mut cores: Vec<_> = topology.cores().iter().collect();
    cores.sort_by_cached_key(|core| place(topology, core));
    cores
}

/// Reorders cores from compact order so that the groups at `level`, and those within, take turns.
fn spread<'a>(topology: &Topology, cores: &[&'a Core], level: usize) -> Vec<&'a Core> {
    if level == LEVELS {
        return cores.to_vec();
    }
    let groups = cores.chunk_by(|a, b| place(topology, a)[level] == place(topology, b)[level]);
    take_turns(groups.map(|group| spread(topology, group, level + 1)))
}

fn first_threads_first(cores: &[&Core]) -> Vec<CpuId> {
    take_turns(cores.iter().map(|core| &core.cpus))
}

/// The first item of each list, then the second of each, and so on.
fn take_turns<T>(lists: impl Iterator<Item = impl IntoIterator<Item = T>>) -> Vec<T> {
    let mut items: Vec<_> = lists.flat_map(|list| list.into_iter().enumerate()).collect();
    items.sort_by_key(|&(turn, _)| turn);
    items.into_iter().map(|(_, item)| item).collect()
}
