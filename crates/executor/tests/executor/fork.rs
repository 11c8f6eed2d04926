//! `join`, `scope` and the parallel loops.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use executor::{Device, Executor, Graph, Scope};

use crate::support::*;

fn fibonacci(executor: &Executor, n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (a, b) = executor.join(|| fibonacci(executor, n - 1), || fibonacci(executor, n - 2));
    a + b
}

/// Calls `leaf` 2 to the `depth` times.
fn tree(executor: &Executor, depth: u32, leaf: &(impl Fn() + Sync)) {
    match depth {
        0 => leaf(),
        _ => _ = executor.join(|| tree(executor, depth - 1, leaf), || tree(executor, depth - 1, leaf)),
    }
}

#[test]
fn recursion_gives_the_serial_result_from_outside_from_tasks_and_from_several_threads() {
    within_deadline(|| {
        let (n, expected) = if cfg!(miri) { (6, 8) } else { (18, 2584) };
        for executor in every_kind() {
            std::thread::scope(|scope| {
                scope.spawn(|| assert_eq!(fibonacci(&executor, n), expected));
                in_task(&executor, || assert_eq!(fibonacci(&executor, n), expected));
            });
        }
    });
}

#[test]
fn each_way_of_making_work_reaches_every_worker() {
    let executor = &workers(8);
    let ways: [&(dyn Fn(&AtomicUsize) + Sync); 3] = [
        &|arrived| tree(executor, 3, &|| meet(arrived, 8)),
        &|arrived| executor.for_each(0..8, |_| meet(arrived, 8)).unwrap(),
        &|arrived| executor.scope(|scope| (0..8).for_each(|_| scope.spawn(|_| meet(arrived, 8)))).unwrap(),
    ];
    for way in ways {
        way(&AtomicUsize::new(0));
        in_task(executor, || way(&AtomicUsize::new(0)));
    }
}

#[test]
fn work_stays_on_the_kind_of_device_that_made_it() {
    let executor =
        with_devices([Device::new("disk", "io"), Device::cpu("main").with_cores(2)]).build().unwrap();
    let on_disk = || std::thread::current().name() == Some("hetsched-0");
    let check = |expected| {
        let step = |_| {
            nap(1);
            assert_eq!(on_disk(), expected);
        };
        executor.for_each(0..20, step).unwrap();
    };
    check(false);
    let mut graph = Graph::new();
    graph.add(|| check(true)).on("io");
    executor.run(graph).unwrap();
}

#[test]
fn a_reduction_keeps_the_order_of_any_number_of_items() {
    let executor = workers(3);
    for length in [0, 1, 2, 3, 7, 100, if cfg!(miri) { 5 } else { 20_011 }] {
        let serial: Vec<i32> = (-5..length - 5).collect();
        let append = |mut left: Vec<i32>, right| {
            left.extend(right);
            left
        };
        assert_eq!(executor.reduce(-5..length - 5, Vec::new, |item| vec![item], append).unwrap(), serial);
        assert_eq!(executor.reduce(&serial, Vec::new, |&item| vec![item], append).unwrap(), serial);
        let mut doubled = serial.clone();
        executor.for_each(&mut doubled, |item| *item *= 2).unwrap();
        assert!(doubled.iter().zip(&serial).all(|(doubled, item)| *doubled == 2 * item));
    }
    assert_eq!(executor.reduce(i8::MIN..i8::MAX, || 0, i32::from, |a, b| a + b).unwrap(), -255);
    let (high, low) = (9u8, 3);
    executor.for_each(high..low, |_| unreachable!()).unwrap();
}

fn spread<'env>(scope: &Scope<'env>, depth: u32, count: &'env AtomicUsize) {
    count.fetch_add(1, SeqCst);
    (0..depth).for_each(|below| scope.spawn(move |scope| spread(scope, below, count)));
}

#[test]
fn a_scope_waits_for_what_its_closures_spawn() {
    within_deadline(|| {
        let depth = if cfg!(miri) { 4 } else { 13 };
        for executor in every_kind() {
            let count = AtomicUsize::new(0);
            let halves = || executor.scope(|scope| spread(scope, depth, &count)).unwrap();
            executor
                .scope(|scope| (0..2).for_each(|_| scope.spawn(|_| _ = executor.join(halves, halves))))
                .unwrap();
            assert_eq!(count.load(SeqCst), 4 << depth);
        }
    });
}

#[test]
fn a_panic_comes_out_only_after_the_others_have_ended_and_nothing_leaks() {
    let executor = &workers(2);
    type Half<'a> = &'a (dyn Fn() + Sync);
    type Way<'a> = &'a dyn Fn(Half<'_>, Half<'_>);
    let ways: [Way<'_>; 4] = [
        &|fail, slow| _ = executor.join(fail, slow),
        &|fail, slow| _ = executor.join(slow, fail),
        &|fail, slow| _ = executor.for_each(&[slow, fail], |half| half()),
        &|fail, slow| {
            _ = executor.scope(|scope| [slow, fail].into_iter().for_each(|half| scope.spawn(move |_| half())))
        },
    ];
    for way in ways {
        let (arrived, ended) = (AtomicUsize::new(0), AtomicBool::new(false));
        let fail = || {
            meet(&arrived, 2);
            panic!("no");
        };
        let slow = || {
            meet(&arrived, 2);
            nap(20);
            ended.store(true, SeqCst);
        };
        let payload = catch_unwind(AssertUnwindSafe(|| way(&fail, &slow))).unwrap_err();
        assert_eq!((payload.downcast_ref(), ended.load(SeqCst)), (Some(&"no"), true));
    }

    let (alone, counted) = (workers(1), Arc::new(()));
    let (first, second) = (counted.clone(), counted.clone());
    assert!(catch_unwind(AssertUnwindSafe(|| alone.join(|| panic!("no"), move || drop(first)))).is_err());
    let abandon = |scope: &Scope<'_>| {
        scope.spawn(move |_| std::mem::forget(second));
        panic!("no");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| alone.scope(abandon))).is_err());
    assert_eq!(Arc::strong_count(&counted), 1);
}

#[test]
fn a_scope_that_is_passed_into_a_join_or_another_scope_still_waits_for_its_own_closures() {
    within_deadline(|| {
        for executor in [workers(1), workers(3)] {
            let count = &AtomicUsize::new(0);
            let add = move |_: &Scope<'_>| _ = count.fetch_add(1, SeqCst);
            let outcome = executor.scope(|outer| {
                // It allows use on this thread alone.
                let outer = send_wrapper::SendWrapper::new(outer);
                assert_eq!(executor.join(|| outer.spawn(add), || 7).1, 7);
                let nested = executor.scope(|inner| {
                    inner.spawn(add);
                    outer.spawn(add);
                    inner.spawn(add);
                });
                nested.unwrap();
            });
            assert_eq!((outcome.is_ok(), count.load(SeqCst)), (true, 4));
        }
    });
}
