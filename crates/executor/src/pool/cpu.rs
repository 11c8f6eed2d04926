//! What the system says about the calling thread's CPU.

use std::time::{Duration, Instant};

/// Losing less than this is routine, and asking more often would cost too much.
const PERIOD: Duration = Duration::from_millis(1);

/// Notices that other threads are taking this one's CPU.
#[derive(Default)]
pub(crate) struct CpuShare {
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

pub(crate) use os::current_cpu;

#[cfg(target_os = "linux")]
mod os {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::time::{ClockId, clock_gettime};

    pub(crate) fn current_cpu() -> Option<u32> {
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

#[cfg(not(target_os = "linux"))]
mod os {
    pub(crate) fn current_cpu() -> Option<u32> {
        None
    }

    pub(super) fn usage() -> Option<super::Usage> {
        None
    }
}
