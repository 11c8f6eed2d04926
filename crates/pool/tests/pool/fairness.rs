//! What a waiting thread may take, and how requests share the workers.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};

use pool::{CancelToken, Pool, Scope, Stream};

use crate::waiting::*;
use crate::{tree, workers};

type Step<'a> = &'a (dyn Fn() + Sync);

/// Ways to call `step` until the token is cancelled.
const ENDLESS: [fn(&Pool, &CancelToken, Step<'_>); 5] = [
    |pool, _, step| _ = pool.for_each(0..u64::MAX, |_| step()),
    |pool, _, step| {
        let add = |a, b| a + b;
        _ = pool.reduce(0..u64::MAX, || 0.0, |_| (step(), 1.0).1, add);
    },
    |pool, token, step| recurse(pool, token, 60, step),
    |pool, _, step| _ = pool.scope(|scope| (0..8).for_each(|_| respawn(scope, step))),
    |pool, _, step| {
        let (mut stream, item) = Stream::new(0u64.., 8);
        stream.parallel(item, |_| Ok((step(), 0)));
        _ = pool.scope(|_| pool.stream(stream));
    },
];

fn recurse(pool: &Pool, token: &CancelToken, depth: u32, step: Step<'_>) {
    if depth == 0 {
        step();
    } else if !token.is_cancelled() {
        pool.join(|| recurse(pool, token, depth - 1, step), || recurse(pool, token, depth - 1, step));
    }
}

fn respawn<'env>(scope: &Scope<'env>, step: Step<'env>) {
    scope.spawn(move |scope| {
        step();
        respawn(scope, step);
    });
}

#[test]
fn endless_requests_of_every_kind_all_go_on_and_short_ones_get_through() {
    thread_local!(static IS_BUSY: Cell<bool> = const { Cell::new(false) });
    within_deadline(|| {
        for count in [1, 3] {
            let pool = &workers(count);
            let token = &CancelToken::new();
            let steps = <[AtomicUsize; ENDLESS.len()]>::default();
            std::thread::scope(|scope| {
                for (endless, steps) in ENDLESS.into_iter().zip(&steps) {
                    let step = move || {
                        nap(1);
                        steps.fetch_add(1, SeqCst);
                    };
                    // It marks the thread that has the bottom of the request on its stack.
                    let request = move |pool: &Pool| {
                        assert!(!IS_BUSY.replace(true), "one request runs on top of another");
                        endless(pool, token, &step);
                        IS_BUSY.set(false);
                    };
                    scope.spawn(move || {
                        let pool = pool.with_token(token);
                        pool.join(|| request(&pool), || ())
                    });
                    wait_until(|| steps.load(SeqCst) > 10);
                    assert!(!block_on(pool.spawn(|_| IS_BUSY.get())));
                    assert_eq!(pool.collect(0..3, |item| item).unwrap(), [0, 1, 2]);
                    assert_eq!(pool.stream(Stream::new(0..3, 2).0).unwrap(), 3);
                }
                steps.iter().for_each(|steps| steps.store(0, SeqCst));
                wait_until(|| steps.iter().all(|steps| steps.load(SeqCst) > 10));
                token.cancel();
            });
        }
    });
}

#[test]
fn a_waiting_closure_is_interrupted_only_by_what_it_waits_for() {
    thread_local!(static IS_IN_ITEM: Cell<bool> = const { Cell::new(false) });
    within_deadline(|| {
        let pool = &workers(4);
        let leaves = AtomicUsize::new(0);
        let leaf = || {
            std::thread::yield_now();
            leaves.fetch_add(1, SeqCst);
        };
        let item = |number: usize| {
            assert!(!IS_IN_ITEM.replace(true), "one item runs on top of another");
            match number % 3 {
                0 => tree(pool, 2, &leaf),
                1 => pool.scope(|scope| (0..4).for_each(|_| scope.spawn(|_| leaf()))).unwrap(),
                _ => {
                    let (mut stream, item) = Stream::new(0..4, 4);
                    stream.parallel(item, |_| Ok((leaf(), 0)));
                    pool.stream(stream).unwrap();
                }
            }
            IS_IN_ITEM.set(false);
        };
        let items = if cfg!(miri) { 6 } else { 150 };
        std::thread::scope(|threads| {
            threads.spawn(|| pool.for_each(0..items, item).unwrap());
            pool.scope(|scope| (0..items).for_each(|number| scope.spawn(move |_| item(number)))).unwrap();
        });
        assert_eq!(leaves.into_inner(), 8 * items);
    });
}

#[test]
fn requests_that_hold_one_lock_across_their_loops_all_end() {
    within_deadline(|| {
        let pool = workers(1);
        let total = Mutex::new(0);
        let request = |_: &Scope<'_>| {
            let mut total = total.lock().unwrap();
            *total += pool.collect(0..5, |_| nap(1)).unwrap().len();
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| pool.scope(request).unwrap())));
        assert_eq!(*total.lock().unwrap(), 20);
    });
}

#[test]
fn closures_may_wait_for_threads_and_futures_that_use_the_pool() {
    within_deadline(|| {
        let pool = &workers(2);
        let calls: [&(dyn Fn() -> u64 + Sync); 4] = [
            &|| pool.join(|| 1, || 3).1,
            &|| pool.reduce(0..3, || 0, |item| item, |a, b| a + b).unwrap(),
            &|| pool.stream(Stream::new(0..3, 2).0).unwrap(),
            &|| block_on(pool.spawn(|_| 3)),
        ];
        for call in calls {
            let arrived = AtomicUsize::new(0);
            let through_a_thread = |_| {
                meet(&arrived, 2);
                std::thread::scope(|scope| scope.spawn(call).join().unwrap())
            };
            assert_eq!(pool.collect(0..2, through_a_thread).unwrap(), [3, 3]);
        }
    });
}

#[test]
fn a_stream_that_waits_for_input_on_the_only_worker_lets_others_through() {
    within_deadline(|| {
        let pool = workers(1);
        let is_reading = AtomicBool::new(false);
        let (sender, receiver) = mpsc::channel::<u8>();
        let input = std::iter::once(0).inspect(|_| is_reading.store(true, SeqCst)).chain(receiver);
        std::thread::scope(|scope| {
            scope.spawn(|| pool.stream(Stream::new(input, 2).0).unwrap());
            wait_until(|| is_reading.load(SeqCst));
            assert_eq!(pool.join(|| 1, || 2), (1, 2));
            drop(sender);
        });
    });
}
