//! What the system says about a thread's CPU.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Losing less than this is routine, and asking more often would cost too much.
const PERIOD: Duration = Duration::from_millis(1);

/// Notices that other threads are taking this one's CPU.
#[derive(Default)]
pub struct CpuShare {
    since: Option<Instant>,
    /// First read a period after `since`, so that a short spell of work makes no system call.
    usage: Option<Usage>,
}

#[derive(Clone, Copy)]
struct Usage {
    cpu_time: Duration,
    preemptions: i64,
    sleeps: i64,
}

impl CpuShare {
    /// Whether the thread lost a good part of the time since the last answer, unless it is too soon to tell.
    pub fn is_losing_cpu(&mut self) -> Option<bool> {
        let now = Instant::now();
        let then = *self.since.get_or_insert(now);
        if now - then < PERIOD {
            return None;
        }
        self.since = Some(now);
        let after = os::usage()?;
        let before = self.usage.replace(after)?;
        let lost = (now - then).saturating_sub(after.cpu_time.saturating_sub(before.cpu_time));
        // A task that sleeps loses time too, and would on any CPU.
        let preempted = after.preemptions > before.preemptions && after.sleeps == before.sleeps;
        Some(preempted && lost > PERIOD.max((now - then) / 4))
    }
}

/// A thread's use of its CPU, for another thread to read.
pub(super) struct CpuClock {
    clock: Option<os::Clock>,
    nanoseconds_seen: AtomicU64,
}

impl CpuClock {
    pub fn of_this_thread() -> Self {
        Self { clock: os::Clock::of_this_thread(), nanoseconds_seen: AtomicU64::new(0) }
    }

    /// Zero where the system does not say.
    pub fn used_since_last_asked(&self) -> Duration {
        let used = self.clock.and_then(os::Clock::read).unwrap_or_default().as_nanos() as u64;
        Duration::from_nanos(used.saturating_sub(self.nanoseconds_seen.swap(used, Relaxed)))
    }
}

pub use os::current_cpu;

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::time::{ClockId, clock_gettime};

    #[derive(Clone, Copy)]
    pub(super) struct Clock(ClockId);

    impl Clock {
        pub fn of_this_thread() -> Option<Self> {
            let mut id = 0;
            // SAFETY: the thread is alive, since it is this one, and the call writes only `id`.
            let error = unsafe { nix::libc::pthread_getcpuclockid(nix::libc::pthread_self(), &raw mut id) };
            (error == 0).then(|| Self(ClockId::from_raw(id)))
        }

        pub fn read(self) -> Option<std::time::Duration> {
            clock_gettime(self.0).ok().map(Into::into)
        }
    }

    pub fn current_cpu() -> Option<u32> {
        nix::sched::sched_getcpu().ok()?.try_into().ok()
    }

    #[allow(clippy::useless_conversion, reason = "a C long has 32 bits on some targets")]
    pub(super) fn usage() -> Option<super::Usage> {
        let usage = getrusage(UsageWho::RUSAGE_THREAD).ok()?;
        Some(super::Usage {
            // The times in `usage` lag by up to a scheduler tick.
            cpu_time: clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).ok()?.into(),
            preemptions: usage.involuntary_context_switches().into(),
            sleeps: usage.voluntary_context_switches().into(),
        })
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    #[derive(Clone, Copy)]
    pub(super) struct Clock;

    impl Clock {
        pub fn of_this_thread() -> Option<Self> {
            None
        }

        pub fn read(self) -> Option<std::time::Duration> {
            None
        }
    }

    pub fn current_cpu() -> Option<u32> {
        None
    }

    pub(super) fn usage() -> Option<super::Usage> {
        None
    }
}
