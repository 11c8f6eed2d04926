//! Mail through lanes of two heads, and one cell a rank.

use super::memory::{Model, Rank};
use super::primitives::REFUSING;
use crate::protocol::sync::Edge;
use crate::protocol::{Broken, Fault, Incoming, Outgoing, Signature};

impl Rank {
    fn exchange(
        &mut self,
        sent: Option<(usize, &[u8])>,
        received: Option<(usize, &mut [u8])>,
    ) -> Result<(), Broken> {
        // With the signature that an empty head has, a missing ordering shows as a race on the bytes.
        let signature = Signature::default();
        let outgoing = sent.map(|(to, rest)| Outgoing { to, signature, rest });
        let incoming = received.map(|(from, rest)| Incoming { from, signature, rest });
        self.at.call(signature, |at| self.mailbox.exchange(at, outgoing, incoming))
    }

    fn send(&mut self, to: usize, len: u8) -> Result<(), Broken> {
        self.exchange(Some((to, &Vec::from_iter(0..len))), None)
    }

    fn receive(&mut self, from: usize, len: u8) -> Result<(), Broken> {
        let mut data = vec![0; len.into()];
        self.exchange(None, Some((from, &mut data)))?;
        assert!(data.into_iter().eq(0..len));
        Ok(())
    }
}

/// Two pieces for the one cell, and a third that goes in the first one's head.
fn send_three_pieces(rank: &mut Rank) {
    if rank.at.rank == 0 { rank.send(1, 130) } else { rank.receive(0, 130) }.unwrap();
}

pub(super) fn reuse_a_cell(weakened: Option<Edge>) {
    Model::polling(2, 2).without(weakened).check(send_three_pieces, drop);
}

pub(super) fn receive_from_each_other(weakened: Option<Edge>) {
    let body = |rank: &mut Rank| {
        assert_eq!(rank.receive(1 - rank.at.rank, 1), Err(Broken));
        assert!(matches!(Fault::of(&rank.at.memory), Some(Fault::Deadlock { .. })));
    };
    Model::sleeping(2, 3).without(weakened).check(body, drop);
}

#[test]
fn a_receiver_sees_whole_pieces_and_none_is_reused_under_it() {
    reuse_a_cell(None);
}

/// A deadlock that is reported wrongly fails this too.
#[test]
fn a_sender_and_a_receiver_that_sleep_are_woken() {
    Model::sleeping(2, 2).check(send_three_pieces, drop);
}

#[test]
fn an_exchange_longer_than_the_cells_ends() {
    let body = |rank: &mut Rank| {
        let peer = 1 - rank.at.rank;
        let mut theirs = [0; 128];
        rank.exchange(Some((peer, &[rank.at.rank as u8; 128])), Some((peer, &mut theirs))).unwrap();
        assert_eq!(theirs, [peer as u8; 128]);
    };
    Model::sleeping(2, 1).check(body, drop);
}

#[test]
fn an_offered_message_is_fetched_before_its_sender_changes_it_or_else_sent_in_pieces() {
    let body = |rank: &mut Rank| {
        if rank.at.rank == 1 {
            rank.send(0, 0).unwrap();
            return rank.receive(0, 200).unwrap();
        }
        let mut data = Vec::from_iter(0..200);
        rank.exchange(Some((1, &data)), Some((1, &mut []))).unwrap();
        std::hint::black_box(&mut data).fill(0);
    };
    for is_refused in [false, true] {
        REFUSING.set(is_refused);
        Model::sleeping(2, 1).check(body, drop);
    }
}

#[test]
fn ranks_that_both_receive_both_fail() {
    receive_from_each_other(None);
}

#[test]
fn a_receive_and_a_barrier_that_wait_for_each_other_both_fail() {
    let body = |rank: &mut Rank| {
        assert_eq!(if rank.at.rank == 0 { rank.receive(1, 1) } else { rank.barrier() }, Err(Broken));
    };
    Model::sleeping(2, 2).check(body, drop);
}

#[test]
fn a_message_outlasts_its_sender_but_no_second_is_awaited() {
    let body = |rank: &mut Rank| {
        if rank.at.rank == 0 {
            rank.send(1, 1).unwrap();
            return rank.at.leave();
        }
        rank.receive(0, 1).unwrap();
        assert_eq!(rank.receive(0, 1), Err(Broken));
        assert_eq!(Fault::of(&rank.at.memory), Some(Fault::Left { rank: 0 }));
    };
    Model::sleeping(2, 3).check(body, drop);
}
