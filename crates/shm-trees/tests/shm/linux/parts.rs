//! The collectives in which each rank has a part of its own, against what a serial program gives.

use fastrand::Rng;
use shm_trees::{Group, Sum};

use super::support::{group, on_package, threads};

/// Element `index` of what `from` has for `to`.
fn value(from: usize, to: usize, index: usize) -> u32 {
    (index as u32).wrapping_mul(0x9e37_79b9) ^ (from * 64 + to) as u32
}

fn part(from: usize, to: usize, len: usize) -> impl Iterator<Item = u32> {
    (0..len).map(move |index| value(from, to, index))
}

/// Makes one call, which is the same on all ranks whose `random` is.
pub fn random_call(group: &mut Group, random: &mut Rng) {
    let rank = group.rank();
    let size = group.size();
    let longest = [2, 12, 13, 260, 5000, 40_000][random.usize(..6)];
    let mut draw = || Vec::from_iter((0..size).map(|_| random.usize(..=longest) * random.usize(..4).min(1)));
    let table = Vec::from_iter((0..size).map(|_| draw()));
    let counts = &table[0];
    let root = random.usize(..size);
    let own = Vec::from_iter(part(rank, 0, counts[rank]));
    let all = Vec::from_iter((0..size).flat_map(|from| part(from, 0, counts[from])));
    let for_each = |counts: &[usize]| Vec::from_iter((0..size).flat_map(|to| part(rank, to, counts[to])));
    let kind = random.usize(..6);
    let expected = match kind {
        0 if rank != root => Vec::new(),
        0 | 1 => all.clone(),
        2 => own.clone(),
        3 => {
            let sum = |index| (0..size).map(|from| value(from, rank, index)).fold(0, u32::wrapping_add);
            (0..counts[rank]).map(sum).collect()
        }
        4 => (0..size).flat_map(|from| part(from, rank, counts[0])).collect(),
        _ => (0..size).flat_map(|from| part(from, rank, table[from][rank])).collect(),
    };
    let mut output = vec![7; expected.len()];
    match kind {
        0 => group.gather(&own, &mut output, counts, root),
        1 => group.allgather_uneven(&own, &mut output, counts),
        2 => group.scatter(if rank == root { &all } else { &[] }, &mut output, counts, root),
        3 => group.reduce_scatter(&for_each(counts), &mut output, counts, Sum),
        4 => group.alltoall(&for_each(&vec![counts[0]; size]), &mut output),
        _ => {
            let mut received = vec![0; size];
            group.alltoall(&table[rank], &mut received).unwrap();
            group.alltoall_uneven(&for_each(&table[rank]), &table[rank], &mut output, &received)
        }
    }
    .unwrap();
    assert!(output == expected, "call {kind} with root {root} and counts {table:?}, on rank {rank}");
}

#[test]
fn random_programs_give_the_serial_result() {
    for size in [1, 2, 3, 5] {
        threads(size, |rank, builder| {
            let mut group = on_package(builder, rank % 2).join("test", rank, size).unwrap();
            let mut random = Rng::with_seed(size as u64);
            for _ in 0..60 {
                random_call(&mut group, &mut random);
            }
        });
    }
}

#[test]
fn a_thousand_rows_divide_among_three_ranks() {
    assert_eq!(group(3, |group| group.counts(1000)), [[334, 333, 333]; 3]);
}

#[test]
fn the_widest_and_narrowest_elements_are_reduced_in_their_places() {
    group(3, |group| {
        for counts in [[1, 0, 2], [3, 700, 5]] {
            let total = counts.iter().sum();
            let mut wide = vec![0; counts[group.rank()]];
            let mut narrow = vec![0; wide.len()];
            group.reduce_scatter(&vec![1_u128 << 100; total], &mut wide, &counts, Sum).unwrap();
            group.reduce_scatter(&vec![2_u8; total], &mut narrow, &counts, Sum).unwrap();
            assert!(wide.iter().all(|&sum| sum == 3 << 100) && narrow.iter().all(|&sum| sum == 6));
        }
    });
}

#[test]
fn scattered_sums_have_the_same_bits_on_every_run() {
    let run = || {
        group(4, |group| {
            let mut random = Rng::with_seed(group.rank() as u64);
            let input = Vec::from_iter((0..999).map(|_| (20.0 * random.f32()).exp()));
            let counts = group.counts(input.len());
            let mut output = vec![0.0; counts[group.rank()]];
            group.reduce_scatter(&input, &mut output, &counts, Sum).unwrap();
            output
        })
    };
    let first = run();
    assert!((0..5).all(|_| run() == first));
}

#[test]
fn a_rank_whose_counts_would_shift_the_parts_is_named_by_all() {
    let errors = group(3, |group| {
        let counts = if group.rank() == 1 { [1, 4, 2] } else { [2, 4, 1] };
        let mut output = vec![0; counts[group.rank()]];
        group.reduce_scatter(&[1_u8; 7], &mut output, &counts, Sum).unwrap_err().to_string()
    });
    assert!(
        errors.iter().all(|error| error.contains(" 1 ") && error.ends_with("passed different counts")),
        "{errors:?}"
    );
}

#[test]
fn a_part_of_another_length_than_its_receiver_expects_is_an_error() {
    let errors = group(2, |group| {
        let received = if group.rank() == 0 { [1, 2] } else { [1, 1] };
        let mut output = vec![0; received.iter().sum()];
        let first = group.alltoall_uneven(&[1_u8; 2], &[1, 1], &mut output, &received);
        first.and_then(|()| group.barrier()).unwrap_err().to_string()
    });
    assert_eq!(errors, ["ranks disagree: ranks 1 and 0 passed different counts"; 2]);
}
