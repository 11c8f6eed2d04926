//! The primitives that loom replaces.

#[cfg(not(all(test, loom)))]
pub(crate) use real::*;

#[cfg(all(test, loom))]
pub(crate) use super::models::primitives::*;

/// The orderings that the protocol rests on. The models weaken each in turn, and must then fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edge {
    Post,
    SeePost,
    Release,
    SeeRelease,
    Claim,
    SeeClaim,
    PrepareWait,
    Notify,
    Announce,
}

#[cfg(not(all(test, loom)))]
mod real {
    use std::cell::UnsafeCell;
    use std::ops::Range;
    use std::sync::atomic::Ordering;
    pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) use crate::sys::{futex_wait, futex_wake, millis, read_process};

    pub(crate) type Futex = AtomicU32;

    impl super::Edge {
        #[inline(always)]
        pub(crate) fn needs(self, ordering: Ordering) -> Ordering {
            ordering
        }
    }

    /// Plain memory that ranks take turns to use.
    #[repr(transparent)]
    pub(crate) struct Bytes<const N: usize>(UnsafeCell<[u8; N]>);

    impl<const N: usize> Bytes<N> {
        #[inline(always)]
        pub(crate) fn address(&self, range: &Range<usize>) -> *mut u8 {
            assert!(range.start <= range.end && range.end <= N);
            self.0.get().cast::<u8>().wrapping_add(range.start)
        }

        /// # Safety
        /// Nobody writes to `range` while the result lives.
        #[inline(always)]
        pub(crate) unsafe fn read(&self, range: Range<usize>) -> &[u8] {
            // SAFETY: `address` checks the bounds, and the caller rules out writers.
            unsafe { std::slice::from_raw_parts(self.address(&range), range.len()) }
        }

        /// # Safety
        /// Nobody else uses `range` while the result lives.
        #[inline(always)]
        #[expect(clippy::mut_from_ref)]
        pub(crate) unsafe fn write(&self, range: Range<usize>) -> &mut [u8] {
            // SAFETY: `address` checks the bounds, and the caller rules out other users.
            unsafe { std::slice::from_raw_parts_mut(self.address(&range), range.len()) }
        }
    }
}
