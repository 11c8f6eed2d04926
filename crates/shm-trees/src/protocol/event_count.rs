//! Sleeping until another rank has done something.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::sync::{Edge, Futex, fence, futex_wait, futex_wake};

/// An event count. The low bit says that someone may be asleep; ringing clears it by adding 1.
#[repr(transparent)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(crate) struct Bell(Futex);

/// Proof that [`Bell::arm`] came before the sleeper's last look at its condition.
pub(crate) struct Ticket(u32);

impl Bell {
    pub(crate) fn arm(&self) -> Ticket {
        let ticket = Ticket(self.0.fetch_or(1, Relaxed) | 1);
        fence(Edge::Arm.needs(SeqCst));
        ticket
    }

    /// Returns once the bell has rung since the ticket was issued, or sooner.
    pub(crate) fn sleep(&self, ticket: Ticket, at_most: Duration) {
        futex_wait(&self.0, ticket.0, at_most);
    }

    /// Wakes every sleeper that has not seen the caller's earlier stores.
    #[inline]
    pub(crate) fn ring(&self) {
        fence(Edge::Ring.needs(SeqCst));
        let count = self.0.load(Relaxed);
        // Whoever wins the exchange wakes them all.
        if count & 1 == 1 && self.0.compare_exchange(count, count.wrapping_add(1), Relaxed, Relaxed).is_ok() {
            futex_wake(&self.0);
        }
    }
}
