//! Filtering, flat-mapping, failing and dropping.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use pool::Stream;

use crate::waiting::*;
use crate::workers;

const ITEMS: u64 = if cfg!(miri) { 6 } else { 60 };

fn dawdle(item: u64) {
    (0..item * 7 % 4).for_each(|_| std::thread::yield_now());
}

#[test]
fn filters_and_flat_maps_agree_with_the_standard_iterators() {
    within_deadline(|| {
        for (count, in_flight) in [(1, 1), (3, 1), (3, 2), (4, 9)] {
            let mut leaves = Vec::new();
            let mut even = Vec::new();
            let mut all = Vec::new();
            let (mut stream, item) = Stream::new(0..ITEMS, in_flight);
            let half = stream.filter_map(&item, |&item| Ok((item % 2 == 0).then_some(item / 2)));
            stream.serial((&item, &half), |(&item, &half)| Ok((even.push((item, half)), 0)));
            stream.serial(item, |item| Ok((all.push(item), 0)));
            let branch = stream.flat_map(half, |half| Ok((0..half % 4).map(move |branch| half + branch)));
            let kept = stream.filter_map(branch, |branch| {
                dawdle(branch);
                Ok((branch % 5 != 0).then_some(branch))
            });
            let leaf = stream.flat_map(kept, |branch| Ok(vec![branch.to_string(); branch as usize % 3]));
            stream.serial(leaf, |leaf| Ok((leaves.push(leaf), 0)));
            assert_eq!(workers(count).stream(stream).unwrap(), ITEMS);

            let branches =
                (0..ITEMS / 2).flat_map(|half| half..half + half % 4).filter(|branch| branch % 5 != 0);
            assert_eq!(
                leaves,
                Vec::from_iter(branches.flat_map(|branch| vec![branch.to_string(); branch as usize % 3]))
            );
            assert_eq!(even, Vec::from_iter((0..ITEMS / 2).map(|half| (2 * half, half))));
            assert_eq!(all, Vec::from_iter(0..ITEMS));
        }
    });
}

#[test]
fn the_items_of_one_flat_map_run_at_once_and_are_read_only_as_needed() {
    within_deadline(|| {
        let arrived = AtomicUsize::new(0);
        let read = &AtomicUsize::new(0);
        let (mut stream, only) = Stream::new([()], 3);
        let item = stream.flat_map(only, |()| Ok((0..).inspect(move |_| _ = read.fetch_add(1, SeqCst))));
        let item = stream.parallel(item, |item| {
            meet(&arrived, 3);
            Ok(item)
        });
        stream.serial(item, |item| if item == 5 { Err("enough".into()) } else { Ok(()) }).name("count");
        assert_eq!(workers(3).stream(stream).unwrap_err().to_string(), "`count, item 5` failed: enough");
        assert!(read.load(SeqCst) <= 5 + 3);
    });
}

#[test]
fn the_items_before_the_earliest_failure_pass_every_stage_and_none_after_it() {
    within_deadline(|| {
        for (count, in_flight, panics) in [(1, 4, false), (4, 8, false), (4, 3, true), (2, 1, false)] {
            let failing = ITEMS / 2;
            let counted = Arc::new(());
            let mut written = Vec::new();
            let (mut stream, item) = Stream::new((0..).map(|item| (item, counted.clone())), in_flight);
            let parsed = stream.parallel(&item, |(item, counted)| {
                if *item <= failing {
                    dawdle(*item);
                }
                assert!(*item < failing || !panics, "torn");
                if *item < failing { Ok((*item, counted.clone())) } else { Err("torn".into()) }
            });
            let copies = stream.flat_map(parsed.name("parse"), |item| Ok([item.clone(), item]));
            stream.serial(copies, |(item, _)| Ok((written.push(item), 0)));

            let verb = if panics { "panicked" } else { "failed" };
            let message = workers(count).stream(stream).unwrap_err().to_string();
            assert_eq!(message, format!("`parse, item {failing}` {verb}: torn"));
            assert_eq!(written, Vec::from_iter((0..failing).flat_map(|item| [item; 2])));
            assert_eq!(Arc::strong_count(&counted), 1, "{item:?} keeps items alive");
        }
    });
}

#[test]
fn a_failure_cancels_what_later_items_have_started_but_not_what_earlier_ones_have() {
    within_deadline(|| {
        let pool = workers(3);
        let arrived = AtomicUsize::new(0);
        let finished = AtomicUsize::new(0);
        let (mut stream, item) = Stream::new(0..3, 3);
        let stage = stream.parallel(item, |item| {
            meet(&arrived, 3);
            match item {
                0 => pool.for_each(0..20, |_| _ = (nap(1), finished.fetch_add(1, SeqCst)))?,
                1 => return Err("no".into()),
                _ => pool.for_each(0..u64::MAX, |_| nap(1))?,
            }
            Ok(())
        });
        stage.name("work");
        assert_eq!(pool.stream(stream).unwrap_err().to_string(), "`work, item 1` failed: no");
        assert_eq!(finished.into_inner(), 20);
    });
}

#[test]
fn an_items_results_are_dropped_before_its_slot_is_read_into_again() {
    for in_flight in [1, 4] {
        let counted = Arc::new(());
        let input = (0..ITEMS).map(|_| {
            assert!(Arc::strong_count(&counted) <= 1 + 3 * (in_flight - 1));
            counted.clone()
        });
        let (mut stream, item) = Stream::new(input, in_flight);
        let borrowed = stream.parallel(&item, |item| Ok(item.clone()));
        let last = stream.serial(&borrowed, |item| Ok(item.clone()));
        workers(4).stream(stream).unwrap();
        assert_eq!(Arc::strong_count(&counted), 1, "{item:?}, {borrowed:?} or {last:?} keeps items alive");
    }
}

#[test]
fn a_destructor_that_panics_fails_its_item() {
    struct Bomb(u8);
    impl Drop for Bomb {
        fn drop(&mut self) {
            assert!(self.0 != 2, "late");
        }
    }
    let (stream, item) = Stream::new((0..9).map(Bomb), 2);
    item.name("read");
    assert_eq!(workers(2).stream(stream).unwrap_err().to_string(), "`read, item 2` panicked: late");
}

#[test]
fn a_stage_cannot_mix_the_items_before_and_after_a_flat_map() {
    let (mut stream, line) = Stream::new(["a b"], 2);
    let word = stream.flat_map(&line, |line| Ok(line.split(' ')));
    stream.serial((line, word), |_| Ok(())).name("pair");
    let message = workers(1).stream(stream).unwrap_err().to_string();
    assert_eq!(message, "pair names stages on both sides of a `flat_map`, whose items are not the same");
}
