//! The real means of synchronisation, or loom's models of them.

use std::sync::PoisonError;

#[cfg(all(test, loom))]
pub(crate) use self::modelled::*;
#[cfg(not(all(test, loom)))]
pub(crate) use self::real::*;

/// Whether loom runs this code. A model must not depend on the clock.
pub(crate) const MODELLED: bool = cfg!(all(test, loom));

/// Locks a mutex. Tasks never run under one of ours, so a task's panic cannot leave it half updated.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(not(all(test, loom)))]
mod real {
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard, atomic};
    pub(crate) use std::thread::{Thread, current as current_thread, park, park_timeout};

    pub(crate) use crossbeam_deque::{Injector, Steal, Stealer, Worker as Deque};
}

#[cfg(all(test, loom))]
mod modelled {
    use std::collections::VecDeque;
    use std::sync::Arc;

    pub(crate) use crossbeam_deque::Steal;
    pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard, atomic};
    pub(crate) use loom::thread::{Thread, current as current_thread, park};

    use super::lock;

    /// Models must end without the help of a timeout.
    pub(crate) fn park_timeout(_: std::time::Duration) {
        park();
    }

    /// Stands in for all three of crossbeam's queues, whose atomics loom cannot see.
    /// As in those, `is_empty` synchronises with nothing.
    pub(crate) struct Deque<T>(Arc<(Mutex<VecDeque<T>>, atomic::AtomicUsize)>);
    pub(crate) type Stealer<T> = Deque<T>;
    pub(crate) type Injector<T> = Deque<T>;

    impl<T> Deque<T> {
        pub fn new() -> Self {
            Self(Arc::default())
        }

        pub fn new_lifo() -> Self {
            Self::new()
        }

        pub fn stealer(&self) -> Self {
            Self(self.0.clone())
        }

        fn change<R>(&self, change: impl FnOnce(&mut VecDeque<T>) -> R) -> R {
            let mut items = lock(&self.0.0);
            let result = change(&mut items);
            self.0.1.store(items.len(), atomic::Ordering::Relaxed);
            result
        }

        pub fn push(&self, item: T) {
            self.change(|items| items.push_back(item));
        }

        pub fn pop(&self) -> Option<T> {
            self.change(VecDeque::pop_back)
        }

        pub fn steal(&self) -> Steal<T> {
            self.change(VecDeque::pop_front).map_or(Steal::Empty, Steal::Success)
        }

        pub fn is_empty(&self) -> bool {
            self.0.1.load(atomic::Ordering::Relaxed) == 0
        }
    }
}
