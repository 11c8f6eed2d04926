//! Threads that copy between staging buffers and ordinary memory. One alone is slower than a GPU's link.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use affinity::CpuSet;

use crate::location::Holder;
use crate::lock;

const MOST_THREADS: usize = 6;

pub struct HostCopy {
    pub from: *const u8,
    pub to: *mut u8,
    pub bytes: usize,
}

// SAFETY: two addresses and a size. Whoever runs it must justify that.
unsafe impl Send for HostCopy {}

impl HostCopy {
    /// # Safety
    ///
    /// Both ranges are alive, nothing else writes the first, and nothing else uses the second.
    pub unsafe fn run(&self) {
        // SAFETY: passed on to the caller.
        unsafe { self.to.copy_from_nonoverlapping(self.from, self.bytes) };
    }
}

pub struct Copiers {
    orders: Option<mpsc::Sender<(u64, HostCopy)>>,
    finished: mpsc::Receiver<u64>,
    threads: Vec<JoinHandle<()>>,
}

impl Copiers {
    /// They run on the CPUs `near` the GPU, and wake its feeder after each copy.
    pub fn start(near: &CpuSet, feeder: &Arc<dyn Holder>) -> std::io::Result<Self> {
        let (orders, queue) = mpsc::channel::<(u64, HostCopy)>();
        let (report, finished) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        let start = |_| {
            let queue = queue.clone();
            let report = report.clone();
            let near = near.clone();
            let feeder = feeder.clone();
            std::thread::Builder::new().name("hetsched-copy".into()).spawn(move || {
                _ = affinity::bind(&near);
                while let Ok((number, copy)) = { lock(&queue).recv() } {
                    // SAFETY: the promise made to `order`.
                    unsafe { copy.run() };
                    _ = report.send(number);
                    feeder.wake();
                }
            })
        };
        let threads = (0..near.len().clamp(1, MOST_THREADS)).map(start).collect::<Result<_, _>>()?;
        Ok(Self { orders: Some(orders), finished, threads })
    }

    /// # Safety
    ///
    /// As for [`HostCopy::run`], until the number comes back.
    pub unsafe fn order(&self, number: u64, copy: HostCopy) {
        self.orders
            .iter()
            .next()
            .and_then(|orders| orders.send((number, copy)).ok())
            .expect("copiers end only when dropped");
    }

    /// The number of a copy that has ended.
    pub fn poll(&self) -> Option<u64> {
        self.finished.try_recv().ok()
    }

    /// Like [`poll`](Self::poll), when one is sure to end.
    pub fn wait(&self) -> u64 {
        self.finished.recv().expect("copiers end only when dropped")
    }
}

impl Drop for Copiers {
    fn drop(&mut self) {
        self.orders = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
