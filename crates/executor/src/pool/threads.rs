//! Starting and ending a pool's threads.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use affinity::Pinning;

use super::{Pool, Worker};
use crate::Error;

pub(crate) struct Threads {
    pool: Arc<Pool>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    /// For a pool whose threads a model starts itself.
    #[cfg(all(test, loom))]
    pub fn none(pool: Arc<Pool>) -> Self {
        Self { pool, handles: Vec::new() }
    }

    /// Returns once every worker is on its CPU.
    pub fn start(
        pool: Arc<Pool>,
        workers: Vec<Worker>,
        pinning: Option<Pinning>,
        stack_size: usize,
    ) -> Result<Self, Error> {
        let mut threads = Self { pool, handles: Vec::new() };
        let pinning = Arc::new(pinning);
        let (report, reports) = mpsc::channel();
        for worker in workers {
            let (pool, pinning, report) = (threads.pool.clone(), pinning.clone(), report.clone());
            let builder = thread::Builder::new().name(format!("hetsched-{}", worker.index));
            let thread = builder.stack_size(stack_size).spawn(move || {
                let bound = match &*pinning {
                    Some(pinning) => pinning.bind(worker.index),
                    None => {
                        unbind();
                        Ok(())
                    }
                };
                // The first steal registers the thread with crossbeam, which allocates.
                _ = pool.stealers[worker.index].steal();
                // Nobody listens if a later thread could not start.
                let _ = report.send(bound);
                drop(report);
                pool.serve(worker);
            });
            threads.handles.push(thread.map_err(Error::setup)?);
        }
        let pool = threads.pool.clone();
        let watcher = thread::Builder::new().name("hetsched-watch".into()).spawn(move || {
            unbind();
            drop(report);
            pool.watcher.serve();
        });
        threads.handles.push(watcher.map_err(Error::setup)?);
        reports.into_iter().collect::<Result<(), _>>().map_err(Error::setup)?;
        Ok(threads)
    }
}

/// The thread's creator may be bound to one CPU. Where threads cannot be bound, it is not.
fn unbind() {
    _ = affinity::bind(topo::process_cpus());
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.pool.close();
        // The last submitted graph may outlive the executor, whose end then falls to a worker.
        let this_thread = thread::current().id();
        for thread in self.handles.drain(..).filter(|thread| thread.thread().id() != this_thread) {
            // Workers catch their tasks' panics, so there is nothing to pass on.
            let _ = thread.join();
        }
    }
}
