//! The real means of synchronisation, or loom's models of them.

use std::sync::PoisonError;

#[cfg(loom)]
pub use self::modelled::*;
#[cfg(not(loom))]
pub use self::real::*;

/// Whether loom runs this code. A model must not depend on the clock.
pub const MODELLED: bool = cfg!(loom);

/// Locks a mutex. Tasks never run under one of ours, so a task's panic cannot leave it half updated.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(not(loom))]
mod real {
    pub use std::sync::{Condvar, Mutex, MutexGuard, atomic};
    pub use std::thread::{JoinHandle, Thread, current as current_thread, park, park_timeout};

    pub use crossbeam_deque::{Stealer, Worker as Deque};
}

#[cfg(loom)]
mod modelled {
    use std::collections::VecDeque;
    use std::sync::Arc;

    use crossbeam_deque::Steal;
    pub use loom::sync::{Condvar, Mutex, MutexGuard, atomic};
    pub use loom::thread::{JoinHandle, Thread, current as current_thread, park};

    use super::lock;

    /// Models must end without the help of a timeout.
    pub fn park_timeout(_: std::time::Duration) {
        park();
    }

    /// Stands in for both ends of crossbeam's deque, whose atomics loom cannot see.
    /// As there, `is_empty` takes no lock, and acquires the last change that it sees.
    pub struct Deque<T>(Arc<(Mutex<VecDeque<T>>, atomic::AtomicUsize)>);
    pub type Stealer<T> = Deque<T>;

    impl<T> Deque<T> {
        pub fn new_lifo() -> Self {
            Self(Arc::default())
        }

        pub fn stealer(&self) -> Self {
            Self(self.0.clone())
        }

        fn change<R>(&self, change: impl FnOnce(&mut VecDeque<T>) -> R) -> R {
            let mut items = lock(&self.0.0);
            let result = change(&mut items);
            self.0.1.store(items.len(), atomic::Ordering::Release);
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
            self.0.1.load(atomic::Ordering::Acquire) == 0
        }
    }
}
