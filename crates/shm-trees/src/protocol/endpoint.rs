//! One rank's side of the protocol, from call to call.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use super::backoff::Backoff;
use super::copier::Copier;
use super::cursor::Cursor;
use super::layout::{FEWEST_BLOCKS, INLINE, Memory, NOTE, Status, presence};
use super::offer::Token;
use super::sleepers::Awaited;
use super::step::Step;
use super::sync::Edge;
use super::wait::{Event, Wait};
use super::{Broken, CacheShare, Fault, Signature};

pub(crate) struct Endpoint<M: Memory> {
    pub(crate) memory: M,
    pub(crate) rank: usize,
    pub(crate) timeout: Duration,
    pub(super) backoff: Backoff,
    /// The blocks that a long call uses. Every rank has the same number.
    long_call_blocks: usize,
    /// Those that the call in progress uses.
    blocks: usize,
    pub(crate) cache_share: CacheShare,
    /// The call in progress.
    pub(super) call: Signature,
    pub(super) call_began: u64,
    cursor: Cursor,
    pub(super) copier: Copier,
    pub(super) token: Token,
    /// Whether some rank has failed to fetch an offer in a collective. All learn it in the same step.
    pub(crate) has_refusal: bool,
    /// Every other rank is known to have released the steps before this one.
    pub(super) released: Cell<u64>,
    /// The step after the last in which this rank sent.
    pub(super) silent_since: Cell<u64>,
}

impl<M: Memory> Endpoint<M> {
    /// # Safety
    /// No other endpoint has, or ever had, this rank of this memory.
    pub(crate) unsafe fn new(memory: M, rank: usize, timeout: Duration) -> Self {
        Self {
            long_call_blocks: memory.blocks(),
            blocks: memory.blocks(),
            cache_share: CacheShare::LARGEST,
            memory,
            rank,
            timeout,
            backoff: Backoff::new(),
            call: Signature::default(),
            call_began: 0,
            cursor: Cursor::default(),
            copier: Copier::default(),
            token: Token::new(),
            has_refusal: false,
            released: Cell::new(0),
            silent_since: Cell::new(0),
        }
    }

    pub(crate) fn set_crowded(&mut self, crowded: bool) {
        self.backoff.crowded = crowded;
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.backoff.crowded
    }

    /// For a group with a CPU for each rank. Ranks that take turns need the whole ring to switch seldom.
    /// Every rank must call this between the same two calls, or none.
    pub(crate) fn shorten_ring_for_long_calls(&mut self) {
        self.long_call_blocks = FEWEST_BLOCKS;
    }

    /// Suits the ring to the bytes of the call's input and output. Every rank must give the same figure.
    #[inline(always)]
    pub(crate) fn expect_buffers(&mut self, bytes: usize) {
        let is_long = self.cache_share.favours_short_ring(bytes);
        self.blocks = if is_long { self.long_call_blocks } else { self.memory.blocks() };
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.memory.size()
    }

    /// The other ranks, starting from the next, so that they are not all read in the same order.
    #[inline(always)]
    pub(crate) fn peers(&self) -> impl Iterator<Item = usize> + Clone + use<M> {
        (self.rank + 1..self.size()).chain(0..self.rank)
    }

    /// Runs the steps of one collective call. Equal signatures must lead to equal steps.
    #[inline(always)]
    pub(crate) fn call<R>(
        &mut self,
        call: Signature,
        steps: impl FnOnce(&mut Self) -> Result<R, Broken>,
    ) -> Result<R, Broken> {
        struct AbortOnPanic<'a, M: Memory>(&'a mut Endpoint<M>);
        impl<M: Memory> Drop for AbortOnPanic<'_, M> {
            fn drop(&mut self) {
                // A model that has failed must touch no more atomics.
                if !cfg!(all(test, loom)) {
                    self.0.raise(Fault::Aborted { rank: self.0.rank });
                }
            }
        }

        self.check()?;
        (self.call, self.call_began) = (call, self.cursor.steps);
        // Most calls have an input and an output, of 4 bytes an element.
        self.expect_buffers((call.len() as usize).saturating_mul(8));
        let guard = AbortOnPanic(self);
        let result = steps(guard.0);
        std::mem::forget(guard);
        if result.is_ok() {
            self.status().finished.store(self.cursor.steps, Release);
        }
        result
    }

    /// Ends the last step, and begins one whose messages have `bytes` bytes.
    #[inline(always)]
    pub(crate) fn step(&mut self, bytes: usize) -> Step<'_, M> {
        let place = self.cursor.advance(bytes, self.blocks);
        self.status().finished.store(place.step, Release);
        if place.opens_block {
            let control = self.memory.control(self.rank);
            control.released.store(place.step, Edge::Release.needs(Release));
            control.wakeups.notify();
        }
        Step { endpoint: self, place, note: None }
    }

    /// The same, for messages that also carry a note, which must be the same on every rank.
    #[inline(always)]
    pub(crate) fn step_with_note(&mut self, bytes: usize, note: u64) -> Step<'_, M> {
        let keeps_off_the_note = if bytes > NOTE.start { bytes.max(INLINE + 1) } else { bytes };
        Step { note: Some(note), ..self.step(keeps_off_the_note) }
    }

    /// Waits until every other rank has started so many.
    pub(crate) fn wait_for_starts(&self, count: u64) -> Result<(), Broken> {
        for peer in self.peers() {
            let has_started = || self.memory.control(peer).started.load(Acquire) >= count;
            if !has_started() && !self.poll(has_started) {
                self.sleep(Awaited::Peer(peer), has_started, || self.absence_of(peer))?;
            }
        }
        Ok(())
    }

    /// Fails if the group is broken.
    #[inline(always)]
    pub(crate) fn check(&self) -> Result<(), Broken> {
        if self.memory.common().health.fault.load(Acquire) == 0 { Ok(()) } else { Err(Broken) }
    }

    pub(crate) fn raise(&self, fault: Fault) -> Broken {
        fault.raise(&self.memory, self.rank)
    }

    /// Tells the others that this rank will make no more calls.
    pub(crate) fn leave(&self) {
        self.status().presence.store(presence::LEFT, Release);
        self.memory.common().health.shrunk.store(1, Release);
        self.memory.control(self.rank).wakeups.notify();
        for peer in self.peers() {
            self.memory.control(peer).mail_wakeups.notify();
        }
    }

    #[inline(always)]
    pub(super) fn status(&self) -> &Status {
        &self.memory.control(self.rank).status
    }

    #[cold]
    pub(super) fn wait_for_release(&self, step: u64, current: u64) -> Result<(), Broken> {
        let mut slowest = u64::MAX;
        for peer in self.peers() {
            self.wait(Wait { event: Event::Release, peer, step }, current)?;
            slowest = slowest.min(self.released_by(peer));
        }
        self.released.set(slowest);
        Ok(())
    }

    pub(super) fn mismatch(&self, peer: usize, theirs: Signature) -> Fault {
        Fault::Mismatch { ranks: [self.rank, peer], calls: [self.call, theirs] }
    }

    #[inline(always)]
    pub(super) fn agree(&self, peer: usize, theirs: Signature) -> Result<(), Broken> {
        if theirs == self.call { Ok(()) } else { Err(self.raise(self.mismatch(peer, theirs))) }
    }
}
