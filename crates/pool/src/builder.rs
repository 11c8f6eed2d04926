//! A pool's settings.

use std::time::Duration;

use crate::workers::{Group, Layout, Settings};
use crate::{Error, Pool};

const MAX_WORKERS: usize = 4096;
/// How long an idle worker spins before it sleeps.
pub const DEFAULT_SPIN: Duration = Duration::from_micros(100);
/// As much as a main thread has.
pub const DEFAULT_STACK_SIZE: usize = 8 << 20;

/// Settings for a [`Pool`]. The defaults give one worker for each CPU that the process may use.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    workers: Option<usize>,
    spin: Option<Duration>,
    stack_size: Option<usize>,
}

impl Builder {
    /// Sets the number of workers.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Sets how long an idle worker spins before it sleeps. The default is 100 µs.
    pub fn spin(self, spin: Duration) -> Self {
        Self { spin: Some(spin), ..self }
    }

    /// Sets the bytes of stack for each worker. The default is 8 MiB.
    pub fn stack_size(self, stack_size: usize) -> Self {
        Self { stack_size: Some(stack_size), ..self }
    }

    /// Starts the workers.
    ///
    /// # Errors
    ///
    /// [`Error::Setup`] for no workers or more than 4,096, or if the system refuses a thread.
    pub fn build(self) -> Result<Pool, Error> {
        let cpus = std::thread::available_parallelism().map_err(Error::setup)?.get();
        let workers = self.workers.unwrap_or(cpus);
        check_worker_count(workers)?;
        // A spinning worker would keep another from its CPU.
        let spin = if workers > cpus { Duration::ZERO } else { self.spin.unwrap_or(DEFAULT_SPIN) };
        Pool::start(Settings {
            layout: Layout::new(vec![Group::plain(workers)], 0),
            spin,
            stack_size: self.stack_size.unwrap_or(DEFAULT_STACK_SIZE),
            pinning: None,
            keeps_to_cores: false,
        })
    }
}

/// Fails unless a pool can have this many workers.
pub fn check_worker_count(workers: usize) -> Result<(), Error> {
    match workers {
        0 => Err(Error::setup("it needs at least one worker")),
        1..=MAX_WORKERS => Ok(()),
        _ => Err(Error::setup(format!("{workers} workers are more than the limit of {MAX_WORKERS}"))),
    }
}
