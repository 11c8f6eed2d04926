//! Telling fast cores from slow ones.

use std::cmp::Reverse;

use topo::{Core, CoreKind, CpuSet, Topology};

/// The cores by falling maximum frequency, ties by id. Those of unknown frequency come last,
/// faster kinds first.
pub fn cores_by_frequency(topology: &Topology) -> Vec<&Core> {
    let mut cores: Vec<_> = topology.cores().iter().collect();
    cores.sort_by_cached_key(|core| {
        (Reverse(core.max_mhz), core.max_mhz.is_none().then(|| kind(topology, core)))
    });
    cores
}

/// The CPUs of the big cores: all that are not [little](little_cpus).
pub fn big_cpus(topology: &Topology) -> CpuSet {
    topology.cpus().difference(&little_cpus(topology))
}

/// The CPUs of the little cores. A machine with one kind of core has none.
///
/// The fastest kind is big and the slowest little. A kind between them is little if its speed is
/// nearer the slowest's, or is unknown.
pub fn little_cpus(topology: &Topology) -> CpuSet {
    let [fastest, between @ .., slowest] = topology.core_kinds() else { return CpuSet::new() };
    let is_big = |kind: &CoreKind| {
        let measures =
            [[fastest, kind, slowest].map(|k| k.capacity), [fastest, kind, slowest].map(|k| k.max_mhz)];
        let verdict = |speeds: [Option<u32>; 3]| match speeds {
            [Some(high), Some(own), Some(low)] if high != low => {
                Some(u32::abs_diff(own, high) <= u32::abs_diff(own, low))
            }
            _ => None,
        };
        measures.into_iter().find_map(verdict).unwrap_or(false)
    };
    between.iter().filter(|kind| !is_big(kind)).chain([slowest]).flat_map(|kind| &kind.cpus).collect()
}

/// The CPUs of the fastest kind. hwloc makes a kind of the few cores that may boost a little
/// higher, so kinds of the same design and nearly the same speed go with it.
pub(crate) fn fastest_cpus(topology: &Topology) -> CpuSet {
    const NEARLY: f64 = 0.9;
    let [fastest, others @ ..] = topology.core_kinds() else { return topology.cpus().clone() };
    let is_alike = |kind: &&CoreKind| {
        let speeds = kind.capacity.zip(fastest.capacity).or(kind.max_mhz.zip(fastest.max_mhz));
        kind.name == fastest.name
            && speeds.is_some_and(|(own, best)| f64::from(own) >= NEARLY * f64::from(best))
    };
    others.iter().filter(is_alike).chain([fastest]).flat_map(|kind| &kind.cpus).collect()
}

/// The rank of a core's kind, 0 being the fastest.
pub(crate) fn kind(topology: &Topology, core: &Core) -> usize {
    core.cpus.first().and_then(|cpu| topology.kind_of(cpu)).unwrap_or(usize::MAX)
}
