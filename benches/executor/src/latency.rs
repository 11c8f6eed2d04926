//! How soon a one-task request starts, while long work of another keeps every worker busy.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bench_support::Row;
use executor::{Executor, Graph};
use rayon::prelude::*;

use crate::work::churn;

pub const CASES: [&str; 2] = ["latency/for-each", "latency/join"];

/// The long work is repeated without a pause. Each round has this many items for each worker, of 10 µs each.
const ITEMS_A_WORKER: usize = 4096;
const TARGET_MS: f64 = 2.0;

type Half<'a> = &'a (dyn Fn() + Sync);

fn halve(items: usize, item: Half<'_>, join: &(impl Fn(Half<'_>, Half<'_>) + Sync)) {
    if items == 1 {
        return item();
    }
    join(&|| halve(items / 2, item, join), &|| halve(items - items / 2, item, join));
}

/// The 99th percentile of the delays, in milliseconds. `request` has a task send the time of its start,
/// and returns what must be kept until then.
fn measure<T>(
    requests: usize,
    long_work: impl Fn() + Sync,
    request: impl Fn(mpsc::Sender<Instant>) -> T,
) -> f64 {
    let is_over = AtomicBool::new(false);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut delays = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                long_work();
            }
        });
        for _ in 0..requests {
            std::thread::sleep(Duration::from_micros(rng.u64(200..4000)));
            let (sender, started) = mpsc::channel();
            let asked = Instant::now();
            let _pending = request(sender);
            delays.push(started.recv().expect("the task runs") - asked);
        }
        is_over.store(true, Relaxed);
    });
    delays.sort_unstable();
    delays[(requests * 99).div_ceil(100) - 1].as_secs_f64() * 1e3
}

pub fn compare(case: &str, pace: f64) -> Result<()> {
    let executor = Executor::new()?;
    let rayon = rayon::ThreadPoolBuilder::new().num_threads(executor.workers()).build()?;
    let items = ITEMS_A_WORKER * executor.workers();
    let item = || _ = black_box(churn(black_box(1), (10.0 * pace) as u32));

    let our_long_work = || match case {
        "latency/for-each" => executor.for_each(0..items, |_| item()).expect("nothing cancels it"),
        _ => halve(items, &item, &|first, second| _ = executor.join(first, second)),
    };
    let ours = measure(1000, our_long_work, |sender| {
        let mut graph = Graph::new();
        graph.add(move || _ = sender.send(Instant::now()));
        executor.submit(graph)
    });
    let their_long_work = || match case {
        "latency/for-each" => (0..items).into_par_iter().for_each(|_| item()),
        _ => halve(items, &item, &|first, second| _ = rayon::join(first, second)),
    };
    let theirs = measure(
        100,
        || rayon.install(their_long_work),
        |sender| rayon.spawn(move || _ = sender.send(Instant::now())),
    );

    Row::new(case, "2 ms", ours, TARGET_MS, "ms").target(1.0).print();
    Row::new(case, "rayon", ours, theirs, "ms").print();
    Ok(())
}
