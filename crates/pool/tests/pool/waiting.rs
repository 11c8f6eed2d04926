//! Ways to wait that fail a test instead of hanging it. The executor's tests use them too.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake};
use std::time::{Duration, Instant};

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn nap(milliseconds: u64) {
    std::thread::sleep(ms(milliseconds));
}

/// Panics, instead of hanging, if the condition never holds.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "timed out");
        nap(1);
    }
}

/// Returns once `count` tasks are in this call together.
pub fn meet(arrived: &AtomicUsize, count: usize) {
    arrived.fetch_add(1, SeqCst);
    wait_until(|| arrived.load(SeqCst) >= count);
}

/// Fails the test if it hangs.
pub fn within_deadline(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::spawn(test);
    let start = Instant::now();
    while !thread.is_finished() {
        assert!(start.elapsed() < Duration::from_secs(120), "the test hangs");
        nap(1);
    }
    thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
}

/// The least that a runtime can be.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Arc::new(Unpark(std::thread::current())).into(), std::pin::pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}
