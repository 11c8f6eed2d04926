//! Time that stands still while the commands are suspended.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(super) struct Clock {
    elapsed: Duration,
    last_read: Instant,
    is_paused: bool,
    /// Whether SIGCONT has come. SIGSTOP, with which a batch system suspends a job, cannot be heard.
    has_continued: Arc<AtomicBool>,
    handler: signal_hook::SigId,
}

impl Clock {
    pub fn start() -> io::Result<Self> {
        let has_continued = Arc::default();
        let handler = signal_hook::flag::register(libc::SIGCONT, Arc::clone(&has_continued))?;
        Ok(Self {
            elapsed: Duration::ZERO,
            last_read: Instant::now(),
            is_paused: false,
            has_continued,
            handler,
        })
    }

    /// The time since the start, less each interval between two readings in which the process was continued.
    pub fn now(&mut self) -> Duration {
        let now = Instant::now();
        if !self.has_continued.swap(false, Relaxed) && !self.is_paused {
            self.elapsed += now - self.last_read;
        }
        self.last_read = now;
        self.elapsed
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.now();
        self.is_paused = is_paused;
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        signal_hook::low_level::unregister(self.handler);
    }
}
