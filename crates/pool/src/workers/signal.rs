//! A wake-up call for one thread, which spins briefly and then sleeps.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{Condvar, Mutex, lock};

/// On a busy machine, the thread that would raise the signal may be waiting for this very CPU.
const YIELD_AFTER: Duration = Duration::from_micros(2);

const CLEAR: u8 = 0;
const RAISED: u8 = 1;
const ASLEEP: u8 = 2;

/// Raising and waiting alternate: the next `raise` happens after the last `wait` has returned.
#[derive(Default)]
pub(super) struct Signal {
    state: AtomicU8,
    mutex: Mutex<()>,
    raised: Condvar,
}

impl Signal {
    /// Makes no system call unless the waiter sleeps.
    pub fn raise(&self) {
        if self.state.swap(RAISED, Release) == ASLEEP {
            // The waiter holds the lock from before it stores ASLEEP until it is inside `wait`.
            drop(lock(&self.mutex));
            self.raised.notify_one();
        }
    }

    /// Returns once raised, having seen all that the raiser did before.
    pub fn wait(&self) {
        if self.state.load(Acquire) != RAISED {
            let mut mutex = lock(&self.mutex);
            if self.state.compare_exchange(CLEAR, ASLEEP, Relaxed, Acquire).is_ok() {
                while self.state.load(Acquire) != RAISED {
                    mutex = self.raised.wait(mutex).unwrap_or_else(PoisonError::into_inner);
                }
            }
        }
        self.state.swap(CLEAR, Relaxed);
    }

    /// Spins until it is raised, or for this long. A `wait` must follow.
    pub fn raised_within(&self, spin: Duration) -> bool {
        if spin.is_zero() {
            return false;
        }
        let start = Instant::now();
        while self.state.load(Acquire) != RAISED {
            let spun = start.elapsed();
            if spun > spin {
                return false;
            }
            if spun < YIELD_AFTER {
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
        true
    }
}
