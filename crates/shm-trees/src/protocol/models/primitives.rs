//! Stand-ins for the real primitives, under which loom sees every access.

use std::cell::{Cell, UnsafeCell};
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering;
use std::time::Duration;

pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64};
use loom::sync::{Condvar, Mutex};

use crate::protocol::sync::Edge;

thread_local! {
    /// Loom runs all of a model's threads on the test's own thread.
    pub(super) static WEAKENED: Cell<Option<Edge>> = const { Cell::new(None) };
    /// Ranks poll until their wait is over, where they would otherwise sleep at once.
    pub(super) static POLLING: Cell<bool> = const { Cell::new(false) };
    /// The kernel copies nothing between ranks.
    pub(super) static REFUSING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn read_process(process: u32, address: usize, room: &mut [u8]) -> bool {
    !REFUSING.get() && crate::sys::read_process(process, address, room)
}

impl Edge {
    pub(crate) fn needs(self, ordering: Ordering) -> Ordering {
        if WEAKENED.get() == Some(self) { Ordering::Relaxed } else { ordering }
    }
}

pub(crate) fn poll(is_over: impl Fn() -> bool) -> bool {
    while POLLING.get() && !is_over() {
        loom::thread::yield_now();
    }
    POLLING.get()
}

/// Only event counts fence. Where nobody sleeps they are left out, lest they hide a missing ordering.
pub(crate) fn fence(ordering: Ordering) {
    if ordering != Ordering::Relaxed && !POLLING.get() {
        loom::sync::atomic::fence(ordering);
    }
}

/// Time stands still, so no lock is tested.
pub(crate) fn millis() -> u64 {
    0
}

#[derive(Default)]
pub(crate) struct Futex {
    word: AtomicU32,
    queue: Mutex<()>,
    woken: Condvar,
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}

/// Never times out, so that a lost wake-up is a deadlock.
pub(crate) fn futex_wait(futex: &Futex, expected: u32, _: Duration) {
    let queue = futex.queue.lock().unwrap();
    if futex.word.load(Ordering::Relaxed) == expected {
        drop(futex.woken.wait(queue));
    }
}

pub(crate) fn futex_wake(futex: &Futex) {
    let _queue = futex.queue.lock().unwrap();
    futex.woken.notify_all();
}

/// Bytes, with a loom cell for each cache line that fails the model on a data race.
pub(crate) struct Bytes<const N: usize> {
    bytes: UnsafeCell<[u8; N]>,
    lines: Vec<loom::cell::UnsafeCell<()>>,
}

impl<const N: usize> Bytes<N> {
    pub(super) fn new() -> Self {
        let lines = (0..N.div_ceil(64)).map(|_| loom::cell::UnsafeCell::new(())).collect();
        Self { bytes: UnsafeCell::new([0; N]), lines }
    }

    pub(crate) fn address(&self, range: &Range<usize>) -> *mut u8 {
        self.bytes.get().cast::<u8>().wrapping_add(range.start)
    }

    pub(crate) unsafe fn read(&self, range: Range<usize>) -> &[u8] {
        self.lines[range.start / 64..range.end.div_ceil(64)].iter().for_each(|line| line.with(|_| ()));
        // SAFETY: loom has just checked that no write is concurrent.
        unsafe { &(&*self.bytes.get())[range] }
    }

    #[expect(clippy::mut_from_ref)]
    pub(crate) unsafe fn write(&self, range: Range<usize>) -> &mut [u8] {
        self.lines[range.start / 64..range.end.div_ceil(64)].iter().for_each(|line| line.with_mut(|_| ()));
        // SAFETY: loom has just checked that no access is concurrent.
        unsafe { &mut (&mut *self.bytes.get())[range] }
    }
}
