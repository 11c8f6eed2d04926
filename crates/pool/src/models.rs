//! Loom models of the protocols in `workers/README.md`, `fork/scope.rs` and `stream/`, run through the public interface.

use std::time::Duration;

use loom::sync::Notify;

use crate::modelling::{Plain, STACK, check, meet};
use crate::workers::{Group, Layout, Settings};
use crate::{Pool, Stream};

/// Explores `test` on two workers.
fn model(test: fn(&Pool)) {
    check(move || {
        let layout = Layout::new(vec![Group::plain(2)], 0);
        let settings = Settings {
            layout,
            spin: Duration::ZERO,
            stack_size: STACK,
            pinning: None,
            keeps_to_cores: false,
        };
        test(&Pool::start(settings).unwrap());
    });
}

#[test]
fn an_idle_worker_takes_the_other_half_of_a_join_and_its_maker_sees_the_result() {
    model(|pool| {
        let ping = Notify::new();
        let pong = Notify::new();
        let count = Plain::default();
        pool.join(
            || meet(&ping, &pong),
            || {
                meet(&pong, &ping);
                count.add(1);
            },
        );
        assert_eq!(count.get(), 1);
    });
}

#[test]
fn a_scope_ends_after_all_its_jobs_whoever_ran_them() {
    model(|pool| {
        let [first, second, third] = &<[Plain; 3]>::default();
        let outcome = pool.scope(|scope| {
            scope.spawn(|scope| {
                first.add(1);
                scope.spawn(|_| second.add(first.get()));
            });
            scope.spawn(|_| third.add(1));
        });
        assert_eq!((outcome.is_ok(), [first, second, third].map(Plain::get)), (true, [1; 3]));
    });
}

#[test]
fn a_worker_that_waits_for_a_thief_is_woken_for_the_thiefs_own_job() {
    model(|pool| {
        let [a, b, c, d] = &[(); 4].map(|()| Notify::new());
        pool.join(
            || meet(a, b),
            || {
                meet(b, a);
                pool.join(|| meet(c, d), || meet(d, c));
            },
        );
    });
}

/// While it waits for the stream, the worker looks at its own older job and must leave it.
fn wait_beside_a_job(pool: &Pool) {
    pool.stream(Stream::new(0..0, 1).0).unwrap();
}

#[test]
fn a_job_that_a_waiting_thief_has_left_is_run_once_by_its_owner_or_another() {
    model(|pool| {
        let count = Plain::default();
        pool.join(|| wait_beside_a_job(pool), || count.add(1));
        assert_eq!(count.get(), 1);
    });
}

#[test]
fn no_idle_worker_misses_a_job_that_a_waiting_thief_has_left() {
    model(|pool| {
        let [ping, pong] = &[(); 2].map(|()| Notify::new());
        let first = || {
            wait_beside_a_job(pool);
            meet(ping, pong);
        };
        pool.join(first, || meet(pong, ping));
    });
}

#[test]
fn a_stream_stage_sees_both_of_its_inputs_for_each_item_in_a_slot() {
    model(|pool| {
        let total = Plain::default();
        let (mut stream, item) = Stream::new(1..3, 1);
        let [left, right] = [1, 10].map(|factor| {
            stream.parallel(&item, move |item| {
                let value = Plain::default();
                value.add(factor * item);
                Ok(value)
            })
        });
        stream.serial((left, right), |(left, right)| {
            total.add(left.get() + right.get());
            Ok(())
        });
        assert_eq!((pool.stream(stream).unwrap(), total.get()), (2, 33));
    });
}

#[test]
fn a_stream_reuses_its_slots_and_keeps_its_order() {
    model(|pool| {
        let total = Plain::default();
        let (mut stream, item) = Stream::new((1..4).map(|_| Plain::default()).zip(1..), 2);
        let item = stream.parallel(item, |(value, number)| {
            value.add(number);
            Ok(value)
        });
        stream.serial(item, |value| {
            total.add(9 * total.get() + value.get());
            Ok(())
        });
        assert_eq!((pool.stream(stream).unwrap(), total.get()), (3, 123));
    });
}

#[test]
fn a_flat_map_pauses_for_slots_and_keeps_its_order() {
    model(|pool| {
        let total = Plain::default();
        let (mut stream, item) = Stream::new([1, 3], 2);
        let item = stream.flat_map(item, |first| Ok(first..first + 2));
        stream.serial(item, |digit| {
            total.add(9 * total.get() + digit);
            Ok(())
        });
        assert_eq!((pool.stream(stream).unwrap(), total.get()), (2, 1234));
    });
}

#[test]
fn a_stream_that_fails_finishes_the_item_before_and_ends() {
    model(|pool| {
        let total = Plain::default();
        let (mut stream, item) = Stream::new(1.., 2);
        let item = stream.parallel(item, |item| if item == 2 { Err("no".into()) } else { Ok(item) });
        stream.serial(item, |item| {
            total.add(item);
            Ok(())
        });
        assert_eq!((pool.stream(stream).is_err(), total.get()), (true, 1));
    });
}
