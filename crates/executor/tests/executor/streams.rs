//! Loops and streams.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use executor::{CancelToken, Error, Graph, Stream};

use crate::support::*;

#[test]
fn a_loop_runs_until_its_test_holds_and_keeps_its_first_plan() {
    let order = &std::sync::Mutex::new(String::new());
    let mut graph = Graph::new();
    let count = graph.data(0);
    graph.add_with(count.write(), |count| *count += 1);
    // The costs are wrong, and a new plan would put `b` first.
    for (name, declared, real) in [('a', 50, 0), ('b', 1, 10)] {
        let task = graph.add(move || {
            order.lock().unwrap().push(name);
            nap(real);
        });
        task.cost(ms(declared)).task_type(&name.to_string());
    }
    let executor = workers(1);
    assert_eq!(executor.repeat(&mut graph, count, |&count| count == 5).unwrap(), 5);
    assert!(executor.run(&mut graph).unwrap().planned);
    assert_eq!(*order.lock().unwrap(), "abababababba");
}

#[test]
fn a_loop_ends_with_the_first_failure() {
    let mut graph = Graph::new();
    let count = graph.data(0u8);
    graph.try_add_with(count.write(), |count| {
        count.checked_add(100).map(|more| *count = more).ok_or("full".into())
    });
    assert_eq!(failures(workers(2).repeat(&mut graph, count, |_| false)).len(), 1);
    assert_eq!(*graph.get(count), 200);
}

#[test]
fn a_stream_gives_the_serial_result_and_keeps_to_its_items_in_flight() {
    within_deadline(|| {
        let items = if cfg!(miri) { 8 } else { 500 };
        for (executor, in_flight) in every_kind().iter().zip([1, 3, 16, 7, 2]) {
            let check = || {
                let (flying, mut running, mut output) = (&AtomicUsize::new(0), 0, Vec::new());
                let input = (0..items).inspect(|_| assert!(flying.fetch_add(1, SeqCst) < in_flight));
                let (mut stream, number) = Stream::new(input, in_flight);
                let text = stream.parallel(&number, |number: &u64| {
                    (0..number * 7 % 5).for_each(|_| std::thread::yield_now());
                    Ok(number.to_string())
                });
                let sum = stream.serial(&number, |number| {
                    running += number;
                    Ok(running)
                });
                stream.parallel(&text, |text| Ok(text.len()));
                let both =
                    stream.parallel((text, sum, number), |(text, sum, number)| Ok((text, sum, number + 1)));
                stream.serial(both, |all| {
                    output.push(all);
                    Ok(flying.fetch_sub(1, SeqCst))
                });
                assert_eq!(executor.stream(stream).unwrap(), items);
                assert!(output.into_iter().eq((0..items).map(|n| (n.to_string(), n * (n + 1) / 2, n + 1))));
            };
            check();
            in_task(executor, check);
        }
    });
}

#[test]
fn a_slow_item_holds_up_only_the_serial_stages_after_it() {
    let passed = AtomicUsize::new(0);
    let wait_for_others = |others| {
        let passed = &passed;
        move |item| {
            match item {
                0 => wait_until(|| passed.load(SeqCst) >= others),
                _ => _ = passed.fetch_add(1, SeqCst),
            }
            Ok(item)
        }
    };
    // With nothing serial behind it, any number overtake it.
    let (mut stream, item) = Stream::new(0..50, 2);
    stream.parallel(item, wait_for_others(49));
    workers(2).stream(stream).unwrap();

    passed.store(0, SeqCst);
    let mut order = Vec::new();
    let (mut stream, item) = Stream::new(0..50, 8);
    let item = stream.parallel(item, wait_for_others(7));
    stream.serial(item, |item| {
        order.push(item);
        Ok(())
    });
    workers(2).stream(stream).unwrap();
    assert!(order.into_iter().eq(0..50));
}

#[test]
fn a_failure_names_its_stage_and_item_and_ends_an_endless_input() {
    within_deadline(|| {
        let (mut stream, item) = Stream::new(0u64.., 4);
        let (_, line) =
            (stream.serial(item, |item| if item == 17 { Err("no".into()) } else { Ok(()) }), line!());
        let message = workers(2).stream(stream).unwrap_err().to_string();
        assert!(
            message.starts_with("task `stage 1 at ") && message.ends_with(", item 17` failed: no"),
            "{message}"
        );
        assert!(
            message.contains(&format!("streams.rs:{}:", line - 1))
                || message.contains(&format!("streams.rs:{line}:"))
        );

        let (stream, _) = Stream::new((0..).inspect(|&item| assert!(item < 3, "torn")), 4);
        assert!(workers(2).stream(stream).unwrap_err().to_string().ends_with("item 3` panicked: torn"));
    });
}

#[test]
fn an_endless_stream_shares_the_workers_and_ends_with_its_task() {
    within_deadline(|| {
        let (executor, token, seen) = (workers(2), CancelToken::new(), AtomicUsize::new(0));
        let mut graph = Graph::new();
        graph.try_add(|| {
            let (mut stream, item) = Stream::new(std::iter::repeat(()), 8);
            stream.parallel(item, |()| Ok(seen.fetch_add(1, SeqCst)));
            Ok(executor.stream(stream).map(drop)?)
        });
        std::thread::scope(|scope| {
            scope.spawn(|| {
                wait_until(|| seen.load(SeqCst) > 20);
                executor.join(|| token.cancel(), || ());
            });
            assert!(matches!(executor.run_until(graph, &token), Err(Error::Cancelled)));
        });
    });
}

#[test]
fn a_stream_that_cannot_run_says_why() {
    let executor = workers(1);
    assert_eq!(executor.stream(Stream::new(0..0, 1).0).unwrap(), 0);
    let message = executor.stream(Stream::new(0..3, 0).0).unwrap_err().to_string();
    assert_eq!(message, "a stream has 1 to 65536 items in flight, not 0");
    let ((mut stream, _), (_, foreign)) = (Stream::new(0..3, 2), Stream::new(0..3, 2));
    stream.parallel(foreign, |_| Ok(()));
    assert!(executor.stream(stream).unwrap_err().to_string().ends_with("names a stage of another stream"));
}
