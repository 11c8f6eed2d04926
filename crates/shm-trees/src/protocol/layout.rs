//! What lies in shared memory. All zeros is the initial state of everything here.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;

use super::event_count::EventCount;
use super::sync::{AtomicU32, AtomicU64, Bytes};

/// The models shrink the rings, so that a few steps go round them.
pub(super) const MODEL: bool = cfg!(all(test, loom));

pub(crate) const MAX_RANKS: usize = 1024;
pub(crate) const LINE: usize = 64;
/// The most bytes that travel in the same cache line as their flag.
pub(crate) const INLINE: usize = 48;
/// Those of them that hold a note, if the message has one.
pub(crate) const NOTE: Range<usize> = INLINE - 8..INLINE;
/// The most bytes that travel in the lines after it. Longer messages go in the ring.
pub(crate) const ATTACHED: usize = if MODEL { INLINE } else { 1024 };
/// The most bytes in one step.
pub(crate) const BLOCK: usize = if MODEL { 64 } else { 128 << 10 };
pub(crate) const BLOCKS: usize = if MODEL { 2 } else { 11 };
pub(crate) const STEPS_PER_BLOCK: usize = if MODEL { 1 } else { 16 };
/// Enough that a slot is free whenever its step's block is.
pub(crate) const SLOTS: usize = (BLOCKS * STEPS_PER_BLOCK).next_power_of_two();

/// The blocks of a ring where memory is scarce.
pub(crate) const FEWEST_BLOCKS: usize = 2;
/// The most pieces of mail that can be on their way from one rank to one other.
pub(crate) const HEADS: usize = if MODEL { 2 } else { 8 };
/// The most bytes in a piece of mail.
pub(crate) const CELL: usize = if MODEL { 64 } else { 16 << 10 };
pub(crate) const CELLS: usize = if MODEL { 1 } else { 12 };

/// Words that any rank may write.
#[repr(C)]
pub(crate) struct Common {
    pub(crate) health: CachePadded<Health>,
    /// For each step, the first rank that sent without having heard from another.
    pub(crate) claims: [CachePadded<AtomicU64>; SLOTS],
}

/// Read by every call and seldom written.
#[repr(C)]
pub(crate) struct Health {
    /// The group's first [`Fault`](super::Fault).
    pub(crate) fault: AtomicU64,
    /// When some rank last checked that the others are alive, in milliseconds.
    pub(crate) locks_tested_at: AtomicU64,
    /// Nonzero once any rank has left or died.
    pub(crate) shrunk: AtomicU32,
}

/// The values of [`Status::presence`].
pub(crate) mod presence {
    pub(crate) const ABSENT: u32 = 0;
    pub(crate) const JOINED: u32 = 1;
    pub(crate) const LEFT: u32 = 2;
    pub(crate) const DEAD: u32 = 3;
}

/// What a rank tells the others about itself.
#[repr(C)]
pub(crate) struct Control {
    /// Notified after every post and release.
    pub(crate) wakeups: CachePadded<EventCount>,
    /// This rank reads no more from the steps before this one. Moves once a block.
    pub(crate) released: CachePadded<AtomicU64>,
    /// Notified by whoever posts mail to this rank, or takes its mail.
    pub(crate) mail_wakeups: CachePadded<EventCount>,
    /// How many allreduces this rank has started in the background.
    pub(crate) started: CachePadded<AtomicU64>,
    pub(crate) status: CachePadded<Status>,
    /// The signatures behind this rank's entries in [`Common::claims`].
    pub(crate) claimed: [AtomicU64; SLOTS],
}

impl Control {
    /// Tells the others that this rank has started so many allreduces in the background.
    pub(crate) fn announce_start(&self, count: u64) {
        self.started.store(count, Release);
        self.wakeups.notify();
    }
}

/// Read only to diagnose a long wait, so that writing it costs no cache miss.
#[repr(C)]
pub(crate) struct Status {
    pub(crate) presence: AtomicU32,
    /// The number of steps that this rank has finished.
    pub(crate) finished: AtomicU64,
    /// The step whose message this rank is asleep for, plus one; or 0.
    pub(crate) waiting: AtomicU64,
    /// Whom it is asleep for, in any kind of wait; or 0.
    pub(crate) asleep: AtomicU64,
    /// The signature of the call in which it last slept.
    pub(crate) waiting_in: AtomicU64,
    /// The details of a fault that this rank reported.
    pub(crate) evidence: [AtomicU64; 2],
}

/// One step's message, or the head of a long one.
#[repr(C, align(64))]
pub(crate) struct Slot {
    /// One more than the step whose message is here.
    pub(crate) flag: AtomicU64,
    pub(crate) signature: AtomicU64,
    pub(crate) payload: Bytes<{ INLINE + ATTACHED }>,
}

/// A short piece of mail, or where a longer one lies.
#[repr(C, align(64))]
pub(crate) struct Head {
    pub(crate) flag: AtomicU64,
    pub(crate) signature: AtomicU64,
    pub(crate) payload: Bytes<INLINE>,
}

/// The way from one rank to another. The sender writes the heads, and the receiver the rest.
#[repr(C, align(128))]
pub(crate) struct Lane {
    pub(crate) heads: [Head; HEADS],
    pub(crate) taken: AtomicU64,
    /// Nonzero once the receiver has failed to fetch an offered message.
    pub(crate) refuses_offers: AtomicU32,
}

/// A rank's messages. It alone writes here, and any rank may read.
#[repr(C)]
pub(crate) struct Outbox {
    pub(crate) cells: Bytes<{ CELLS * CELL }>,
    pub(crate) slots: [Slot; SLOTS],
    pub(crate) ring: Bytes<{ BLOCKS * BLOCK }>,
}

/// One rank's view of the shared memory.
pub(crate) trait Memory {
    fn size(&self) -> usize;
    fn common(&self) -> &Common;
    fn control(&self, rank: usize) -> &Control;
    fn outbox(&self, rank: usize) -> &Outbox;
    fn lane(&self, from: usize, to: usize) -> &Lane;
    /// How many blocks of each ring may be used.
    fn blocks(&self) -> usize;
    /// Whether another rank, which has joined, is still attached.
    fn is_alive(&self, rank: usize) -> bool;

    /// Marks a rank as present.
    fn arrive(&self, rank: usize) {
        self.control(rank).status.presence.store(presence::JOINED, Release);
    }

    /// The ranks that have not joined.
    fn absent(&self) -> impl Iterator<Item = usize> {
        (0..self.size()).filter(|&rank| self.control(rank).status.presence.load(Acquire) == presence::ABSENT)
    }
}
