//! Messages between two ranks.

use std::sync::Barrier;
use std::time::Duration;

use fastrand::Rng;
use shm_trees::{Builder, Error, Sum};

use super::support::{Copies, Process, group, linger, say, threads};

fn message(from: usize, len: usize) -> Vec<u16> {
    (0..len).map(|index| (index * 7 + from) as u16).collect()
}

#[test]
fn exchanges_of_any_lengths_along_any_permutation_end_with_the_right_data() {
    for size in [1, 2, 3, 6] {
        group(size, |group| {
            let rank = group.rank();
            let mut random = Rng::with_seed(size as u64);
            for _ in 0..50 {
                let mut receivers = Vec::from_iter(0..size);
                random.shuffle(&mut receivers);
                let lens =
                    Vec::from_iter((0..size).map(|_| [0, 1, 24, 25, 3000, 8193, 150_000][random.usize(..7)]));
                let from = receivers.iter().position(|&to| to == rank).unwrap();
                let mut heard = vec![0; lens[from]];
                group.exchange(&message(rank, lens[rank]), receivers[rank], &mut heard, from).unwrap();
                assert!(heard == message(from, lens[from]));
                if random.bool() {
                    group.barrier().unwrap();
                }
            }
        });
    }
}

#[test]
fn messages_keep_their_order_across_collectives_and_outlast_their_sender() {
    let left = Barrier::new(2);
    threads(2, |rank, builder| {
        let mut group = builder.join("test", rank, 2).unwrap();
        if rank == 0 {
            group.send(&[1_u8], 1).unwrap();
            group.allreduce_in_place(&mut [1], Sum).unwrap();
            group.send(&[2.0_f64; 100], 1).unwrap();
            drop(group);
            left.wait();
            return;
        }
        group.allreduce_in_place(&mut [1], Sum).unwrap();
        left.wait();
        let mut first = [0_u8];
        let mut second = [0.0; 100];
        group.receive(&mut first, 0).unwrap();
        group.receive(&mut second, 0).unwrap();
        assert_eq!((first, second), ([1], [2.0; 100]));
        assert_eq!(
            group.receive(&mut first, 0).unwrap_err().to_string(),
            "rank 0 left the group before this call"
        );
    });
}

#[test]
fn mail_that_third_ranks_leave_lying_holds_up_no_other() {
    group(4, |group| {
        let rank = group.rank();
        let mut long = message(rank, 5000);
        if rank == 0 {
            // These take every cell.
            for to in [1, 2].repeat(6) {
                group.send(&message(0, 100), to).unwrap();
            }
            group.send(&long, 3).unwrap();
        } else if rank == 3 {
            group.receive(&mut long, 0).unwrap();
            assert!(long == message(0, 5000));
        }
        group.barrier().unwrap();
        if rank == 1 || rank == 2 {
            for _ in 0..6 {
                group.receive(&mut long[..100], 0).unwrap();
                assert_eq!(long[..100], message(0, 100));
            }
        }
    });
}

#[test]
fn a_message_of_another_length_or_type_is_an_error_that_quotes_both_calls() {
    let errors = group(2, |group| {
        let outcome =
            if group.rank() == 0 { group.send(&[1_f32; 3], 1) } else { group.receive(&mut [0_u32; 3], 0) };
        outcome.and_then(|()| group.barrier()).unwrap_err().to_string()
    });
    let expected = "ranks disagree: rank 0 called send of 3 f32 to rank 1, but rank 1 called receive of 3 u32 from rank 0";
    assert_eq!(errors, [expected; 2]);
}

#[test]
fn ranks_that_wait_for_each_other_get_an_error_and_not_a_timeout() {
    let is_deadlock = |error: Error| error.to_string().ends_with("neither can go on");
    let long = vec![0_u8; 1 << 20];
    assert_eq!(group(2, |group| is_deadlock(group.send(&long, 1 - group.rank()).unwrap_err())), [true; 2]);
    assert_eq!(
        group(5, |group| is_deadlock(group.receive(&mut [0], (group.rank() + 1) % 5).unwrap_err())),
        [true; 5]
    );
    let mixed =
        group(3, |group| if group.rank() == 1 { group.receive(&mut [0], 2) } else { group.barrier() });
    assert!(mixed.into_iter().all(|outcome| is_deadlock(outcome.unwrap_err())));
    let alone = group(1, |group| group.receive(&mut [0_u8], 0).unwrap_err().to_string());
    assert_eq!(
        alone,
        ["ranks disagree: rank 0 waits in receive of 1 u8 from rank 0, which only it could end"]
    );
}

#[test]
fn a_sender_and_a_receiver_both_learn_of_a_death() {
    let copies = Copies::new("messages::a_sender_and_a_receiver_both_learn_of_a_death", |rank, builder| {
        let _group = builder.join("test", rank, 2).unwrap();
        linger();
    });
    for is_sender in [true, false] {
        let mut peer = copies.start(1);
        let mut group = copies.builder().join("test", 0, 2).unwrap();
        peer.kill();
        let mut data = vec![0_u8; 1 << 20];
        let outcome = if is_sender { group.send(&data, 1) } else { group.receive(&mut data, 1) };
        assert_eq!(outcome.unwrap_err().to_string(), "rank 1 died");
    }
}

#[test]
fn a_timeout_blames_the_silent_rank_at_the_end_of_a_line_of_receivers() {
    let done = Barrier::new(3);
    threads(3, |rank, builder| {
        let builder = if rank == 2 { builder.timeout(Duration::from_secs(1)) } else { builder };
        let mut group = builder.join("test", rank, 3).unwrap();
        let outcome = (rank > 0).then(|| group.receive(&mut [0], rank - 1));
        done.wait();
        assert!(matches!(outcome, None | Some(Err(Error::Timeout { rank: 0, .. }))), "{outcome:?}");
    });
}

/// Makes each call that offers its data, twice, and says whether all were right.
fn move_long_messages(rank: usize, builder: Builder) {
    const LEN: usize = 1 << 20;
    let mut group = builder.join("test", rank, 2).unwrap();
    let peer = 1 - rank;
    let numbers = |from: usize| Vec::from_iter((0..2 * LEN).map(|index| (2 * index + from) as u64));
    let [own, theirs] = [numbers(rank), numbers(peer)];
    for _ in 0..2 {
        let mut heard = vec![0; 2 * LEN];
        group.exchange(&own, peer, &mut heard, peer).unwrap();
        assert!(heard == theirs);
        group.alltoall(&own, &mut heard).unwrap();
        assert!(
            heard[peer * LEN..][..LEN] == theirs[rank * LEN..][..LEN]
                && heard[rank * LEN..][..LEN] == own[rank * LEN..][..LEN]
        );
        group.allgather_uneven(&own[..[LEN, 1][rank]], &mut heard[..=LEN], &[LEN, 1]).unwrap();
        assert!(heard[..LEN] == numbers(0)[..LEN] && heard[LEN] == 1);
        let counts = [LEN - 1, LEN + 1];
        group.scatter(&own, &mut heard[..counts[rank]], &counts, 1).unwrap();
        assert!(heard[..counts[rank]] == numbers(1)[rank * counts[0]..][..counts[rank]]);
    }
    say("right");
}

#[test]
fn long_messages_pass_between_processes() {
    let copies = Copies::new("messages::long_messages_pass_between_processes", move_long_messages);
    assert_eq!([0, 1].map(|rank| copies.start(rank)).each_ref().map(Process::hear), ["right"; 2]);
}

/// Each is process 1 to itself, so the other's id leads to its own memory.
#[test]
#[ignore = "needs user namespaces"]
fn and_between_containers_in_which_ids_mean_other_processes() {
    let copies =
        Copies::new("messages::and_between_containers_in_which_ids_mean_other_processes", move_long_messages);
    let start = |rank| {
        Process::start(&mut copies.command(&["unshare", "-rpf", "--kill-child", "setarch", "-R"], rank))
    };
    assert_eq!([0, 1].map(start).each_ref().map(Process::hear), ["right"; 2]);
}
