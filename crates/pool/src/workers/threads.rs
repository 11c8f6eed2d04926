//! Starting and ending a pool's threads.

use std::sync::Arc;
use std::thread;

use super::cpu::CpuClock;
use super::{Settings, Shared, Worker};
use crate::Error;
use crate::sync::JoinHandle;

pub(crate) struct Threads {
    pub pool: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    /// Returns once every worker is on its CPU.
    #[cfg(not(loom))]
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let (pool, workers) = Shared::new(settings);
        let mut threads = Self { pool, handles: Vec::new() };
        let (report, reports) = std::sync::mpsc::channel();
        for worker in workers {
            let pool = threads.pool.clone();
            let report = report.clone();
            let thread = pool.thread_builder(worker.index).spawn(move || {
                let bound = pool.settle_in(&worker);
                worker.state.jobs.warm_up();
                // Nobody listens if a later thread could not start.
                _ = report.send(bound);
                drop(report);
                pool.serve(worker);
            });
            threads.handles.push(thread.map_err(Error::setup)?);
        }
        let pool = threads.pool.clone();
        let watcher = thread::Builder::new().name("hetsched-watch".into()).spawn(move || {
            unbind();
            let mut supervision = super::supervision::Supervision::new(&pool);
            drop(report);
            pool.watcher.serve(|| supervision.tick());
        });
        threads.handles.push(watcher.map_err(Error::setup)?);
        reports.into_iter().collect::<Result<(), _>>().map_err(Error::setup)?;
        Ok(threads)
    }

    /// A model can have few threads, so only a pool of one worker gets a watcher.
    #[cfg(loom)]
    pub fn start(settings: Settings) -> Result<Self, Error> {
        let (pool, workers) = Shared::new(settings);
        let builder = || loom::thread::Builder::new().stack_size(pool.stack_size);
        let mut handles = Vec::new();
        for worker in workers {
            let pool = pool.clone();
            handles.push(builder().spawn(move || pool.serve(worker)).map_err(Error::setup)?);
        }
        if pool.layout.workers() == 1 {
            let pool = pool.clone();
            handles.push(builder().spawn(move || pool.watcher.serve(|| false)).map_err(Error::setup)?);
        }
        Ok(Self { pool, handles })
    }
}

impl Shared {
    fn thread_builder(&self, worker: usize) -> thread::Builder {
        thread::Builder::new().name(format!("hetsched-{worker}")).stack_size(self.stack_size)
    }

    /// The first thing that a thread of the pool does.
    fn settle_in(&self, worker: &Worker) -> Result<(), affinity::Error> {
        worker.state.thread.get_or_init(|| (thread::current(), CpuClock::of_this_thread()));
        match &self.pinning {
            Some(pinning) => pinning.bind(worker.index),
            None => {
                unbind();
                Ok(())
            }
        }
    }

    /// If the system refuses the thread, the request waits for the worker itself.
    pub(super) fn start_stand_in(&self, worker: usize, place: usize) -> Option<thread::JoinHandle<()>> {
        let pool = self.this.upgrade()?;
        let stand_in = self.roster.enrol(worker, place);
        let thread = self.thread_builder(worker).spawn(move || {
            // The worker's own thread was bound to the same CPU. If that is gone, any other will do.
            _ = pool.settle_in(&stand_in);
            pool.serve_as_stand_in(stand_in);
        });
        thread.ok()
    }
}

/// The thread's creator may be bound to one CPU. Where threads cannot be bound, it is not.
fn unbind() {
    _ = affinity::bind(topo::process_cpus());
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.pool.close();
        // Submitted work may outlive the pool's other owners, and the pool's end then falls to one of its threads.
        // Those catch all panics, so joining them has nothing to pass on.
        for thread in self.handles.drain(..) {
            if thread.thread().id() != crate::sync::current_thread().id() {
                _ = thread.join();
            }
        }
        for thread in self.pool.turns.iter().flat_map(|turns| turns.close()) {
            if thread.thread().id() != thread::current().id() {
                _ = thread.join();
            }
        }
    }
}
