//! Messages from one rank to one other, which no third rank counts or sees.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::{CELL, CELLS, HEADS, Head, INLINE, Memory};
use super::sleepers::Awaited;
use super::sync::Edge;
use super::{Broken, Endpoint, Fault, Signature, copy, cpu};

/// A message goes in at least this many pieces, so that the copies in and out overlap...
const FEWEST_PIECES: usize = 4;
/// ...unless they would be shorter than this.
const SHORTEST_PIECE: usize = 4 << 10;

/// What is left to send of a message.
pub(crate) struct Outgoing<'a> {
    pub(crate) to: usize,
    pub(crate) signature: Signature,
    pub(crate) rest: &'a [u8],
}

/// What is left to receive of a message, which must have been sent with this signature.
pub(crate) struct Incoming<'a> {
    pub(crate) from: usize,
    pub(crate) signature: Signature,
    pub(crate) rest: &'a mut [u8],
}

/// One piece of a message, as its head's flag describes it.
#[derive(Clone, Copy, Debug)]
struct Piece {
    /// The sender's cell that holds it. With none, it is in the head.
    cell: Option<usize>,
    bytes: usize,
}

impl Piece {
    /// The flag of a lane's `number`th piece. Numbers wrap, but a head is rewritten every few pieces.
    #[inline]
    fn flag(self, number: u64) -> u64 {
        let cell = self.cell.map_or(0, |cell| cell as u64 + 1);
        (number + 1) << 32 | cell << 24 | self.bytes as u64
    }

    /// The `number`th piece, if it has been posted.
    #[inline]
    fn in_head(head: &Head, number: u64) -> Option<Self> {
        let flag = head.flag.load(Edge::SeePost.needs(Acquire));
        let cell = usize::from((flag >> 24) as u8).checked_sub(1);
        (flag >> 32 == (number + 1) & 0xffff_ffff).then_some(Self { cell, bytes: flag as usize & 0xff_ffff })
    }
}

/// What a rank counts of its two lanes with one other.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    posted: u64,
    /// How many of those the other is known to have taken.
    acknowledged: u64,
    received: u64,
}

/// One rank's own side of its lanes and cells.
#[derive(Debug)]
pub(crate) struct Mailbox {
    counts: Vec<Counts>,
    /// For each cell, a rank, and how many pieces it must have taken for the cell to be free.
    holders: [(usize, u64); CELLS],
    next_cell: usize,
}

impl Mailbox {
    /// # Safety
    /// It is used with one endpoint, of a group of this size, which has never had another.
    pub(crate) unsafe fn new(size: usize) -> Self {
        Self { counts: vec![Counts::default(); size], holders: [(0, 0); CELLS], next_cell: 0 }
    }

    /// Sends one message and receives another. Neither waits for the other.
    #[inline]
    pub(crate) fn exchange<M: Memory>(
        &mut self,
        at: &Endpoint<M>,
        mut outgoing: Option<Outgoing<'_>>,
        mut incoming: Option<Incoming<'_>>,
    ) -> Result<(), Broken> {
        // A short message never waits, so its sender would not notice otherwise.
        if let Some(fault) = outgoing.as_ref().and_then(|message| at.absence_of(message.to)) {
            return Err(at.raise(fault));
        }
        let whole = outgoing.as_ref().map_or(0, |message| message.rest.len());
        let longest = (whole / FEWEST_PIECES).next_power_of_two().max(SHORTEST_PIECE).min(CELL);
        loop {
            let mut has_moved = false;
            if let Some(message) = &mut outgoing
                && self.post(at, message, longest)
            {
                has_moved = true;
                outgoing.take_if(|message| message.rest.is_empty());
            }
            if let Some(message) = &mut incoming
                && self.take(at, message)?
            {
                has_moved = true;
                incoming.take_if(|message| message.rest.is_empty());
            }
            let to = outgoing.as_ref().map(|message| message.to);
            let from = incoming.as_ref().map(|message| message.from);
            let Some(either) = from.or(to) else { return Ok(()) };
            if !has_moved {
                let awaited = [either, to.unwrap_or(either)];
                let can_move = || {
                    from.is_some_and(|from| self.arrived(at, from).is_some())
                        || to.is_some_and(|to| taken_by(at, to) > self.counts[to].acknowledged)
                };
                if !at.poll(can_move) {
                    let absence = || awaited.into_iter().find_map(|rank| at.absence_of(rank));
                    at.sleep(Awaited::Mail(awaited), can_move, absence)?;
                }
            }
        }
    }

    /// Posts the next piece, unless the receiver must take one first.
    #[inline]
    fn post<M: Memory>(&mut self, at: &Endpoint<M>, message: &mut Outgoing<'_>, longest: usize) -> bool {
        let to = message.to;
        let number = self.counts[to].posted;
        if !self.has_taken(at, to, (number + 1).saturating_sub(HEADS as u64)) {
            return false;
        }
        let cell = if message.rest.len() > INLINE { self.free_cell(at) } else { None };
        let holds_a_cell = |&(rank, count): &(usize, u64)| rank == to && count > self.counts[to].acknowledged;
        if message.rest.len() > INLINE && cell.is_none() && self.holders.iter().any(holds_a_cell) {
            return false;
        }
        // If third ranks hold every cell, the heads alone are slow, but wait for none of those.
        let bytes = message.rest.len().min(if cell.is_some() { longest } else { INLINE });
        let (data, rest) = message.rest.split_at(bytes);
        let head = &at.memory.lane(at.rank, to).heads[number as usize % HEADS];
        match cell {
            Some(cell) => {
                // SAFETY: only this mailbox writes to its rank's cells, and the last reader of this one
                // has taken it. The next looks only after it has seen the flag below.
                let room = unsafe { at.memory.outbox(at.rank).cells.write(cell * CELL..cell * CELL + bytes) };
                at.copier.copy(room, data);
                self.holders[cell] = (to, number + 1);
                self.next_cell = (cell + 1) % CELLS;
            }
            // SAFETY: the same holds for the head, whose last piece has been taken.
            None => copy(unsafe { head.payload.write(0..bytes) }, data),
        }
        head.signature.store(message.signature.0, Relaxed);
        head.flag.store(Piece { cell, bytes }.flag(number), Edge::Post.needs(Release));
        at.memory.control(to).mail_wakeups.notify();
        self.counts[to].posted += 1;
        message.rest = rest;
        true
    }

    /// Whether `rank` has taken `count` pieces. Its lane is read only if that is not known already.
    #[inline]
    fn has_taken<M: Memory>(&mut self, at: &Endpoint<M>, rank: usize, count: u64) -> bool {
        if self.counts[rank].acknowledged < count {
            self.counts[rank].acknowledged = taken_by(at, rank);
        }
        self.counts[rank].acknowledged >= count
    }

    #[inline]
    fn free_cell<M: Memory>(&mut self, at: &Endpoint<M>) -> Option<usize> {
        (self.next_cell..CELLS).chain(0..self.next_cell).find(|&cell| {
            let (rank, count) = self.holders[cell];
            self.has_taken(at, rank, count)
        })
    }

    #[inline]
    fn arrived<'a, M: Memory>(&self, at: &'a Endpoint<M>, from: usize) -> Option<(&'a Head, Piece)> {
        let number = self.counts[from].received;
        let head = &at.memory.lane(from, at.rank).heads[number as usize % HEADS];
        Some((head, Piece::in_head(head, number)?))
    }

    /// Takes the next piece, if it has been posted.
    #[inline]
    fn take<M: Memory>(&mut self, at: &Endpoint<M>, message: &mut Incoming<'_>) -> Result<bool, Broken> {
        let from = message.from;
        let Some((head, Piece { cell, bytes })) = self.arrived(at, from) else { return Ok(false) };
        let theirs = Signature(head.signature.load(Relaxed));
        if theirs != message.signature {
            return Err(at.raise(Fault::Mismatch { ranks: [from, at.rank], calls: [theirs, at.call] }));
        }
        // SAFETY: the flag was seen, so the sender has finished writing. It writes to neither the head nor
        // the cell again until it sees the store to `taken` below.
        let data = unsafe {
            match cell {
                Some(cell) => at.memory.outbox(from).cells.read(cell * CELL..cell * CELL + bytes),
                None => head.payload.read(0..bytes),
            }
        };
        cpu::prefetch(data.as_ptr(), bytes.min(1024));
        let (room, rest) = std::mem::take(&mut message.rest).split_at_mut(bytes);
        copy(room, data);
        message.rest = rest;
        self.counts[from].received += 1;
        at.memory.lane(from, at.rank).taken.store(self.counts[from].received, Edge::Release.needs(Release));
        at.memory.control(from).mail_wakeups.notify();
        Ok(true)
    }
}

/// How many of this rank's pieces `rank` has taken.
#[inline]
fn taken_by<M: Memory>(at: &Endpoint<M>, rank: usize) -> u64 {
    at.memory.lane(at.rank, rank).taken.load(Edge::SeeRelease.needs(Acquire))
}
