use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use executor::{Builder, Device, Error, Executor, Failure, Graph};

pub use crate::waiting::*;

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

/// Runs `body` as the one task of a graph.
pub fn in_task(executor: &Executor, body: impl FnMut() + Send) {
    let mut graph = Graph::new();
    graph.add(body);
    executor.run(graph).unwrap();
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
