//! Ranks that die, stall, leave or panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use shm_trees::{Error, Shape, Sum};

use super::support::{Copies, files, group, linger, say, threads};

#[test]
fn a_rank_killed_in_mid_broadcast_is_named_by_all() {
    let copies = Copies::new("faults::a_rank_killed_in_mid_broadcast_is_named_by_all", |rank, builder| {
        let mut group = builder.broadcast_shape(Shape::KAry(2)).join("test", rank, 4).unwrap();
        let mut data = vec![0_u8; 4 << 20];
        group.broadcast(&mut data, 0).and_then(|()| group.barrier()).unwrap();
        say("running");
        say(std::iter::repeat_with(|| group.broadcast(&mut data, 0)).find_map(Result::err).unwrap());
    });
    // The root, an inner node and a leaf.
    for victim in [0, 1, 3] {
        let mut ranks = Vec::from([0, 1, 2, 3].map(|rank| copies.start(rank)));
        ranks.iter().for_each(|rank| assert_eq!(rank.hear(), "running"));
        ranks.remove(victim).kill();
        ranks.iter().for_each(|rank| assert_eq!(rank.hear(), format!("rank {victim} died")));
    }
}

#[test]
fn a_sender_that_never_waits_still_learns_of_a_death() {
    let copies = Copies::new("faults::a_sender_that_never_waits_still_learns_of_a_death", |rank, builder| {
        let _group = builder.join("test", rank, 2).unwrap();
        linger();
    });
    let mut peer = copies.start(1);
    let mut group = copies.builder().join("test", 0, 2).unwrap();
    peer.kill();
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(group.broadcast(&mut [1], 0).unwrap_err().to_string(), "rank 1 died");
    assert_eq!(group.barrier().unwrap_err().rank(), Some(1));
}

#[test]
fn a_forked_child_neither_hides_a_death_nor_leaves_for_its_parent() {
    let name = "faults::a_forked_child_neither_hides_a_death_nor_leaves_for_its_parent";
    let copies = Copies::new(name, |rank, builder| {
        let mut group = builder.join("test", rank, 2).unwrap();
        let mut buffer = group.shared_buffer::<u8>(1).unwrap();
        buffer[0] = 7;
        // SAFETY: the only other thread is the harness's, which is waiting and holds no lock.
        let fork = || unsafe { nix::unistd::fork() }.unwrap().is_child();
        if fork() {
            return drop((group, buffer));
        }
        nix::sys::wait::wait().unwrap();
        if !fork() {
            say(buffer[0]);
            std::thread::sleep(Duration::from_millis(100));
            group.barrier().unwrap();
        }
        linger();
    });
    let mut peer = copies.start(1);
    let mut group = copies.builder().join("test", 0, 2).unwrap();
    let _buffer = group.shared_buffer::<u8>(1).unwrap();
    assert_eq!(peer.hear(), "7");
    group.barrier().unwrap();
    peer.kill();
    assert_eq!(group.barrier().unwrap_err().to_string(), "rank 1 died");
}

#[test]
fn nothing_is_left_when_all_ranks_are_killed() {
    let copies = Copies::new("faults::nothing_is_left_when_all_ranks_are_killed", |rank, builder| {
        let mut group = builder.join("test", rank, 2).unwrap();
        let _buffer = group.shared_buffer::<u8>(1000).unwrap();
        say("joined");
        linger();
    });
    let ranks = [0, 1].map(|rank| copies.start(rank));
    ranks.iter().for_each(|rank| assert_eq!(rank.hear(), "joined"));
    drop(ranks);
    assert!(files(copies.directory.path()).is_empty());
}

#[test]
fn a_stopped_rank_is_named_at_the_deadline() {
    let copies = Copies::new("faults::a_stopped_rank_is_named_at_the_deadline", |rank, builder| {
        let mut group = builder.join("test", rank, 2).unwrap();
        while group.barrier().is_ok() {}
    });
    let peer = copies.start(1);
    let mut group = copies.builder().timeout(Duration::from_millis(300)).join("test", 0, 2).unwrap();
    peer.signal(Signal::SIGSTOP);
    let error = std::iter::repeat_with(|| group.barrier()).find_map(Result::err).unwrap();
    assert!(error.to_string().starts_with("rank 1 did not respond within 300ms"), "{error}");
}

#[test]
fn a_timeout_blames_the_silent_rank_and_not_those_who_wait_for_it() {
    let (ready, done) = (Barrier::new(4), Barrier::new(4));
    threads(4, |rank, builder| {
        // A chain from 0 to 3, in which 1 is silent and only 3 loses patience.
        let builder = if rank == 3 { builder.timeout(Duration::from_secs(1)) } else { builder };
        let mut group = builder.broadcast_shape(Shape::KAry(1)).join("test", rank, 4).unwrap();
        ready.wait();
        let outcome = (rank != 1).then(|| group.broadcast(&mut [0], 0).and_then(|()| group.barrier()));
        done.wait();
        assert!(matches!(outcome, None | Some(Err(Error::Timeout { rank: 1, .. }))), "{outcome:?}");
    });
}

#[test]
fn a_rank_that_leaves_fails_only_the_calls_it_missed() {
    let left = Barrier::new(2);
    threads(2, |rank, builder| {
        let mut group = builder.join("test", rank, 2).unwrap();
        let mut data = [rank + 5];
        if rank == 0 {
            group.broadcast(&mut data, 0).unwrap();
            drop(group);
            left.wait();
            return;
        }
        left.wait();
        group.broadcast(&mut data, 0).unwrap();
        assert_eq!(data, [5]);
        assert_eq!(group.barrier().unwrap_err().to_string(), "rank 0 left the group before this call");
    });
}

#[test]
fn a_panicking_operation_breaks_the_group() {
    group(2, |group| {
        let rank = group.rank();
        let op = |a: u8, b: u8| if rank == 1 { std::panic::resume_unwind(Box::new(())) } else { a | b };
        let outcome = catch_unwind(AssertUnwindSafe(|| group.allreduce_in_place(&mut [1], op)));
        assert_eq!(outcome.is_err(), rank == 1);
        assert!(matches!(group.allreduce_in_place(&mut [1_u8], Sum), Err(Error::Aborted { rank: 1, .. })));
    });
}

#[test]
fn waiting_for_a_late_rank_takes_almost_no_cpu() {
    let cpu_time = || {
        let usage = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
        let time = usage.user_time() + usage.system_time();
        Duration::new(time.tv_sec() as u64, time.tv_usec() as u32 * 1000)
    };
    group(2, |group| {
        std::thread::sleep(Duration::from_secs(group.rank() as u64));
        let before = cpu_time();
        group.barrier().unwrap();
        assert!(cpu_time() - before < Duration::from_millis(100));
    });
}
