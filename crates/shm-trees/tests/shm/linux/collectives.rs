//! Results, against sums worked out serially.

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shm_trees::{Element, Group, Level, Location, Max, Min, Product, Shape, Sum, Tree};
use topo::Topology;

use super::support::{Copies, group, on_package, say, threads};

/// Differs with each of its arguments, so that a stale or misplaced chunk shows.
fn numbers(rank: usize, len: usize, salt: usize) -> Vec<u64> {
    let factor = (2 * (rank * 1000 + salt) as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=len as u64).map(|index| index.wrapping_mul(factor)).collect()
}

fn total(size: usize, len: usize, salt: usize) -> Vec<u64> {
    let first = (0..size).fold(0_u64, |sum, rank| sum.wrapping_add(numbers(rank, 1, salt)[0]));
    (1..=len as u64).map(|index| index.wrapping_mul(first)).collect()
}

/// Every collective in every form, on `len` numbers.
fn exercise(group: &mut Group, len: usize, root: usize) {
    let (rank, size) = (group.rank(), group.size());
    let (own, roots, sum) = (numbers(rank, len, root), numbers(root, len, root), total(size, len, root));
    let all = (0..size).map(|rank| numbers(rank, len, root)).collect::<Vec<_>>().concat();
    let reduced = if rank == root { &sum } else { &own };
    let check = |call: &str, got: &[u64], expected: &[u64]| {
        assert!(got == expected, "{call} of {len} from root {root}, on rank {rank} of {size}");
    };

    let mut data = own.clone();
    group.broadcast(&mut data, root).unwrap();
    check("broadcast", &data, &roots);

    let mut output = vec![0; if rank == root { len } else { 0 }];
    group.reduce(&own, &mut output, Sum, root).unwrap();
    check("reduce", &output, &sum[..output.len()]);
    data.copy_from_slice(&own);
    group.reduce_in_place(&mut data, Sum, root).unwrap();
    check("reduce_in_place", &data, reduced);

    group.allreduce(&roots, &mut data, Max).unwrap();
    check("allreduce by Max", &data, &roots);
    group.allreduce(&own, &mut data, Sum).unwrap();
    check("allreduce", &data, &sum);
    data.copy_from_slice(&own);
    group.allreduce_in_place(&mut data, Sum).unwrap();
    check("allreduce_in_place", &data, &sum);

    let mut gathered = vec![0; size * len];
    group.allgather(&own, &mut gathered).unwrap();
    check("allgather", &gathered, &all);
    let mut gathered = vec![0; size * len];
    gathered[rank * len..][..len].copy_from_slice(&own);
    group.allgather_in_place(&mut gathered).unwrap();
    check("allgather_in_place", &gathered, &all);

    let mut shared = group.shared_buffer(len).unwrap();
    check("shared_buffer", &shared, &vec![0; len]);
    shared.copy_from_slice(&own);
    let mut gathered = vec![0; size * len];
    group.allgather_shared(&mut shared, &mut gathered).unwrap();
    check("allgather_shared", &gathered, &all);
    group.allreduce_shared(&mut shared, Sum).unwrap();
    check("allreduce_shared", &shared, &sum);
    shared.copy_from_slice(&own);
    group.reduce_shared(&mut shared, Sum, root).unwrap();
    check("reduce_shared", &shared, reduced);
    shared.copy_from_slice(&own);
    group.broadcast_shared(&mut shared, root).unwrap();
    check("broadcast_shared", &shared, &roots);
}

/// Lengths on both sides of an inline message, a short reduction, a chunk and a block.
fn exercise_lengths(group: &mut Group) {
    for (turn, len) in [0, 1, 6, 7, 255, 257, 513, 2049, 16_387].into_iter().enumerate() {
        exercise(group, len, turn % group.size());
    }
}

#[test]
fn threads_in_one_package() {
    for size in [1, 2, 3, 5] {
        group(size, exercise_lengths);
    }
}

#[test]
fn more_ranks_than_exchange_or_split_directly() {
    group(9, |group| [1, 2100].map(|len| exercise(group, len, 4)));
    group(33, |group| [1, 70].map(|len| exercise(group, len, 32)));
}

#[test]
fn threads_across_packages_in_each_shape() {
    for shape in [Shape::KAry(1), Shape::KNomial(2)] {
        threads(6, |rank, builder| {
            let builder = on_package(builder, rank % 3).broadcast_shape(shape).reduce_shape(shape);
            exercise_lengths(&mut builder.join("test", rank, 6).unwrap());
        });
    }
}

#[test]
fn a_message_longer_than_the_ring() {
    group(2, |group| exercise(group, 300_001, 1));
}

#[test]
fn buffers_long_enough_to_be_read_in_place() {
    threads(3, |rank, builder| {
        exercise(&mut on_package(builder, rank % 2).join("test", rank, 3).unwrap(), 131_101, 2)
    });
}

#[test]
fn separate_processes() {
    let copies = Copies::new("collectives::separate_processes", |rank, builder| {
        exercise_lengths(&mut builder.join("test", rank, 3).unwrap());
        say("right");
    });
    for rank in [0, 1, 2].map(|rank| copies.start(rank)) {
        assert_eq!(rank.hear(), "right");
    }
}

#[test]
fn senders_run_ahead_through_a_random_mix_of_calls() {
    threads(4, |rank, builder| {
        let mut group = on_package(builder, rank / 2).join("test", rank, 4).unwrap();
        let (mut script, mut root) = (fastrand::Rng::with_seed(1), 0);
        for call in 0..3000 {
            let len = script.usize(..1 << (call % 10));
            root = if script.u8(..20) == 0 { script.usize(..4) } else { root };
            let mut data = numbers(rank, len, call);
            if call / 500 % 2 == script.usize(..100) / 99 {
                group.broadcast(&mut data, root).unwrap();
                assert_eq!(data, numbers(root, len, call));
            } else {
                group.reduce_in_place(&mut data, Sum, root).unwrap();
                assert!(rank != root || data == total(4, len, call));
            }
        }
    });
}

#[test]
fn a_sender_runs_ahead_from_long_calls_into_short_ones() {
    group(2, |group| {
        let lengths = [1 << 20].into_iter().chain([1; 400]).chain([300; 400]);
        for (call, len) in lengths.cycle().take(2500).enumerate() {
            let mut data = numbers(group.rank(), len, call);
            group.broadcast(&mut data, 0).unwrap();
            assert!(data == numbers(0, len, call), "call {call}");
        }
    });
}

#[test]
fn unevenly_bound_and_unbound_ranks_agree() {
    let machine = Topology::builder().packages(2).cache_groups(2).cores(2, 1).build().unwrap();
    for bindings in [["0", "1", "2-3", "4-5"], ["0", "0-7", "2-3", "0-7"]] {
        let places = bindings.map(|cpus| Location::of(&machine, &cpus.parse().unwrap()));
        threads(4, |rank, builder| {
            let builder = builder.location(places[rank]).levels(&[Level::Package, Level::Cache]);
            let mut group = builder.join("test", rank, 4).unwrap();
            assert_eq!(group.locations(), places);
            exercise(&mut group, 3, 2);
            exercise(&mut group, 5000, 2);
        });
    }
}

fn operations<T: Element + PartialEq + Debug>(group: &mut Group, from: fn(u8) -> T) {
    // Long enough for the widest vectors, and odd for their tails.
    let input = [from([3, 2, 5][group.rank()]); 301];
    let mut output = input;
    group.allreduce(&input, &mut output, Sum).unwrap();
    assert_eq!(output, [from(10); 301]);
    group.allreduce(&input, &mut output, Product).unwrap();
    assert_eq!(output, [from(30); 301]);
    group.allreduce(&input, &mut output, Min).unwrap();
    assert_eq!(output, [from(2); 301]);
    group.allreduce(&input, &mut output, Max).unwrap();
    assert_eq!(output, [from(5); 301]);
}

#[test]
fn every_operation_on_every_type() {
    group(3, |group| {
        macro_rules! each {
            ($($type:ty),*) => { $(operations(group, |number| number as $type);)* };
        }
        operations(group, |number| number);
        each!(u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64);
        #[cfg(feature = "half")]
        {
            operations(group, half::f16::from);
            operations(group, half::bf16::from);
        }
    });
}

#[test]
#[cfg(feature = "half")]
fn f16_sums_round_as_its_own_addition_does() {
    let numbers = |rank| rough(rank, 700).into_iter().map(half::f16::from_f32).collect::<Vec<_>>();
    group(2, |group| {
        let mut data = numbers(group.rank());
        group.allreduce_in_place(&mut data, Sum).unwrap();
        assert!(data.into_iter().eq(numbers(0).into_iter().zip(numbers(1)).map(|(a, b)| a + b)));
    });
}

#[test]
fn a_closure_is_an_operation() {
    group(3, |group| {
        let mut bits = [0b11_u32 << group.rank(); 100];
        group.allreduce_in_place(&mut bits, |a: u32, b: u32| a ^ b).unwrap();
        assert_eq!(bits, [0b1001; 100]);
    });
}

#[test]
fn a_nan_on_any_rank_survives_min_and_max() {
    group(3, |group| {
        let mut input = [1.0_f32; 3];
        input[group.rank()] = f32::NAN;
        let (mut least, mut greatest) = ([0.0; 3], [0.0; 3]);
        group.allreduce(&input, &mut least, Min).unwrap();
        group.allreduce(&input, &mut greatest, Max).unwrap();
        assert!(least.iter().chain(&greatest).all(|number| number.is_nan()));
    });
}

/// Floats of such different sizes that the order of additions shows.
fn rough(rank: usize, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(rank as u64);
    (0..len).map(|_| (random.f32() - 0.5) * 10_f32.powi(random.i32(-3..4))).collect()
}

#[test]
fn allreduce_gives_the_same_bits_on_every_rank_and_run() {
    for (packages, len) in [(1, 50), (1, 5000), (2, 5000)] {
        let run = |late: usize| {
            threads(5, |rank, builder| {
                let mut group = on_package(builder, rank % packages).join("test", rank, 5).unwrap();
                let mut data = rough(rank, len);
                std::thread::sleep(std::time::Duration::from_millis(if rank == late { 5 } else { 0 }));
                group.allreduce_in_place(&mut data, Sum).unwrap();
                data.into_iter().map(f32::to_bits).collect::<Vec<_>>()
            })
        };
        let results = [run(0), run(3)].concat();
        assert!(results.iter().all(|bits| *bits == results[0]));
    }
}

#[test]
fn reduce_adds_in_the_order_of_its_tree() {
    fn fold(tree: &Tree, rank: usize) -> Vec<f32> {
        tree.reduce_children(rank).fold(rough(rank, 200), |own, child| {
            own.iter().zip(fold(tree, child)).map(|(a, b)| a + b).collect()
        })
    }
    threads(7, |rank, builder| {
        let builder = on_package(builder, rank % 2).reduce_shape(Shape::KAry(2));
        let mut group = builder.join("test", rank, 7).unwrap();
        let mut data = rough(rank, 200);
        group.reduce_in_place(&mut data, Sum, 3).unwrap();
        let tree = Tree::new(group.locations(), &[Level::Package], Shape::KAry(2), 3).unwrap();
        assert!(rank != 3 || data == fold(&tree, 3));
    });
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    for (size, packages, rounds) in [(8, 1, 10_000), (7, 3, 300)] {
        let entered = AtomicUsize::new(0);
        threads(size, |rank, builder| {
            let mut group = on_package(builder, rank % packages).join("test", rank, size).unwrap();
            for round in 1..=rounds {
                entered.fetch_add(1, Relaxed);
                group.barrier().unwrap();
                assert!(entered.load(Relaxed) >= round * size);
            }
        });
    }
}
