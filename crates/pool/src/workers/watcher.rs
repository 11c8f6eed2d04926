//! A thread with a clock. It supervises the workers while there are several requests, and looks in on
//! runs whose caller is running the tasks, in case one of them turns out long.
//!
//! Waking a worker would cost such a run more than its tasks do. So a caller only fills a slot, and
//! wakes the watcher if that sleeps. The watcher clears `awake` before it looks at the slots for the
//! last time, and the caller fills its slot before it reads `awake`. The slot's lock orders the two,
//! so the watcher sees the run or the caller sees the flag. Whoever sets the flag again decides
//! whether the signal is raised. The count of requests takes the slot's place for supervision, and
//! there all four steps are sequentially consistent.

use std::ptr::NonNull;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::fence::FencePair;
use super::listing::spread_by_thread;
use super::signal::Signal;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use crate::sync::{MODELLED, Mutex, lock};

pub(super) const TICK: Duration = Duration::from_micros(700);
/// After this many ticks without a run, the watcher sleeps until it is woken.
const QUIET_TICKS: u32 = if MODELLED { 0 } else { 8 };

type Check<'a> = dyn Fn() + Sync + 'a;

struct Watched(NonNull<Check<'static>>);

// SAFETY: the closure is `Sync`.
unsafe impl Send for Watched {}

pub struct Watcher {
    /// The light one is for callers, and the heavy one for their checks.
    pub fences: FencePair,
    slots: Box<[CachePadded<Mutex<Option<Watched>>>]>,
    awake: CachePadded<AtomicBool>,
    call: Signal,
    closing: AtomicBool,
}

impl Watcher {
    pub fn new(slots: usize) -> Self {
        let slots = (0..slots).map(|_| CachePadded::new(Mutex::new(None))).collect();
        Self {
            fences: FencePair::new(),
            slots,
            awake: CachePadded::default(),
            call: Signal::default(),
            closing: AtomicBool::new(false),
        }
    }

    /// Calls `body`, and meanwhile `check` on the watcher's thread at every tick. If all slots are
    /// taken, it calls neither. When it returns, no call of `check` is in progress.
    pub fn watch<R>(&self, check: &Check<'_>, body: impl FnOnce() -> R) -> Option<R> {
        struct Vacate<'a>(&'a Mutex<Option<Watched>>);
        impl Drop for Vacate<'_> {
            fn drop(&mut self) {
                *lock(self.0) = None;
            }
        }

        // SAFETY: only the lifetime changes, and `Vacate` empties the slot before `check` can end.
        let check = NonNull::from(unsafe { std::mem::transmute::<&Check<'_>, &Check<'static>>(check) });
        let (before, after) = self.slots.split_at(spread_by_thread() % self.slots.len());
        let _vacate = after.iter().chain(before).find_map(|slot| {
            let mut watched = lock(slot);
            watched.is_none().then(|| {
                *watched = Some(Watched(check));
                Vacate(slot)
            })
        })?;
        if !self.awake.load(Acquire) {
            self.wake();
        }
        Some(body())
    }

    /// For a thread that has just counted a second request.
    pub(super) fn keep_awake(&self) {
        if !self.awake.load(SeqCst) {
            self.wake();
        }
    }

    fn wake(&self) {
        if !self.awake.swap(true, AcqRel) {
            self.call.raise();
        }
    }

    /// Calls every check, and says whether there was one.
    fn check_all(&self) -> bool {
        // SAFETY: the slot's lock keeps `watch` from returning.
        let check = |Watched(check): &Watched| unsafe { check.as_ref()() };
        self.slots.iter().filter(|slot| lock(slot).as_ref().map(check).is_some()).count() > 0
    }

    /// The life of the watcher's thread. It stays awake while `supervise` returns true.
    pub(super) fn serve(&self, mut supervise: impl FnMut() -> bool) {
        let mut quiet = QUIET_TICKS;
        self.call.wait();
        while !self.closing.load(Acquire) {
            #[cfg(loom)]
            loom::thread::yield_now();
            if !MODELLED {
                std::thread::sleep(TICK);
            }
            if supervise() | self.check_all() {
                quiet = QUIET_TICKS;
            } else if let Some(left) = quiet.checked_sub(1) {
                quiet = left;
            } else {
                self.awake.swap(false, SeqCst);
                let is_needed = supervise() || self.check_all() || self.closing.load(Acquire);
                if !is_needed || self.awake.swap(true, AcqRel) {
                    self.call.wait();
                }
                quiet = QUIET_TICKS;
            }
        }
    }

    pub fn close(&self) {
        self.closing.store(true, Release);
        self.wake();
    }
}
