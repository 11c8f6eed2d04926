//! Sleeping until another rank has done something.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::sync::{Edge, Futex, fence, futex_wait, futex_wake};

/// An event count. The low bit says that someone may be asleep; a notification clears it by adding 1.
#[repr(transparent)]
#[cfg_attr(all(test, loom), derive(Default))]
pub(crate) struct EventCount(Futex);

/// Proof that [`EventCount::prepare_wait`] came before the sleeper's last look at its condition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WaitKey(pub(super) u32);

impl EventCount {
    pub(crate) fn prepare_wait(&self) -> WaitKey {
        let key = WaitKey(self.0.fetch_or(1, Relaxed) | 1);
        fence(Edge::PrepareWait.needs(SeqCst));
        key
    }

    /// Returns once there has been a notification since the key was made, or sooner.
    pub(crate) fn sleep(&self, key: WaitKey, at_most: Duration) {
        futex_wait(&self.0, key.0, at_most);
    }

    /// Whether there has been no notification since the key was made.
    pub(crate) fn is_still(&self, key: WaitKey) -> bool {
        self.0.load(Relaxed) == key.0
    }

    /// Wakes every sleeper that has not seen the caller's earlier stores.
    #[inline]
    pub(crate) fn notify(&self) {
        fence(Edge::Notify.needs(SeqCst));
        let count = self.0.load(Relaxed);
        // Whoever wins the exchange wakes them all.
        if count & 1 == 1 && self.0.compare_exchange(count, count.wrapping_add(1), Relaxed, Relaxed).is_ok() {
            futex_wake(&self.0);
        }
    }
}
