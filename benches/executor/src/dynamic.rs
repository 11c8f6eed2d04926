//! The cases whose work is made while running. `peers/dynamic.hpp` and its users repeat them in C++.

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench_support::{Row, interleave, missing};
use executor::{Executor, Graph, Stream};
use rayon::prelude::*;

use crate::native::{self, Conversation};
use crate::work::churn;

pub const CASES: [&str; 7] = [
    "nested/fib",
    "nested/sort",
    "nested/for-each",
    "concurrent",
    "concurrent/10us",
    "pipeline/uneven",
    "pipeline/short",
];

const VALUES: usize = 1 << 21;
const ROWS: usize = 64;
const SORTED_ALONE: usize = 1024;
const CALLERS: usize = 8;
const GRAPHS_EACH: u64 = 300;
const LEAVES: usize = 8;

/// What the Rust contenders do differently.
trait Pool: Sync {
    fn join<A: Send, B: Send>(&self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B);
    fn enter<R: Send>(&self, body: impl FnOnce() -> R + Send) -> R;
    fn for_each<T: Send>(&self, items: &mut [T], body: impl Fn(&mut T) + Send + Sync);
    /// One task, then [`LEAVES`] that need it, then one that sums their results.
    fn small_graph(&self, seed: u64, steps: u32) -> u64;
}

impl Pool for Executor {
    fn join<A: Send, B: Send>(&self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
        self.join(a, b)
    }

    fn enter<R: Send>(&self, body: impl FnOnce() -> R + Send) -> R {
        body()
    }

    fn for_each<T: Send>(&self, items: &mut [T], body: impl Fn(&mut T) + Send + Sync) {
        self.for_each(items, body).expect("nothing cancels it");
    }

    fn small_graph(&self, seed: u64, steps: u32) -> u64 {
        let (root, leaves, mut sum) = (&AtomicU64::new(0), <[AtomicU64; LEAVES]>::default(), 0);
        let mut graph = Graph::new();
        let first = graph.add(|| root.store(churn(seed, steps), Relaxed)).id();
        let middle: [_; LEAVES] = std::array::from_fn(|index| {
            let leaf = &leaves[index];
            graph
                .add(move || leaf.store(churn(root.load(Relaxed) ^ index as u64, steps), Relaxed))
                .after([first])
                .id()
        });
        graph.add(|| sum = wrapping_sum(leaves.iter().map(|leaf| leaf.load(Relaxed)))).after(middle);
        self.run(graph).expect("no task fails");
        sum
    }
}

impl Pool for rayon::ThreadPool {
    fn join<A: Send, B: Send>(&self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
        rayon::join(a, b)
    }

    fn enter<R: Send>(&self, body: impl FnOnce() -> R + Send) -> R {
        self.install(body)
    }

    fn for_each<T: Send>(&self, items: &mut [T], body: impl Fn(&mut T) + Send + Sync) {
        items.par_iter_mut().for_each(body);
    }

    fn small_graph(&self, seed: u64, steps: u32) -> u64 {
        self.install(|| {
            let root = churn(seed, steps);
            (0..LEAVES as u64)
                .into_par_iter()
                .map(|leaf| churn(root ^ leaf, steps))
                .reduce(|| 0, u64::wrapping_add)
        })
    }
}

fn wrapping_sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::wrapping_add)
}

fn fibonacci(pool: &impl Pool, n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (first, second) = pool.join(|| fibonacci(pool, n - 1), || fibonacci(pool, n - 2));
    first + second
}

fn sort(pool: &impl Pool, values: &mut [u64]) {
    if values.len() <= SORTED_ALONE {
        return values.sort_unstable();
    }
    let (low, _, high) = values.select_nth_unstable(values.len() / 2);
    pool.join(|| sort(pool, low), || sort(pool, high));
}

fn concurrent(pool: &impl Pool, steps: u32) -> u64 {
    let caller = || wrapping_sum((0..GRAPHS_EACH).map(|round| pool.small_graph(round, steps)));
    std::thread::scope(|scope| {
        let callers: Vec<_> = (0..CALLERS).map(|_| scope.spawn(caller)).collect();
        wrapping_sum(callers.into_iter().map(|caller| caller.join().expect("no caller panics")))
    })
}

fn fork_join(pool: &impl Pool, case: &str, values: &mut [u64], pace: u32) -> u64 {
    match case {
        "nested/fib" => return pool.enter(|| fibonacci(pool, black_box(30))),
        "nested/sort" => pool.enter(|| sort(pool, values)),
        "nested/for-each" => pool.enter(|| {
            let mut rows: Vec<_> = values.chunks_mut(VALUES / ROWS).collect();
            pool.for_each(&mut rows, |row| pool.for_each(row, |value| *value = churn(*value, 8)));
        }),
        "concurrent" => return concurrent(pool, pace),
        _ => return concurrent(pool, 10 * pace),
    }
    values[VALUES / 3]
}

/// A serial reader, two parallel stages in which one item in 16 takes 20 times as long, and a serial writer.
fn pipeline(executor: &Executor, case: &str, pace: u32) -> u64 {
    let (items, unit) = if case == "pipeline/uneven" { (4000, 4 * pace) } else { (60_000, pace / 4) };
    let transform = move |value: u64| Ok(churn(value, unit * if value >> 60 == 0 { 40 } else { 2 }));
    let mut sum = 0;
    let (mut stream, read) = Stream::new((0..items).map(|item| churn(item, unit)), 8 * executor.workers());
    let once = stream.parallel(read, transform);
    let twice = stream.parallel(once, transform);
    stream.serial(twice, |value| {
        sum = churn(sum ^ value, 2 * unit);
        Ok(())
    });
    executor.stream(stream).expect("no stage fails");
    sum
}

pub fn compare(case: &str, workers: usize, pace: f64) -> Result<()> {
    let (pace, is_pipeline) = (pace.round() as u32, case.starts_with("pipeline"));
    let (executor, rayon) = (Executor::new()?, rayon::ThreadPoolBuilder::new().num_threads(workers).build()?);
    let values = RefCell::new(vec![0; VALUES]);
    let timed = |work: &dyn Fn(&mut [u64]) -> u64| {
        let mut values = values.borrow_mut();
        (0..).zip(values.iter_mut()).for_each(|(index, value)| *value = churn(index, 2));
        let start = Instant::now();
        let checksum = work(&mut values);
        Ok((start.elapsed().as_secs_f64(), checksum))
    };

    type Measure<'a> = Box<dyn FnMut() -> Result<(f64, u64)> + 'a>;
    let mut contenders: Vec<(&str, Measure<'_>)> = Vec::new();
    if is_pipeline {
        contenders.push(("ours", Box::new(|| timed(&|_| pipeline(&executor, case, pace)))));
    } else {
        contenders.push(("ours", Box::new(|| timed(&|values| fork_join(&executor, case, values, pace)))));
        contenders.push(("rayon", Box::new(|| timed(&|values| fork_join(&rayon, case, values, pace)))));
    }
    for name in ["taskflow"].into_iter().chain(is_pipeline.then_some("onetbb")) {
        match native::compile(&format!("{name}-dynamic")) {
            Ok(program) => {
                let mut peer = Conversation::start(&program)?;
                peer.tell(format_args!("{workers} {pace}"))?;
                contenders.push((name, Box::new(move || peer.ask(case))));
            }
            Err(why) => missing(name, why),
        }
    }

    let (names, expected): (Vec<_>, _) =
        (contenders.iter().map(|&(name, _)| name).collect(), &Cell::new(None));
    let mut timers = Vec::from_iter(contenders.iter_mut().map(|(name, measure)| {
        move || {
            // Lets the previous contender's workers fall asleep.
            std::thread::sleep(Duration::from_millis(3));
            let (seconds, checksum) = measure()?;
            ensure!(
                expected.replace(Some(checksum)).is_none_or(|other| other == checksum),
                "{name} has another result"
            );
            Ok(seconds * 1e3)
        }
    }));
    let mut timers: Vec<bench_support::Contender<'_>> = timers.iter_mut().map(|timer| timer as _).collect();
    interleave(2, &mut timers)?;
    let samples = interleave(15, &mut timers)?;
    for (peer, name) in names.iter().enumerate().skip(1) {
        let row = Row::new(case, *name, samples[0], samples[peer], "ms");
        match *name {
            "rayon" => row.target(1.05).print(),
            _ if is_pipeline => row.target(1.0).print(),
            _ => row.print(),
        }
    }
    Ok(())
}
