//! Tokens and futures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use pool::{CancelToken, Error, Pool, Stream};

use crate::waiting::*;
use crate::workers;

fn endless_stream(pool: &Pool, step: impl Fn() + Send + Sync) -> Result<(), Error> {
    let (mut stream, item) = Stream::new(0u64.., 4);
    stream.parallel(item, |_| {
        step();
        Ok(())
    });
    pool.stream(stream).map(drop)
}

#[test]
fn a_token_ends_every_call_on_its_handle_with_what_that_starts_and_nothing_else() {
    within_deadline(|| {
        let plain = &workers(2);
        type Call<'a> = &'a dyn Fn(&Pool, &CancelToken) -> Result<(), Error>;
        let calls: [Call<'_>; 4] = [
            &|pool, token| pool.for_each(0..u64::MAX, |_| token.cancel()),
            &|pool, token| endless_stream(pool, || token.cancel()),
            &|pool, token| pool.scope(|_| endless_stream(plain, || token.cancel()))?,
            &|pool, token| pool.join(|| (), || plain.for_each(0..u64::MAX, |_| token.cancel())).1,
        ];
        for call in calls {
            let tokens = [CancelToken::new(), CancelToken::new()];
            assert!(matches!(
                call(&plain.with_token(&tokens[0]).with_token(&tokens[1]), &tokens[0]),
                Err(Error::Cancelled)
            ));
            assert!(!tokens[1].is_cancelled());
            assert_eq!(plain.collect(0..3, |item| item).unwrap(), [0, 1, 2]);
        }
    });
}

#[test]
fn a_cancelled_future_still_yields_and_a_dropped_one_frees_its_closure() {
    within_deadline(|| {
        let pool = workers(2);
        for is_dropped in [false, true] {
            let steps = Arc::new(AtomicUsize::new(0));
            let counted = steps.clone();
            let future = pool.spawn(move |pool| endless_stream(pool, || _ = counted.fetch_add(1, SeqCst)));
            wait_until(|| steps.load(SeqCst) > 0);
            if is_dropped {
                drop(future);
            } else {
                future.cancel();
                assert!(matches!(block_on(future), Err(Error::Cancelled)));
            }
            wait_until(|| Arc::strong_count(&steps) == 1);
        }
    });
}

#[test]
fn a_future_that_has_ended_cancels_nothing_that_its_closure_left_behind() {
    within_deadline(|| {
        let kept = block_on(workers(1).spawn(Pool::clone));
        assert_eq!(kept.collect(0..3, |item| item).unwrap(), [0, 1, 2]);
    });
}

#[test]
fn a_future_outlives_its_pool_and_passes_on_a_panic() {
    within_deadline(|| {
        let sum = workers(2).spawn(|pool| pool.reduce(0..10, || 0, |item| item, |a, b| a + b));
        assert_eq!(block_on(sum).unwrap(), 45);
        let panicking = workers(1).spawn(|_| panic!("no"));
        assert_eq!(
            catch_unwind(AssertUnwindSafe(|| block_on(panicking))).unwrap_err().downcast_ref(),
            Some(&"no")
        );
    });
}

#[test]
fn a_destructor_that_falls_to_a_worker_may_use_the_pool() {
    struct Halves(Pool, Arc<AtomicUsize>);
    impl Drop for Halves {
        fn drop(&mut self) {
            self.0.for_each(0..2, |_| _ = self.1.fetch_add(1, SeqCst)).unwrap();
        }
    }
    within_deadline(|| {
        let pool = workers(1);
        let stage = Arc::new(AtomicUsize::new(0));
        let halves = Halves(pool.clone(), stage.clone());
        drop(pool.spawn(move |_| {
            wait_until(|| halves.1.load(SeqCst) == 1);
            halves
        }));
        stage.store(1, SeqCst);
        wait_until(|| stage.load(SeqCst) == 3);
    });
}
