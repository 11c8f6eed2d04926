use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use executor::{Builder, Device, Error, Executor, Failure, Graph};

pub fn workers(count: usize) -> Executor {
    Executor::builder().workers(count).build().unwrap()
}

pub fn with_devices(devices: impl IntoIterator<Item = Device>) -> Builder {
    devices.into_iter().fold(Executor::builder(), Builder::device)
}

/// An executor for each way of handing out tasks.
pub fn every_kind() -> [Executor; 5] {
    let split = || with_devices([Device::cpu("a").with_cores(2), Device::cpu("b")]);
    let builders = [
        Executor::builder(),
        Executor::builder().workers(1),
        Executor::builder().workers(5).inline(false),
        split(),
        split().strict(true),
    ];
    builders.map(|builder| builder.build().unwrap())
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn nap(milliseconds: u64) {
    std::thread::sleep(ms(milliseconds));
}

/// Panics, instead of hanging, if the condition never holds.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "timed out");
        nap(1);
    }
}

/// Returns once `count` tasks are in this call together.
pub fn meet(arrived: &AtomicUsize, count: usize) {
    arrived.fetch_add(1, SeqCst);
    wait_until(|| arrived.load(SeqCst) >= count);
}

/// Runs `body` as the one task of a graph.
pub fn in_task(executor: &Executor, body: impl FnMut() + Send) {
    let mut graph = Graph::new();
    graph.add(body);
    executor.run(graph).unwrap();
}

/// Fails the test if it hangs.
pub fn within_deadline(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::spawn(test);
    let start = Instant::now();
    while !thread.is_finished() {
        assert!(start.elapsed() < Duration::from_secs(120), "the test hangs");
        nap(1);
    }
    thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
}

pub fn failures<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Vec<Failure> {
    match outcome {
        Err(Error::Failed(failures)) => failures,
        other => panic!("expected failed tasks, got {other:?}"),
    }
}

/// The most that was ever held at once.
#[derive(Default)]
pub struct Gauge {
    held: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    pub fn hold(&self, amount: usize, work: impl FnOnce()) {
        self.peak.fetch_max(self.held.fetch_add(amount, SeqCst) + amount, SeqCst);
        work();
        self.held.fetch_sub(amount, SeqCst);
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}
