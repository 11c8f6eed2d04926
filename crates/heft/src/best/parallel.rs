use std::sync::{Mutex, PoisonError};

/// Works on each item on one of `threads` threads, and returns the results in the items' order.
pub(super) fn map<J: Send, R: Send>(
    threads: usize,
    items: impl IntoIterator<Item = J>,
    work: impl Fn(J) -> R + Sync,
) -> Vec<R> {
    let items: Vec<_> = items.into_iter().collect();
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let helpers = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || std::iter::from_fn(next).for_each(|(item, result)| *result = Some(work(item)));
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // If the system refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    results.into_iter().flatten().collect()
}

/// Does two things, at once if there are two threads.
pub(super) fn join<A: Send, B: Send>(
    threads: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let (mut a, mut b) = (None, None);
    let items: [Box<dyn FnOnce() + Send>; 2] =
        [Box::new(|| a = Some(first())), Box::new(|| b = Some(second()))];
    map(threads, items, |item| item());
    a.zip(b).expect("every item is done")
}
