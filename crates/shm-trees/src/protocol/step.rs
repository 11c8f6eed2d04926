//! One round of messages, in which a rank may send once and read what others sent.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::cursor::{Place, slot_of};
use super::layout::{INLINE, LINE, MAX_RANKS, Memory, NOTE, Outbox, SLOTS};
use super::sync::Edge;
use super::wait::{Event, Wait};
use super::{Broken, Endpoint, Fault, Signature, cpu};

/// A rank that has only received for this many steps is reading a stream.
const STREAM: u64 = 16;
/// The longest message whose time is mostly the latency of its lines.
const SHORT: usize = 4 << 10;
/// How many steps ahead a sender, or the reader of a stream, fetches slots.
const LOOK_AHEAD: u64 = 4;

/// What is received can be read until the next step begins.
pub(crate) struct Step<'a, M: Memory> {
    pub(super) endpoint: &'a Endpoint<M>,
    pub(super) place: Place,
    pub(super) note: Option<u64>,
}

impl<M: Memory> Step<'_, M> {
    /// Has `fill` write this rank's message, and shows it to the others.
    #[inline(always)]
    pub(crate) fn send_with(&self, fill: impl FnOnce(&mut [u8]) -> Result<(), Broken>) -> Result<(), Broken> {
        let Endpoint { memory, rank, call, silent_since, .. } = self.endpoint;
        assert!(silent_since.replace(self.place.step + 1) <= self.place.step, "one message a step");
        self.wait_for_room()?;
        let outbox = memory.outbox(*rank);
        let (slot, range) = (&outbox.slots[self.place.slot()], self.place.payload.clone());
        // SAFETY: only this endpoint writes to its outbox, once a step, and no two steps in a block
        // overlap. Every reader has released the step that last used these bytes, and none looks
        // at them again before it sees the flag below.
        fill(unsafe {
            if self.place.in_ring { outbox.ring.write(range) } else { slot.payload.write(range) }
        })?;
        if let Some(note) = self.note {
            // SAFETY: as above; and the payload of a step with a note lies elsewhere.
            unsafe { slot.payload.write(NOTE) }.copy_from_slice(&note.to_ne_bytes());
        }
        slot.signature.store(call.0, Relaxed);
        slot.flag.store(self.place.step + 1, Edge::Post.needs(Release));
        memory.control(*rank).wakeups.notify();
        // A slot is still in its last readers' caches. Taking it back now saves that trip later.
        let (start, bytes) = self.upcoming(outbox);
        cpu::prefetch_to_write(start, bytes);
        Ok(())
    }

    /// Copies into a message by the fastest way.
    #[inline(always)]
    pub(crate) fn copy(&self, message: &mut [u8], data: &[u8]) {
        self.endpoint.copier.copy(message, data);
    }

    /// Sends `data`, which may be shorter than the step's messages.
    #[inline(always)]
    pub(crate) fn send(&self, data: &[u8]) -> Result<(), Broken> {
        self.send_with(
            #[inline(always)]
            |message| {
                self.copy(&mut message[..data.len()], data);
                Ok(())
            },
        )
    }

    /// Sends `data` in a call that this rank may finish without hearing from any other.
    #[inline(always)]
    pub(crate) fn originate(&self, data: &[u8]) -> Result<(), Broken> {
        self.claim_call()?;
        self.send(data)
    }

    /// Must come before sending in such a call.
    #[inline(always)]
    pub(crate) fn claim_call(&self) -> Result<(), Broken> {
        if self.place.step == self.endpoint.call_began {
            self.endpoint.check_presence(self.place.step)?;
            self.wait_for_room()?;
            self.claim()?;
        }
        Ok(())
    }

    /// Waits for the message that `peer` sends in this step.
    #[inline(always)]
    pub(crate) fn receive(&self, peer: usize) -> Result<&[u8], Broken> {
        let outbox = self.endpoint.memory.outbox(peer);
        let (slot, range) = (&outbox.slots[self.place.slot()], self.place.payload.clone());
        let start =
            if self.place.in_ring { outbox.ring.address(&range) } else { slot.payload.address(&range) };
        let beyond_flag = if range.len() <= INLINE { 0 } else { range.len() };
        let wait = Wait { event: Event::Post, peer, step: self.place.step };
        if wait.step >= self.endpoint.silent_since.get() + STREAM && range.len() <= SHORT {
            if !self.endpoint.is_over(wait) {
                self.endpoint.backoff.fall_behind();
            }
            let (start, bytes) = self.upcoming(outbox);
            cpu::prefetch(start, bytes);
        }
        // Asking for more this early would take lines from a sender that is still writing them.
        cpu::prefetch(start, beyond_flag.min(2 * LINE));
        self.endpoint.wait(wait, wait.step)?;
        cpu::prefetch(start, beyond_flag.min(16 * LINE));
        self.endpoint.agree(peer, Signature(slot.signature.load(Relaxed)))?;
        // SAFETY: as for the payload below.
        if self.note.is_some_and(|note| unsafe { slot.payload.read(NOTE) } != note.to_ne_bytes()) {
            return Err(self.raise(Fault::OtherCounts { ranks: [peer, self.endpoint.rank] }));
        }
        // SAFETY: the flag was seen, so the peer has finished writing. It has made the same calls
        // as this rank, so its message is at this place. It will not write here again until this
        // rank releases the step, which takes the `&mut Endpoint` that `self` borrows.
        Ok(unsafe { if self.place.in_ring { outbox.ring.read(range) } else { slot.payload.read(range) } })
    }

    /// The first lines of a message a few steps from now, if it is like this one.
    #[inline(always)]
    fn upcoming(&self, outbox: &Outbox) -> (*const u8, usize) {
        let slot = std::ptr::from_ref(&outbox.slots[slot_of(self.place.step + LOOK_AHEAD)]);
        let bytes = self.place.payload.len();
        (slot.cast(), if bytes > INLINE && !self.place.in_ring { LINE + bytes } else { LINE })
    }

    /// Copies what a message that was received offers, and tells whether that could be done.
    pub(crate) fn fetch(&self, offer: &[u8], room: &mut [u8]) -> Result<bool, Broken> {
        self.endpoint.fetch(offer, room)
    }

    pub(crate) fn raise(&self, fault: Fault) -> Broken {
        self.endpoint.raise(fault)
    }

    #[inline(always)]
    fn wait_for_room(&self) -> Result<(), Broken> {
        let Place { step, reuses, .. } = self.place;
        if self.endpoint.released.get() >= reuses {
            Ok(())
        } else {
            self.endpoint.wait_for_release(reuses, step)
        }
    }

    /// Compares this call with that of the first rank to originate in this step.
    #[inline(always)]
    fn claim(&self) -> Result<(), Broken> {
        const RANKS: u64 = MAX_RANKS as u64;
        let Endpoint { memory, rank, call, .. } = self.endpoint;
        let (slot, lap) = (self.place.slot(), self.place.step / SLOTS as u64 + 1);
        let (word, see) = (&memory.common().claims[slot], Edge::SeeClaim.needs(Acquire));
        let mut claim = word.load(see);
        if claim / RANKS != lap {
            memory.control(*rank).claimed[slot].store(call.0, Relaxed);
            match word.compare_exchange(claim, lap * RANKS + *rank as u64, Edge::Claim.needs(AcqRel), see) {
                Ok(_) => return Ok(()),
                Err(earlier) => claim = earlier,
            }
        }
        let first = (claim % RANKS) as usize;
        self.endpoint.agree(first, Signature(memory.control(first).claimed[slot].load(Relaxed)))
    }
}
