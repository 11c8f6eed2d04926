//! Loom models of the real protocol and algorithms, over rings of two one-step blocks:
//! `RUSTFLAGS="--cfg loom" cargo test -p hetsched-shm-trees --lib`.

mod mail;
mod memory;
pub(super) mod primitives;

use mail::{receive_from_each_other, reuse_a_cell};
use memory::{Model, Rank};

use super::layout::Memory;
use super::sync::Edge;
use super::{Broken, Fault, Kind, Signature};
use crate::op::Kernel;
use crate::parts::Parts;
use crate::{Shape, Sum, algorithms, redistribution};

impl Rank {
    fn barrier(&mut self) -> Result<(), Broken> {
        self.at.call(Signature::BARRIER, |at| algorithms::barrier(at, &self.routes, 0))
    }

    fn broadcast(&mut self, data: &mut [u8], root: usize) -> Result<(), Broken> {
        let call = Signature::new::<u8>(Kind::Broadcast, data.len()).root(root);
        self.at.call(call, |at| algorithms::broadcast(at, self.routes.broadcast(root), data))
    }

    fn reduce(&mut self, data: &mut [u8], root: usize) -> Result<(), Broken> {
        let call = Signature::new::<u8>(Kind::Reduce, data.len()).root(root);
        let node = self.routes.reduce(root, data.len());
        self.at.call(call, |at| algorithms::reduce(at, node, None, data, &Kernel::<u8, _>::new(Sum)))
    }

    fn allreduce(&mut self, data: &mut [u8]) -> Result<(), Broken> {
        let call = Signature::new::<u8>(Kind::Allreduce, data.len());
        self.at
            .call(call, |at| algorithms::allreduce(at, &self.routes, None, data, &Kernel::<u8, _>::new(Sum)))
    }
}

/// Broadcasts three chunks, so that the last takes the place of the first.
fn lap_the_ring(weakened: Option<Edge>) {
    let body = |rank: &mut Rank| {
        let sent: Vec<u8> = (0..192).collect();
        let mut data = if rank.at.rank == 0 { sent.clone() } else { vec![0; 192] };
        rank.broadcast(&mut data, 0).unwrap();
        assert_eq!(data, sent);
    };
    Model::polling(2, 2).without(weakened).check(body, drop);
}

fn sleep_for_a_message(weakened: Option<Edge>) {
    let body = |rank: &mut Rank| rank.broadcast(&mut [0], 0).unwrap();
    Model::sleeping(2, 4).without(weakened).check(body, drop);
}

/// Both ranks send and neither receives, so only their claims meet.
#[test]
fn of_two_roots_one_fails_at_once_and_both_by_the_barrier() {
    let body = |rank: &mut Rank| {
        let at_once = rank.broadcast(&mut [1], rank.at.rank).is_err();
        assert_eq!(rank.barrier(), Err(Broken));
        at_once
    };
    Model::sleeping(2, 3).check(body, |errors| assert!(errors.contains(&true)));
}

/// Two leaves make the same claim.
fn two_leaves(weakened: Option<Edge>) {
    let body = |rank: &mut Rank| {
        let mut data = [1 << rank.at.rank];
        rank.reduce(&mut data, 0).unwrap();
        data[0]
    };
    Model::polling(3, 2).without(weakened).check(body, |results| assert_eq!(results, [7, 2, 4]));
}

#[test]
fn a_reader_sees_whole_chunks_and_none_is_reused_under_it() {
    lap_the_ring(None);
}

#[test]
fn a_sleeping_reader_is_woken() {
    sleep_for_a_message(None);
}

#[test]
fn a_writer_that_sleeps_for_room_is_woken() {
    let body = |rank: &mut Rank| {
        let is_writer = rank.at.rank == 0;
        // The reader skips the messages, so that only its releases can wake the writer.
        let steps = |at: &mut super::Endpoint<_>| {
            (0..3).try_for_each(|_| {
                Some(at.step(0)).filter(|_| is_writer).map_or(Ok(()), |step| step.send(&[]))
            })
        };
        rank.at.call(Signature::BARRIER, steps).unwrap();
    };
    Model::sleeping(2, 3).check(body, drop);
}

#[test]
fn leaves_that_agree_pass_each_others_claims() {
    two_leaves(None);
}

#[test]
fn inline_messages_go_round_the_slots() {
    let body = |rank: &mut Rank| {
        for round in 0..3 {
            let mut data = [round + rank.at.rank as u8];
            rank.allreduce(&mut data).unwrap();
            assert_eq!(data, [2 * round + 1]);
        }
    };
    Model::polling(2, 1).check(body, drop);
}

#[test]
fn an_inner_node_forwards() {
    let mut model = Model::polling(3, 2);
    model.trees.broadcast = Shape::KAry(1);
    let body = |rank: &mut Rank| {
        let mut data = [rank.at.rank as u8 + 5; 64];
        rank.broadcast(&mut data, 0).unwrap();
        assert_eq!(data, [5; 64]);
    };
    model.check(body, drop);
}

#[test]
fn ranks_that_wait_for_each_other_both_fail() {
    let body = |rank: &mut Rank| {
        assert_eq!(rank.broadcast(&mut [0], 1 - rank.at.rank), Err(Broken));
        assert!(matches!(Fault::of(&rank.at.memory), Some(Fault::Mismatch { .. })));
    };
    Model::sleeping(2, 3).check(body, drop);
}

#[test]
fn a_rank_that_leaves_fails_only_the_calls_it_missed() {
    let body = |rank: &mut Rank| {
        let mut data = [rank.at.rank as u8 + 5];
        rank.broadcast(&mut data, 0).unwrap();
        assert_eq!(data, [5]);
        if rank.at.rank == 0 {
            return rank.at.leave();
        }
        assert_eq!(rank.barrier(), Err(Broken));
        assert_eq!(Fault::of(&rank.at.memory), Some(Fault::Left { rank: 0 }));
    };
    Model::sleeping(2, 3).check(body, drop);
}

#[test]
fn uneven_parts_are_gathered_in_rounds_and_other_counts_are_noticed() {
    fn allgather(rank: &mut Rank, counts: [usize; 2]) -> Result<Vec<u8>, Broken> {
        let parts = Parts::uneven(&counts, 1).unwrap();
        let input = vec![rank.at.rank as u8 + 1; counts[rank.at.rank]];
        let mut output = vec![0; counts.iter().sum()];
        let call = Signature::new::<u8>(Kind::AllgatherUneven, parts.longest);
        rank.at.call(call, |at| redistribution::gather(at, &input, &mut output, &parts, None))?;
        Ok(output)
    }
    let agree = |rank: &mut Rank| assert_eq!(allgather(rank, [70, 3]), Ok([&[1; 70][..], &[2; 3]].concat()));
    Model::polling(2, 1).check(agree, drop);
    let offer =
        |rank: &mut Rank| assert_eq!(allgather(rank, [200, 3]), Ok([&[1; 200][..], &[2; 3]].concat()));
    Model::polling(2, 1).check(offer, drop);
    let differ = |rank: &mut Rank| assert_eq!(allgather(rank, [9, 1 + rank.at.rank]), Err(Broken));
    Model::sleeping(2, 2).check(differ, drop);
}

#[test]
fn a_scattered_part_is_fetched_before_the_root_changes_it() {
    let body = |rank: &mut Rank| {
        let counts = [3, 200];
        let parts = Parts::uneven(&counts, 1).unwrap();
        let mut input = Vec::from_iter(0..203);
        let mut output = vec![0; counts[rank.at.rank]];
        let call = Signature::new::<u8>(Kind::Scatter, parts.longest);
        rank.at.call(call, |at| redistribution::scatter(at, &input, &mut output, &parts, 0)).unwrap();
        assert_eq!(output, input[parts.of(rank.at.rank)]);
        std::hint::black_box(&mut input).fill(0);
    };
    Model::polling(2, 1).check(body, drop);
}

#[test]
fn a_rank_that_sleeps_for_a_start_is_woken() {
    let body = |rank: &mut Rank| {
        rank.at.memory.control(rank.at.rank).announce_start(1);
        rank.at.wait_for_starts(1).unwrap();
    };
    Model::sleeping(2, 3).check(body, drop);
}

macro_rules! needed {
    ($($name:ident: $model:ident without $edge:ident => $failure:literal;)*) => {$(
        #[test]
        #[should_panic(expected = $failure)]
        fn $name() {
            $model(Some(Edge::$edge));
        }
    )*};
}

needed! {
    a_relaxed_post_is_caught: lap_the_ring without Post => "Broken";
    a_relaxed_look_at_a_post_is_caught: lap_the_ring without SeePost => "Broken";
    a_relaxed_release_is_caught: lap_the_ring without Release => "Causality violation";
    a_relaxed_look_at_a_release_is_caught: lap_the_ring without SeeRelease => "Causality violation";
    a_relaxed_claim_is_caught: two_leaves without Claim => "Broken";
    a_relaxed_look_at_a_claim_is_caught: two_leaves without SeeClaim => "Broken";
    a_relaxed_piece_is_caught: reuse_a_cell without Post => "Causality violation";
    a_relaxed_look_at_a_piece_is_caught: reuse_a_cell without SeePost => "Causality violation";
    a_relaxed_taking_is_caught: reuse_a_cell without Release => "Causality violation";
    a_relaxed_look_at_a_taking_is_caught: reuse_a_cell without SeeRelease => "Causality violation";
    an_announcement_without_its_fence_is_caught: receive_from_each_other without Announce => "deadlock";
    a_sleeper_without_its_fence_is_caught: sleep_for_a_message without PrepareWait => "deadlock";
    a_notifier_without_its_fence_is_caught: sleep_for_a_message without Notify => "deadlock";
}
