//! `join`, and the loops with what they go over.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use pool::{Error, Pool, chunks, enumerate, zip};

use crate::waiting::*;
use crate::workers;

#[test]
fn join_calls_the_second_closure_after_the_first_has_panicked_and_passes_on_the_first_panic() {
    for pool in [workers(1), workers(2)] {
        let calls = AtomicUsize::new(0);
        for second_panics in [false, true] {
            let second = || {
                calls.fetch_add(1, SeqCst);
                assert!(!second_panics);
            };
            let payload =
                catch_unwind(AssertUnwindSafe(|| pool.join(|| panic!("first"), second))).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"first"));
        }
        assert_eq!(calls.into_inner(), 2);
    }
}

#[test]
fn a_reduction_groups_its_items_alike_whatever_the_workers_and_the_timing() {
    // Unlike a sum of floats, this changes with every change of grouping.
    let combine =
        |a: u64, b: u64| (a.rotate_left(17) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
    let lengths: &[u64] = if cfg!(miri) { &[9] } else { &[1, 7, 513, 5000, 100_003] };
    for &length in lengths {
        let mut results = BTreeSet::new();
        for (count, slow_one_in) in [(1, u64::MAX), (1, 997), (2, u64::MAX), (5, 1499)] {
            let map = |item| {
                if item % slow_one_in == 0 {
                    std::thread::sleep(ms(1) / 8);
                }
                item
            };
            results.insert(workers(count).reduce(0..length, || 0, map, combine).unwrap());
        }
        assert_eq!(results.len(), 1, "{length} items");
    }
}

#[test]
fn chunks_enumerate_zip_and_collect_agree_with_the_standard_iterators() {
    let pool = workers(3);
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..if cfg!(miri) { 4 } else { 60 } {
        let mut random = || Vec::from_iter((0..rng.usize(..=round * round)).map(|_| rng.u8(..)));
        let mut left = random();
        let right = random();
        let length = rng.choice([1, 2, 7, 100, usize::MAX]).unwrap();

        let expected = Vec::from_iter(left.chunks(length).zip(&right).enumerate());
        assert_eq!(
            pool.collect(enumerate(zip(chunks(&left, length), &right)), |item| item).unwrap(),
            expected
        );

        let pairs = Vec::from_iter(left.iter().zip(5..40));
        let ours = pool.collect(chunks(zip(&left, 5..40), length), Vec::from_iter).unwrap();
        assert_eq!(ours, Vec::from_iter(pairs.chunks(length)));

        pool.for_each(enumerate(chunks(&mut left, length)), |(number, chunk)| chunk.fill(number as u8))
            .unwrap();
        assert!(left.iter().enumerate().all(|(place, &item)| item == (place / length) as u8));
    }
    assert_eq!(pool.collect(chunks(3..8, 2), |range| range).unwrap(), [3..5, 5..7, 7..8]);
}

#[test]
fn an_error_ends_an_endless_loop_and_names_its_item() {
    within_deadline(|| {
        let pool = workers(3);
        let error = pool
            .try_for_each(10..u64::MAX, |item| if item == 27 { Err("no".into()) } else { Ok(()) })
            .unwrap_err();
        assert_eq!(error.to_string(), "`item 17` failed: no");
        pool.try_for_each(&["1", "2"], |text| Ok(text.parse::<u8>().map(drop)?)).unwrap();

        let arrived = AtomicUsize::new(0);
        let outcome = pool.try_for_each(0..2, |item| {
            meet(&arrived, 2);
            if item == 1 {
                return Err("the real cause".into());
            }
            Ok(pool.for_each(0..u64::MAX, |_| ())?)
        });
        assert_eq!(outcome.unwrap_err().to_string(), "`item 1` failed: the real cause");
    });
}

#[test]
fn a_panic_in_collect_drops_the_results_so_far() {
    let pool = workers(2);
    let counted = Arc::new(());
    let map = |item| if item == 70 { panic!("no") } else { counted.clone() };
    assert!(catch_unwind(AssertUnwindSafe(|| pool.collect(0..100, map))).is_err());
    assert_eq!(Arc::strong_count(&counted), 1);
}

#[test]
fn a_pool_of_no_workers_or_too_many_is_refused() {
    for count in [0, 4097] {
        assert!(matches!(Pool::builder().workers(count).build(), Err(Error::Setup(_))));
    }
}
