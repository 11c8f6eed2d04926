//! Ranks that make different calls.

use shm_trees::{Error, Group, Max, Sum};

use super::support::{group, on_package, threads};

type Call = fn(&mut Group) -> Result<(), Error>;

/// A broadcast that checks what it received, if it claims success.
fn broadcast(group: &mut Group, len: usize, root: usize) -> Result<(), Error> {
    let mut data = vec![group.rank() as u32; len];
    group.broadcast(&mut data, root)?;
    assert_eq!(data, vec![root as u32; len]);
    Ok(())
}

/// Each differs from some other in just one of kind, length, type, operation and root.
const CALLS: [Call; 19] = [
    |group| group.barrier(),
    |group| broadcast(group, 0, 0),
    |group| broadcast(group, 1, 0),
    |group| broadcast(group, 1, 1),
    |group| broadcast(group, 600_000, 1),
    |group| group.broadcast(&mut [0_f32], 0),
    |group| group.reduce_in_place(&mut [1_u32], Sum, 0),
    |group| group.reduce_in_place(&mut [1_u32], Max, 0),
    |group| group.reduce_in_place(&mut [1_u32], Sum, 1),
    |group| group.allreduce_in_place(&mut [1_u32], Sum),
    |group| group.allreduce_in_place(&mut vec![1_u32; 70_000], Sum),
    |group| group.allgather(&[1_u32], &mut vec![0; group.size()]),
    |group| group.shared_buffer::<u32>(1).map(drop),
    |group| group.gather(&[1_u32], &mut vec![0; group.size()], &group.counts(group.size()), 0),
    |group| group.scatter(&vec![1_u32; group.size()], &mut [0], &group.counts(group.size()), 0),
    |group| group.reduce_scatter(&vec![1_u32; group.size()], &mut [0], &group.counts(group.size()), Sum),
    |group| group.alltoall(&vec![1_u32; group.size()], &mut vec![0; group.size()]),
    |group| group.alltoall_uneven::<u32>(&[], &group.counts(0), &mut [], &group.counts(0)),
    |group| group.split(0).map(drop),
];

/// Ranks in the bit mask `odd` make the second call, and the others the first.
fn disagree(size: usize, packages: usize, odd: usize, calls: [usize; 2]) {
    let at_once = threads(size, |rank, builder| {
        let mut group = on_package(builder, rank % packages).join("test", rank, size).unwrap();
        let first = CALLS[calls[odd >> rank & 1]](&mut group);
        let second = group.barrier();
        assert!(matches!(first, Ok(()) | Err(Error::Mismatch { .. })), "calls {calls:?}: {first:?}");
        assert!(matches!(second, Err(Error::Mismatch { .. })), "calls {calls:?}: {second:?}");
        first.is_err()
    });
    assert!(at_once.contains(&true), "calls {calls:?}, the second on ranks {odd:b}");
}

#[test]
fn every_pair_of_calls_on_two_ranks() {
    for first in 0..CALLS.len() {
        for second in (0..CALLS.len()).filter(|&second| second != first) {
            disagree(2, 1, 0b10, [first, second]);
        }
    }
}

#[test]
fn random_factions_on_several_packages() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..100 {
        let (size, first) = (random.usize(3..7), random.usize(..CALLS.len()));
        let second = (first + random.usize(1..CALLS.len())) % CALLS.len();
        disagree(size, random.usize(1..4), random.usize(1..(1 << size) - 1), [first, second]);
    }
}

#[test]
fn the_error_quotes_both_calls() {
    let errors = group(2, |group| {
        let outcome = match group.rank() {
            0 => group.allreduce_in_place(&mut [1.0_f64; 3], Max),
            _ => group.reduce_in_place(&mut [1_i16; 40], Sum, 0).and_then(|()| group.barrier()),
        };
        outcome.unwrap_err().to_string()
    });
    let expected = "ranks disagree: rank 0 called allreduce of 3 f64 by Max, \
                    but rank 1 called reduce of 40 i16 by Sum with root 0";
    assert_eq!(errors, [expected; 2]);
}

#[test]
fn buffers_must_be_from_the_same_allocation() {
    group(2, |group| {
        let mut buffers = [(); 2].map(|()| group.shared_buffer::<u8>(2_000_000).unwrap());
        let error = group.allreduce_shared(&mut buffers[group.rank()], Sum).unwrap_err();
        assert!(error.to_string().ends_with("passed buffers from different calls of shared_buffer"));
    });
}

#[test]
fn a_buffer_outlives_its_group_but_fits_no_other() {
    let mut buffer = group(1, |group| group.shared_buffer::<u8>(2_000_000).unwrap()).remove(0);
    buffer.fill(7);
    let buffer = std::sync::Mutex::new(buffer);
    let errors = group(1, |group| group.broadcast_shared(&mut buffer.lock().unwrap(), 0).unwrap_err());
    assert_eq!(errors[0].to_string(), "the shared buffer is from another group, or another rank");
}

#[test]
fn one_ranks_bad_arguments_fail_the_others_too() {
    let cases: [(Call, &str); 9] = [
        (|group| group.broadcast(&mut [0_u8], 2), "root 2 is outside a group of 2; ranks count from 0"),
        (
            |group| group.reduce(&[0_u8; 2], &mut [], Sum, 1),
            "the output has 0 elements, but the result has 2",
        ),
        (
            |group| group.allreduce(&[0_u8], &mut [0; 2], Sum),
            "the output has 2 elements, but the result has 1",
        ),
        (|group| group.allgather(&[0_u8], &mut [0]), "the output has 1 elements, but the result has 2"),
        (|group| group.allgather_in_place(&mut [0_u8; 3]), "3 elements do not divide among 2 ranks"),
        (|group| group.send(&[0_u8], 2), "receiver 2 is outside a group of 2; ranks count from 0"),
        (|group| group.gather(&[0_u8], &mut [], &[1], 0), "there are 1 counts for 2 ranks"),
        (
            |group| group.gather(&[0_u8], &mut [], &[1, 2], 0),
            "the input has 1 elements, but the count of rank 1 is 2",
        ),
        (
            |group| group.allgather_uneven(&[0_u8], &mut [0], &[2, 1]),
            "the output has 1 elements, but the counts add up to 3",
        ),
    ];
    for (call, message) in cases {
        let errors = group(2, |group| {
            if group.rank() == 0 { group.barrier() } else { call(group) }.unwrap_err().to_string()
        });
        assert_eq!(errors, ["rank 1 gave up after an error of its own", message]);
    }
}
