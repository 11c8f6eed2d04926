//! A process on each core of a machine that really has several packages.

use shm_trees::{Level, Sum};
use topo::Topology;

use super::parts::random_call;
use super::support::{Copies, say};

#[test]
#[ignore = "needs two packages: cargo xtask guest"]
fn bound_ranks_find_their_packages_and_every_kind_of_call_crosses_them() {
    let machine = Topology::discover().unwrap();
    let size = machine.cores().len();
    let name = "sockets::bound_ranks_find_their_packages_and_every_kind_of_call_crosses_them";
    let copies = Copies::new(name, |rank, builder| {
        affinity::bind(&machine.cores()[rank].cpus).unwrap();
        let mut group = builder.levels(&[Level::Package, Level::NumaNode]).join("test", rank, size).unwrap();
        for len in [1, 40_000] {
            let pending = group.start_allreduce(vec![1; len], Sum).unwrap();
            let mut data = vec![rank; len];
            group.broadcast(&mut data, size - 1).unwrap();
            group.allreduce_in_place(&mut data, Sum).unwrap();
            assert!(data == vec![size * (size - 1); len] && group.wait(pending).unwrap() == vec![size; len]);
            let across = (rank + size / 2) % size;
            group.exchange(&vec![rank; len], across, &mut data, across).unwrap();
            assert!(data == vec![across; len]);
        }
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..12 {
            random_call(&mut group, &mut random);
        }
        let [package, node] =
            [Level::Package, Level::NumaNode].map(|level| group.split_by(level).unwrap().size());
        say(format!("{package} {node}"));
    });
    assert!(machine.packages().len() > 1, "this machine has one package");
    let ranks = Vec::from_iter((0..size).map(|rank| copies.start(rank)));
    for (rank, core) in ranks.iter().zip(machine.cores()) {
        let cpu = core.cpus.first().unwrap();
        let parts = [&machine.package_of(cpu).unwrap().cpus, &machine.numa_node_of(cpu).unwrap().cpus];
        let [package, node] =
            parts.map(|cpus| machine.cores().iter().filter(|core| core.cpus.is_subset(cpus)).count());
        assert_eq!(rank.hear(), format!("{package} {node}"));
    }
}
