//! Allreduces that are started, and waited for later.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::time::Duration;

use shm_trees::{Error, Max, Sum};

use super::support::{Copies, group, linger, threads, wait_until};

#[test]
fn many_may_be_pending_among_other_calls_and_give_the_bits_of_the_plain_call() {
    for size in [1, 2, 3] {
        group(size, |group| {
            let mut random = fastrand::Rng::with_seed(group.rank() as u64);
            let mut started = Vec::new();
            for len in [0, 1, 300, 100_000, 5, 70_000] {
                let mut data = Vec::from_iter((0..len).map(|_| (20.0 * random.f32()).exp()));
                let pending = group.start_allreduce(data.clone(), Sum).unwrap();
                group.allreduce_in_place(&mut data, Sum).unwrap();
                started.push((pending, data));
            }
            random.shuffle(&mut started);
            for (pending, expected) in started {
                assert!(group.wait(pending).unwrap() == expected);
            }
        });
    }
}

#[test]
fn one_goes_on_while_no_rank_is_in_a_call() {
    group(2, |group| {
        for len in [1, 1, 200_000] {
            let pending = group.start_allreduce(vec![1_u32; len], Sum).unwrap();
            wait_until(|| pending.is_finished());
            assert!(group.wait(pending).unwrap() == vec![2; len]);
        }
    });
}

#[test]
fn starting_waits_for_no_rank_and_waiting_for_no_later_allreduce() {
    group(2, |group| {
        let first = group.start_allreduce(vec![1], Sum).unwrap();
        let second = if group.rank() == 0 {
            let second = group.start_allreduce(vec![2], Sum).unwrap();
            assert_eq!(group.wait(first).unwrap(), [2]);
            group.send(&[0], 1).unwrap();
            second
        } else {
            group.receive(&mut [0], 0).unwrap();
            assert_eq!(group.wait(first).unwrap(), [2]);
            group.start_allreduce(vec![2], Sum).unwrap()
        };
        assert_eq!(group.wait(second).unwrap(), [4]);
    });
}

#[test]
fn ranks_that_start_different_ones_or_none_disagree() {
    group(2, |group| {
        let pending = if group.rank() == 0 {
            group.start_allreduce(vec![1], Sum)
        } else {
            group.start_allreduce(vec![1], Max)
        };
        let error = group.wait(pending.unwrap()).unwrap_err();
        assert!(error.to_string().contains("start_allreduce of 1 i32 by Max"), "{error}");
        assert!(group.barrier().is_err());
    });
    group(2, |group| {
        let outcome = if group.rank() == 0 {
            group.start_allreduce(vec![1], Sum).and_then(|pending| group.wait(pending)).map(drop)
        } else {
            group.barrier()
        };
        assert!(matches!(outcome, Err(Error::Mismatch { .. })), "{outcome:?}");
    });
}

#[test]
fn a_rank_that_dies_without_starting_is_named() {
    let copies = Copies::new("background::a_rank_that_dies_without_starting_is_named", |rank, builder| {
        let _group = builder.join("test", rank, 2).unwrap();
        linger();
    });
    let mut peer = copies.start(1);
    let mut group = copies.builder().join("test", 0, 2).unwrap();
    let pending = group.start_allreduce(vec![1_u8; 1 << 20], Sum).unwrap();
    peer.kill();
    assert_eq!(group.wait(pending).unwrap_err().to_string(), "rank 1 died");
}

#[test]
fn a_panicking_operation_panics_in_wait_and_fails_the_others() {
    group(2, |group| {
        let rank = group.rank();
        let op = move |a: u8, b: u8| if rank == 1 { std::panic::resume_unwind(Box::new(())) } else { a | b };
        let pending = group.start_allreduce(vec![1], op).unwrap();
        assert_eq!(catch_unwind(AssertUnwindSafe(|| group.wait(pending))).is_err(), rank == 1);
        assert!(matches!(group.barrier(), Err(Error::Aborted { rank: 1, .. })));
    });
}

#[test]
fn the_timeout_does_not_run_while_nobody_waits() {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let started = Barrier::new(2);
    threads(2, |rank, builder| {
        let mut group = builder.timeout(TIMEOUT).join("test", rank, 2).unwrap();
        std::thread::sleep(TIMEOUT.mul_f64(1.25 * rank as f64));
        let pending = group.start_allreduce(vec![1], Sum).unwrap();
        started.wait();
        assert_eq!(group.wait(pending).unwrap(), [2]);
    });
}
