//! Placement, on described machines.

use affinity::Policy;
use topo::{Builder, CpuSet, Divided, LocalRank, Topology};

use crate::Placement;
use host::{Host, Wanted};

fn host(machine: Builder) -> Host {
    Host::described(machine.build().unwrap(), &Wanted::default()).unwrap()
}

/// Each rank's CPUs, as `0-1 2-3`.
fn cpus(machine: Builder, ranks: usize, policy: &str) -> String {
    let placement = Placement::new(&host(machine), ranks, policy.parse().unwrap()).unwrap();
    Vec::from_iter(placement.ranks().iter().map(|rank| rank.cpus.to_string())).join(" ")
}

/// CPUs 0-7 and 8-15, two to a core.
fn two_packages() -> Builder {
    Topology::builder().packages(2).cores(4, 2)
}

#[test]
fn ranks_follow_their_gpus_whatever_the_bus_order() {
    assert_eq!(cpus(two_packages().gpu(1).gpu(1).gpu(0).gpu(0), 4, "compact"), "8-11 12-15 0-3 4-7");
    assert_eq!(cpus(two_packages().gpu(1).gpu(1), 2, "compact"), "8-11 12-15");
}

#[test]
fn a_rank_with_gpus_in_two_places_gets_cores_in_both() {
    let machine = Topology::builder().numa_nodes(4).cores(4, 1).gpu(0).gpu(1).gpu(2).gpu(3);
    assert_eq!(cpus(machine, 3, "compact"), "0-2,4-5 8-11 12-15");
}

#[test]
fn odd_cores_are_spread_so_that_no_rank_straddles_packages() {
    assert_eq!(cpus(Topology::builder().packages(2).cores(5, 1), 4, "compact"), "0-2 3-4 5-7 8-9");
}

#[test]
fn policies_decide_the_order_the_threads_and_the_place() {
    assert_eq!(cpus(two_packages(), 4, "spread"), "0-3 8-11 4-7 12-15");
    assert_eq!(cpus(two_packages(), 2, "cores"), "0,2,4,6 8,10,12,14");
    assert_eq!(cpus(two_packages().gpu(0).gpu(1), 2, "gpu:0000:02:00.0"), "8-11 12-15");
    let laptop = Topology::builder().cores_at(2, 1, 3000).cores_at(2, 2, 5000);
    assert_eq!(cpus(laptop.clone(), 2, "compact"), "0,2-3 1,4-5");
    assert_eq!(cpus(laptop.clone(), 2, "fastest"), "2-5 0-1");
    assert_eq!(cpus(laptop.clone(), 2, "fastest-only"), "2-3 4-5");
    assert_eq!(cpus(laptop, 4, "fastest-only"), "2 4 3 5");
}

#[test]
fn a_crowded_machine_gives_up_locality_then_whole_cores_then_disjointness_and_says_so() {
    let machine = || Topology::builder().packages(2).cores(2, 2).gpu(1);
    for (ranks, expected, warning) in [
        (3, "0-1 4-5 6-7", "too few cores are near the GPUs, so 1 of the ranks get more distant ones"),
        (8, "0 1 2 3 4 5 6 7", "there are more ranks (8) than cores (4), so ranks share cores"),
        (9, "0 4 4 5 5 6 6 7 7", "there are more ranks (9) than CPUs (8), so ranks share CPUs"),
    ] {
        assert_eq!(cpus(machine(), ranks, "compact"), expected);
        let placement = Placement::new(&host(machine()), ranks, Policy::Compact).unwrap();
        assert!(placement.warnings().iter().any(|given| given == warning), "{:?}", placement.warnings());
    }
}

#[test]
fn threads_are_one_a_core_within_the_quota() {
    let threads = |machine| Placement::new(&host(machine), 2, Policy::Compact).unwrap().ranks()[0].threads;
    assert_eq!(
        [two_packages(), two_packages().cpu_quota(4.0), two_packages().cpu_quota(0.5)].map(threads),
        [4, 2, 1]
    );
}

#[test]
fn ranks_of_another_launcher_each_reach_the_same_placement_alone() {
    let host = host(two_packages().gpu(1).gpu(0).gpu(0));
    for expected in Placement::new(&host, 3, Policy::Compact).unwrap().ranks() {
        let variables = [("MPI_LOCALRANKID", expected.rank), ("MPI_LOCALNRANKS", 3)];
        let get = |name: &str| {
            variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
        };
        let local = LocalRank::from_variables(get).unwrap().unwrap();
        assert_eq!(
            Placement::of_local_rank(&host, local, Divided::default(), Policy::Compact).unwrap().ranks(),
            std::slice::from_ref(expected)
        );
    }
}

/// Hall's condition: each rank can have a local core of its own unless some ranks, taken together,
/// have fewer near them than they number.
fn all_can_be_local(machine: &Topology, near: &[CpuSet]) -> bool {
    (1..1u32 << near.len()).all(|subset| {
        let cpus: CpuSet =
            (0..near.len()).filter(|rank| subset >> rank & 1 == 1).flat_map(|rank| &near[rank]).collect();
        machine.cores().iter().filter(|core| core.cpus.is_subset(&cpus)).count()
            >= subset.count_ones() as usize
    })
}

#[test]
fn shares_are_disjoint_even_whole_and_local_whenever_that_is_possible() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..400 {
        let machine = Topology::builder().packages(2).numa_nodes(2).cores_at(random.u32(1..4), 2, 4000);
        let machine = machine.cores_at(random.u32(0..3), 1, 3000);
        let machine =
            (0..random.u32(0..7)).fold(machine, |machine, _| machine.gpu(random.u32(0..4))).build().unwrap();
        let cpus = Some(machine.cpus().iter().filter(|cpu| cpu.0 == 0 || random.u8(..4) > 0).collect());
        let host = Host::described(machine, &Wanted { cpus, ..Wanted::default() }).unwrap();
        let machine = host.topology();
        let size = random.usize(1..8);
        let policy = random.choice([Policy::Compact, Policy::Spread, Policy::FastestFirst]).unwrap();
        let placement = Placement::new(&host, size, policy).unwrap();
        let ranks = placement.ranks();

        assert!(ranks.iter().all(|rank| !rank.cpus.is_empty() && rank.cpus.is_subset(machine.cpus())));
        let used: Vec<_> = ranks.iter().flat_map(|rank| &rank.cpus).collect();
        assert!(size > machine.cpus().len() || used.len() == CpuSet::from_iter(used).len(), "{ranks:?}");
        if size > machine.cores().len() {
            continue;
        }
        let whole = |cpus: &CpuSet| cpus.iter().all(|cpu| machine.core_of(cpu).unwrap().cpus.is_subset(cpus));
        assert!(ranks.iter().all(|rank| whole(&rank.cpus)), "{ranks:?}");
        let counts: Vec<_> = ranks.iter().map(|rank| rank.threads).collect();
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{ranks:?}");
        if host.gpus().is_empty() {
            assert_eq!(counts.iter().sum::<usize>(), machine.cores().len());
            continue;
        }
        let near: Vec<CpuSet> = ranks
            .iter()
            .map(|rank| rank.gpus.iter().flat_map(|&at| &host.gpus()[at].near).collect())
            .collect();
        let are_local = ranks.iter().all(|rank| rank.cpus.is_subset(&near[rank.rank]));
        assert_eq!(are_local, all_can_be_local(machine, &near), "{ranks:?}");
    }
}

#[test]
fn ranks_that_outnumber_the_cores_split_some_and_straddle_none() {
    assert_eq!(cpus(two_packages(), 10, "compact"), "0 1 2-3 4-5 6-7 8 9 10-11 12-13 14-15");
    assert_eq!(cpus(Topology::builder().cores(2, 4), 5, "compact"), "0-1 2 3 4-5 6-7");
}
