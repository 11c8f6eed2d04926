//! Messages from one rank to one other, which no third rank counts or sees.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::{CELL, CELLS, HEADS, Head, INLINE, Memory};
use super::sleepers::Awaited;
use super::sync::Edge;
use super::{Broken, CacheShare, Endpoint, Fault, Offer, Signature, copy, cpu};

/// A message goes in at least this many pieces, so that the copies in and out overlap...
const FEWEST_PIECES: usize = 4;
/// ...unless they would be shorter than this.
const SHORTEST_PIECE: usize = 4 << 10;
/// Up to this, a piece's time is that of a few trips between caches.
const SHORT_PIECE: usize = 1 << 10;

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

/// Where the bytes of a piece lie.
#[derive(Clone, Copy, Debug)]
enum Place {
    Head,
    /// In the sender's own memory, as the head's [`Offer`] says. Such a piece is the whole message.
    Offered,
    /// In one of the sender's cells.
    Cell(usize),
}

/// One piece of a message, as its head's flag describes it.
#[derive(Clone, Copy, Debug)]
struct Piece {
    place: Place,
    /// How many the head or the cell has.
    bytes: usize,
}

impl Piece {
    /// The flag of a lane's `number`th piece. Numbers wrap, but a head is rewritten every few pieces.
    #[inline]
    fn flag(self, number: u64) -> u64 {
        let place = match self.place {
            Place::Head => 0,
            Place::Offered => 1,
            Place::Cell(cell) => 2 + cell as u64,
        };
        (number + 1) << 32 | place << 24 | self.bytes as u64
    }

    /// The `number`th piece, if it has been posted.
    #[inline]
    fn in_head(head: &Head, number: u64) -> Option<Self> {
        let flag = head.flag.load(Edge::SeePost.needs(Acquire));
        let place = match (flag >> 24) as u8 {
            0 => Place::Head,
            1 => Place::Offered,
            cell => Place::Cell(usize::from(cell) - 2),
        };
        (flag >> 32 == (number + 1) & 0xffff_ffff).then_some(Self { place, bytes: flag as usize & 0xff_ffff })
    }
}

/// How the rest of a message is to go.
#[derive(Clone, Copy, Debug)]
enum Way {
    /// In pieces of at most so many bytes.
    InPieces(usize),
    ToBeOffered,
    /// The receiver has yet to answer the offer.
    Offered,
}

impl Way {
    #[inline]
    fn of(bytes: usize, received: usize, cache_share: CacheShare) -> Self {
        if cache_share.favours_one_copy(bytes, bytes.saturating_add(received)) {
            return Self::ToBeOffered;
        }
        let piece = (bytes / FEWEST_PIECES).next_power_of_two();
        Self::InPieces(piece.clamp(SHORTEST_PIECE.min(CELL), CELL))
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
        let sent = outgoing.as_ref().map_or(0, |message| message.rest.len());
        let received = incoming.as_ref().map_or(0, |message| message.rest.len());
        let mut way = Way::of(sent, received, at.cache_share);
        loop {
            let mut has_moved = false;
            if let Some(message) = &mut outgoing
                && self.advance(at, message, &mut way)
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

    /// Takes a message one step further, unless its receiver must take a piece first.
    #[inline]
    fn advance<M: Memory>(&mut self, at: &Endpoint<M>, message: &mut Outgoing<'_>, way: &mut Way) -> bool {
        let to = message.to;
        let posted = self.counts[to].posted;
        let is_refused = || at.memory.lane(at.rank, to).refuses_offers.load(Relaxed) != 0;
        let must_be_taken =
            if matches!(way, Way::Offered) { posted } else { (posted + 1).saturating_sub(HEADS as u64) };
        if !self.has_taken(at, to, must_be_taken) {
            return false;
        }
        match *way {
            Way::ToBeOffered | Way::Offered if is_refused() => *way = Way::InPieces(CELL),
            Way::ToBeOffered => {
                self.post(at, message, Place::Offered, bytemuck::bytes_of::<Offer>(&at.offer(message.rest)));
                *way = Way::Offered;
            }
            Way::Offered => message.rest = &[],
            Way::InPieces(longest) => {
                let Some(place) = self.place_for(at, message) else { return false };
                let room = if matches!(place, Place::Cell(_)) { longest } else { INLINE };
                let (piece, rest) = message.rest.split_at(message.rest.len().min(room));
                self.post(at, message, place, piece);
                message.rest = rest;
            }
        }
        true
    }

    /// Where the next piece can go. `None` if it is to wait for a cell that its receiver holds.
    #[inline]
    fn place_for<M: Memory>(&mut self, at: &Endpoint<M>, message: &Outgoing<'_>) -> Option<Place> {
        if message.rest.len() <= INLINE {
            return Some(Place::Head);
        }
        let mut cells = (self.next_cell..CELLS).chain(0..self.next_cell);
        if let Some(cell) = cells.find(|&cell| self.has_taken(at, self.holders[cell].0, self.holders[cell].1))
        {
            return Some(Place::Cell(cell));
        }
        // If third ranks hold every cell, the heads alone are slow, but wait for none of those.
        let acknowledged = self.counts[message.to].acknowledged;
        let holds_a_cell =
            self.holders.iter().any(|&(rank, count)| rank == message.to && count > acknowledged);
        if holds_a_cell { None } else { Some(Place::Head) }
    }

    /// Posts a piece. The lane's next head must be free, and so must a cell that is named.
    #[inline]
    fn post<M: Memory>(&mut self, at: &Endpoint<M>, message: &Outgoing<'_>, place: Place, data: &[u8]) {
        let to = message.to;
        let number = self.counts[to].posted;
        let bytes = data.len();
        let head = &at.memory.lane(at.rank, to).heads[number as usize % HEADS];
        if let Place::Cell(cell) = place {
            // SAFETY: only this mailbox writes to its rank's cells, and the last reader of this one
            // has taken it. The next looks only after it has seen the flag below.
            let room = unsafe { at.memory.outbox(at.rank).cells.write(cell * CELL..cell * CELL + bytes) };
            at.copier.copy(room, data);
            self.holders[cell] = (to, number + 1);
            self.next_cell = (cell + 1) % CELLS;
        } else {
            // SAFETY: the same holds for the head, whose last piece has been taken.
            copy(unsafe { head.payload.write(0..bytes) }, data);
        }
        head.signature.store(message.signature.0, Relaxed);
        head.flag.store(Piece { place, bytes }.flag(number), Edge::Post.needs(Release));
        at.memory.control(to).mail_wakeups.notify();
        self.counts[to].posted += 1;
        if matches!(place, Place::Cell(_)) && bytes <= SHORT_PIECE {
            // The next cell is still in its last reader's cache. Taking it back now saves that trip later.
            let next = self.next_cell * CELL..self.next_cell * CELL + bytes;
            cpu::prefetch_to_write(at.memory.outbox(at.rank).cells.address(&next), bytes);
        }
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
    fn arrived<'a, M: Memory>(&self, at: &'a Endpoint<M>, from: usize) -> Option<(&'a Head, Piece)> {
        let number = self.counts[from].received;
        let head = &at.memory.lane(from, at.rank).heads[number as usize % HEADS];
        Some((head, Piece::in_head(head, number)?))
    }

    /// Takes the next piece, if it has been posted.
    #[inline]
    fn take<M: Memory>(&mut self, at: &Endpoint<M>, message: &mut Incoming<'_>) -> Result<bool, Broken> {
        let from = message.from;
        let Some((head, Piece { place, bytes })) = self.arrived(at, from) else { return Ok(false) };
        let theirs = Signature(head.signature.load(Relaxed));
        if theirs != message.signature {
            return Err(at.raise(Fault::Mismatch { ranks: [from, at.rank], calls: [theirs, at.call] }));
        }
        // SAFETY: the flag was seen, so the sender has finished writing. It writes to neither the head nor
        // the cell again until it sees the store to `taken` below.
        let data = unsafe {
            match place {
                Place::Cell(cell) => at.memory.outbox(from).cells.read(cell * CELL..cell * CELL + bytes),
                Place::Head | Place::Offered => head.payload.read(0..bytes),
            }
        };
        let lane = at.memory.lane(from, at.rank);
        if !matches!(place, Place::Offered) {
            cpu::prefetch(data.as_ptr(), bytes.min(1024));
            let (room, rest) = std::mem::take(&mut message.rest).split_at_mut(bytes);
            copy(room, data);
            message.rest = rest;
        } else if at.fetch(data, message.rest)? {
            message.rest = &mut [];
        } else {
            lane.refuses_offers.store(1, Relaxed);
        }
        self.counts[from].received += 1;
        lane.taken.store(self.counts[from].received, Edge::Release.needs(Release));
        at.memory.control(from).mail_wakeups.notify();
        Ok(true)
    }
}

/// How many of this rank's pieces `rank` has taken.
#[inline]
fn taken_by<M: Memory>(at: &Endpoint<M>, rank: usize) -> u64 {
    at.memory.lane(at.rank, rank).taken.load(Edge::SeeRelease.needs(Acquire))
}
