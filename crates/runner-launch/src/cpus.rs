//! Dividing CPUs among ranks: disjoint, even and local, as far as the machine allows.
//!
//! The things divided are *units*: whole cores, or hardware threads if cores are too few. Ranks
//! that want the same CPUs form a group. Units are matched to groups, then cut into ranks' shares.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use affinity::Policy;
use topo::{CpuId, CpuSet, Topology};

use crate::matching::Matching;

struct Group {
    ranks: Vec<usize>,
    /// The units in rings, nearest to the wanted CPUs first.
    rings: Vec<Vec<usize>>,
}

/// A share for each rank of `wanted`, which holds the CPUs near each of that rank's GPUs.
pub(crate) fn share(
    topology: &Topology,
    wanted: &[BTreeSet<&CpuSet>],
    policy: Policy,
    warnings: &mut Vec<String>,
) -> Result<Vec<CpuSet>, affinity::Error> {
    let turns: BTreeMap<CpuId, usize> = policy.order(topology)?.into_iter().zip(0..).collect();
    let units = units(topology, wanted.len(), policy, &turns, warnings)?;
    let groups = groups(topology, wanted, policy, &units);
    let (held, remote) = match_units(&groups, units.len(), wanted.len() > turns.len());
    if remote > 0 {
        warnings
            .push(format!("too few cores are near the GPUs, so {remote} of the ranks get more distant ones"));
    }
    let units_are_threads = units.len() == turns.len();
    let mut shares = vec![CpuSet::new(); wanted.len()];
    for (group, held) in groups.iter().zip(held) {
        let held: Vec<_> = held.into_iter().map(|unit| &units[unit]).collect();
        let mut cuts = if units_are_threads {
            cut_threads(topology, &held, group.ranks.len(), policy)
        } else {
            cut(topology, &held, group.ranks.len(), policy)
        };
        cuts.sort_by_cached_key(|cpus| cpus.iter().map(|cpu| turns[&cpu]).min());
        for (&rank, cpus) in group.ranks.iter().zip(cuts) {
            shares[rank] = cpus;
        }
    }
    Ok(shares)
}

/// At least a unit for each rank, neighbours side by side. `turns` has the CPUs that the policy uses.
fn units(
    topology: &Topology,
    ranks: usize,
    policy: Policy,
    turns: &BTreeMap<CpuId, usize>,
    warnings: &mut Vec<String>,
) -> Result<Vec<CpuSet>, affinity::Error> {
    let order = if policy == Policy::FastestFirst { policy } else { Policy::Compact };
    let mut threads = order.order(topology)?;
    threads.retain(|cpu| turns.contains_key(cpu));
    let cores: Vec<_> = threads
        .iter()
        .filter_map(|&cpu| topology.core_of(cpu).filter(|core| core.cpus.first() == Some(cpu)))
        .collect();
    if ranks <= cores.len() {
        return Ok(cores
            .iter()
            .map(|core| core.cpus.iter().filter(|cpu| turns.contains_key(cpu)).collect())
            .collect());
    }
    let (count, what) = if ranks <= threads.len() { (cores.len(), "cores") } else { (threads.len(), "CPUs") };
    warnings.push(format!("there are more ranks ({ranks}) than {what} ({count}), so ranks share {what}"));
    // Each CPU is a unit as many times as ranks must share it.
    let copies = threads.len() * ranks.div_ceil(threads.len());
    Ok(threads.into_iter().cycle().take(copies).map(CpuSet::from).collect())
}

fn groups(topology: &Topology, wanted: &[BTreeSet<&CpuSet>], policy: Policy, units: &[CpuSet]) -> Vec<Group> {
    let mut ranks = BTreeMap::<_, Vec<usize>>::new();
    for (rank, places) in wanted.iter().enumerate() {
        let places = match policy {
            Policy::NearGpu(pci) => topology.gpu(pci).map(|gpu| &gpu.nearest_cpus).into_iter().collect(),
            _ if places.is_empty() => BTreeSet::from([topology.cpus()]),
            _ => places.clone(),
        };
        ranks.entry(places).or_default().push(rank);
    }
    ranks.into_iter().map(|(places, ranks)| Group { ranks, rings: rings(topology, &places, units) }).collect()
}

fn rings(topology: &Topology, places: &BTreeSet<&CpuSet>, units: &[CpuSet]) -> Vec<Vec<usize>> {
    let by_distance = topology.cpus_by_distance(&places.iter().copied().flatten().collect());
    let mut rings = vec![Vec::new(); by_distance.len()];
    let mut taken = BTreeMap::<_, usize>::new();
    for (unit, cpus) in units.iter().enumerate() {
        // The places take turns, so that a rank gets cores beside each of its GPUs.
        let turn = taken.entry(places.iter().position(|place| !place.is_disjoint(cpus))).or_default();
        *turn += 1;
        rings[by_distance.iter().position(|ring| !ring.is_disjoint(cpus)).unwrap_or(0)].push((*turn, unit));
    }
    rings.iter_mut().for_each(|ring| ring.sort_unstable());
    rings.into_iter().map(|ring| ring.into_iter().map(|(_, unit)| unit).collect()).collect()
}

/// Each group's units, and how many ranks had to look beyond their own ring.
fn match_units(groups: &[Group], units: usize, one_each: bool) -> (Vec<Vec<usize>>, usize) {
    let mut matching = Matching::new(groups.iter().map(|group| group.rings[0].clone()).collect(), units);
    // Offers every rank one more unit, and returns the group of each rank that got none.
    let round = |matching: &mut Matching| {
        let asks = groups.iter().enumerate().flat_map(|(at, group)| group.ranks.iter().map(move |_| at));
        asks.filter(|&group| !matching.grow(group)).collect::<Vec<_>>()
    };
    let stranded = round(&mut matching);
    let mut rings: Vec<_> = groups.iter().map(|group| group.rings[1..].iter()).collect();
    for &group in &stranded {
        while !matching.grow(group) {
            matching.allow(
                group,
                rings[group].next().expect("the rings hold every unit, and there is one a rank"),
            );
        }
    }
    if stranded.is_empty() {
        // The first round that leaves a rank out is the last, so shares differ by at most one.
        while !one_each && round(&mut matching).is_empty() {}
        matching = matching.consolidated();
    }
    (matching.into_units(), stranded.len())
}

/// Cuts hardware threads so that a share is whole cores or a part of one, never parts of two.
fn cut_threads(topology: &Topology, threads: &[&CpuSet], shares: usize, policy: Policy) -> Vec<CpuSet> {
    let mut cores = Vec::<CpuSet>::new();
    for cpu in threads.iter().copied().flatten() {
        let core = topology.core_of(cpu);
        match cores.iter_mut().find(|held| core.is_some_and(|core| held.is_subset(&core.cpus))) {
            Some(held) => held.extend([cpu]),
            None => cores.push(cpu.into()),
        }
    }
    if shares <= cores.len() {
        return cut(topology, &Vec::from_iter(&cores), shares, policy);
    }
    let mut ranks = vec![1; cores.len()];
    let package = |core: usize| cores[core].first().and_then(|cpu| topology.package_of(cpu)).map(|it| it.id);
    let mut added = BTreeMap::<_, usize>::new();
    for _ in cores.len()..shares {
        // The next goes where it has most threads, and of those in the package that has had fewest.
        let crowding = |&core: &usize| {
            (Reverse(cores[core].len() / (ranks[core] + 1)), ranks[core], added.get(&package(core)))
        };
        let core = (0..cores.len()).min_by_key(crowding).expect("each share has a thread");
        ranks[core] += 1;
        *added.entry(package(core)).or_default() += 1;
    }
    let mut cuts = Vec::new();
    for (core, ranks) in cores.iter().zip(ranks) {
        let threads = Vec::from_iter(core.iter().map(CpuSet::from));
        cuts.extend(cut(topology, &Vec::from_iter(&threads), ranks, policy));
    }
    cuts
}

/// Cuts units into runs of nearly equal length. Each run gets its part of every kind of core,
/// unless the fastest are to go first.
fn cut(topology: &Topology, units: &[&CpuSet], shares: usize, policy: Policy) -> Vec<CpuSet> {
    let mut kinds = BTreeMap::<_, Vec<&CpuSet>>::new();
    for &unit in units {
        let kind = unit.first().and_then(|cpu| topology.kind_of(cpu));
        kinds.entry(kind.filter(|_| policy != Policy::FastestFirst)).or_default().push(unit);
    }
    let mut cuts = vec![CpuSet::new(); shares];
    let mut dealt = 0;
    for of_kind in kinds.values() {
        let mut rest = of_kind.iter().copied();
        for (share, cpus) in cuts.iter_mut().enumerate() {
            let count = if kinds.len() == 1 {
                // Spreading the odd units out keeps the cuts on the borders between packages.
                let border = |share: usize| (share * units.len()).div_ceil(shares);
                border(share + 1) - border(share)
            } else {
                (dealt..dealt + of_kind.len()).filter(|turn| turn % shares == share).count()
            };
            cpus.extend(rest.by_ref().take(count).flatten());
        }
        dealt += of_kind.len();
    }
    cuts
}
